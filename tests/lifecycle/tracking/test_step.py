import logging
from logging.handlers import BufferingHandler

import pytest

from oncolatent.lifecycle.tracking.step import track_step


def test_only_retry_of_failed_step_reopens_job(fail_step):
    run = fail_step("job", "Training the first model")
    with track_step("job", "Training the second model"):
        state = run.fetch_state()
        assert (state.status, state.name, state.tags.is_input_error) == ("FAILED", "<!channel>: stopped", True)
    with track_step("job", "Training the first model"):
        state, child_state = run.fetch_state(), run.ensure_child("oncolatent-ufdn").fetch_state()
        assert (state.status, state.name, child_state.name) == ("RUNNING", "<!channel>", "ufdn")
        assert "error" not in state.raw_tags


def test_unexpected_exception_is_recorded_and_propagates(workspace):
    with pytest.raises(KeyError), track_step("job", "Splitting") as run:
        raise KeyError("bulk")
    tags = run.fetch_state().tags
    assert (tags.error, tags.is_input_error, tags.failed_step) == (
        "Splitting failed: KeyError: 'bulk'",
        False,
        "Splitting",
    )


def test_unsubstituted_job_id_is_rejected(workspace):
    with pytest.raises(SystemExit, match="run's ID"), track_step("{{$.pipeline_job_uuid}}", "Checking"):
        pass


def test_progress_goes_to_attached_handler_or_else_to_stderr(workspace, capsys):
    package_logger, handler = logging.getLogger("oncolatent"), BufferingHandler(capacity=10)
    for handlers in ([handler], []):
        package_logger.handlers = handlers
        with track_step("job", f"Step with {len(handlers)} handlers"):
            pass
    assert [record.getMessage() for record in handler.buffer] == ["Step with 1 handlers"]
    assert [line for line in capsys.readouterr().err.splitlines() if "Step" in line] == [
        "oncolatent: Step with 0 handlers"
    ]


def test_unexpected_error_is_logged_and_recorded_without_credentials(client):
    url = "https://me:secret1@host.invalid"
    with (
        pytest.raises(SystemExit, match=r"RuntimeError: .*host\.invalid") as caught,
        track_step("job", "Logging") as job,
    ):
        raise RuntimeError(url)
    assert "secret1" not in str(caught.value) + job.fetch_state().tags.error
