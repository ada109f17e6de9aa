"""Marker genes that differ between groups of cells, or that correlate with a position along an axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats

from oncolatent.analysis.cells.normalized_expression import NormalizedExpression

_SIGNIFICANCE_LEVEL = 0.05
_MIN_CELL_COUNT = 3
_GENES_PER_CHUNK = 1_000


@dataclass(frozen=True)
class GroupMoments:
    """Per-group sums (groups × genes), which are sufficient for a t-test between any two unions of groups."""

    genes: pd.Index
    cell_counts: np.ndarray
    sums: np.ndarray
    sums_of_squares: np.ndarray

    @classmethod
    def from_expression(cls, expression: NormalizedExpression, group_labels: np.ndarray) -> "GroupMoments":
        """Accumulate the sums. `group_labels` has a non-negative integer for each cell."""
        group_count = group_labels.max() + 1
        sums, sums_of_squares = np.zeros((2, group_count, expression.data.n_vars))
        for rows, chunk in expression:
            membership = sparse.csr_array(group_labels[rows] == np.arange(group_count)[:, None], dtype=float)
            values = chunk.astype(float)
            sums += membership @ values
            sums_of_squares += membership @ (values * values)
        return cls(expression.data.var_names, np.bincount(group_labels), sums, sums_of_squares)

    @property
    def overall_means(self) -> np.ndarray:
        """The mean of each gene over all cells."""
        return self.sums.sum(0) / self.cell_counts.sum()

    def find_markers(self, groups: Sequence[int], other_groups: Sequence[int]) -> pd.DataFrame:
        """Return the genes that are significant in Welch's two-sided t-test, by decreasing difference of means."""
        means, sds, cell_count = self._compute_statistics(list(groups))
        other_means, other_sds, other_cell_count = self._compute_statistics(list(other_groups))
        differences = means - other_means
        # Clones can differ with zero variance.
        is_tested = (sds > 0) | (other_sds > 0) | (np.abs(differences) > 1e-5)
        is_tested &= min(cell_count, other_cell_count) >= _MIN_CELL_COUNT
        with np.errstate(divide="ignore", invalid="ignore"):
            t_statistics, p_values = stats.ttest_ind_from_stats(
                means, sds, cell_count, other_means, other_sds, other_cell_count, equal_var=False
            )
        columns = {
            "difference": differences,
            "mean": means,
            "mean_of_others": other_means,
            "t": t_statistics,
            "p_value": p_values,
        }
        return _select_significant(pd.DataFrame(columns, self.genes)[is_tested], "difference")

    def _compute_statistics(self, groups: list[int]) -> tuple[np.ndarray, np.ndarray, int]:
        """Return the means, the standard deviations and the cell count of the union of `groups`."""
        cell_count = int(self.cell_counts[groups].sum())
        means = self.sums[groups].sum(0) / max(cell_count, 1)
        variances = (self.sums_of_squares[groups].sum(0) - cell_count * means**2) / max(cell_count - 1, 1)
        return means, np.sqrt(np.where(variances > 1e-10, variances, 0)), cell_count


def find_trend_markers(values: np.ndarray, genes: pd.Index, positions: np.ndarray) -> pd.DataFrame:
    """Return the genes whose Spearman correlation with `positions` is significant, by decreasing correlation."""
    is_tested = (np.ptp(values, axis=0) > 0) & (np.ptp(positions) > 0) & (len(positions) > _MIN_CELL_COUNT)
    gene_chunks = np.array_split(np.flatnonzero(is_tested), is_tested.sum() // _GENES_PER_CHUNK + 1)
    correlations = np.concatenate([compute_spearman(values[:, chunk], positions) for chunk in gene_chunks])
    degrees_of_freedom = len(positions) - 2
    t_statistics = np.abs(correlations) * np.sqrt(degrees_of_freedom / np.maximum(1 - correlations**2, 1e-15))
    p_values = 2 * stats.t.sf(t_statistics, degrees_of_freedom)
    tests = pd.DataFrame({"spearman": correlations, "p_value": p_values}, genes[is_tested])
    return _select_significant(tests, "spearman")


def compute_spearman(columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the Spearman correlation of each column with `vector`."""
    # scipy.stats.spearmanr would also correlate the columns with each other.
    mean_rank = (len(vector) + 1) / 2
    column_ranks = stats.rankdata(columns.T, axis=-1) - mean_rank
    vector_ranks = stats.rankdata(vector) - mean_rank
    norm_products = np.linalg.norm(column_ranks, axis=-1) * np.linalg.norm(vector_ranks)
    return column_ranks @ vector_ranks / np.maximum(norm_products, 1e-12)


def _select_significant(tests: pd.DataFrame, effect_column: str) -> pd.DataFrame:
    """Apply the Bonferroni correction, and sort the significant genes by decreasing `effect_column`."""
    tests = tests.rename_axis("gene")
    tests["p_bonferroni"] = tests["p_value"] * len(tests)
    significant = tests[tests["p_bonferroni"] < _SIGNIFICANCE_LEVEL]
    return significant.sort_values(effect_column, ascending=False, kind="stable")
