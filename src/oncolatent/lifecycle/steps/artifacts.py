"""The files that steps pass to each other."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from anndata import AnnData

from oncolatent.data.io.read import read
from oncolatent.data.io.write import write_result

type ExcludedSamples = Mapping[str, Mapping[str, str]]
"""For each matrix, the reason for excluding each sample."""

_MATRIX_SUFFIX = ".h5ad"


def list_matrices(directory: Path) -> list[str]:
    """Return the names of the matrices in `directory`: "bulk", followed by "cells" if the release has cells."""
    return sorted(path.stem for path in directory.glob(f"*{_MATRIX_SUFFIX}"))


def read_matrix(directory: Path, matrix_name: str) -> AnnData:
    """Read an intermediate matrix without logging its summary, which would name a file that the user does not have."""
    reader_logger = logging.getLogger(read.__module__)
    level = reader_logger.level
    reader_logger.setLevel(logging.WARNING)
    try:
        return read(directory / f"{matrix_name}{_MATRIX_SUFFIX}")
    finally:
        reader_logger.setLevel(level)


def write_matrix(matrix: AnnData, directory: Path, matrix_name: str) -> None:
    write_result(matrix, directory / f"{matrix_name}{_MATRIX_SUFFIX}")


def read_excluded_samples(path: Path, matrix_name: str) -> list[str]:
    return list(json.loads(path.read_text())[matrix_name])


def write_excluded_samples(excluded_samples: ExcludedSamples, path: Path) -> None:
    path.write_text(json.dumps(excluded_samples))


def read_test_metrics(path: Path) -> dict[str, float]:
    return dict(json.loads(path.read_text()))


def write_test_metrics(metrics: Mapping[str, float], path: Path) -> None:
    path.write_text(json.dumps({name: float(value) for name, value in metrics.items()}))
