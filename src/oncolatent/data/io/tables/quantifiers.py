"""Selection of the columns of one quantity, from a quantifier's output or a table with several for each sample."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np
import pandas as pd

from oncolatent.data.io.summary import add_note
from oncolatent.data.io.tables.header import NoMatrixError
from oncolatent.data.io.tables.layout import Layout
from oncolatent.data.io.tables.quantities import (
    UNSPECIFIED,
    get_linear_units,
    is_quantity,
    is_quantity_row,
    select_quantity,
    split_quantity,
)
from oncolatent.data.io.tables.roles.column_evidence import compare_column
from oncolatent.data.io.tables.roles.sample_roles import is_annotation_phrase
from oncolatent.data.units import MAX_LOG2_VALUE, Units
from oncolatent.errors import InputError, format_names

TRANSCRIPT_COUNT_COLUMNS = frozenset({"NumReads", "est_counts"})
"""The counts of salmon and kallisto, which list transcripts unless they were given a gene map."""

# STAR and the variants of RSEM. With these names, every other column belongs to the same sample.
TOOL_COUNT_COLUMNS = TRANSCRIPT_COUNT_COLUMNS | {"unstranded", "expected_count", "raw_count", "normalized_count"}
# Unlike "Norm", "Raw" and "Cov", these cannot be the name of a sample or a group.
_CERTAIN_QUANTITY_PATTERN = re.compile(r"count|reads|[ct]pm|pkm|coverage|normali[sz]ed|vst|rlog|score", re.IGNORECASE)
_LENGTH_NORMALIZED = ("tpm", "fpkm")
_INSPECTED_GENE_COUNT = 200


@dataclass(frozen=True)
class _Column:
    """A value column of a table with several samples."""

    name: str
    tag: str
    """The text that states the quantity: the name, or the field in a second row of the header."""
    sample: str
    quantity: str
    is_integer: bool

    @property
    def is_certain(self) -> bool:
        """Whether the tag can only be a quantity."""
        return self.quantity != UNSPECIFIED and bool(_CERTAIN_QUANTITY_PATTERN.search(self.tag))


def is_single_sample_table(columns: list[str]) -> bool:
    """Return whether the value `columns` are the quantities of one sample, as a quantifier writes them."""
    return not TOOL_COUNT_COLUMNS.isdisjoint(columns) or (
        all(map(is_quantity, columns)) and any(map(_CERTAIN_QUANTITY_PATTERN.search, columns))
    )


def select_single_sample(layout: Layout, units: Units | None) -> tuple[Layout, str | None]:
    """Return the column of a single-sample table that has `units`, or else its counts, and that column's units."""
    names = layout.samples.index.tolist()
    quantities = [quantity if not stem else "other" for stem, quantity in map(split_quantity, names)]
    quantity = select_quantity(quantities, units)
    if quantity == "other":
        raise NoMatrixError(f"None of the columns ({format_names(names)}) contains counts, TPM or FPKM.")
    index = quantities.index(quantity)
    genes = layout.genes
    if {"unstranded", "fpkm_unstranded"} <= set(names) and "gene_type" in genes:
        genes = genes.assign(length=_recover_star_lengths(layout))
    if len(names) > 1:
        add_note(f"used the column {names[index]!r}")
    values = _rescale_values(layout.values[:, [index]], names[index])
    selected = replace(layout, values=values, genes=genes, samples=layout.samples.iloc[[index]])
    return selected, _get_units(selected, quantity, not TOOL_COUNT_COLUMNS.isdisjoint(names))


def select_sample_columns(layout: Layout, units: Units | None) -> tuple[Layout, str | None]:
    """Keep one quantity of each sample: that of `units`, or else the counts. Return any units that are stated.

    The quantity is a prefix or suffix of a sample's name, or is in a second row of the header.
    """
    names = layout.samples.index.tolist()
    quantity_row = next((name for name, row in layout.samples.items() if _has_quantities(row.tolist())), None)
    if quantity_row is None:
        tags, pairs = names, list(map(split_quantity, names))
    else:
        tags = layout.samples[quantity_row].tolist()
        pairs = [(name, split_quantity(tag)[1]) for name, tag in zip(names, tags, strict=True)]
        layout = replace(layout, samples=layout.samples.drop(columns=quantity_row))
    tagged_indices = [index for index, (_, quantity) in enumerate(pairs) if quantity != UNSPECIFIED]
    if not tagged_indices or (len(tagged_indices) == 1 and _is_sample_named_count(layout, tagged_indices[0])):
        return layout, None
    has_integers = (np.nan_to_num(layout.values[:_INSPECTED_GENE_COUNT]) % 1 == 0).all(0)
    columns = [
        _Column(name, tag, *pair, is_integer)
        for name, tag, pair, is_integer in zip(names, tags, pairs, has_integers, strict=True)
    ]

    if repeated := _find_repeated_samples(columns):
        selected = select_quantity(set().union(*repeated.values()), units)
        add_note(f"used the columns tagged {selected!r}" if selected else "used the columns without a tag of units")
    else:
        columns = [
            column if column.is_certain else replace(column, sample=column.name, quantity=UNSPECIFIED)
            for column in columns
        ]
        selected = mode([column.quantity for column in columns if column.sample] or [UNSPECIFIED])
    dropped_indices = _find_redundant_columns(columns, repeated, selected)
    layout = layout.drop_samples(dropped_indices)
    kept = [columns[index] for index in np.delete(np.arange(len(columns)), dropped_indices)]
    if repeated:
        sample_names = [column.sample if column.quantity == selected else column.name for column in kept]
        layout = replace(layout, samples=layout.samples.set_axis(pd.Index(sample_names, dtype=object)))
    is_tool_output = quantity_row is not None and not TOOL_COUNT_COLUMNS.isdisjoint(tags)
    if is_tool_output and kept:
        layout = replace(layout, values=_rescale_values(layout.values, kept[0].tag))
    # Samples keep names such as "S1.counts" when their values are converted, so those alone are no evidence.
    if is_tool_output or repeated or selected != "counts":
        return layout, _get_units(layout, selected, is_tool_output)
    return layout, None


