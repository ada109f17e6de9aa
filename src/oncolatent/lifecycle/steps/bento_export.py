"""The registry's side of the steps that export a job's models in a bento and test it."""

from pathlib import Path

from anndata import AnnData

from oncolatent.lifecycle.registry.model_versions import find_job_versions
from oncolatent.lifecycle.registry.names import get_kind_name, get_training_matrix
from oncolatent.lifecycle.steps.artifacts import read_matrix
from oncolatent.lifecycle.tracking.runs import Run


def list_model_uris(job: Run) -> list[str]:
    """Return the URI of each version that `job` has registered."""
    return [version.uri for version in find_job_versions(job)]


def read_test_samples(job: Run, test_directory: Path) -> dict[str, AnnData]:
    """Return the test samples of each model that `job` has registered, by the name of its kind."""
    return {
        get_kind_name(version.name): read_matrix(test_directory, get_training_matrix(version.name))
        for version in find_job_versions(job)
    }
