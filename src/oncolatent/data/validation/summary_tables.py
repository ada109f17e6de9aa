"""Per-sample and per-gene statistics of a matrix. Expectations on every column of the matrix would take hours."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import iter_chunks
from oncolatent.data.matrix_checks import can_have_missing_values, get_measured_gene_mask
from oncolatent.data.samples.metadata import get_cohorts, get_sample_type_codes
from oncolatent.data.samples.tcga import find_replicate_aliquots
from oncolatent.data.units import Units


@dataclass(frozen=True)
class SummaryTables:
    """One row per sample and one per gene. The column names appear in a run's stored validation results."""

    samples: pd.DataFrame
    genes: pd.DataFrame


def summarize_matrix(data: AnnData, units: Units) -> SummaryTables:
    """Compute the statistics that the expectation suites check."""
    is_measured = get_measured_gene_mask(data)
    sample_tables: list[pd.DataFrame] = []
    gene_tables: list[pd.DataFrame] = []
    row_hashes = []
    for _, chunk in iter_chunks(data):
        row_hashes += [hashlib.sha256(row.data).digest() for row in chunk]
        is_nan = np.isnan(chunk)
        invalid_masks = {"nan_values": is_nan & (not can_have_missing_values(data)), "negative_values": chunk < 0}
        np.copyto(chunk, 0, where=is_nan)
        gene_tables.append(_summarize_values(chunk, invalid_masks, axis=0))
        sample_table = _summarize_values(chunk, invalid_masks, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            sample_table["empty_share"] = np.count_nonzero(is_nan & is_measured, axis=1) / max(is_measured.sum(), 1)
            sample_table["detected_genes"] = np.count_nonzero(chunk, axis=1)
            sample_table["library_size"] = np.nan_to_num(units.to_linear(chunk).sum(1)).astype(float)
        sample_tables.append(sample_table)

    genes = (
        pd.concat(gene_tables)
        .groupby(level=0)
        .agg({"nan_values": "sum", "negative_values": "sum", "largest_value": "max"})
    )
    samples = pd.concat(sample_tables).set_axis(data.obs_names)
    cohorts = get_cohorts(data.obs)
    samples = samples.assign(
        mean_value=samples["library_size"] / data.n_vars,
        repeats_a_profile=pd.Index(row_hashes).duplicated(),
        cohort=cohorts.mask(cohorts == ""),
        cohort_size=cohorts.map(cohorts.value_counts()).mask(cohorts == ""),
        is_control=(get_sample_type_codes(data.obs) // 10 == 2),
        is_replicate=find_replicate_aliquots(data.obs_names),
    )
    return SummaryTables(samples, genes.set_axis(data.var_names))


def _summarize_values(chunk: np.ndarray, invalid_masks: dict[str, np.ndarray], axis: int) -> pd.DataFrame:
    """Return the count of each mask and the maximum absolute value of `chunk` along `axis`."""
    counts = {name: np.count_nonzero(mask, axis=axis) for name, mask in invalid_masks.items()}
    return pd.DataFrame({**counts, "largest_value": np.nan_to_num(np.abs(chunk).max(axis))})
