"""The report on a transition between two cancers."""

from pathlib import Path

import pandas as pd

from oncolatent.analysis.transition.analyze import TransitionAnalysis
from oncolatent.analysis.transition.differential_genes import compute_agreement
from oncolatent.atomic_write import write_atomically
from oncolatent.data.io.write import write_result
from oncolatent.models.ufdn.model import UFDN
from oncolatent.reports.html import Section, check_report_directory, list_report_paths, write_page
from oncolatent.reports.transition.sections import build_result_sections
from oncolatent.reports.transition.text import describe_analysis, summarize_findings

__all__ = ["check_output_directory", "summarize_findings", "write_report"]

_OUTPUT_PATHS = list_report_paths(
    table_names=("genes", "agreement", "ranks", "metagenes", "activations", "dominant", "terms"),
    figure_names=("volcano", "fold_changes", "path", "ranks", "metagenes"),
)


def check_output_directory(output_directory: Path) -> None:
    """Raise InputError unless `output_directory` is writable and is new, empty or a previous report of this type."""
    check_report_directory(output_directory, _OUTPUT_PATHS)


def write_report(model: UFDN, result: TransitionAnalysis, folder: Path) -> None:
    """Write the report, tables and figures of a transition analysis.

    Parameters
    ----------
    model
        The model that produced `result`.
    result
        The return value of `analyze_transition`.
    folder
        The output directory. A previous report in it is replaced atomically.

    Raises
    ------
    InputError
        If `folder` is not writable, or contains files that are not part of a previous report.
    """
    check_output_directory(folder)
    sections = [
        Section("Summary", " ".join(summarize_findings(result))),
        *build_result_sections(result),
        Section("Methods", model.describe_method(describe_analysis(result))),
    ]
    with write_atomically(folder) as temporary_directory:
        write_page(temporary_directory, f"From {result.source} to {result.target}", sections, model.metadata.simulated)
        for name, table in _collect_tables(result).items():
            write_result(table, temporary_directory / f"{name}.tsv", index_label=str(table.index.name))


def _collect_tables(result: TransitionAnalysis) -> dict[str, pd.DataFrame]:
    tables = {"genes": result.genes, "agreement": compute_agreement(result.genes)}
    if (metagenes := result.metagenes) is not None:
        tables |= {
            "ranks": metagenes.error_curve.to_frame(),
            "metagenes": metagenes.weights,
            "activations": metagenes.activations.reset_index("set"),
            "dominant": metagenes.dominant,
        }
    if result.terms is not None:
        tables["terms"] = result.terms
    return tables
