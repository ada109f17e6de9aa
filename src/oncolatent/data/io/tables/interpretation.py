"""Interpretation of a parsed table: its orientation, the role of each row and column, and its units."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.request import ReadRequest
from oncolatent.data.io.summary import add_ignored_note, add_note, format_count
from oncolatent.data.io.tables import quantifiers
from oncolatent.data.io.tables.file_names import apply_portal_conventions, derive_sample_name, strip_alignment_paths
from oncolatent.data.io.tables.header import NoMatrixError
from oncolatent.data.io.tables.layout import Layout, build_layout, drop_ignored_columns, is_length
from oncolatent.data.io.tables.long_format import find_key_columns, pivot_table
from oncolatent.data.io.tables.orientation import NameType, classify_names, has_genes_in_rows
from oncolatent.data.io.tables.parser import ParsedTable
from oncolatent.data.io.tables.roles.gene_roles import find_sample_annotations
from oncolatent.data.io.tables.roles.sample_roles import find_gene_annotations
from oncolatent.data.io.tables.row_names import classify_header, find_row_names, is_numeric_column
from oncolatent.data.io.tables.vocabulary import STATISTIC_PATTERN, NameFilter, split_words
from oncolatent.errors import format_names

TRANSCRIPT_LEVEL_KEY = "is_transcript_level"
"""The `uns` key that marks a matrix whose transcripts the caller must aggregate to genes. The caller removes it."""

_TRANSCRIPT_ID_PATTERN = re.compile(r"ENS[A-Z]*T\d{9}|[NX][MR]_\d|uc\d{3}[a-z]{3}")


def convert_table_to_anndata(table: ParsedTable, path: Path, request: ReadRequest) -> AnnData:
    """Return `table`, the content of `path`, as samples × genes, with `uns["units"]` if its format determines them."""
    ignore = NameFilter(request.ignore)
    if ignore:
        table = drop_ignored_columns(table, ignore)
    if not request.genes_in and (key_columns := find_key_columns(table)):
        data = pivot_table(table, *key_columns, request.units)
        is_ignored = [
            np.array([ignore.matches(name) for name in axis], bool) for axis in (data.obs_names, data.var_names)
        ]
        return data[~is_ignored[0], ~is_ignored[1]].copy() if ignore else data

    row_names = find_row_names(table.labels, table.columns)
    is_single_sample = table.columns == [""] or (
        row_names.header_type != NameType.SAMPLES and quantifiers.is_single_sample_table(table.columns)
    )
    if request.genes_in:
        is_gene_rows = request.genes_in == "rows"
    else:
        is_gene_rows = is_single_sample or has_genes_in_rows(row_names.names, table.columns, row_names.header_type)
    layout = build_layout(table, row_names, is_gene_rows)
    if ignore:
        layout = _drop_ignored_rows(layout, ignore)
    if is_gene_rows:
        # Recovering samples from the label columns can add to the value columns.
        names = layout.samples.index.tolist()
        if names == [""] or quantifiers.is_single_sample_table(names):
            return _convert_single_sample(layout, path, request)

    layout = _move_sample_annotations(_drop_footer(layout))
    _check_not_empty(layout, table)
    layout, unit_name = quantifiers.select_sample_columns(layout, request.units)
    layout = _drop_gene_annotations(layout)
    _check_not_empty(layout, table)
    data = layout.to_anndata()
    data.obs_names = pd.Index(strip_alignment_paths(data.obs_names.tolist()), dtype=object)
    if unit_name := table.recorded_units or unit_name or apply_portal_conventions(data, path):
        data.uns["units"] = unit_name
    return data


def _convert_single_sample(layout: Layout, path: Path, request: ReadRequest) -> AnnData:
    """Convert a table whose columns name no sample, so that the sample is named after `path`."""
    column_names = layout.samples.index.tolist()
    is_tool_table = not quantifiers.TOOL_COUNT_COLUMNS.isdisjoint(column_names)
    is_transcript_tool = not quantifiers.TRANSCRIPT_COUNT_COLUMNS.isdisjoint(column_names)
    unit_name = None
    if column_names != [""]:
        layout, unit_name = quantifiers.select_single_sample(layout, request.units)
    # A header such as "count" is kept as the name, unless a tool wrote the file or it is one of several.
    has_name = (
        len(column_names) == 1
        and column_names[0]
        and layout.genes.columns.empty
        and not (request.files or is_tool_table)
    )
    name = column_names[0] if has_name else derive_sample_name(path)
    obs = pd.DataFrame({"file": path.name}, index=pd.Index([name], dtype=object))
    data = replace(layout, samples=obs).to_anndata()
    if unit_name := unit_name or apply_portal_conventions(data, path):
        data.uns["units"] = unit_name
    if is_transcript_tool and unit_name:
        names = data.var_names.tolist()
        has_transcript_ids = bool(_TRANSCRIPT_ID_PATTERN.match(names[0]))
        lists_genes = ".genes." in path.name or (classify_names(names) == NameType.GENES and not request.tx2gene)
        data.uns[TRANSCRIPT_LEVEL_KEY] = has_transcript_ids or not (lists_genes or re.match(r"ENS[A-Z]*G\d", names[0]))
    return data


def _drop_ignored_rows(layout: Layout, ignore: NameFilter) -> Layout:
    """Drop the rows in `ignore` whose names are not in a text file's first column, where the parser looks."""
    names = (layout.genes if layout.has_genes_in_rows else layout.samples).index
    indices = [index for index, name in enumerate(names) if ignore.matches(name)]
    if not layout.has_genes_in_rows:
        return layout.drop_samples(indices)
    add_ignored_note("row", names[indices])
    return layout.drop_genes(indices)


