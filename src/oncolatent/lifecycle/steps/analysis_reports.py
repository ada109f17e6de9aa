"""The steps that write optional analysis reports. Data that is unsuitable for an analysis does not fail the job."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oncolatent.errors import InputError
from oncolatent.lifecycle.run_options import parse_transition
from oncolatent.lifecycle.steps.artifacts import read_excluded_samples, read_matrix
from oncolatent.lifecycle.tracking.runs import MAX_TAG_LENGTH, Run
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace import open_step_workspace
from oncolatent.models.loading import load_model_directory
from oncolatent.reports.html import REPORT_FILE_NAME

logger = logging.getLogger(__name__)


def report_transition(
    run: Run, model_directory: Path, test_directory: Path, transition: str, seed: int, report_path: Path
) -> None:
    """Analyze `transition`, such as "SKCM:GBM", on the test set, and log the report in the UFDN's `run`."""
    # Each analysis is imported by the step that uses it, since the imports are slow.
    from oncolatent.analysis.transition.analyze import analyze_transition
    from oncolatent.models.ufdn.model import require_ufdn
    from oncolatent.reports.transition import write_report

    with (
        open_step_workspace() as workspace,
        _collect_report(run, "transition", "transition_report_error", report_path) as directory,
    ):
        model, test = require_ufdn(load_model_directory(model_directory)), read_matrix(test_directory, "bulk")
        source, target = parse_transition(transition)
        analysis = analyze_transition(model, test, source, target, annotation=workspace.find_annotation(), seed=seed)
        write_report(model, analysis, directory)


def report_cells(
    run: Run, model_directory: Path, matrix_directory: Path, excluded_samples_path: Path, report_path: Path
) -> None:
    """Analyze all cells that validation did not exclude, and log the report in the VAE's `run`."""
    from oncolatent.analysis.cells.analyze import analyze_cells
    from oncolatent.reports.cells import write_report

    with _collect_report(run, "cells", "cell_report_error", report_path) as directory:
        model, cells = load_model_directory(model_directory), read_matrix(matrix_directory, "cells")
        is_excluded = cells.obs_names.isin(read_excluded_samples(excluded_samples_path, "cells"))
        write_report(model, analyze_cells(model, cells[~is_excluded].copy()), directory)


@contextmanager
def _collect_report(run: Run, artifact_path: str, error_field: str, report_path: Path) -> Iterator[Path]:
    """Yield a directory to log, and copy its page to `report_path`. Store an InputError in the tag `error_field`."""
    try:
        with run.collect_artifacts(artifact_path) as directory:
            yield directory
            shutil.copyfile(directory / REPORT_FILE_NAME, report_path)
    except InputError as error:
        logger.warning("Skipping the %s report: %s", artifact_path, error)
        run.set_tags(RunTags.model_validate({error_field: str(error)[:MAX_TAG_LENGTH]}))
