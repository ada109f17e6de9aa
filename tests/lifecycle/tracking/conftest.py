import pytest

from oncolatent import InputError
from oncolatent.lifecycle.tracking.step import track_step


@pytest.fixture
def fail_step(workspace):
    """Return a function that runs a failing step of a job, and returns the job's run."""

    def run_failing_step(job_id, activity):
        with pytest.raises(SystemExit), track_step(job_id, activity) as run:
            run.rename(title="<!channel>")
            run.ensure_child("oncolatent-ufdn")
            raise InputError("TCGA-AA-0001 is invalid.")
        return run

    return run_failing_step