def _is_sample_named_count(layout: Layout, index: int) -> bool:
    """Return whether the column at `index` has a name such as "Count", but is a sample rather than their total."""
    if split_quantity(layout.samples.index[index]) != ("", "counts"):
        return False
    values, others = layout.values[:, index], np.delete(layout.values, index, axis=1)
    return bool((values < np.nansum(others, axis=1) - 1).any()) and compare_column(values, others).is_like_samples()


def _has_quantities(fields: list[str]) -> bool:
    return is_quantity_row(fields) and any(map(_CERTAIN_QUANTITY_PATTERN.search, fields))


def _find_repeated_samples(columns: list[_Column]) -> dict[str, set[str]]:
    """Return the quantities of each sample that has several."""
    # "P1_norm" beside "P1" is a matched normal, unless only one of the two has integers.
    if (
        not any(column.is_certain for column in columns)
        and any(column.quantity == UNSPECIFIED for column in columns)
        and len({column.is_integer for column in columns}) == 1
    ):
        return {}
    quantities_by_sample = defaultdict(set)
    for column in columns:
        quantities_by_sample[column.sample].add(column.quantity)
    return {sample: quantities for sample, quantities in quantities_by_sample.items() if sample and len(quantities) > 1}


def _find_redundant_columns(columns: list[_Column], repeated: dict[str, set[str]], selected: str) -> list[int]:
    """Return the columns in other quantities than `selected`. Raise InputError if a sample would be lost with one."""
    indices, conflicting_names = [], []
    for index, column in enumerate(columns):
        if column.quantity == selected and (column.sample or not selected):
            continue
        if selected in repeated.get(column.sample, ()):
            indices.append(index)
        elif column.quantity == UNSPECIFIED:
            if column.is_integer and selected in _LENGTH_NORMALIZED and not is_annotation_phrase(column.name):
                conflicting_names.append(column.name)
        elif is_annotation_phrase(column.sample) or _is_group_name(column.sample, repeated):
            indices.append(index)
        elif selected or repeated or column.quantity in _LENGTH_NORMALIZED:
            conflicting_names.append(column.name)
    if conflicting_names:
        raise InputError(
            f"The samples have different units: {format_names(conflicting_names)} have no column like those of the "
            f"others ({selected or 'no tag of units'}). Exclude them with --ignore (ignore=), or read them separately."
        )
    return indices


def _is_group_name(name: str, sample_names: Iterable[str]) -> bool:
    """Return whether `name` is that of a group of samples, as "Tumor" is of "Tumor_1", but "S1" is not of "S10"."""
    pattern = re.compile(re.escape(name) + (r"[\W_]" if name[-1].isdigit() else r"[\W_\d]"))
    return any(map(pattern.match, sample_names))


def _rescale_values(values: np.ndarray, column_name: str) -> np.ndarray:
    # RSEM's scaled estimates sum to 1 rather than to a million.
    return values * np.float32(1e6) if column_name == "scaled_estimate" else values


def _get_units(layout: Layout, quantity: str, is_tool_output: bool) -> str | None:
    """Return the units of `quantity`, unless the values may have been log-transformed under the same header."""
    units = get_linear_units(quantity)
    return units if units and (is_tool_output or (layout.values > MAX_LOG2_VALUE).any()) else None


def _recover_star_lengths(layout: Layout) -> np.ndarray:
    """Solve the GDC's definition, FPKM = 1e9 × count / (length × protein-coding total), for the gene lengths."""
    names = layout.samples.index.tolist()
    counts, fpkm = (layout.values[:, names.index(name)] for name in ("unstranded", "fpkm_unstranded"))
    coding_total = counts[(layout.genes["gene_type"] == "protein_coding").to_numpy()].sum(dtype=float)
    denominators = fpkm * coding_total
    return np.divide(1e9 * counts, denominators, out=np.full(len(counts), np.nan), where=denominators > 0)
