"""The end of a cluster's job: the exit handler, its webhook, and the schedule's metrics."""

import logging
import time

import pytest

from oncolatent import OncolatentError
from oncolatent.lifecycle.tracking.exit_handler import finish_job
from oncolatent.lifecycle.tracking.schedule_exporter import SCHEDULED_LAUNCH, ScheduleCollector
from oncolatent.lifecycle.tracking.step import track_step
from oncolatent.lifecycle.tracking.tags import RunTags

from ...pipelines.webhook import serve_webhook


@pytest.fixture
def webhook_payloads(workspace, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serve_webhook() as (url, payloads):
        monkeypatch.setenv("ONCOLATENT_WEBHOOK", f"{url}\n")
        yield payloads


def test_killed_job_is_closed_and_exporter_reports_each_outcome(webhook_payloads, client, caplog):
    def collect_start_times():
        """Return those of the latest success and the latest failure."""
        return [family.samples[0].value for family in ScheduleCollector(client).collect()]

    assert collect_start_times() == [0, 0]
    with track_step("killed", "Training") as killed_job:
        child = killed_job.ensure_child("oncolatent-ufdn")
    with caplog.at_level(logging.INFO):
        finish_job("killed", SCHEDULED_LAUNCH)
    assert (killed_job.fetch_state().status, child.fetch_state().status) == ("FAILED", "FAILED")
    assert "out of memory" in killed_job.fetch_state().tags.error
    # The path of the webhook's URL.
    assert "confidential" not in caplog.text
    assert collect_start_times() == [0, pytest.approx(time.time(), abs=60)]

    finished_jobs = {"manual": RunTags(launch="submitted"), "unchanged": RunTags(launch="scheduled", decided_by="x")}
    for job_id, tags in finished_jobs.items():
        assert collect_start_times()[0] == 0
        with track_step(job_id, "Checking") as run:
            run.set_tags(tags)
            run.terminate("FINISHED")
        finish_job(job_id, tags.launch)
    success_time, failure_time = collect_start_times()
    assert success_time > failure_time
    statuses = [(payload["job"], payload["status"]) for payload in webhook_payloads]
    assert statuses == [("killed", "failed"), ("manual", "succeeded")]


def test_job_whose_steps_never_started_is_reported_for_its_family(client):
    finish_job("pending", SCHEDULED_LAUNCH, "liver")
    (success,), (failure,) = (metric.samples for metric in ScheduleCollector(client).collect())
    assert success.labels == failure.labels == {"family": "liver"}
    assert failure.value > success.value == 0


def test_webhook_omits_error_message_and_is_called_without_mlflow(webhook_payloads, fail_step, monkeypatch):
    run = fail_step("job", "Validating")
    finish_job("job", "submitted")
    assert run.fetch_state().tags.error == "TCGA-AA-0001 is invalid."
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(OncolatentError):
        finish_job("job", "submitted")
    assert [payload["text"] for payload in webhook_payloads] == [
        "oncolatent run failed (&lt;!channel&gt;: stopped)",
        "oncolatent run failed (MLflow could not be read or written)",
    ]
    assert "TCGA" not in str(webhook_payloads)
