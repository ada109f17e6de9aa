"""Manual changes of champions: the commands `promote` and `rollback`."""

from dataclasses import dataclass

from mlflow import MlflowClient

from oncolatent.errors import InputError, format_names
from oncolatent.lifecycle.promotion.decision_log import lock_aliases, record_verdict
from oncolatent.lifecycle.registry.model_uri import resolve_model_uri
from oncolatent.lifecycle.registry.model_versions import (
    can_replace,
    fetch_version,
    fetch_version_tags,
    find_champion,
    find_training_run,
    list_families,
    promote_version,
    set_champion_alias,
)
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY, ModelVersionRef, list_registered_names
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import find_runs
from oncolatent.lifecycle.workspace import Workspace

# A stored marker: a later promotion recognizes it in the reason, and does not add it again.
_MANUAL_REASON_PREFIX = "by hand; "


@dataclass(frozen=True)
class AliasChange:
    """A move of the champion alias from one version to another."""

    old: ModelVersionRef | None
    new: ModelVersionRef


def promote_models(
    workspace: Workspace, model_uri: str | None = None, force: bool = False, family: str | None = None
) -> list[AliasChange]:
    """Promote `model_uri` or, without it, the versions that the gate last held in `family` (by default, in any).

    `force` overrides the gate.
    """
    client = create_client(workspace.open_tracking_store(for_writing=True))
    model_names = _list_model_names(client, family)
    requested_version = resolve_model_uri(model_uri, workspace)[1] if model_uri else None
    if family and requested_version:
        _check_model_name(requested_version.name, model_names)
    with lock_aliases(client):
        versions = [requested_version] if requested_version else _find_held_versions(client, model_names)
        changes = [AliasChange(find_champion(client, version.name), version) for version in versions]
        for change in changes:
            _check_promotion(client, change, force)
        for version in versions:
            promote_version(client, version)
            gate_reason = _fetch_reason(client, version).removeprefix(_MANUAL_REASON_PREFIX)
            record_verdict(client, version, "promoted", _MANUAL_REASON_PREFIX + gate_reason)
    return changes


def roll_back_champions(workspace: Workspace, name: str | None = None, family: str | None = None) -> list[AliasChange]:
    """Restore the previous champion of `name` or, without it, of every model of the most recently promoted job.

    That job is of `family` or, by default, of any family.
    """
    client = create_client(workspace.open_tracking_store(for_writing=True))
    model_names = _list_model_names(client, family)
    if name is not None:
        _check_model_name(name, model_names)
    with lock_aliases(client):
        previous_champions = {}
        for model_name in [name] if name else model_names:
            champion = find_champion(client, model_name)
            if champion and (previous_champion := _find_previous_champion(client, champion)):
                previous_champions[champion] = previous_champion
        if not previous_champions:
            raise InputError("There is nothing to roll back to: no champion replaced a model of its type of data.")

        newest_champion = max(previous_champions, key=lambda champion: _fetch_promotion_time(client, champion))
        newest_job_key = _fetch_job_key(client, newest_champion)
        changes = []
        for champion, previous_champion in previous_champions.items():
            if _fetch_job_key(client, champion) == newest_job_key:
                # Unlike `promote_version`, this keeps the `previous_champion` tag, which the next rollback follows.
                set_champion_alias(client, previous_champion)
                record_verdict(client, champion, "rolled back", _fetch_reason(client, champion))
                changes.append(AliasChange(champion, previous_champion))
    return changes


def _list_model_names(client: MlflowClient, family: str | None) -> list[str]:
    """Return the names that `family` can register or, if it is None, those of every family in the registry."""
    families = list_families(client) or [DEFAULT_FAMILY]
    if family not in (None, *families):
        raise InputError(f"Unknown family {family!r}. The registry has {format_names(families, 20)}.")
    return [name for selected in ([family] if family else families) for name in list_registered_names(selected)]


def _check_model_name(name: str, model_names: list[str]) -> None:
    if name not in model_names:
        raise InputError(f"Unknown model {name!r}. Choose one of {format_names(model_names, 20)}.")


def _find_held_versions(client: MlflowClient, model_names: list[str]) -> list[ModelVersionRef]:
    """Return the held versions of the latest job that has any, except those that a champion has superseded."""
    all_tags = (run.fetch_state().tags for run in find_runs(client, verdict="held"))
    held_tags = [tags for tags in all_tags if tags.model_name in model_names]
    held_versions = [
        ModelVersionRef(tags.model_name, tags.model_version)
        for tags in held_tags
        if tags.parent_run_id == held_tags[0].parent_run_id
    ]
    pending_versions = [version for version in held_versions if not _is_superseded(client, version)]
    if not pending_versions:
        raise InputError("No model is held for promotion. To promote another, specify it as models:/NAME/VERSION.")
    return sorted(pending_versions, key=str)


def _is_superseded(client: MlflowClient, version: ModelVersionRef) -> bool:
    champion = find_champion(client, version.name)
    return champion is not None and int(champion.version) >= int(version.version)


def _check_promotion(client: MlflowClient, change: AliasChange, force: bool) -> None:
    champion, version = change.old, change.new
    tags = fetch_version_tags(client, version)
    if champion == version:
        raise InputError(f"{version} is already the champion.")
    if champion and not can_replace(client, version, champion):
        raise InputError(f"{version} was trained on simulated data, and never replaces {champion}, of real data.")
    if force:
        return
    if not tags.verdict:
        raise InputError(f"{version} was never evaluated by the gate. Add --force to promote it anyway.")
    if tags.verdict in ("rejected", "superseded"):
        raise InputError(f"{version} was {tags.verdict} by the gate: {tags.reason}. Add --force to promote it anyway.")
    if champion and tags.compared_with != champion.version:
        raise InputError(
            f"{version} was not compared with {champion}, the current champion. Add --force to promote it anyway."
        )


def _fetch_reason(client: MlflowClient, version: ModelVersionRef) -> str:
    return fetch_version_tags(client, version).reason or "the gate has not evaluated it"


def _find_previous_champion(client: MlflowClient, champion: ModelVersionRef) -> ModelVersionRef | None:
    if not (version_number := fetch_version_tags(client, champion).previous_champion):
        return None
    previous_champion = ModelVersionRef(champion.name, version_number)
    return previous_champion if can_replace(client, previous_champion, champion) else None


def _fetch_promotion_time(client: MlflowClient, champion: ModelVersionRef) -> int:
    """Return milliseconds since the epoch. A version without the tag was promoted by the run that created it."""
    champion_since = fetch_version_tags(client, champion).champion_since
    return champion_since or int(fetch_version(client, champion).creation_timestamp)


def _fetch_job_key(client: MlflowClient, version: ModelVersionRef) -> str:
    """Return a key that the versions of one job share. A version without a run has a key of its own."""
    run = find_training_run(client, version)
    return run.fetch_parent().id if run else str(version)
