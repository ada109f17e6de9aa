"""What the registry, MLflow's artifacts and the DVC remote record about a champion and its predecessors."""

import tempfile
from itertools import pairwise
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from oncolatent.data.io.tables.parser import read_text_table
from oncolatent.data.release import read_release
from oncolatent.data.split import SplitData, select_gate_samples, select_split
from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.dvc_store import pull_release
from oncolatent.lifecycle.promotion.policy import PASSED_REASON_PREFIX
from oncolatent.lifecycle.registry.model_versions import fetch_version_tags, find_training_run, iter_lineage
from oncolatent.lifecycle.registry.names import ModelVersionRef, get_training_matrix
from oncolatent.lifecycle.tracking.runs import RELEASE_POINTER_ARTIFACT, SPLIT_ARTIFACT_DIRECTORY
from oncolatent.lifecycle.tracking.step import require_store_uri


def fetch_splits(client: MlflowClient, version: ModelVersionRef) -> pd.Series | None:
    """Return the split of each sample in the job of `version`, or None if it recorded none."""
    if not (run := find_training_run(client, version)):
        return None
    artifact_path = f"{SPLIT_ARTIFACT_DIRECTORY}/{get_training_matrix(version.name)}.tsv"
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not (path := run.fetch_parent().download_artifact(artifact_path, Path(temporary_directory))):
            return None
        return read_text_table(path).set_index("sample")["split"]


def fetch_split_data(client: MlflowClient, version: ModelVersionRef) -> SplitData:
    """Return the training and gate samples of `version` from its release, or raise OncolatentError."""
    run, splits = find_training_run(client, version), fetch_splits(client, version)
    pointer = run.fetch_parent().read_artifact(RELEASE_POINTER_ARTIFACT) if run else None
    if pointer is None or splits is None:
        raise OncolatentError(f"MLflow no longer has the release and the split of {version}.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        release_directory = Path(temporary_directory, "release")
        pull_release(pointer.decode(), require_store_uri("dvc_remote"), release_directory)
        matrix = read_release(release_directory)[get_training_matrix(version.name)]
    # A later reader can name a sample differently. It may then be a training sample, and must not be scored.
    splits = splits.reindex(matrix.obs_names).fillna("train")
    if not (held_out := select_gate_samples(matrix, splits)).n_obs:
        raise OncolatentError(f"The release of {version} has none of the held-out samples that its split lists.")
    return SplitData(select_split(matrix, splits, "train"), held_out)


def find_best_earlier_champions(client: MlflowClient, champion: ModelVersionRef) -> dict[str, ModelVersionRef]:
    """Return the best predecessor of `champion` for each metric in which one was better.

    Means on different releases are not comparable, so the paired losses of the promotions since a predecessor are
    summed. The search ends at a version that did not pass the gate: overriding the gate sets a new baseline.
    """
    total_losses: dict[str, float] = {}
    best: dict[str, tuple[float, ModelVersionRef]] = {}
    lineage = list(iter_lineage(client, champion))
    for version, predecessor in pairwise(lineage):
        tags, run = fetch_version_tags(client, version), find_training_run(client, version)
        if not run or tags.compared_with != predecessor.version or PASSED_REASON_PREFIX not in tags.reason:
            break
        metrics = run.fetch_state().metrics
        for key in metrics:
            match key.split("/"):
                case ["gate", name, "champion"]:
                    total_losses[name] = total_losses.get(name, 0) + metrics[key] - metrics[f"gate/{name}/challenger"]
                    if total_losses[name] > best.get(name, (0,))[0]:
                        best[name] = total_losses[name], predecessor
    return {name: version for name, (_, version) in best.items()}
