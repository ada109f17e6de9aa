"""The expectation suites for bulk, single-cell and copy-number data, with the action that each failure triggers."""

from dataclasses import dataclass
from typing import Literal

import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.expectations.expectation import Expectation

from oncolatent.data.units import MAX_ABSOLUTE_VALUE, MAX_LOG2_VALUE, Units

type DataKind = Literal["bulk", "cells", "copy-number"]
type Action = Literal["stop", "exclude_invalid", "exclude_redundant"]
"""Stop the run, or exclude the failing samples. Only invalid samples count toward MAX_INVALID_FRACTION."""

MAX_INVALID_FRACTION: dict[DataKind, float] = {"bulk": 0.1, "cells": 0.5, "copy-number": 0.5}
MIN_SAMPLE_COUNT = 20
_MIN_GENE_COUNT = 20
_MIN_COHORT_SIZE = 3
_MAX_COPY_NUMBER = 1_000


@dataclass(frozen=True)
class Rule:
    """An expectation on a summary table, and the action to take for the rows that fail it."""

    description: str
    """The failure, as a noun phrase. Unique within a suite."""
    action: Action
    expectation: Expectation


def build_value_rules(units: Units) -> list[Rule]:
    """Return the rules for both the sample table and the gene table, so that a failure names samples and genes."""
    max_value = MAX_ABSOLUTE_VALUE
    if units.is_log:
        max_value = MAX_LOG2_VALUE
    elif units.name == "copy-number":
        max_value = _MAX_COPY_NUMBER
    rules = [
        Rule("NaN values", "stop", _expect_between("nan_values", max_value=0)),
        Rule(f"values too large for {units.name}", "stop", _expect_between("largest_value", max_value=max_value)),
    ]
    if not units.allows_negatives:
        rules.append(Rule("negative values", "stop", _expect_between("negative_values", max_value=0)))
    return rules


def build_sample_rules(kind: DataKind, units: Units, sample_table: pd.DataFrame) -> list[Rule]:
    """Return the rules for the sample table.

    Library size and detected genes are relative to the median sample, because normalized data has no absolute scale.
    """
    median_library_size = float(sample_table["library_size"].median())
    median_detected = float(sample_table["detected_genes"].median())

    expectations = {"over 20% missing values": _expect_between("empty_share", max_value=0.2)}
    if kind == "copy-number":
        # There is no check for duplicates, because the cells of one clone can be identical.
        expectations["a ploidy outside 0.5 to 10"] = _expect_between("mean_value", 0.5, 10)
        expectations["under half the median count of covered bins"] = _expect_between(
            "detected_genes", median_detected / 2
        )
    else:
        min_detected = max(median_detected / (2 if kind == "bulk" else 10), 1)
        expectations["too few detected genes"] = _expect_between("detected_genes", min_detected)
        expectations["the same profile as an earlier sample"] = _expect_false("repeats_a_profile")
        if units.is_abundance:
            expectations["a library size far from the median"] = _expect_between(
                "library_size", median_library_size / 20, median_library_size * (20 if kind == "bulk" else 200)
            )
    if kind == "bulk":
        expectations["no cohort label"] = gxe.ExpectColumnValuesToNotBeNull(column="cohort")
        expectations[f"a cohort of under {_MIN_COHORT_SIZE} samples"] = _expect_between("cohort_size", _MIN_COHORT_SIZE)

    rules = [Rule(description, "exclude_invalid", expectation) for description, expectation in expectations.items()]
    if kind == "bulk":
        rules += [
            Rule("a control aliquot", "exclude_redundant", _expect_false("is_control")),
            Rule("a replicate aliquot of the same sample", "exclude_redundant", _expect_false("is_replicate")),
        ]
    return rules


def build_release_rules(kind: DataKind) -> list[Rule]:
    """Return the rules for the one-row table that counts what remains after samples are excluded."""
    max_invalid_fraction = MAX_INVALID_FRACTION[kind]
    rules = [
        Rule(f"fewer than {MIN_SAMPLE_COUNT} usable samples", "stop", _expect_between("samples", MIN_SAMPLE_COUNT)),
        Rule(f"fewer than {_MIN_GENE_COUNT} genes", "stop", _expect_between("genes", _MIN_GENE_COUNT)),
        Rule(
            f"over {max_invalid_fraction:.0%} invalid samples",
            "stop",
            _expect_between("faulty_share", max_value=max_invalid_fraction),
        ),
    ]
    if kind == "bulk":
        rules.append(Rule("fewer than 2 cohorts (pass labels with --labels)", "stop", _expect_between("cohorts", 2)))
    return rules


def build_drift_rules() -> dict[str, list[Rule]]:
    """Return the rules for each drift table."""
    suffix = "since the last release (pass --accept-drift if this is intended)"
    return {
        "losses": [Rule(f"over 20% lost {suffix}", "stop", _expect_between("share_lost", max_value=0.2))],
        "cohorts": [
            Rule(f"a mean profile shift of over 0.5 log2 {suffix}", "stop", _expect_between("shift", max_value=0.5))
        ],
    }


def _expect_between(column: str, min_value: float | None = None, max_value: float | None = None) -> Expectation:
    return gxe.ExpectColumnValuesToBeBetween(column=column, min_value=min_value, max_value=max_value)


def _expect_false(column: str) -> Expectation:
    return gxe.ExpectColumnValuesToBeInSet(column=column, value_set=[False])
