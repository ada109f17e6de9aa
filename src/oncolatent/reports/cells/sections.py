"""The sections of the single-cell report on clusters, the trajectory, markers and signatures."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oncolatent.analysis.cells.analyze import CellAnalysis
from oncolatent.analysis.cells.clones import Clones
from oncolatent.analysis.sampling import subsample_indices
from oncolatent.reports.cells import figures
from oncolatent.reports.cells.scatter3d_data import build_scene, select_top_signatures
from oncolatent.reports.html import Section

_MAX_PLOTTED_CELLS = 3_000
_MAX_PLOTTED_LABELS = 4
_MAX_PLOTTED_SIGNATURES = 7
_MAX_PLOTTED_GENES = 4
_MAX_LISTED_GENES = 10
_MAX_SIGNATURE_COLUMNS = 13


def build_result_sections(result: CellAnalysis) -> list[Section]:
    """Return the sections between the summary and the methods."""
    sections = _build_population_sections(result)
    if result.clones:
        sections.append(_build_clone_section(result.clones))
    else:
        sections += _build_cluster_marker_sections(result)
        sections += _build_branch_marker_sections(result)
        sections.append(_build_trend_marker_section(result))
    return sections + _build_signature_sections(result)


def _build_population_sections(result: CellAnalysis) -> list[Section]:
    sections = [
        Section("Embedding", scene=build_scene(result)),
        Section(
            "Subpopulations",
            "Values are medians per cluster. Populations are separated by regions with almost no cells.",
            result.clusters.reset_index(),
            {"embedding": _bind_embedding_plot(result, result.cells[["pseudotime"]])},
        ),
    ]
    if len(result.bic):
        sections.append(
            Section(
                "Gaussian mixtures",
                "The rule of the Dhaka paper (--rule mixture) selects the number of components with the lowest "
                f"penalized BIC, which is {result.bic.idxmin()}.",
                figures={"bic": partial(figures.plot_bic_curve, result.bic)},
            )
        )
    if len(result.agreement):
        plotted_composition = result.composition.loc[result.agreement.index[:_MAX_PLOTTED_LABELS]]
        sections.append(
            Section(
                "Clusters and labels",
                "The adjusted Rand index is 1 if the clusters match a label exactly, and 0 for chance agreement. "
                "composition.tsv lists the composition of every cluster for every label.",
                result.agreement.reset_index(),
                {"shares": partial(figures.plot_composition, plotted_composition)},
            )
        )
    return [*sections, Section("Branches", "Parent 0 is the root.", result.trajectory.branches.reset_index())]


def _build_clone_section(clones: Clones) -> Section:
    return Section(
        "Copy number by clone",
        "clone_profiles.tsv lists each clone's median profile, and cluster_markers.tsv the bins that distinguish it.",
        figures={"copy_number": partial(figures.plot_copy_numbers, clones)},
    )


def _build_cluster_marker_sections(result: CellAnalysis) -> list[Section]:
    upregulated_by_cluster = result.cluster_markers.query("difference > 0").groupby("cluster")
    if not len(upregulated_by_cluster):
        return []
    means = _select_genes(result.cluster_means, upregulated_by_cluster.head(_MAX_PLOTTED_GENES).index, result.symbols)
    section = Section(
        "Cluster markers",
        "Each cluster is compared with all other cells. The clusters were derived from the cells being tested, and "
        "cells of one tumor are not independent, so these p-values are too small. They are only a filter; genes are "
        "ranked by the size of the difference.",
        _format_marker_table(upregulated_by_cluster.head(_MAX_LISTED_GENES), result.symbols),
        {"markers": partial(figures.plot_marker_means, means)},
    )
    return [section]


def _build_branch_marker_sections(result: CellAnalysis) -> list[Section]:
    if not len(result.branch_markers):
        return []
    cells = result.cells.loc[result.trend_expression.index]
    markers_by_pair = [markers for _, markers in result.branch_markers.groupby(["branch", "versus"])]
    branch_masks = {
        f"branch {branch}": (cells["branch"] == branch).to_numpy(bool) for branch in result.trajectory.parents
    }
    plotted_genes = _select_head_and_tail(markers_by_pair[0], _MAX_PLOTTED_GENES).index
    expression = _select_genes(result.trend_expression, plotted_genes, result.symbols)
    listed_markers = pd.concat(_select_head_and_tail(markers, _MAX_LISTED_GENES) for markers in markers_by_pair)
    section = Section(
        "Branch markers",
        f"{len(result.branch_markers):,} genes differ between the branches of a branch point. A positive difference "
        "means higher expression in the first branch.",
        _format_marker_table(listed_markers, result.symbols),
        {"branch_trends": partial(figures.plot_trends, expression, cells["pseudotime"], branch_masks)},
    )
    return [section]


def _build_trend_marker_section(result: CellAnalysis) -> Section:
    markers, cells = result.trend_markers, result.cells.loc[result.trend_expression.index]
    title = "Markers along the projection"
    text = (
        f"{len(markers):,} genes increase or decrease along the first principal component of the trajectory's "
        f"{len(cells):,} ranked cells."
    )
    if not len(markers):
        return Section(title, text)
    plotted_genes = _select_head_and_tail(markers, _MAX_PLOTTED_GENES).index
    expression = _select_genes(result.trend_expression, plotted_genes, result.symbols)
    single_group = {"": np.ones(len(cells), dtype=bool)}
    return Section(
        title,
        text,
        _format_marker_table(_select_head_and_tail(markers, _MAX_LISTED_GENES), result.symbols),
        {"trends": partial(figures.plot_trends, expression, cells["projection"], single_group)},
    )


def _build_signature_sections(result: CellAnalysis) -> list[Section]:
    if result.signature_summary is None or result.signature_scores is None:
        return []
    top_scores = select_top_signatures(result.signature_summary, result.signature_scores, _MAX_PLOTTED_SIGNATURES)
    section = Section(
        "Signatures",
        "The Spearman correlation of each score with its cross-validated linear prediction from the embedding, and "
        "with each latent dimension. The scores are computed from the genes of the same cells, so they are not an "
        "independent ground truth.",
        result.signature_summary.iloc[:, :_MAX_SIGNATURE_COLUMNS].reset_index(),
        {"signatures": _bind_embedding_plot(result, top_scores)},
    )
    return [section]


def _bind_embedding_plot(result: CellAnalysis, color_values: pd.DataFrame) -> Callable[[], Figure]:
    """Return a function that plots a subsample of the cells by cluster and by each column of `color_values`."""
    rows = subsample_indices(np.arange(len(color_values)), _MAX_PLOTTED_CELLS)
    clusters = result.cells["cluster"].iloc[rows]
    return partial(figures.plot_embedding, result.latent.iloc[rows], clusters, color_values.iloc[rows])


def _select_genes(expression: pd.DataFrame, genes: pd.Index, symbols: pd.Series) -> pd.DataFrame:
    """Return the columns `genes` of `expression`, renamed to their symbols."""
    return expression[genes.unique()].rename(columns=symbols)


def _select_head_and_tail(markers: pd.DataFrame, row_count: int) -> pd.DataFrame:
    if len(markers) <= 2 * row_count:
        return markers
    return pd.concat([markers.head(row_count), markers.tail(row_count)])


def _format_marker_table(markers: pd.DataFrame, symbols: pd.Series) -> pd.DataFrame:
    return markers.rename(index=symbols).drop(columns=["t", "p_value"], errors="ignore").reset_index()
