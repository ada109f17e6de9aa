"""The step that splits the matrices into training, test and gate samples."""

from pathlib import Path

from oncolatent.data.io.write import write_result
from oncolatent.data.split import assign_splits, select_gate_samples, select_split
from oncolatent.lifecycle.steps.artifacts import list_matrices, read_excluded_samples, read_matrix, write_matrix
from oncolatent.lifecycle.tracking.runs import SPLIT_ARTIFACT_DIRECTORY, Run


def split_matrices(
    job: Run,
    matrix_directory: Path,
    excluded_samples_path: Path,
    release_digest: str,
    *,
    train_directory: Path,
    test_directory: Path,
    held_out_directory: Path,
) -> None:
    """Write the training samples, test samples and gate samples of each matrix, and log the assignment in `job`."""
    with job.collect_artifacts(SPLIT_ARTIFACT_DIRECTORY) as artifact_directory:
        for matrix_name in list_matrices(matrix_directory):
            matrix = read_matrix(matrix_directory, matrix_name)
            matrix.uns["release_digest"] = release_digest
            splits = assign_splits(matrix, matrix_name, read_excluded_samples(excluded_samples_path, matrix_name))
            write_result(splits.to_frame(), artifact_directory / f"{matrix_name}.tsv")
            write_matrix(select_split(matrix, splits, "train"), train_directory, matrix_name)
            write_matrix(select_split(matrix, splits, "test"), test_directory, matrix_name)
            write_matrix(select_gate_samples(matrix, splits), held_out_directory, matrix_name)
