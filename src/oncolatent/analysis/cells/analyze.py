"""The single-cell analysis of the Dhaka paper: subpopulations, their trajectory, marker genes and signatures."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.analysis.cells.clones import Clones
from oncolatent.analysis.cells.clustering import Clustering, validate_rule
from oncolatent.analysis.cells.composition import (
    compute_composition,
    compute_label_agreement,
    compute_quality_metrics,
    extract_categorical_labels,
)
from oncolatent.analysis.cells.markers import GroupMoments, find_trend_markers
from oncolatent.analysis.cells.normalized_expression import NormalizedExpression
from oncolatent.analysis.cells.signatures import match_signature_genes, score_signatures, summarize_signatures
from oncolatent.analysis.cells.trajectory import Trajectory, infer_trajectory
from oncolatent.analysis.sampling import subsample_indices
from oncolatent.data.genes.annotation import deduplicate_genes, get_symbols
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.io.gmt import read_gmt
from oncolatent.data.subset import evaluate_condition
from oncolatent.errors import InputError, format_names
from oncolatent.models.base import Model
from oncolatent.models.vae.model import VAE

MAX_TREND_CELLS = 3_000
"""The maximum size of the random sample of cells in which genes are correlated with the projection."""

_MIN_CELL_COUNT = 4
_SIGNATURE_ROOT_FRACTION = 0.05

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CellAnalysis:
    """The result of `analyze_cells`."""

    data: AnnData
    """The analyzed cells, with duplicate genes merged."""
    input_data: AnnData
    """The same cells with all of their genes and layers."""
    latent: pd.DataFrame
    cells: pd.DataFrame
    """Each cell's `cluster`, `population`, `branch`, `pseudotime`, `projection` and quality metrics."""
    rule: str
    """The clustering rule that was applied: "density" or "mixture"."""
    bic: pd.Series
    """The penalized BIC, by number of mixture components."""
    labels: pd.DataFrame
    """The categorical columns of `data.obs`."""
    composition: pd.DataFrame
    agreement: pd.DataFrame
    trajectory: Trajectory
    root: str | None
    symbols: pd.Series
    cluster_means: pd.DataFrame
    cluster_markers: pd.DataFrame
    branch_markers: pd.DataFrame
    trend_markers: pd.DataFrame
    trend_expression: pd.DataFrame
    """The normalized expression of the cells in which `trend_markers` were tested."""
    signature_scores: pd.DataFrame | None
    """Cells × signatures."""
    signature_summary: pd.DataFrame | None
    """Each signature's gene counts and correlations with the embedding."""
    clones: Clones | None
    """None unless the data is copy numbers."""

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """Each cluster's cell count, its most frequent population and branch, and the medians of the other columns."""
        cluster_labels = self.cells["cluster"]
        table = self.cells.drop(columns="projection").groupby("cluster").median()
        for column in ("population", "branch"):
            table[column] = pd.crosstab(cluster_labels, self.cells[column].fillna(0)).idxmax(axis=1).astype("Int64")
        table["branch"] = table["branch"].mask(table["branch"] == 0)
        integer_columns = table.columns.intersection(["detected_genes", "total_counts"])
        table[integer_columns] = table[integer_columns].round().astype(int)
        table.insert(0, "cells", cluster_labels.value_counts())
        return table


