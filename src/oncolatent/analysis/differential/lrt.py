"""Differential expression between two groups of samples, by edgeR's likelihood-ratio test (LRT) workflow."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtr
from scipy.stats import false_discovery_control, rankdata
from threadpoolctl import threadpool_limits

from oncolatent.analysis.differential.negative_binomial import CountGroup, compare_groups
from oncolatent.analysis.differential.tmm import compute_effective_library_sizes
from oncolatent.data.chunks import iter_chunks, iter_row_slices
from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.matrix_checks import check_shape, validate_matrix
from oncolatent.data.samples.metadata import get_label_column
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.errors import InputError, format_names

SIGNIFICANCE_LEVEL = 0.05
"""The family-wise error rate of the Bonferroni correction."""

# Lenient, because the rank-sum test only has to confirm what a much stricter test has found.
_RANK_SUM_FALSE_DISCOVERY_RATE = 0.2


def differential_expression(data: AnnData, by: str, reference: object, other: object) -> pd.DataFrame:
    """Test each gene for differential expression between two groups of samples.

    Parameters
    ----------
    data
        Samples × genes, in counts or log2 counts.
    by
        The column of `data.obs` that defines the groups.
    reference
        The value of `data.obs[by]` in the reference group.
    other
        The value of `data.obs[by]` in the group that is compared with the reference.

    Returns
    -------
    pandas.DataFrame
        A row for each gene that has no missing value and more than one count per million in at least two samples:

        - `log2_fold_change`: positive if the gene is higher in `other`.
        - `log2_cpm`: the log2 of the mean counts per million.
        - `p_value`: equal to `lrt_p_value`, unless the gene would be significant and a rank-sum test does not confirm
          it. Such a gene gets the p-value of the rank-sum test.
        - `significant`: whether `p_value` is below 0.05 after Bonferroni correction.
        - `lrt_p_value`: the p-value of the likelihood-ratio test, as edgeR computes it.

    Raises
    ------
    InputError
        If a group is empty, the groups are equal or have fewer than three samples in total, the units are not counts,
        a sample has no reads, or no gene can be tested.
    """
    check_shape(data)
    is_reference = _get_group_mask(data.obs, by, reference)
    is_other = _get_group_mask(data.obs, by, other)
    if (is_reference & is_other).any():
        raise InputError(
            f"`reference` and `other` are both {str(reference)!r}. Specify two different groups of {by!r}."
        )
    is_selected = is_reference | is_other
    if is_selected.sum() < 3:
        raise InputError(
            "Cannot estimate the dispersion from one sample per group (minimum 3 in total). Add one to either group."
        )
    check_matrix_size(is_selected.sum(), data.n_vars)
    selected = data[is_selected].copy()
    units = validate_matrix(selected)
    if units.family != "counts":
        raise InputError(f"The negative binomial test requires counts, but the data's units are {units.name!r}.")
    counts = np.empty(selected.shape, dtype=np.float32)
    for rows, chunk in iter_chunks(selected):
        counts[rows] = units.to_linear(chunk)
    if (is_empty := np.nansum(counts, axis=1) == 0).any():
        raise InputError(f"These samples have no reads: {format_names(selected.obs_names[is_empty])}. Remove them.")
    return compare_counts(counts, is_other[is_selected], selected.var_names)


def compare_counts(counts: np.ndarray, is_other: np.ndarray, genes: pd.Index) -> pd.DataFrame:
    """Return the table of `differential_expression` for `counts` (samples × genes)."""
    totals = np.nansum(counts, axis=1, dtype=float)
    is_tested = (np.count_nonzero(counts > totals[:, None] / 1e6, axis=0) >= 2) & ~np.isnan(counts).any(0)
    if not is_tested.any():
        raise InputError(
            "No gene can be tested: none has a value in every sample and more than one count per million in at least 2."
        )
    counts = counts.compress(is_tested, axis=1)
    library_sizes = compute_effective_library_sizes(counts)
    reference, other = (
        CountGroup(np.ascontiguousarray(counts[mask].T), library_sizes[mask]) for mask in (~is_other, is_other)
    )
    # The matrix products are small, so several threads would mostly wait for each other.
    with threadpool_limits(1):
        log2_fold_changes, lrt_p_values = compare_groups(reference, other)
    # A few tumors with 1,000 times the others' counts make a gene significant in the LRT, whichever group they are in.
    rank_sum_p_values, is_confirmed = _run_rank_sum_test(counts, library_sizes, is_other)
    threshold = SIGNIFICANCE_LEVEL / len(log2_fold_changes)
    p_values = np.where((lrt_p_values < threshold) & ~is_confirmed, rank_sum_p_values, lrt_p_values)
    mean_cpm_weights = (1e6 / library_sizes / len(library_sizes)).astype(counts.dtype)
    columns = {
        "log2_fold_change": log2_fold_changes,
        "log2_cpm": np.log2(mean_cpm_weights @ counts, dtype=float),
        "p_value": p_values,
        "significant": p_values < threshold,
        "lrt_p_value": lrt_p_values,
    }
    return pd.DataFrame(columns, index=genes[is_tested].rename("gene"))


def _run_rank_sum_test(
    counts: np.ndarray, library_sizes: np.ndarray, is_other: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's p-value in the Wilcoxon rank-sum test, and whether the test confirms a difference."""
    sample_count, gene_count = counts.shape
    z_scores = np.empty(gene_count)
    is_separated = np.empty(gene_count, dtype=bool)
    for genes in iter_row_slices(gene_count, sample_count):
        ranks = rankdata(np.ascontiguousarray(counts[:, genes].T) / library_sizes, axis=1)
        reference, other = ranks[:, ~is_other], ranks[:, is_other]
        standard_errors = np.sqrt(ranks.var(1, ddof=1) * (1 / reference.shape[1] + 1 / other.shape[1]))
        z_scores[genes] = np.abs(other.mean(1) - reference.mean(1)) / np.maximum(standard_errors, 1e-9)
        # With few samples no ranking is significant, and complete separation is the strongest possible evidence.
        is_separated[genes] = (other.min(1) > reference.max(1)) | (other.max(1) < reference.min(1))
    p_values = 2 * ndtr(-z_scores)
    return p_values, is_separated | (false_discovery_control(p_values) < _RANK_SUM_FALSE_DISCOVERY_RATE)


def _get_group_mask(obs: pd.DataFrame, column: str, value: object) -> np.ndarray:
    if column not in obs:
        available_columns = format_names(obs.columns, 20) or "none"
        raise InputError(f"The samples have no label {column!r}. Available labels: {available_columns}.")
    labels = get_label_column(obs, column)
    normalize_label = get_cohort_key if column == "cohort" else str.strip
    # `isin` matches the value 1 in a column of 1.0.
    is_member = (labels.map(normalize_label) == normalize_label(str(value))) | obs[column].isin([value])
    if not is_member.any():
        available_values = format_names(sorted(set(labels) - {""}), 20)
        raise InputError(f"No sample has {column} {str(value)!r}. Available values: {available_values}.")
    return is_member.to_numpy(bool)
