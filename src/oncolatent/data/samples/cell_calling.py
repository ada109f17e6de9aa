"""Cell calling: which barcodes of a 10x matrix are viable cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.ndimage import gaussian_filter1d

from oncolatent.data.genes.matching import get_identifier_columns

# Released keys of `uns["set_aside"]`.
EMPTY_DROPLETS = "empty_droplets"
DYING_CELLS = "dying_cells"

_REFERENCE_BARCODE_RANK = 30
_AMBIENT_COUNT = 100
_LOG10_BIN_WIDTH = 0.05
_SMOOTHING_SD_BINS = 1.5
_MITOCHONDRIAL_THRESHOLD_BOUNDS = (0.2, 0.5)
# Three MADs, scaled to standard deviations of a normal distribution.
_OUTLIER_MAD_FACTOR = 3 * 1.4826


def classify_barcodes(data: AnnData) -> np.ndarray:
    """Return EMPTY_DROPLETS, DYING_CELLS, or "" for a viable cell, for each barcode of one sample."""
    totals = np.asarray(data.X.sum(1)).ravel()
    is_empty = totals < _estimate_min_cell_total(totals)
    gene_names = pd.DataFrame({"": data.var_names, **get_identifier_columns(data.var)}, dtype=object)
    is_mitochondrial = gene_names.apply(lambda column: column.str.contains(r"(?:^|_)MT-", case=False)).any(axis=1)
    mitochondrial_fractions = data.X @ is_mitochondrial.to_numpy(np.float32) / np.maximum(totals, 1)

    # Viable tumor cells often exceed the 5% or 10% that is conventional for blood, so the threshold is per sample.
    median = mad = 0
    if not is_empty.all():
        median = np.median(mitochondrial_fractions[~is_empty])
        mad = np.median(np.abs(mitochondrial_fractions[~is_empty] - median))
    threshold = np.clip(median + _OUTLIER_MAD_FACTOR * mad, *_MITOCHONDRIAL_THRESHOLD_BOUNDS)
    return np.select([is_empty, mitochondrial_fractions > threshold], [EMPTY_DROPLETS, DYING_CELLS], "")


def _estimate_min_cell_total(totals: np.ndarray) -> float:
    """Return the minimum total count of a cell.

    This is 1 for a filtered matrix. For a raw matrix it is the minimum of the smoothed histogram of `totals` between
    the modes of ambient RNA and of cells.
    """
    # Cell Ranger 2's threshold is a tenth of a top-ranked total. It excludes small cells, so it is an upper bound.
    max_threshold = np.sort(totals)[-min(_REFERENCE_BARCODE_RANK, len(totals))] / 10
    is_filtered = np.median(totals) > min(max_threshold / 3, 3 * _AMBIENT_COUNT)
    if is_filtered:
        return 1
    if max_threshold < 2 * _AMBIENT_COUNT:
        return max(float(max_threshold), 1)
    bin_edges = np.arange(np.log10(_AMBIENT_COUNT), np.log10(max_threshold) + _LOG10_BIN_WIDTH, _LOG10_BIN_WIDTH)
    barcode_counts, _ = np.histogram(np.log10(totals[totals > 0]), bin_edges)
    smoothed_counts = gaussian_filter1d(barcode_counts.astype(float), _SMOOTHING_SD_BINS)
    return float(10 ** bin_edges[smoothed_counts.argmin()])
