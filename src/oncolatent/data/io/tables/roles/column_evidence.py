"""Comparison of one column's values with those of a table's samples."""

from functools import cached_property

import numpy as np

MIN_GENE_COUNT = 10
MIN_CORRELATED_GENE_COUNT = 30
MAX_INSPECTED_GENE_COUNT = 1_000
MAX_REFERENCE_COUNT = 20

_MIN_SAMPLE_CORRELATION, _MAX_ANNOTATION_CORRELATION = 0.6, 0.3
_MIN_RELATIVE_CORRELATION = 0.9
_MAX_LIBRARY_SIZE_RATIO = 10
_MIN_GENE_LENGTH = 20
_MIN_MEDIAN_COORDINATE = 1e5


class ColumnEvidence:
    """The values of one column, beside those of some samples (genes × samples)."""

    def __init__(self, values: np.ndarray, references: np.ndarray) -> None:
        is_present = np.isfinite(values)
        self._values = values[is_present].astype(float)
        self._references = np.nan_to_num(references[is_present], posinf=0, neginf=0).astype(float)

    def describe_non_expression(self) -> str | None:
        """Return what the values resemble if no sample of this table could have them, and otherwise None."""
        values, references = self._values, self._references
        if len(values) < MIN_GENE_COUNT or not references.size:
            return None
        if self._is_row_number():
            return "row numbers"
        if (values < 0).mean() > 0.1 and np.median(references.min(0)) >= 0:
            return "fold changes or test statistics"
        if values.min() >= 0 and values.max() <= 1 and (values % 1 > 0).mean() > 0.3:
            return "p-values or fractions" if np.median(np.quantile(references, 0.9, axis=0)) > 2 else None
        if not self._is_integer or values.min() < 1:
            return None
        if np.median(values) > max(_MIN_MEDIAN_COORDINATE, 100 * np.median(references)):
            return "coordinates"
        if values.min() >= _MIN_GENE_LENGTH and (references < _MIN_GENE_LENGTH).any(0).all():
            return "gene lengths" if (references == 0).mean(0).min() > 0.1 or self.is_uncorrelated() else None
        return None

    def is_unlike_samples(self) -> bool:
        """Return whether the values differ from the samples' enough to confirm an annotation's name."""
        values, references = self._values, self._references
        if len(values) < 3 or not references.size:
            return not len(values)
        is_code = values.any() and len(np.unique(values)) <= len(np.unique(references[:, 0])) / MIN_GENE_COUNT
        is_fractional = not self._is_integer and (references % 1 == 0).all()
        is_negative = values.min() < 0 <= references.min()
        return bool(self._is_row_number() or is_code or is_fractional or is_negative)

    @cached_property
    def _is_integer(self) -> bool:
        return bool((self._values % 1 == 0).all())

    def _is_row_number(self) -> bool:
        """Return whether the values increase with every row, unlike those of the samples."""
        is_increasing = (np.diff(np.column_stack([self._values, self._references]), axis=0) > 0).all(0)
        is_consecutive = self._values[-1] - self._values[0] == len(self._values) - 1 and self._values[0] in (0, 1)
        is_long = len(self._values) >= MIN_GENE_COUNT
        return bool(
            self._is_integer and is_increasing[0] and not is_increasing[1:].any() and (is_long or is_consecutive)
        )

    def is_uncorrelated(self) -> bool:
        """Return whether the samples correlate with each other but not with the values."""
        among_samples, with_samples = self._correlations
        return among_samples > _MIN_SAMPLE_CORRELATION and with_samples < _MAX_ANNOTATION_CORRELATION

    def is_like_samples(self) -> bool:
        """Return whether the values resemble the samples' enough to overrule an annotation's name, such as "Length"."""
        values, references = self._values, self._references
        if len(values) < MIN_GENE_COUNT or not references.size or self.is_unlike_samples():
            return False
        scale, reference_scale = np.quantile(values, 0.9), np.median(np.quantile(references, 0.9, axis=0))
        if not reference_scale / _MAX_LIBRARY_SIZE_RATIO <= scale <= reference_scale * _MAX_LIBRARY_SIZE_RATIO:
            return False
        among_samples, with_samples = self._correlations
        if among_samples > _MIN_SAMPLE_CORRELATION:
            return with_samples > _MIN_RELATIVE_CORRELATION * among_samples
        # Neither a length nor an identifier is 0, and neither is as low as a weakly expressed gene's count.
        return bool((values < _MIN_GENE_LENGTH).mean() > 0.1 and self._is_integer and (references % 1 == 0).all())

    @cached_property
    def _correlations(self) -> tuple[float, float]:
        """The median correlation among the samples, and that of the values with them. Both are NaN for few values."""
        columns = np.column_stack([self._values, self._references])
        if len(columns) < MIN_CORRELATED_GENE_COUNT or columns.shape[1] < 3:
            return np.nan, np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            correlations = np.corrcoef(np.arcsinh(columns), rowvar=False)
        among_samples = correlations[1:, 1:][np.triu_indices(columns.shape[1] - 1, 1)]
        return float(np.median(np.nan_to_num(among_samples))), float(np.median(correlations[0, 1:]))


def compare_column(values: np.ndarray, samples: np.ndarray) -> ColumnEvidence:
    """Return the evidence for `values` beside `samples` (genes × samples), from a subset of the genes and samples."""
    rows = slice(None, None, len(values) // MAX_INSPECTED_GENE_COUNT + 1)
    return ColumnEvidence(values[rows], samples[rows, :: samples.shape[1] // MAX_REFERENCE_COUNT + 1])
