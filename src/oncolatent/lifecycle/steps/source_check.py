"""The first step, which lists the files to train on and detects an unchanged release."""

from collections.abc import Mapping
from pathlib import Path

from oncolatent.lifecycle.promotion.decision_log import apply_pending_decisions, find_deciding_job
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY, validate_family
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.redaction import redact_credentials
from oncolatent.sources.release_sync import build_manifest


def record_manifest(
    job: Run,
    user_paths: Mapping[str, str],
    manifest_path: Path,
    *,
    run_name: str,
    family: str,
    source: str,
    mirror: str,
    cohorts: str,
) -> None:
    """Write the manifest of `source` and `user_paths` (by role) to `manifest_path`, and describe it in `job`."""
    job.set_tags(RunTags(launch=run_name))
    job.set_tags(RunTags(family=validate_family(family)))
    title_prefix = "" if family == DEFAULT_FAMILY else f"{family}, "
    job.rename(title=title_prefix + (source or "files"))
    # Before contacting the source, so that an interrupted promotion completes even while the source is down.
    apply_pending_decisions(job.client)
    manifest = build_manifest(source, mirror, cohorts, user_paths)
    manifest.save(manifest_path)
    job.rename(title=title_prefix + manifest.title)
    parameters = {"source": source, "mirror": redact_credentials(mirror), "cohorts": cohorts, **user_paths}
    job.log_params({name: value for name, value in parameters.items() if value})
    job.set_tags(RunTags(source=manifest.source, manifest_digest=manifest.digest))


def finish_if_unchanged(job: Run) -> bool:
    """Finish `job` if an earlier job of its family has decided on the same manifest, and return whether it has."""
    deciding_job = find_deciding_job(job)
    if deciding_job is None:
        return False
    job.set_tags(RunTags(decided_by=deciding_job.id))
    job.rename("unchanged")
    job.terminate("FINISHED")
    return True
