"""The single-cell report, with its tables and an `.h5ad` file for scanpy."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from oncolatent.analysis.cells.analyze import CellAnalysis
from oncolatent.atomic_write import write_atomically
from oncolatent.data.io.containers.h5ad_writer import EMBEDDING_KEY
from oncolatent.data.io.containers.source_file import add_results, restore_source
from oncolatent.data.io.write import write_h5ad, write_result
from oncolatent.models.base import Model
from oncolatent.reports.cells.scatter3d_data import GROUP_COLUMNS
from oncolatent.reports.cells.sections import build_result_sections
from oncolatent.reports.cells.text import describe_analysis, summarize_findings
from oncolatent.reports.html import Section, check_report_directory, list_report_paths, write_page

__all__ = ["check_output_directory", "summarize_findings", "write_report"]

_H5AD_FILE_NAME = "cells.h5ad"
_TABLE_NAMES = (
    *("cells", "clusters", "composition", "agreement", "bic", "branches"),
    *("cluster_markers", "branch_markers", "trend_markers", "signatures", "clone_profiles"),
)
_FIGURE_NAMES = ("embedding", "bic", "shares", "markers", "branch_trends", "trends", "signatures", "copy_number")
_OUTPUT_PATHS = (_H5AD_FILE_NAME, *list_report_paths(_TABLE_NAMES, _FIGURE_NAMES))


def check_output_directory(output_directory: Path) -> None:
    """Raise InputError unless `output_directory` is new, empty, or a previous report."""
    check_report_directory(output_directory, _OUTPUT_PATHS)


def write_report(model: Model, result: CellAnalysis, folder: Path) -> None:
    """Write the report, tables, figures and annotated matrix of a single-cell analysis.

    Parameters
    ----------
    model
        The model that produced `result`.
    result
        The return value of `analyze_cells`.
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
    cell_table = result.cells
    if result.signature_scores is not None:
        cell_table = cell_table.join(result.signature_scores.add_prefix("score_"))
    with write_atomically(folder) as temporary_directory:
        write_page(temporary_directory, "Single cells", sections, model.metadata.simulated)
        for name, table in _collect_tables(result, cell_table).items():
            write_result(table, temporary_directory / f"{name}.tsv", index_label=str(table.index.name))
        write_h5ad(_build_annotated_data(result, cell_table), temporary_directory / _H5AD_FILE_NAME)


def _collect_tables(result: CellAnalysis, cell_table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    tables = {
        "cells": cell_table.join(result.latent).rename_axis("cell"),
        "clusters": result.clusters,
        "composition": result.composition,
        "agreement": result.agreement,
        "bic": result.bic.rename_axis("components").to_frame("penalised_bic"),
        "branches": result.trajectory.branches,
        "cluster_markers": _add_symbol_column(result.cluster_markers, result.symbols),
        "branch_markers": _add_symbol_column(result.branch_markers, result.symbols),
        "trend_markers": _add_symbol_column(result.trend_markers, result.symbols),
        "signatures": result.signature_summary,
        "clone_profiles": result.clones.profiles.T.rename_axis("bin") if result.clones else None,
    }
    return {name: table for name, table in tables.items() if table is not None}


def _add_symbol_column(markers: pd.DataFrame, symbols: pd.Series) -> pd.DataFrame:
    """Add a `symbol` column to `markers`, unless the gene names already are the symbols."""
    if (symbols == symbols.index).all():
        return markers
    return markers.assign(symbol=symbols.loc[markers.index].to_numpy())


def _build_annotated_data(result: CellAnalysis, cell_table: pd.DataFrame) -> AnnData:
    """Add `cell_table` and the embedding to the input data, with all elements of its file."""
    data = restore_source(result.input_data)
    # scanpy groups and colors by categorical columns of strings.
    categorical_columns = {
        name: cell_table[name].astype("category").cat.rename_categories(str) for name in GROUP_COLUMNS
    }
    add_results(data, cell_table.assign(**categorical_columns), {EMBEDDING_KEY: result.latent.to_numpy()})
    return data
