"""What the values of a matrix show about its units. A unit is named only on positive evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

LOG1P_KEY = "log1p"
"""The `uns` key with which scanpy records its logarithm."""
# No library has 2**40 reads of one gene, and on a linear scale every library's top gene exceeds 40.
MAX_LOG2_VALUE = 40
TPM_TOTAL = 1e6
TOIL_PSEUDOCOUNT = 0.001
"""Xena's Toil tables hold log2(TPM or FPKM + 0.001)."""

LINEAR_CHOICES = "'counts' (raw or normalized counts, including CPM), 'tpm' or 'fpkm'"
LOG_CHOICES = (
    "'log2-counts', 'log2-tpm' or 'log2-fpkm' for log2(1 + value), 'ln-counts' or 'ln-tpm' for natural logarithms, "
    "or 'log2-intensity' for microarrays"
)
NEGATIVE_VALUE_CHOICES = (
    "Only 'log2-intensity' (microarrays) and 'relative' (centered log values) can be negative. For z-scores, log-CPM "
    "from edgeR or voom, or other logarithms with a pseudocount below 1, pass the counts or TPM instead."
)

_BASE_LOGARITHMS = {"ln": 1.0, "log2": np.log(2)}
_EXAMINED_SAMPLE_COUNT = 32
_EXAMINED_LEVEL_COUNT = 100
_MIN_STEP_COUNT = 8
_STEP_TOLERANCE = 0.02
_SCALING_TARGETS = np.array([1e4, 1e5, 1e6])


@dataclass(frozen=True)
class LogEvidence:
    """What is known about values of the form log(1 + x)."""

    logarithm: str | None = None
    """The prefix of the units, "ln" or "log2", if the base is known."""
    reason: str = ""
    """A clause that says how the base is known."""
    has_counts: bool = False
    """Whether x is known to be counts times a factor for each sample."""


def collect_log_evidence(values: np.ndarray, uns: Mapping[str, Any]) -> LogEvidence:
    """Find the base of `values` (samples × genes) from the structure of the linear values, or from scanpy's record."""
    values = np.nan_to_num(values[:_EXAMINED_SAMPLE_COUNT])
    values = values[values.any(axis=1)]
    if not values.size or values.min() < 0 or values.max() > MAX_LOG2_VALUE:
        return LogEvidence()
    linear = {name: np.expm1(values * factor) for name, factor in _BASE_LOGARITHMS.items()}

    steps = {name: step for name in linear if (step := _find_step_sizes(linear[name])) is not None}
    # Rounding makes multiples too, but of the log values themselves.
    if len(steps) == 1 and _find_step_sizes(values) is None:
        ((name, step_sizes),) = steps.items()
        has_counts = _has_count_steps(step_sizes, linear[name].sum(1))
        return LogEvidence(name, "each sample's linear values are multiples of one number", has_counts)

    deviations = {name: _compute_total_deviation(linear[name].sum(1)) for name in linear}
    best, other = sorted(deviations, key=deviations.__getitem__)
    if deviations[best] < 1e-3 and deviations[other] > 1e-2:
        return LogEvidence(best, f"each sample's linear values sum to {linear[best].sum(1).mean():,.0f}")

    record = uns.get(LOG1P_KEY)
    if isinstance(record, Mapping) and record.get("base") in (None, 2):
        return LogEvidence("log2" if record.get("base") else "ln", f"scanpy recorded it in uns[{LOG1P_KEY!r}]")
    return LogEvidence()


def has_toil_pseudocount(values: np.ndarray) -> bool:
    """Return whether several of `values` are log2(0.001), and none is lower."""
    distances = values[~np.isnan(values)] - np.log2(TOIL_PSEUDOCOUNT)
    return bool((np.abs(distances) < 0.005).sum() > 1 and distances.min() > -0.005)


def has_tpm_totals(values: np.ndarray) -> bool:
    return bool(np.allclose(np.nansum(values, axis=1), TPM_TOTAL, rtol=0.005))


def describe_possible_units(values: np.ndarray, max_value: float, uns: Mapping[str, Any]) -> str:
    """Return a sentence with the units that `values` (samples × genes) can have."""
    if max_value > MAX_LOG2_VALUE and not (values < 0).mean() > 0.1:
        if has_tpm_totals(values):
            return "Each sample sums to a million: the units are 'tpm', or 'counts' if the values are CPM."
        return f"The values are on a linear scale: {LINEAR_CHOICES}."
    if (values < 0).any():
        return NEGATIVE_VALUE_CHOICES
    if not (values % 1 > 0).any():
        return "The values are small integers with few zeros: 'copy-number' or 'counts'."
    evidence = collect_log_evidence(values, uns)
    if evidence.logarithm:
        return describe_logarithm(evidence)
    return f"The values may be logarithms ({LOG_CHOICES}) or 'copy-number'."


def describe_logarithm(evidence: LogEvidence) -> str:
    """Return a sentence with the base of the logarithm, and the units that have it."""
    prefix = evidence.logarithm
    choices = f"'{prefix}-counts'" + ("" if evidence.has_counts else f", or '{prefix}-tpm' if they are of TPM or FPKM")
    return (
        f"The values are {'natural' if prefix == 'ln' else 'base-2'} logarithms, because {evidence.reason}: "
        f"the units are {choices}."
    )


def _find_step_sizes(values: np.ndarray) -> np.ndarray | None:
    """Return for each row the number of which its lowest values are multiples, or None if some row has none."""
    gaps = [np.diff(np.unique(np.append(row, 0))[:_EXAMINED_LEVEL_COUNT]) for row in values]
    step_sizes = np.array([row_gaps.min() for row_gaps in gaps])
    multiples = np.concatenate([row_gaps / size for row_gaps, size in zip(gaps, step_sizes, strict=True)])
    # A large gap multiplies the rounding error of the step size.
    is_multiple = np.abs(multiples - multiples.round())[multiples < 100] < _STEP_TOLERANCE
    return step_sizes if is_multiple.all() and len(is_multiple) - len(gaps) >= _MIN_STEP_COUNT else None


def _has_count_steps(step_sizes: np.ndarray, totals: np.ndarray) -> bool:
    """Return whether the steps are reads. TPM and FPKM also have steps if they were rounded, but in a known number."""
    step_count = np.median(totals / step_sizes)
    has_unit_steps = np.allclose(step_sizes, 1, atol=_STEP_TOLERANCE)
    return bool(step_count < TPM_TOTAL / 5 or (has_unit_steps and step_count > 2 * TPM_TOTAL))


def _compute_total_deviation(totals: np.ndarray) -> float:
    """Return the largest relative deviation of `totals` from their mean or, if they are few, from a round target."""
    targets = np.array([totals.mean()]) if len(totals) > 2 else _SCALING_TARGETS
    # A few totals match a target by chance, so their tolerance is lower.
    weight = 1 if len(totals) > 2 else 50
    return weight * float(np.abs(totals[:, None] / targets - 1).max(0).min())
