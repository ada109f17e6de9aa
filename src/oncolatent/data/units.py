"""The units of a matrix: their names, log2 conversion, inference from the values, and plausibility checks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from oncolatent.data import unit_evidence as evidence
from oncolatent.data.chunks import compute_value_range, get_dense_rows, iter_chunks
from oncolatent.errors import InputError, format_names

if TYPE_CHECKING:
    from anndata import AnnData

_ABUNDANCE_UNITS = ("counts", "tpm", "fpkm")
UNIT_NAMES = (
    *_ABUNDANCE_UNITS,
    *(f"log2-{name}" for name in _ABUNDANCE_UNITS),
    "ln-counts",
    "ln-tpm",
    "log2-intensity",
    "relative",
    "copy-number",
)

MAX_LOG2_VALUE = evidence.MAX_LOG2_VALUE
MAX_ABSOLUTE_VALUE = 1e15
# Units are inferred from the first samples: as many as have this many values, and at least the minimum.
_INSPECTED_VALUE_COUNT = 2**20
_MIN_INSPECTED_SAMPLES = 8


@dataclass(frozen=True)
class Units:
    """One of UNIT_NAMES."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name not in UNIT_NAMES:
            raise InputError(f"Unknown units {self.name!r}. Choose one of {format_names(UNIT_NAMES, len(UNIT_NAMES))}.")

    @property
    def logarithm(self) -> str | None:
        """The logarithm that `to_linear` inverts: "log2", "ln", or None."""
        prefix = self.name.partition("-")[0]
        return prefix if prefix in ("log2", "ln") else None

    @property
    def is_log(self) -> bool:
        return self.logarithm is not None

    @property
    def family(self) -> str:
        """Units of one family differ only by a logarithm and a per-sample factor, which normalization removes."""
        return self.name.removeprefix(f"{self.logarithm}-").replace("fpkm", "tpm")

    @property
    def is_abundance(self) -> bool:
        """Whether the linear values are proportional to read counts. Microarray intensities are not."""
        return self.family in _ABUNDANCE_UNITS

    @property
    def is_intensity(self) -> bool:
        return self.family == "intensity"

    @property
    def allows_negatives(self) -> bool:
        return self.name == "relative" or self.is_intensity

    @property
    def max_value(self) -> float:
        """The highest value that is plausible in these units."""
        if self.name == "relative":
            return 2 * MAX_LOG2_VALUE
        return MAX_LOG2_VALUE if self.is_log else MAX_ABSOLUTE_VALUE

    def to_linear(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` from these units to a linear scale, in place."""
        if self.is_intensity:
            np.exp2(values, out=values)
        elif self.logarithm == "log2":
            from_log2(values)
        elif self.logarithm == "ln":
            np.expm1(values, out=values)
        return values

    def from_linear(self, linear: np.ndarray) -> np.ndarray:
        """Invert `to_linear`, in place."""
        if self.is_intensity:
            np.log2(linear, out=linear)
        elif self.logarithm == "log2":
            to_log2(linear)
        elif self.logarithm == "ln":
            np.log1p(linear, out=linear)
        return linear


def from_log2(values: np.ndarray) -> np.ndarray:
    """Compute 2**values - 1, in place."""
    np.exp2(values, out=values)
    values -= 1
    return values


def to_log2(linear: np.ndarray) -> np.ndarray:
    """Compute log2(1 + linear), in place."""
    linear += 1
    np.log2(linear, out=linear)
    return linear


def infer_units(data: "AnnData") -> Units:
    """Return `uns["units"]` if it is set, else counts if the values are integers, else raise InputError."""
    if data.uns.get("units") is not None:
        return Units(data.uns["units"])
    values = get_leading_samples(data)
    integer_fraction = _compute_integer_fraction(values)
    _, max_value = compute_value_range(data)
    is_linear = max_value > MAX_LOG2_VALUE
    may_be_copy_number = not is_linear and (values == 0).mean() < 0.2
    # RSEM's expected counts are non-integer only where reads map to several genes.
    has_integers = integer_fraction == 1 or (integer_fraction > 0.5 and is_linear)
    if has_integers and not may_be_copy_number and not evidence.has_tpm_totals(values):
        return Units("counts")
    raise InputError(
        f"Cannot infer the units from the values. {evidence.describe_possible_units(values, max_value, data.uns)} "
        "Specify the units (--units, or units=) as the data's source states them."
    )


def has_integer_values(data: "AnnData") -> bool:
    """Return whether all positive values of the first samples are integers."""
    return _compute_integer_fraction(get_leading_samples(data)) == 1


def check_units_match_values(data: "AnnData", units: Units, max_value: float | None = None) -> None:
    """Raise InputError if the magnitude of the values contradicts `units`. Pass `max_value` if it is known."""
    if max_value is None:
        _, max_value = compute_value_range(data)
    if (units.is_log or units.name == "relative") and max_value > units.max_value:
        sample_name = next(
            data.obs_names[rows][is_too_high][0]
            for rows, chunk in iter_chunks(data)
            if (is_too_high := (chunk >= np.float32(max_value)).any(axis=1)).any()
        )
        remedy = "Apply log2." if units.is_intensity else f"Linear values are {evidence.LINEAR_CHOICES}."
        raise InputError(
            f"The maximum value {max_value:,.0f} (sample {sample_name!r}) is too high for {units.name!r} "
            f"(limit {units.max_value}). {remedy}"
        )
    if not units.is_abundance or (units.family == "counts" and (units.is_log or max_value > MAX_LOG2_VALUE)):
        return

    values = get_leading_samples(data)
    is_integer = _compute_integer_fraction(values) == 1
    if not units.is_log and max_value <= MAX_LOG2_VALUE and not is_integer:
        raise InputError(
            f"The maximum value {max_value:.3g} is too low for {units.name!r} (expected over {MAX_LOG2_VALUE}). "
            + evidence.describe_possible_units(values, max_value, data.uns)
        )
    if units.family == "tpm" and (is_integer or units.name.endswith("tpm")):
        median_total = np.median(np.nansum(units.to_linear(values.copy()), axis=1))
        if median_total > 2 * evidence.TPM_TOTAL:
            raise InputError(
                f"The median sample total {median_total:,.0f} is too high for {units.name!r} (limit "
                f"{2 * evidence.TPM_TOTAL:,.0f}). {evidence.describe_possible_units(values, max_value, data.uns)}"
            )


def get_leading_samples(data: "AnnData") -> np.ndarray:
    """Return the dense values of the samples from which units are inferred."""
    sample_count = max(_INSPECTED_VALUE_COUNT // data.n_vars, _MIN_INSPECTED_SAMPLES)
    return get_dense_rows(data, slice(sample_count)).astype(float)


def _compute_integer_fraction(values: np.ndarray) -> float:
    """Return the fraction of the positive values that are integers, or 1 if none is positive."""
    positive = values[values > 0]
    return float((np.floor(positive) == positive).mean()) if positive.size else 1.0
