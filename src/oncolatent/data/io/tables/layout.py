"""Arrangement of a parsed table as genes × samples, with the annotations of each axis."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.summary import add_ignored_note
from oncolatent.data.io.tables.header import (
    GENE_COLUMN_PATTERN,
    MISSING_VALUE_STRINGS,
    is_label_column_name,
    normalize_column_name,
)
from oncolatent.data.io.tables.lines import NUMBER_PATTERN
from oncolatent.data.io.tables.numeric import NumberParser
from oncolatent.data.io.tables.parser import ParsedTable
from oncolatent.data.io.tables.quantities import is_quantity
from oncolatent.data.io.tables.roles.column_evidence import compare_column
from oncolatent.data.io.tables.row_names import RowNames, is_numeric_column
from oncolatent.data.io.tables.vocabulary import (
    LENGTH_PATTERN,
    LOCATION_PATTERN,
    NameFilter,
    can_be_sample_name,
    is_gene_attribute,
    split_words,
)
from oncolatent.errors import InputError

# For each standard `var` column, the normalized names of the label columns that provide it.
_VAR_COLUMN_PATTERNS = {
    "symbol": r"(hugo|hgnc|externalgene|gene(short)?)?(symbol|name)|description",
    "entrez": r"(entrez|ncbi)(gene)?(id)?",
    "ensembl": r"ensembl(gene)?(id)?",
}
_COORDINATE_NAMES = ("start", "end", "stop")
_PLACEHOLDER_STRINGS = (*MISSING_VALUE_STRINGS, "-", "--", ".")


@dataclass(frozen=True)
class Layout:
    """The values of a table, and the names and string annotations along its two axes."""

    values: np.ndarray
    """Genes × samples."""
    genes: pd.DataFrame
    samples: pd.DataFrame
    has_genes_in_rows: bool

    def drop_genes(self, indices: Sequence[int]) -> "Layout":
        """Return the layout without the entries of the gene axis at `indices`."""
        if not indices:
            return self
        kept = np.delete(np.arange(len(self.genes)), indices)
        return replace(self, values=self.values[kept], genes=self.genes.iloc[kept])

    def drop_samples(self, indices: Sequence[int]) -> "Layout":
        """Return the layout without the entries of the sample axis at `indices`, and add them to the summary."""
        if not indices:
            return self
        names = self.samples.index[list(indices)]
        add_ignored_note("column" if self.has_genes_in_rows else "row", names)
        lengths = {
            name: self.values[:, index].astype(str)
            for name, index in zip(names, indices, strict=True)
            if is_length(name)
        }
        kept = np.delete(np.arange(len(self.samples)), indices)
        return Layout(
            self.values[:, kept], self.genes.assign(**lengths), self.samples.iloc[kept], self.has_genes_in_rows
        )

    def to_anndata(self) -> AnnData:
        """Return the values as samples × genes, with the annotations in `obs` and `var`."""
        obs = self.samples.loc[:, self.samples.columns != ""].replace(list(MISSING_VALUE_STRINGS), "")
        return AnnData(self.values.T, obs=obs, var=build_var(self.genes))


def build_var(genes: pd.DataFrame) -> pd.DataFrame:
    """Return the annotations `genes` with standard names for the identifiers and for the lengths, which are floats."""
    var = pd.DataFrame(index=genes.index)
    for name, column in genes.items():
        normalized_name = normalize_column_name(str(name))
        patterns = _VAR_COLUMN_PATTERNS.items()
        standard_name = next((key for key, pattern in patterns if re.fullmatch(pattern, normalized_name)), name)
        if is_length(str(name)):
            lengths = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce").to_numpy(float)
            if not np.isnan(lengths).all():
                var["length"] = lengths * (1_000 if normalized_name.endswith("kb") else 1)
        # GCT has symbols under "Description", where other tables have prose beside a column of symbols.
        elif name and not (normalized_name == "description" and "symbol" in var):
            var[standard_name] = column.mask(column.isin(MISSING_VALUE_STRINGS), "").to_numpy()
    return var


def drop_ignored_columns(table: ParsedTable, ignore: NameFilter) -> ParsedTable:
    """Return `table` without the columns in `ignore`."""
    is_label = np.isin(np.arange(table.labels.shape[1] + len(table.columns)), table.label_indices)
    names = np.empty(len(is_label), dtype=object)
    names[is_label], names[~is_label] = table.labels.columns, table.columns
    is_kept = np.array([not ignore.matches(name) for name in names])
    if is_kept.all():
        return table
    if not is_kept[is_label].any():
        raise InputError("--ignore (ignore=) matches the column that names the rows. Keep that column.")
    add_ignored_note("column", names[~is_kept].tolist())
    return replace(
        table,
        labels=table.labels.loc[:, is_kept[is_label]],
        columns=names[is_kept & ~is_label].tolist(),
        values=table.values if is_kept[~is_label].all() else table.values[:, is_kept[~is_label]],
        label_indices=np.flatnonzero(is_label[is_kept]).tolist(),
        annotation_rows=[np.array(row, dtype=object)[is_kept].tolist() for row in table.annotation_rows],
    )


def build_layout(table: ParsedTable, row_names: RowNames, has_genes_in_rows: bool) -> Layout:
    """Arrange `table`. With genes in its rows, a numeric label column such as "patient" or "Start" may be a sample."""
    indices = [index for index in range(table.labels.shape[1]) if index not in row_names.used_indices]
    for index in indices:
        _check_text_column(table.labels.iloc[:, index])
    recovered = _parse_possible_samples(table, indices) if has_genes_in_rows else {}
    labels = table.labels.iloc[:, [index for index in indices if index not in recovered]]
    row_frame = labels.loc[:, ~labels.columns.duplicated()].set_axis(pd.Index(row_names.names, dtype=object))

    values, names = table.values, list(table.columns)
    # The count of value columns before each recovered column.
    positions = [table.label_indices[index] - index for index in recovered]
    if recovered:
        values = np.insert(values, positions, np.column_stack(list(recovered.values())), axis=1)
        names = np.insert(np.array(names, dtype=object), positions, table.labels.columns[list(recovered)]).tolist()
    label_indices = [position for index, position in enumerate(table.label_indices) if index not in recovered]
    annotations = {
        next((row[index] for index in label_indices if row[index]), ""): np.delete(np.array(row, object), label_indices)
        for row in table.annotation_rows
    }
    column_frame = pd.DataFrame(annotations, index=pd.Index(names, dtype=object), dtype=object)
    if has_genes_in_rows:
        return Layout(values, row_frame, column_frame, has_genes_in_rows)
    return Layout(values.T, column_frame, row_frame, has_genes_in_rows)


def is_length(name: str) -> bool:
    """Return whether a column with this `name` has the lengths of the genes' transcripts."""
    words = split_words(name)
    # A gene's width includes its introns.
    return bool(LENGTH_PATTERN.fullmatch(words)) and "width" not in words and "genomic" not in words


