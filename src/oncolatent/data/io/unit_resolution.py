"""Reconciliation of the units that a caller declares with those that a file records and its values show."""

import numpy as np
from anndata import AnnData

from oncolatent.data import unit_evidence as evidence
from oncolatent.data.chunks import is_sparse
from oncolatent.data.io.summary import add_note
from oncolatent.data.matrix_checks import exclude_invalid_samples
from oncolatent.data.units import Units, check_units_match_values, get_leading_samples, infer_units, to_log2
from oncolatent.errors import InputError


def resolve_units(data: AnnData, declared: Units | None) -> Units:
    """Return `declared` after checking it against the file, or the inferred units if it is None.

    Values of log2(x + 0.001) are converted to log2(x + 1) in place.
    """
    may_be_toil_table = not is_sparse(data.X) and (declared is None or declared.name in ("log2-tpm", "log2-fpkm"))
    if (recorded_name := data.uns.get("units")) is not None:
        recorded = Units(recorded_name)
        if declared is None:
            return recorded
        if (recorded.family, recorded.logarithm) != (declared.family, declared.logarithm):
            raise InputError(f"The file's units are {recorded.name!r}, not {declared.name!r}. Omit the units option.")
    elif may_be_toil_table and evidence.has_toil_pseudocount(get_leading_samples(data)):
        _replace_toil_pseudocount(data)
        # Unlike TPM, FPKM have no fixed total, so this name is valid for both.
        declared = declared or Units("log2-fpkm")
    if declared is None:
        return infer_units(data)
    # A model reports an invalid sample in that sample's row of the result.
    valid_data, _ = exclude_invalid_samples(data, declared)
    if declared.is_log and declared.is_abundance and recorded_name is None:
        log_evidence = evidence.collect_log_evidence(get_leading_samples(valid_data), data.uns)
        if log_evidence.logarithm not in (None, declared.logarithm):
            raise InputError(f"The units are not {declared.name!r}. {evidence.describe_logarithm(log_evidence)}")
    check_units_match_values(valid_data, declared)
    return declared


def _replace_toil_pseudocount(data: AnnData) -> None:
    linear = np.exp2(data.X, out=data.X)
    linear -= evidence.TOIL_PSEUDOCOUNT
    # The tables round log2(0.001), which leaves a remainder in place of 0.
    linear[linear < evidence.TOIL_PSEUDOCOUNT / 100] = 0
    to_log2(linear)
    add_note(f"converted log2(x + {evidence.TOIL_PSEUDOCOUNT}) to log2(x + 1)")
