"""Enrichment of terms among the high weights of a metagene, by the one-sided Kolmogorov-Smirnov test."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import false_discovery_control

from oncolatent.analysis.differential.lrt import SIGNIFICANCE_LEVEL
from oncolatent.analysis.transition.gene_sets import GeneSetCollection

MIN_TERM_GENES = 5
_LEADING_GENE_COUNT = 6


def compute_enrichment(collection: GeneSetCollection, weights: pd.Series, fold_changes: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each testable term: enriched terms first, then by the lower confidence bound of the distance.

    `weights` has all of the model's genes in order, with NaN for those that are excluded. `fold_changes` has the same
    rows, and the result includes the mean of each of its columns over a term's genes.
    """
    weight_values = weights.to_numpy(float)
    gene_indices = np.flatnonzero(collection.background_mask & ~np.isnan(weight_values))
    gene_indices = gene_indices[np.argsort(-weight_values[gene_indices], kind="stable")]
    membership = collection.membership[:, gene_indices]
    term_sizes = np.diff(membership.indptr)
    term_indices = np.flatnonzero((term_sizes >= MIN_TERM_GENES) & (term_sizes <= len(gene_indices) - MIN_TERM_GENES))
    membership, term_sizes = membership[term_indices].sorted_indices(), term_sizes[term_indices]

    distances = _compute_ks_distances(membership, weight_values[gene_indices])
    exponent_scales = 2 * term_sizes * (1 - term_sizes / max(len(gene_indices), 1))
    p_values = np.exp(-exponent_scales * distances**2)
    # Ranking by p-value favors very large terms with tiny effects, and ranking by distance favors noisy small terms.
    lower_bounds = distances - np.sqrt(np.log(max(len(term_indices), 1) / SIGNIFICANCE_LEVEL) / exponent_scales)
    adjusted_p_values = false_discovery_control(p_values)

    gene_changes = fold_changes.iloc[gene_indices]
    value_counts = membership @ (gene_changes.notna() * 1.0)
    mean_changes = membership @ gene_changes.fillna(0).to_numpy() / np.where(value_counts, value_counts, np.nan)
    gene_names = weights.index[gene_indices].to_numpy()
    leading_genes = [
        ", ".join(gene_names[membership.indices[start:end][:_LEADING_GENE_COUNT]])
        for start, end in pairwise(membership.indptr)
    ]
    table = pd.DataFrame(
        {
            "collection": collection.name,
            "term": collection.terms.index[term_indices],
            "name": collection.terms.to_numpy()[term_indices],
            "enriched": adjusted_p_values < SIGNIFICANCE_LEVEL,
            "genes": term_sizes,
            "distance": distances,
            "least_distance": lower_bounds,
            "p_value": p_values,
            "adjusted_p_value": adjusted_p_values,
            **dict(zip(fold_changes.columns, mean_changes.T, strict=True)),
            "leading_genes": leading_genes,
        }
    )
    return table.sort_values(["enriched", "least_distance"], ascending=False, ignore_index=True)


def _compute_ks_distances(membership: sparse.csr_array, descending_weights: np.ndarray) -> np.ndarray:
    """Return the one-sided distance between the members and the non-members of each row of `membership`."""
    term_sizes, term_starts = np.diff(membership.indptr), membership.indptr[:-1]
    # Many weights are zero. Giving tied genes their maximum rank makes the result independent of their order.
    overall_ranks = np.searchsorted(-descending_weights, -descending_weights, side="right")[membership.indices]
    ranks_in_term = np.arange(1, membership.nnz + 1) - term_starts.repeat(term_sizes)
    member_counts = term_sizes.repeat(term_sizes)
    member_cdf = ranks_in_term / member_counts
    non_member_cdf = (overall_ranks - ranks_in_term) / (len(descending_weights) - member_counts)
    return np.maximum.reduceat(member_cdf - non_member_cdf, term_starts)
