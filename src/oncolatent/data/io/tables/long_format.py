"""Pivoting of a long table, which has one row for each pair of a gene and a sample."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.io.summary import add_ignored_note, add_note, format_count
from oncolatent.data.io.tables.header import MISSING_VALUE_STRINGS, normalize_column_name
from oncolatent.data.io.tables.layout import build_var
from oncolatent.data.io.tables.orientation import NameType, classify_names, has_genes_in_rows
from oncolatent.data.io.tables.parser import ParsedTable
from oncolatent.data.io.tables.quantities import get_linear_units, is_quantity, select_quantity, split_quantity
from oncolatent.data.io.tables.row_names import classify_header, is_numeric_column
from oncolatent.data.io.tables.vocabulary import is_gene_attribute, is_sample_attribute
from oncolatent.data.units import MAX_LOG2_VALUE, Units
from oncolatent.errors import InputError, format_names

_VALUE_COLUMN_NAMES = ("value", "values", "expression", "expr", "abundance", "intensity", "n")
_TOTAL_PATTERN = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
_MAX_VALUE_COLUMN_COUNT = 30
_MAX_KEY_CANDIDATE_COUNT = 8
_MAX_DISTINCT_FRACTION = 0.75
_MIN_DISTINCT_PAIR_FRACTION = 0.9
_MIN_PRESENT_FRACTION = 0.5


def find_key_columns(table: ParsedTable) -> tuple[int, int] | None:
    """Return the indices of the label columns of genes and of samples if `table` is long, and otherwise None."""
    if not 0 < len(table.columns) <= _MAX_VALUE_COLUMN_COUNT:
        return None
    columns = [column for _, column in table.labels.items()]
    types = [classify_header(str(column.name)) for column in columns]
    if not (
        len(table.columns) == 1
        or any(map(_is_value_name, table.columns))
        or {*types} >= {NameType.GENES, NameType.SAMPLES}
    ):
        return None
    candidates = [
        index for index, column in enumerate(columns) if types[index] or not is_gene_attribute(str(column.name))
    ]
    if len(candidates) < 2 and len(table.columns) == 1:
        return None
    codes = {index: pd.factorize(columns[index])[0] for index in candidates[:_MAX_KEY_CANDIDATE_COUNT]}
    row_count = len(table.values)
    repeated = [index for index in codes if codes[index].max() < _MAX_DISTINCT_FRACTION * row_count - 0.5]

    def count_pairs(first: int, second: int) -> int:
        return len(pd.unique(codes[first] * row_count + codes[second]))

    gene_index = next((index for index in codes if types[index] == NameType.GENES), None)
    # Beside genes that do not repeat, the numbers under the header "sample" are a sample's values.
    sample_indices = [
        index
        for index in codes
        if types[index] == NameType.SAMPLES
        and (not is_numeric_column(columns[index]) or {gene_index, index} <= {*repeated})
    ]
    if gene_index is not None and sample_indices:
        sample_index = max(
            sample_indices, key=lambda index: (codes[index].max(), "patient" not in str(columns[index].name).lower())
        )
        # A table with samples in its rows can name the gene that was perturbed in each.
        if any(map(_is_value_name, table.columns)) or sample_index in repeated:
            return gene_index, sample_index

    for first, second in combinations(repeated, 2):
        if count_pairs(first, second) >= _MIN_DISTINCT_PAIR_FRACTION * row_count:
            first_names, second_names = (columns[index].unique().tolist() for index in (first, second))
            if NameType.GENES in (
                types[first],
                types[second],
                classify_names(first_names),
                classify_names(second_names),
            ):
                header_type = types[first] or NameType(-types[second])
                return (first, second) if has_genes_in_rows(first_names, second_names, header_type) else (second, first)
    name_indices = list(codes) if gene_index is None else [gene_index]
    if (
        name_indices
        and len(table.columns) > 1
        and any(map(_is_value_name, table.columns))
        and all(index in repeated and codes[index].max() < row_count / 2 for index in name_indices)
    ):
        raise InputError(
            "The table seems to be long, with one row for each gene and sample, but no column lists the samples. "
            "Name that column 'sample'."
        )
    return None


def pivot_table(table: ParsedTable, gene_index: int, sample_index: int, units: Units | None) -> AnnData:
    """Return the long `table` as samples × genes. A gene that one sample lists twice gets two columns."""
    table = _drop_summary_rows(table, [gene_index, sample_index])
    value_index = _select_value_column(table.columns, units)
    values = table.values[:, value_index]
    add_ignored_note("column", [name for index, name in enumerate(table.columns) if index != value_index])
    sample_codes, sample_names = pd.factorize(table.labels.iloc[:, sample_index])
    name_codes, gene_names = pd.factorize(table.labels.iloc[:, gene_index])
    occurrences = pd.Series(name_codes).groupby(name_codes * len(sample_names) + sample_codes).cumcount().to_numpy()
    gene_codes, gene_keys = pd.factorize(occurrences * len(gene_names) + name_codes)
    shape = (len(sample_names), len(gene_keys))

    absent_count = len(sample_names) * len(gene_names) - int((occurrences == 0).sum())
    is_mostly_absent = len(values) < _MIN_PRESENT_FRACTION * shape[0] * shape[1]
    # A sparse listing omits the zeros. In one that has zeros, an absent pair was not measured.
    is_sparse_listing = is_mostly_absent or (absent_count > 0 and bool((values > 0).all()))
    matrix: np.ndarray | sparse.csr_matrix
    if is_sparse_listing:
        if not (values >= 0).all():
            raise InputError(
                "The long table lacks most pairs of a gene and a sample, and these cannot be zeros, because it has "
                "negative or missing values. List every gene for every sample."
            )
        matrix = sparse.csr_matrix((values, (sample_codes, gene_codes)), shape)
    else:
        check_matrix_size(*shape)
        matrix = np.full(shape, np.nan, np.float32)
        matrix[sample_codes, gene_codes] = values
    absent_note = f", with {format_count(absent_count, 'absent pair')} as {'0' if is_sparse_listing else 'missing'}"
    add_note(f"pivoted the column {table.columns[value_index]!r} of a long table{absent_note if absent_count else ''}")

    labels = table.labels.iloc[:, np.delete(np.arange(table.labels.shape[1]), [gene_index, sample_index])]
    labels = labels.loc[:, ~labels.columns.duplicated() & (labels.columns != "")]
    obs = _collapse_labels(labels, sample_codes).replace(list(MISSING_VALUE_STRINGS), "")
    genes = _collapse_labels(labels.drop(columns=obs.columns), gene_codes)
    data = AnnData(
        matrix,
        obs=obs.set_axis(pd.Index(sample_names, dtype=object).rename(None)),
        var=build_var(genes.set_axis(pd.Index(gene_names[gene_keys % len(gene_names)], dtype=object).rename(None))),
    )
    if (unit_name := get_linear_units(split_quantity(table.columns[value_index])[1])) and (
        values > MAX_LOG2_VALUE
    ).any():
        data.uns["units"] = unit_name
    return data


def _drop_summary_rows(table: ParsedTable, key_indices: list[int]) -> ParsedTable:
    """Drop the rows that lack one of the keys and are either a total or a footer without values."""
    keys = table.labels.iloc[:, key_indices].to_numpy()
    summary_names = {
        row: name
        for row in np.flatnonzero((keys == "").any(axis=1)).tolist()
        if _TOTAL_PATTERN.fullmatch(name := "".join(table.labels.iloc[row])) or np.isnan(table.values[row]).all()
    }
    if not summary_names:
        return table
    add_ignored_note("row", list(summary_names.values()))
    kept_rows = np.delete(np.arange(len(keys)), list(summary_names))
    return replace(table, labels=table.labels.iloc[kept_rows], values=table.values[kept_rows])


def _is_value_name(name: str) -> bool:
    return is_quantity(name) or normalize_column_name(name) in _VALUE_COLUMN_NAMES


def _select_value_column(names: list[str], units: Units | None) -> int:
    indices = [index for index, name in enumerate(names) if _is_value_name(name)]
    indices = indices or [index for index, name in enumerate(names) if len(names) == 1 or not is_sample_attribute(name)]
    quantities = [split_quantity(names[index])[1] for index in indices]
    if not indices or quantities.count(quantity := select_quantity(quantities, units)) > 1:
        raise InputError(
            f"The long table has several columns of numbers ({format_names(names)}). Exclude all but the expression "
            "values with --ignore (ignore=)."
        )
    return indices[quantities.index(quantity)]


def _collapse_labels(labels: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    """Return the columns of `labels` that are constant among the rows of each code, with one row per code."""
    first_rows = np.unique(codes, return_index=True)[1]
    is_constant = [
        bool((column.to_numpy() == column.to_numpy()[first_rows][codes]).all()) for _, column in labels.items()
    ]
    return labels.iloc[first_rows, np.flatnonzero(is_constant)]
