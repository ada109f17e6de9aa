"""A write-ahead log of the gate's decisions, and their application to the registry.

MLflow has no transactions. A job therefore writes its decisions first, commits them with one tag, and only then moves
aliases. The next holder of the lock applies the committed decisions of a job that was interrupted.
"""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.promotion.policy import GateMetrics, Verdict
from oncolatent.lifecycle.registry.model_versions import (
    find_champion,
    find_training_run,
    promote_version,
    set_version_tags,
)
from oncolatent.lifecycle.registry.names import ModelVersionRef, get_short_name
from oncolatent.lifecycle.tracking.client import wrap_mlflow_errors
from oncolatent.lifecycle.tracking.runs import Run, find_runs
from oncolatent.lifecycle.tracking.tags import RunTags, VersionTags

_DECISIONS_ARTIFACT = "gate/decisions.json"
# The stored values of the tag `decision_state`.
_COMMITTED, _APPLIED = "committed", "carried out"
_LOCK_TIMEOUT_SECONDS = 120
_MAX_REASON_LENGTH = 4_000

logger = logging.getLogger(__name__)


class Decision(BaseModel):
    """The gate's decision on one model. The aliases are the keys in `gate/decisions.json`."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    challenger: Annotated[ModelVersionRef, Field(alias="challenger")]
    champion: Annotated[ModelVersionRef | None, Field(alias="predecessor")]
    """The champion at the time of the decision."""
    verdict: Annotated[Verdict, Field(alias="verdict")]
    reason: Annotated[str, Field(alias="reason")]
    sample_count: Annotated[int, Field(alias="samples")] = 0
    metrics: Annotated[GateMetrics, Field(alias="figures")] = {}


_DECISION_LIST = TypeAdapter(list[Decision])


@contextmanager
def lock_aliases(client: MlflowClient) -> Iterator[None]:
    """Keep other processes on this machine from moving an alias, after applying all committed decisions."""
    lock = FileLock(_get_lock_path(client.tracking_uri))
    try:
        acquired_lock = lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise OncolatentError(
            f"Another command has held {lock.lock_file} for {_LOCK_TIMEOUT_SECONDS} s. Try again."
        ) from None
    with acquired_lock, wrap_mlflow_errors():
        for job in reversed(find_runs(client, decision_state=_COMMITTED)):
            logger.info("Applying the decisions of the interrupted run %s", job.fetch_state().title)
            _apply_decisions(job)
        yield


def apply_pending_decisions(client: MlflowClient) -> None:
    """Apply the decisions that interrupted jobs have committed."""
    with lock_aliases(client):
        pass


def commit_decisions(job: Run, decisions: Sequence[Decision]) -> None:
    """Record `decisions` and apply them. The caller must hold `lock_aliases`."""
    job.client.log_text(job.id, _DECISION_LIST.dump_json(list(decisions), indent=1).decode(), _DECISIONS_ARTIFACT)
    job.set_tags(RunTags(decision_state=_COMMITTED))
    _apply_decisions(job)


def read_decisions(job: Run) -> list[Decision]:
    """Return the decisions that `job` has committed, or an empty list."""
    if not job.fetch_state().tags.decision_state:
        return []
    if (content := job.read_artifact(_DECISIONS_ARTIFACT)) is None:
        raise OncolatentError(f"MLflow's artifact store has no {_DECISIONS_ARTIFACT} for the run {job.id}.")
    return _DECISION_LIST.validate_json(content)


def find_deciding_job(job: Run) -> Run | None:
    """Return the latest job with the family and manifest of `job` that committed decisions, whatever they were."""
    tags = job.fetch_state().tags
    candidates = find_runs(job.client, required_tags=["decision_state"], manifest_digest=tags.manifest_digest)
    return next((candidate for candidate in candidates if candidate.fetch_state().tags.family == tags.family), None)


def record_verdict(client: MlflowClient, version: ModelVersionRef, verdict: Verdict, reason: str) -> None:
    """Write the verdict to the tags of `version`, and to the names of its run and its job."""
    set_version_tags(client, version, VersionTags(verdict=verdict, reason=reason[:_MAX_REASON_LENGTH]))
    if not (run := find_training_run(client, version)):
        return
    job = run.fetch_parent()
    if run.fetch_state().is_deleted or job.fetch_state().is_deleted:
        return
    run.set_tags(RunTags(verdict=verdict))
    run.rename(verdict)
    verdicts = {name: child.fetch_state().tags.verdict for name, child in job.find_children().items()}
    if set(verdicts.values()) <= {verdict}:
        job.rename(verdict)
    else:
        job.rename(", ".join(f"{get_short_name(name)} {value}" for name, value in verdicts.items() if value))


def _get_lock_path(tracking_uri: str) -> str:
    if tracking_uri.startswith("sqlite:///"):
        return f"{tracking_uri.removeprefix('sqlite:///')}.aliases-lock"
    uri_digest = hashlib.sha256(tracking_uri.rstrip("/").encode()).hexdigest()[:16]
    # Not under TMPDIR, which differs between a step and a command.
    return f"/tmp/oncolatent-{os.getuid()}-{uri_digest}.aliases-lock"


def _apply_decisions(job: Run) -> None:
    """Apply the committed decisions of `job`, and finish it. Every write is idempotent."""
    client, children, job_title = job.client, job.find_children(), job.fetch_state().title
    for decision in read_decisions(job):
        challenger, verdict, reason = decision.challenger, decision.verdict, decision.reason
        children[challenger.name].log_metrics(
            {f"gate/{name}/{key}": value for name, values in decision.metrics.items() for key, value in values.items()}
        )
        if decision.champion:
            set_version_tags(client, challenger, VersionTags(compared_with=decision.champion.version))
        if verdict == "promoted":
            # Read the alias again just before the unconditional write, since the lock does not cover other machines.
            current_champion = find_champion(client, challenger.name)
            if current_champion in (decision.champion, challenger):
                promote_version(client, challenger)
            else:
                verdict, reason = "superseded", f"it passed, but {current_champion} became champion first"
        client.update_model_version(challenger.name, challenger.version, f"{job_title}. The gate: {verdict}; {reason}.")
        record_verdict(client, challenger, verdict, reason)
    job.terminate("FINISHED")
    job.set_tags(RunTags(decision_state=_APPLIED))
