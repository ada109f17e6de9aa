"""Storage of data and models: the workspace, DVC, MLflow runs, the registry and promotion."""
