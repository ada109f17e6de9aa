"""The exit handler of a cluster's job, which has no local runner to close its run and report the result."""

import html
import logging

import httpx

from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.lifecycle.tracking.step import track_step
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.settings import read_settings

_UNREPORTED_FAILURE = "A step ended without a message: it ran out of memory or time, lost its node, or never started."
_WEBHOOK_TIMEOUT_SECONDS = 30

logger = logging.getLogger(__name__)


def finish_job(job_id: str, run_name: str, family: str = DEFAULT_FAMILY) -> None:
    """Close the run of `job_id`, and call the webhook unless the release was unchanged."""
    payload = {"status": "failed", "summary": "MLflow could not be read or written", "job": job_id, "mlflow_run": ""}
    try:
        with track_step(job_id, "Closing the run") as job:
            status = _close_run(job, run_name, family)
            # The summary is not the error message, which can contain the names of patients' samples.
            payload |= {"status": status, "summary": job.fetch_state().name, "mlflow_run": job.id}
    finally:
        webhook_url = read_settings().webhook_url.get_secret_value()
        if webhook_url and payload["status"] != "unchanged":
            _call_webhook(webhook_url, payload)


def _close_run(job: Run, run_name: str, family: str) -> str:
    """Mark `job` as failed unless it has finished, and return the status for the webhook."""
    state = job.fetch_state()
    # Only the gate and the check for an unchanged release set this status.
    if state.status == "FINISHED":
        return "unchanged" if state.tags.decided_by else "succeeded"
    job.set_tags(RunTags(launch=run_name, family=family, error=state.tags.error or _UNREPORTED_FAILURE))
    job.terminate("FAILED")
    return "failed"


def _call_webhook(url: str, payload: dict[str, str]) -> None:
    # A webhook's URL is its credential, so no log record may contain it.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    # Chat services display `text`, and interpret <...> in it as a link or a mention.
    text = html.escape(f"oncolatent run {payload['status']} ({payload['summary']})", quote=False)
    try:
        response = httpx.post(url, json={"text": text, **payload}, timeout=_WEBHOOK_TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        logger.warning("The webhook request failed: %s.", type(error).__name__)
    else:
        if not response.is_success:
            logger.warning("The webhook returned HTTP status %s.", response.status_code)
