"""The checks of shape and values that a matrix must pass before a model uses it."""

from collections.abc import Callable

import numpy as np
from anndata import AnnData

from oncolatent.data.chunks import compute_value_range, iter_chunks, select_samples
from oncolatent.data.units import MAX_ABSOLUTE_VALUE, Units, check_units_match_values, has_integer_values, infer_units
from oncolatent.errors import InputError, format_names

MISSING_VALUES_KEY = "empty_cells"
"""The `uns` key that declares NaN to be a missing value. A released name."""
_MAX_MISSING_FRACTION = 0.1
_MAX_INVALID_FRACTION = 0.5


def check_shape(data: AnnData) -> None:
    """Raise InputError unless `data` is a non-empty, numeric, in-memory AnnData with unique sample names."""
    if not isinstance(data, AnnData):
        raise InputError(f"Expected an AnnData, not a {type(data).__name__}. oncolatent.read(path) returns one.")
    if data.isbacked:
        raise InputError("The AnnData is backed by a file. Load it with .to_memory().")
    if data.X is None or 0 in data.shape:
        raise InputError(f"The matrix is empty: it has no values for {data.n_obs} samples × {data.n_vars} genes.")
    if data.X.dtype.kind not in "fiu":
        raise InputError(f"The matrix must be numeric, but its dtype is {data.X.dtype}.")
    if (is_unnamed := data.obs_names == "").any():
        raise InputError(f"Sample {is_unnamed.argmax() + 1:,} has no name. Give every sample a unique name.")
    if not data.obs_names.is_unique:
        duplicates = data.obs_names[data.obs_names.duplicated()].unique()
        raise InputError(
            f"Sample names must be unique, but these are duplicated: {format_names(duplicates)}. Rename or drop them."
        )


def can_have_missing_values(data: AnnData) -> bool:
    """Return whether NaN in `data` denotes a missing value rather than a failed computation."""
    return bool(data.uns.get(MISSING_VALUES_KEY, False))


def get_measured_gene_mask(data: AnnData) -> np.ndarray:
    """Return a mask of the genes that are missing in at most 10% of the samples, or in at most one."""
    if not can_have_missing_values(data):
        return np.ones(data.n_vars, dtype=bool)
    missing_counts = sum(np.isnan(chunk).sum(0) for _, chunk in iter_chunks(data))
    return np.asarray(missing_counts <= max(_MAX_MISSING_FRACTION * data.n_obs, 1))


def validate_matrix(data: AnnData) -> Units:
    """Check the shape and values of `data`, and return its units."""
    check_shape(data)
    min_value, max_value = compute_value_range(data, skip_nan=can_have_missing_values(data))
    if np.isnan(min_value):
        description = _describe_invalid_values(data, "NaN", np.isnan)
        raise InputError(f"The matrix has {description}. Drop those genes or samples.")
    if max(max_value, -min_value) > MAX_ABSOLUTE_VALUE:
        description = _describe_invalid_values(
            data, "huge or infinite", lambda chunk: np.abs(chunk) > MAX_ABSOLUTE_VALUE
        )
        raise InputError(f"The matrix has {description}; the limit is {MAX_ABSOLUTE_VALUE:g}. Correct or drop them.")
    units = infer_units(data)
    if min_value < 0 and not units.allows_negatives:
        description = _describe_invalid_values(data, "negative", lambda chunk: chunk < 0)
        raise InputError(
            f"The matrix has {description}, but the units {units.name!r} are non-negative. "
            "Use values that have not been centered or z-scored."
        )
    check_units_match_values(data, units, max_value)
    return units


def validate_samples(data: AnnData) -> tuple[Units, dict[int, str]]:
    """Like `validate_matrix`, but tolerate invalid values in up to half of the samples.

    Returns the units, and the reason for each invalid sample by its row index.
    """
    check_shape(data)
    try:
        return validate_matrix(data), {}
    except InputError:
        valid_data, reasons = exclude_invalid_samples(data, infer_units(data))
        if not reasons:
            raise
    return validate_matrix(valid_data), reasons


def exclude_invalid_samples(data: AnnData, units: Units) -> tuple[AnnData, dict[int, str]]:
    """Return `data` without the samples whose values are impossible in `units`, and their reasons by row index.

    Nothing is excluded if the fault is the whole matrix's, so that validating the result reports it.
    """
    is_nan_valid = can_have_missing_values(data)
    min_allowed = -MAX_ABSOLUTE_VALUE if units.allows_negatives else 0
    min_value, max_value = compute_value_range(data, skip_nan=is_nan_valid)
    if min_allowed <= min_value and max_value <= units.max_value:
        return data, {}
    reasons = {}
    with np.errstate(over="ignore"):
        for rows, chunk in iter_chunks(data):
            is_invalid = (chunk < min_allowed) | (chunk > units.max_value) | (np.isnan(chunk) & (not is_nan_valid))
            for row in np.flatnonzero(is_invalid.any(axis=1)).tolist():
                gene_index = is_invalid[row].argmax()
                reasons[rows.start + row] = (
                    f"The sample has NaN, infinite or out-of-range values for {is_invalid[row].sum():,} of "
                    f"{data.n_vars:,} genes (first: {chunk[row, gene_index]:g} for {data.var_names[gene_index]!r}). "
                    f"Values in {units.name!r} must be from {min_allowed:g} to {units.max_value:g}."
                )
            if len(reasons) > _MAX_INVALID_FRACTION * data.n_obs:
                return data, {}
    valid_data = select_samples(data, np.delete(np.arange(data.n_obs), list(reasons)))
    # Counts that are declared as logarithms exceed the limit only in the deepest cells.
    is_linear_matrix = MAX_ABSOLUTE_VALUE > max_value > units.max_value and has_integer_values(valid_data)
    return (data, {}) if is_linear_matrix else (valid_data, reasons)


def _describe_invalid_values(data: AnnData, adjective: str, is_invalid: Callable[[np.ndarray], np.ndarray]) -> str:
    """Return the count of invalid values and the location of the first, for an error message."""
    invalid_count, first_location = 0, ""
    with np.errstate(over="ignore"):
        for rows, chunk in iter_chunks(data):
            invalid_mask = is_invalid(chunk)
            invalid_count += int(invalid_mask.sum())
            if invalid_count and not first_location:
                sample_index, gene_index = np.unravel_index(invalid_mask.argmax(), invalid_mask.shape)
                first_location = f"sample {data.obs_names[rows][sample_index]!r}, gene {data.var_names[gene_index]!r}"
    if invalid_count == 1:
        return f"one {adjective} value ({first_location})"
    return f"{invalid_count:,} {adjective} values (first: {first_location})"
