"""The validation step. It stores its results in the job's run, where the next release finds the drift profile."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

import orjson

from oncolatent.data.validation.drift import DriftProfile
from oncolatent.data.validation.runner import ValidationResult, validate_data
from oncolatent.errors import format_names
from oncolatent.lifecycle.steps.artifacts import list_matrices, read_matrix, write_excluded_samples
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.reports.validation import write_report

_ARTIFACT_DIRECTORY = "validation"
_PROFILE_FILE_NAME = "profile.json"

logger = logging.getLogger(__name__)


def validate_release(
    job: Run, matrix_directory: Path, accept_drift: bool, excluded_samples_path: Path, report_path: Path
) -> None:
    """Validate each matrix and list its excluded samples. Raise InputError, after logging the report, if one fails."""
    previous_profiles = {} if accept_drift else {"bulk": _fetch_previous_profile(job)}
    results = {
        name: validate_data(read_matrix(matrix_directory, name), name, previous_profiles.get(name))
        for name in list_matrices(matrix_directory)
    }
    write_report(list(results.values()), report_path)
    _log_results(job, results, report_path)
    for result in results.values():
        result.raise_if_failed()
    write_excluded_samples({name: result.excluded_samples for name, result in results.items()}, excluded_samples_path)


def _fetch_previous_profile(job: Run) -> DriftProfile | None:
    previous_job = job.find_previous_job()
    content = previous_job.read_artifact(f"{_ARTIFACT_DIRECTORY}/{_PROFILE_FILE_NAME}") if previous_job else None
    return None if content is None else DriftProfile.from_json(content)


def _log_results(job: Run, results: Mapping[str, ValidationResult], report_path: Path) -> None:
    with job.collect_artifacts(_ARTIFACT_DIRECTORY) as directory:
        shutil.copyfile(report_path, directory / "report.html")
        for matrix_name, result in results.items():
            suites = {name: suite_result.to_json_dict() for name, suite_result in result.suite_results.items()}
            (directory / f"{matrix_name}.json").write_bytes(orjson.dumps(suites, option=orjson.OPT_SERIALIZE_NUMPY))
            if result.profile:
                (directory / _PROFILE_FILE_NAME).write_bytes(result.profile.to_json())
            job.log_metrics({f"{matrix_name}_set_aside": len(result.excluded_samples)})
            if result.excluded_samples and not result.failures:
                sample_names = format_names(result.excluded_samples, 3)
                logger.warning("Excluded from the %s data (see the report): %s", matrix_name, sample_names)
