"""Deduplication of a matrix's genes, and their annotation from a gene table."""

import re
import warnings

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from oncolatent.data.genes.duplicates import drop_exact_copies, merge_duplicate_columns
from oncolatent.data.genes.identifiers import NON_GENE_PATTERN, is_date, parse_identifier_column, restore_date_symbols
from oncolatent.data.genes.matching import GeneIndex, get_identifier_columns
from oncolatent.data.io.summary import add_note, format_count
from oncolatent.data.io.tables.header import normalize_column_name
from oncolatent.data.units import infer_units
from oncolatent.errors import InputError, format_names

# For each `var` column, the normalized column names under which a gene table provides it.
_GENE_TABLE_COLUMNS = {
    "symbol": r"(approved|hgnc|hugo|gene)?symbol|genename",
    "entrez": r"(entrez|ncbi)(gene)?(id)?|geneid",
    "ensembl": r"ensembl(gene)?(ids?)?|genestableid",
    "previous_symbols": r"prev(ious)?symbols?",
    "aliases": r"alias(es|symbols?)?|synonyms",
    "length": r"(gene)?length",
}


def deduplicate_genes(data: AnnData) -> AnnData:
    """Return `data` with one column for each gene, and no others. `data` is left unchanged."""
    return merge_duplicate_genes(drop_non_genes(data))


def drop_non_genes(data: AnnData) -> AnnData:
    """Restore the symbols that became dates, and drop totals, aligner statistics and columns without a name."""
    names = pd.Index(restore_date_symbols(data.var_names.str.strip()), dtype=object)
    for identifiers in get_identifier_columns(data.var).values():
        # cBioPortal leaves some symbols empty, and a date may have a valid identifier in another column.
        is_unnamed = np.array([name in ("", "NA", "?") or is_date(name) for name in names], dtype=bool)
        names = names.where(~(is_unnamed & (np.array(identifiers) != "")), identifiers)
    is_gene = np.array(
        [bool(name) and not NON_GENE_PATTERN.fullmatch(name) and not is_date(name) for name in names], dtype=bool
    )
    if restored_count := sum(map(is_date, data.var_names[is_gene & (names != data.var_names)])):
        add_note(f"restored {format_count(restored_count, 'gene symbol')} from dates")
    if is_gene.all() and names.equals(data.var_names):
        return data
    if not is_gene.all():
        add_note(f"ignored {format_count(int((~is_gene).sum()), 'non-gene')} ({format_names(names[~is_gene], 3)})")
    matrix = data.X if is_gene.all() else data.X[:, is_gene]
    # Duplicate names are merged next.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return AnnData(matrix, obs=data.obs, var=data.var.set_axis(names)[is_gene], uns=dict(data.uns))


def merge_duplicate_genes(data: AnnData) -> AnnData:
    """Merge the columns that have the same name by `merge_duplicate_columns`. Exact copies count once."""
    names = data.var_names
    if names.is_unique:
        return data
    units = infer_units(data)
    is_first, is_repeated = ~names.duplicated(), names.duplicated(keep=False)
    repeated_values = data.X[:, is_repeated].astype(np.float32)
    if is_sparse := sparse.issparse(data.X):
        repeated_values = sparse.csc_matrix(repeated_values)
    groups = pd.RangeIndex(is_repeated.sum()).groupby(names[is_repeated])

    merged_columns, merged_names = [], []
    for name, indices in groups.items():
        group_values = repeated_values[:, indices.to_numpy()]
        distinct_values = drop_exact_copies(group_values.toarray() if is_sparse else group_values)
        if distinct_values.shape[1] > 1:
            merged_names.append(name)
            distinct_values = merge_duplicate_columns(distinct_values, units)[:, None].astype(np.float32)
        merged_columns.append(sparse.csc_matrix(distinct_values) if is_sparse else distinct_values)
    if merged_names:
        verb = "summed" if units.is_abundance else "merged"
        add_note(f"{verb} {format_count(len(merged_names), 'repeated gene')} ({format_names(merged_names, 3)})")
    if copy_count := len(groups) - len(merged_names):
        add_note(f"ignored exact copies of {format_count(copy_count, 'gene')}")

    group_names = pd.Index(list(groups), dtype=object)
    if is_sparse:
        stacked = sparse.hstack([sparse.csc_matrix(data.X[:, ~is_repeated], dtype=np.float32), *merged_columns], "csc")
        matrix = stacked[:, names[~is_repeated].append(group_names).get_indexer(names[is_first])].tocsr()
    else:
        matrix = data.X[:, is_first].astype(np.float32, copy=False)
        matrix[:, names[is_first].get_indexer(group_names)] = np.hstack(merged_columns)
    return AnnData(matrix, obs=data.obs, var=data.var[is_first], uns=dict(data.uns))


def extract_gene_annotations(table: pd.DataFrame) -> pd.DataFrame:
    """Return the identifier, synonym and length columns of a gene table of strings, indexed by one identifier."""
    annotations = pd.DataFrame(index=table.index)
    for var_column, pattern in _GENE_TABLE_COLUMNS.items():
        matching_columns = (name for name in table.columns if re.fullmatch(pattern, normalize_column_name(name)))
        if table_column := next(matching_columns, None):
            annotations[var_column] = table[table_column].replace("-", "")
    key_column = next((name for name in ("symbol", "ensembl", "entrez") if name in annotations), None)
    if key_column is None:
        raise InputError(
            f"The gene table needs a symbol, Ensembl or Entrez column, but has only {format_names(table.columns)}."
        )
    return annotations.set_axis(annotations[key_column].to_numpy())


def annotate_genes(var: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Return `var` with the identifiers, synonyms and lengths from a gene table such as HGNC's or NCBI's."""
    annotations = extract_gene_annotations(table)
    match = GeneIndex.from_table(annotations).match(var)
    is_matched = match.column_indices >= 0
    if not is_matched.any():
        raise InputError(
            f"The gene table contains none of the data's genes, such as {format_names(var.index[:3])}. "
            "Use a table that has this type of identifier."
        )
    is_unmatched = ~np.isin(
        np.arange(len(var)), [*match.column_indices, *(pair[1] for pair in match.duplicate_columns)]
    )
    if is_unmatched.any():
        unmatched_names = format_names(var.index[is_unmatched], 3)
        add_note(f"{format_count(int(is_unmatched.sum()), 'gene')} not in the gene table ({unmatched_names})")
    aligned = (
        annotations[is_matched]
        .set_axis(match.column_indices[is_matched])
        .reindex(range(len(var)), fill_value="")
        .set_axis(var.index)
    )
    if "length" in aligned:
        aligned["length"] = pd.to_numeric(aligned["length"], errors="coerce")
    # The existing columns of `var` take precedence; the table's columns of the same name get a suffix.
    return var.join(aligned.rename(columns={name: f"{name}_of_table" for name in var.columns}))


def find_identifiers(genes: GeneIndex, identifier_type: str) -> list[str] | None:
    """Return the first of the gene names and identifier columns in which most entries have `identifier_type`.

    Empty entries are replaced with the gene's name.
    """
    for column_name, identifiers in {"": genes.names.tolist(), **genes.identifiers}.items():
        keys = parse_identifier_column(column_name, identifiers)[identifier_type]
        if sum(map(bool, keys)) > len(keys) / 2:
            return [identifier or name for identifier, name in zip(identifiers, genes.names, strict=True)]
    return None


def get_symbols(genes: GeneIndex) -> pd.Series:
    """Return each gene's symbol, or its name if it has none, indexed by name."""
    return pd.Series(find_identifiers(genes, "symbol") or genes.names, genes.names, dtype=object)