def analyze_cells(
    model: Model,
    data: AnnData,
    *,
    rule: str = "auto",
    root: str | int | None = None,
    signatures: str | PathLike[str] | Mapping[str, Sequence[str]] | None = None,
) -> CellAnalysis:
    """Cluster cells in a VAE's embedding, infer their trajectory, and find marker genes.

    Parameters
    ----------
    model
        A trained VAE.
    data
        Cells × genes, or cells × genomic bins of copy numbers.
    rule
        The clustering rule: "auto", "density" or "mixture". See `cluster`.
    root
        The start of the trajectory: a cluster number, a cell name, `LABEL=VALUE`, or a signature name, which selects
        the 5% of cells with the highest scores. By default, one end of the largest population, or for copy numbers the
        clone that is nearest to diploid.
    signatures
        Gene signatures to score: the path of a GMT file, or a mapping from signature names to genes.

    Returns
    -------
    CellAnalysis
        Tables with a row for each cell (`cells`), cluster (`clusters`) and marker gene (`cluster_markers`), and more.

    Raises
    ------
    InputError
        If `model` is not a VAE, `data` has fewer than four cells or does not match the model, `rule` or `root` is
        invalid, or no signature has two genes in `data`.
    """
    if not isinstance(model, VAE):
        raise InputError(
            f"Cell analysis requires a VAE, but the model's kind is {model.metadata.kind!r}. "
            "Train one with `oncolatent train vae`."
        )
    validate_rule(rule)
    gene_sets = read_gmt(signatures) if isinstance(signatures, str | PathLike) else signatures
    latent = model.embed(data)
    if (is_unusable := latent.isna().any(axis=1).to_numpy()).any():
        cell_name, reason = next(iter(latent.attrs["unusable_reasons"].items()))
        logger.warning("Excluded %s cells that have no embedding, such as %r: %s", is_unusable.sum(), cell_name, reason)
        data, latent = data[~is_unusable].copy(), latent[~is_unusable]
    if data.n_obs < _MIN_CELL_COUNT:
        raise InputError(f"Cell analysis requires at least {_MIN_CELL_COUNT} cells, but the data has {data.n_obs}.")
    input_data, data = data, deduplicate_genes(data)
    signature_columns = match_signature_genes(gene_sets, data.var) if gene_sets else None
    points = latent.to_numpy()
    expression = NormalizedExpression(data)

    clustering = Clustering(points)
    cluster_labels = clustering.assign_labels(rule)
    clusters = pd.Series(cluster_labels, data.obs_names, name="cluster")
    cluster_moments = GroupMoments.from_expression(expression, cluster_labels)
    signature_scores = signature_summary = None
    if gene_sets and signature_columns:
        signature_scores = score_signatures(expression, cluster_moments.overall_means, signature_columns)
        signature_summary = summarize_signatures(gene_sets, signature_columns, latent, signature_scores)

    root_mask = None if root is None else _select_root_cells(str(root), data.obs, clusters, signature_scores)
    clones = Clones.from_data(data, cluster_labels) if expression.units.name == "copy-number" else None
    if clones:
        populations = np.ones(data.n_obs, dtype=int)
        trajectory = clones.build_tree(points, cluster_labels, root_mask)
    else:
        populations = clustering.populations
        root_population = 1 if root_mask is None else np.bincount(populations[root_mask]).argmax()
        trajectory = infer_trajectory(points, populations == root_population, root_mask)
    projection = _project_on_first_component(points, trajectory.pseudotime)
    cell_columns = {
        "cluster": cluster_labels,
        "population": populations,
        "branch": pd.arrays.IntegerArray(trajectory.branch_labels, mask=trajectory.branch_labels == 0),
        "pseudotime": trajectory.pseudotime,
        "projection": projection,
    }

    trend_rows = subsample_indices(np.flatnonzero(trajectory.branch_labels), MAX_TREND_CELLS)
    trend_expression = pd.DataFrame(
        expression.get_dense_rows(trend_rows), data.obs_names[trend_rows], data.var_names, copy=False
    )
    labels = extract_categorical_labels(data.obs)
    return CellAnalysis(
        data=data,
        input_data=input_data,
        latent=latent,
        cells=pd.DataFrame(cell_columns, data.obs_names).join(compute_quality_metrics(data, expression.units)),
        rule=clustering.resolve_rule(rule),
        bic=clustering.mixtures.scores,
        labels=labels,
        composition=compute_composition(labels, clusters),
        agreement=compute_label_agreement(labels, clusters),
        trajectory=trajectory,
        root=None if root is None else str(root),
        symbols=get_symbols(GeneIndex.from_table(data.var)),
        # Clusters are numbered from 1, so group 0 is empty.
        cluster_means=pd.DataFrame(
            cluster_moments.sums[1:] / cluster_moments.cell_counts[1:, None], np.unique(clusters), data.var_names
        ),
        cluster_markers=_find_cluster_markers(cluster_moments),
        branch_markers=_find_branch_markers(expression, trajectory),
        trend_markers=find_trend_markers(trend_expression.to_numpy(), data.var_names, projection[trend_rows]),
        trend_expression=trend_expression,
        signature_scores=signature_scores,
        signature_summary=signature_summary,
        clones=clones,
    )


def _select_root_cells(
    root: str, obs: pd.DataFrame, clusters: pd.Series, signature_scores: pd.DataFrame | None
) -> np.ndarray:
    """Return the mask of the cells that `root` specifies."""
    if root.isdecimal() and 1 <= int(root) <= clusters.max():
        return np.asarray(clusters == int(root))
    if root in obs.index:
        return np.asarray(obs.index == root)
    if signature_scores is not None and root in signature_scores:
        scores = signature_scores[root]
        return np.asarray(scores >= scores.quantile(1 - _SIGNATURE_ROOT_FRACTION))
    if "=" in root and (mask := evaluate_condition(obs, root)).any():
        return mask
    raise InputError(
        f"The root {root!r} is not a cluster number (1 to {clusters.max()}), a cell name "
        f"({format_names(obs.index, 2)}), the name of a scored signature, or LABEL=VALUE."
    )


def _project_on_first_component(points: np.ndarray, pseudotime: np.ndarray) -> np.ndarray:
    """Project the trajectory's cells on their first principal component, oriented to increase with `pseudotime`."""
    is_member = ~np.isnan(pseudotime)
    centered = points[is_member] - points[is_member].mean(0)
    projection = np.full(len(points), np.nan)
    projection[is_member] = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
    return projection if projection[is_member] @ pseudotime[is_member] >= 0 else -projection


def _find_cluster_markers(moments: GroupMoments) -> pd.DataFrame:
    """Test each cluster against all other cells."""
    labels = range(1, len(moments.cell_counts))
    tables = {label: moments.find_markers([label], [other for other in labels if other != label]) for label in labels}
    return pd.concat(tables, names=["cluster"]).reset_index("cluster")


def _find_branch_markers(expression: NormalizedExpression, trajectory: Trajectory) -> pd.DataFrame:
    """Test each pair of branches that have the same parent."""
    parents = trajectory.parents
    sibling_pairs = [(first, second) for first, second in combinations(parents, 2) if parents[first] == parents[second]]
    if not sibling_pairs:
        return pd.DataFrame(columns=["branch", "versus", "difference"]).rename_axis("gene")
    moments = GroupMoments.from_expression(expression, trajectory.branch_labels)
    tables = {(first, second): moments.find_markers([first], [second]) for first, second in sibling_pairs}
    return pd.concat(tables, names=["branch", "versus"]).reset_index(["branch", "versus"])
