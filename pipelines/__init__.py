"""The Kubeflow training pipeline, its local runner and its cluster client."""
