from oncolatent.components import component


@component
def finish(job_id: str, run_name: str, family: str) -> None:
    """Close the job's MLflow run and call the webhook, whether the other steps succeeded or failed."""
    from oncolatent.lifecycle.tracking.exit_handler import finish_job

    finish_job(job_id, run_name, family)
