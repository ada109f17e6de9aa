"""Configuring, submitting and scheduling the training pipeline on a Kubeflow cluster."""