def _drop_footer(layout: Layout) -> Layout:
    """Drop the last rows of a table of samples if they have no values and their names are prose."""
    if layout.has_genes_in_rows:
        return layout
    names, start = layout.samples.index, len(layout.samples)
    while start > 1 and np.isnan(layout.values[:, start - 1]).all():
        start -= 1
    if start == len(names):
        return layout
    max_word_count = max(len(name.split()) for name in names[:start])
    return layout.drop_samples(
        [
            index
            for index in range(start, len(names))
            if (len(names[index].split()) > max_word_count + 1 or ": " in names[index])
            and not any(layout.samples.iloc[index])
        ]
    )


def _move_sample_annotations(layout: Layout) -> Layout:
    """Move the entries of the gene axis that describe the samples to the samples' annotations."""
    indices = find_sample_annotations(layout.genes.index.tolist(), layout.values)
    if not indices:
        return layout
    annotations = {
        layout.genes.index[index]: [
            "" if np.isnan(value) else str(value).removesuffix(".0") for value in layout.values[index]
        ]
        for index in indices
        if not np.isnan(layout.values[index]).all()
    }
    noun = "row" if layout.has_genes_in_rows else "column"
    add_note(
        f"read {format_count(len(indices), noun)} as sample annotations ({format_names(layout.genes.index[indices])})"
    )
    samples = layout.samples.copy()
    for name, column in annotations.items():
        samples[name] = pd.Series(column, index=samples.index, dtype=object).to_numpy()
    return replace(layout.drop_genes(indices), samples=samples)


def _drop_gene_annotations(layout: Layout) -> Layout:
    """Drop the entries of the sample axis that describe the genes, and report the label columns that are numeric."""
    has_statistics = any(STATISTIC_PATTERN.search(split_words(name)) for name in layout.genes.columns)
    indices = find_gene_annotations(layout.samples.index.tolist(), layout.values, has_statistics)
    numeric_labels = [
        str(name)
        for name, column in layout.genes.items()
        if is_numeric_column(column) and not (is_length(str(name)) or classify_header(str(name)))
    ]
    add_ignored_note("annotation column", numeric_labels)
    if length_names := [name for name in layout.genes.columns if is_length(str(name))]:
        add_note(f"gene lengths from the column {length_names[-1]!r}")
    return layout.drop_samples(indices)


def _check_not_empty(layout: Layout, table: ParsedTable) -> None:
    if 0 in layout.values.shape:
        names = format_names([*table.labels.columns, *table.columns], 8)
        raise NoMatrixError(f"The table has no expression values, only annotations or statistics ({names}).")
