"""MLflow runs: their tags, their lifetime in a pipeline job, and monitoring."""
