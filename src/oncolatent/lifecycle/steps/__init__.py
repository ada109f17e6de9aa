"""The work of the pipeline steps, as functions of a job run and paths. The components call them."""
