"""The last step, which passes all models of a job to the gate."""

from functools import cache
from pathlib import Path

from oncolatent.data.split import SplitData
from oncolatent.lifecycle.promotion.gate import decide_promotions
from oncolatent.lifecycle.registry.model_versions import find_job_versions
from oncolatent.lifecycle.registry.names import get_training_matrix
from oncolatent.lifecycle.steps.artifacts import read_matrix
from oncolatent.lifecycle.tracking.runs import Run


def run_gate(job: Run, train_directory: Path, held_out_directory: Path, hold: bool, if_changed: bool) -> None:
    """Call `decide_promotions` with every version that `job` has registered, and the splits of its matrix."""

    # Models that train on the same matrix share one copy of it.
    @cache
    def read_splits(matrix_name: str) -> SplitData:
        return SplitData(read_matrix(train_directory, matrix_name), read_matrix(held_out_directory, matrix_name))

    challengers = {version: read_splits(get_training_matrix(version.name)) for version in find_job_versions(job)}
    decide_promotions(job, challengers, hold, if_changed)