def _check_text_column(column: pd.Series) -> None:
    """Raise InputError if a column that starts with text or dashes, and has no label's name, continues with numbers."""
    name = str(column.name)
    if is_label_column_name(name) or is_quantity(name):
        return
    fields = column[~column.isin(_PLACEHOLDER_STRINGS)]
    if name and len(fields) and fields.str.fullmatch(NUMBER_PATTERN.pattern).mean() > 0.9:
        raise InputError(
            f"Column {name!r} starts with text such as {column.iloc[0][:40]!r} and continues with numbers. Replace the "
            "text with numbers, or exclude the column with --ignore (ignore=)."
        )


def _parse_possible_samples(table: ParsedTable, indices: list[int]) -> dict[int, np.ndarray]:
    """Return the values of those label columns at `indices` that are numeric and have a name that a sample can have."""
    labels = table.labels
    has_locations = any(LOCATION_PATTERN.fullmatch(split_words(str(name))) for name in labels.columns)
    parsed = {}
    for index in indices:
        name, column = str(labels.columns[index]), labels.iloc[:, index]
        normalized_name = normalize_column_name(name)
        is_identifier = normalized_name in ("", "id", "name") or GENE_COLUMN_PATTERN.fullmatch(normalized_name)
        is_annotation_name = bool(is_identifier or is_gene_attribute(name))
        if (is_annotation_name and not can_be_sample_name(name)) or not is_numeric_column(column):
            continue
        parser = NumberParser([name])
        try:
            values = parser.parse(column.tolist(), [f"row {row + 1:,}" for row in range(len(column))])
            parser.check_separators()
        except InputError:
            # featureCounts lists the start of every exon, and StringTie calls the chromosome "Reference".
            if has_locations or is_annotation_name or is_quantity(name):
                continue
            raise
        if not is_annotation_name or compare_column(values[:, 0], table.values).is_like_samples():
            parsed[index] = values[:, 0]
    coordinates = [index for index in parsed if normalize_column_name(str(labels.columns[index])) in _COORDINATE_NAMES]
    if has_locations and coordinates:
        differences = parsed[coordinates[-1]] - parsed[coordinates[0]]
        if not ((differences < 0).any() and (differences > 0).any()):
            # StringTie's "Reference" is numeric if the chromosomes have no prefix.
            coordinates += [index for index in parsed if str(labels.columns[index]).lower() == "reference"]
            return {index: values for index, values in parsed.items() if index not in coordinates}
    return parsed
