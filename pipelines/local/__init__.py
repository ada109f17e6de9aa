"""Running the training pipeline on the local machine, one process for each step."""
