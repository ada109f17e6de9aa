"""The genes that a transition changes, compared with a mean-shift baseline and with real tumors of the target."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import rankdata

from oncolatent.analysis.differential.lrt import SIGNIFICANCE_LEVEL, compare_counts
from oncolatent.data.units import from_log2

PATH_FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
PATH_SETS = tuple(f"{fraction:.0%}" for fraction in PATH_FRACTIONS)
"""The names of the sets of source tumors at each fraction of the interpolation path."""
SHIFT_SET = "shift"
"""The name of the set of source tumors that are shifted by the difference of the cohort means."""
REAL_SET = "real"
"""The name of the set of real target tumors."""
FOLD_CHANGE_COLUMNS = ("log2_fold_change", "shift_log2_fold_change", "real_log2_fold_change")


def build_gene_table(
    sets: Mapping[str, pd.DataFrame], source_gene_mask: np.ndarray, target_gene_mask: np.ndarray
) -> pd.DataFrame:
    """Test the start of the path against its end, SHIFT_SET and REAL_SET.

    The masks select the genes that were measured in the source and the target tumors. Imputed genes are not tested.
    """
    start = sets[PATH_SETS[0]]
    table = _run_paired_test(start, sets[PATH_SETS[-1]], source_gene_mask)
    shift_table = _run_paired_test(start, sets[SHIFT_SET], source_gene_mask)
    table = table.join(shift_table[["log2_fold_change", "differential"]].add_prefix("shift_"))
    if REAL_SET in sets:
        real_table = _run_count_test(start, sets[REAL_SET], source_gene_mask & target_gene_mask)
        real_table = real_table.rename(columns={"significant": "differential"})
        table = table.join(real_table[["log2_fold_change", "p_value", "differential"]].add_prefix("real_"))
    # The joins leave NaN for genes that a comparison did not test.
    flag_columns = table.filter(like="differential").columns
    table[flag_columns] = table[flag_columns].eq(True)
    table = table.join(pd.DataFrame({f"mean_{name}": values.mean() for name, values in sets.items()}))
    return table.sort_values(["differential", "median_change"], key=abs, ascending=False).rename_axis("gene")


def compute_agreement(genes: pd.DataFrame) -> pd.DataFrame:
    """Compare the fold changes of the UFDN and of the mean shift with each other and with those of real tumors."""
    real_changes = genes.get("real_log2_fold_change")
    rows = {}
    for method, prefix, end_set in (("UFDN", "", PATH_SETS[-1]), ("shift of means", "shift_", SHIFT_SET)):
        changes, is_differential = genes[f"{prefix}log2_fold_change"], genes[f"{prefix}differential"]
        row = {
            "differential_genes": is_differential.sum(),
            "correlation_with_UFDN": _fit_line(genes["log2_fold_change"], changes)[0],
        }
        if real_changes is not None:
            is_tested = real_changes.notna()
            row["correlation_with_real"], row["slope_on_real"] = _fit_line(real_changes, changes)
            # A fold change is a ratio of means, which the highest values dominate. Mean logs weight tumors equally.
            start_means = genes[f"mean_{PATH_SETS[0]}"]
            real_log_changes = (genes[f"mean_{REAL_SET}"] - start_means)[is_tested]
            log_changes = (genes[f"mean_{end_set}"] - start_means)[is_tested]
            row["mean_log2_correlation_with_real"] = _fit_line(real_log_changes, log_changes)[0]
            has_same_sign = (changes * real_changes > 0)[is_differential & is_tested]
            row["same_direction_in_real"] = has_same_sign.mean()
            row["also_differential_in_real"] = (has_same_sign & genes["real_differential"][has_same_sign.index]).mean()
        rows[method] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")


def run_signed_rank_test(changes: np.ndarray, directions: np.ndarray, test_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Wilcoxon signed-rank p-value of each row of `changes`, and whether the row passes.

    A row passes if it has the sign of `directions`, and is unanimous or significant among `test_count` tests.
    """
    # Zero changes take the lowest ranks, and contribute to neither sign.
    signed_ranks = (rankdata(np.abs(changes), axis=1) - (changes == 0).sum(1, keepdims=True)) * np.sign(changes)
    z_scores = signed_ranks.sum(1) / np.sqrt(np.maximum(np.square(signed_ranks).sum(1), 1))
    p_values = 2 * ndtr(-np.abs(z_scores))
    is_significant = p_values < SIGNIFICANCE_LEVEL / max(test_count, 1)
    # With fewer than about 30 tumors no p-value can reach the threshold, so unanimity is the strongest evidence.
    is_unanimous = (changes * directions[:, None] >= 0).all(1) & ((changes != 0).mean(1) > 0.5)
    return p_values, (z_scores * directions > 0) & (is_significant | is_unanimous)


def _run_paired_test(before: pd.DataFrame, after: pd.DataFrame, gene_mask: np.ndarray) -> pd.DataFrame:
    """Mark a gene as differential if it passes both the count test and the signed-rank test."""
    table = _run_count_test(before, after, gene_mask)
    changes = np.ascontiguousarray((after - before)[table.index].to_numpy().T)
    is_significant = table["significant"]
    p_values, passed = run_signed_rank_test(changes, table["log2_fold_change"].to_numpy(), is_significant.sum())
    columns = {
        "differential": is_significant & passed,
        "median_change": np.median(changes, 1),
        "log2_fold_change": table["log2_fold_change"],
        "p_value": table["p_value"],
        "wilcoxon_p_value": p_values,
    }
    return pd.DataFrame(columns, table.index)


def _run_count_test(before: pd.DataFrame, after: pd.DataFrame, gene_mask: np.ndarray) -> pd.DataFrame:
    counts = from_log2(np.vstack([before.to_numpy(), after.to_numpy()]).compress(gene_mask, axis=1))
    return compare_counts(counts, np.arange(len(counts)) >= len(before), before.columns[gene_mask])


def _fit_line(x: pd.Series, y: pd.Series) -> tuple[float, float]:
    """Return the correlation and the slope of `y` on `x`, or NaN if either varies only by rounding error."""
    (x_variance, covariance), (_, y_variance) = pd.concat([x, y], axis=1).dropna().cov().to_numpy()
    if not min(x_variance, y_variance) > 1e-6:
        return np.nan, np.nan
    return covariance / np.sqrt(x_variance * y_variance), covariance / x_variance
