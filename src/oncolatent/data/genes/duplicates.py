"""The rule that merges several columns of one gene."""

import numpy as np

from oncolatent.data.units import Units


def merge_duplicate_columns(values: np.ndarray, units: Units) -> np.ndarray:
    """Return one value per sample from `values` (samples × columns of one gene), which is left unchanged.

    Abundances are summed on the linear scale, because each column has its own reads. Microarray probes measure the
    same transcripts, so the brightest is kept, and copy numbers and relative values are averaged. Missing values are
    skipped.
    """
    if units.is_intensity:
        return np.asarray(np.fmax.reduce(values, axis=1))
    present_counts = (~np.isnan(values)).sum(1)
    if units.is_abundance:
        merged = units.from_linear(np.nansum(units.to_linear(values.astype(float)), axis=1))
    else:
        merged = np.nansum(values, axis=1) / np.maximum(present_counts, 1)
    return np.where(present_counts > 0, merged, np.nan)


def drop_exact_copies(values: np.ndarray) -> np.ndarray:
    """Return the columns of `values` that differ from every earlier one. A join to an annotation creates copies."""
    indices_by_content: dict[bytes, int] = {}
    for index, column in enumerate(values.T):
        indices_by_content.setdefault(column.tobytes(), index)
    return values[:, list(indices_by_content.values())]
