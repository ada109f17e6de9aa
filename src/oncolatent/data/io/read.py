"""The single entry point for expression data: the Python API, the CLI, the service and the pipeline call `read`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
from anndata import AnnData

from oncolatent.data.genes.annotation import annotate_genes, drop_non_genes, merge_duplicate_genes
from oncolatent.data.io import per_sample_files
from oncolatent.data.io.compression import unpack_file
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.formats import INPUT_FORMATS
from oncolatent.data.io.request import PathArgument, ReadRequest
from oncolatent.data.io.summary import add_note, collect_notes, format_summary
from oncolatent.data.io.tables.parser import convert_to_strings, read_text_table, read_worksheet_tables
from oncolatent.data.io.tables.workbooks import is_workbook
from oncolatent.data.io.unit_resolution import resolve_units
from oncolatent.data.matrix_checks import check_shape
from oncolatent.data.samples.label_join import STANDARD_LABELS, join_labels, standardize_column_names
from oncolatent.data.samples.label_keys import select_key_column
from oncolatent.data.samples.metadata import standardize_labels
from oncolatent.data.units import Units
from oncolatent.errors import InputError, format_names

logger = logging.getLogger(__name__)


def read(
    path: PathArgument,
    units: str | None = None,
    labels: PathArgument | pd.DataFrame | None = None,
    *,
    gene_table: PathArgument | pd.DataFrame | None = None,
    tx2gene: PathArgument | None = None,
    all_barcodes: bool = False,
    layer: str | None = None,
    genes_in: str | None = None,
    ignore: str | Sequence[str] = (),
) -> AnnData:
    """Read an expression or copy-number matrix from a file or directory, and log a summary of it at level INFO.

    Parameters
    ----------
    path
        A table (CSV, TSV, xlsx, Parquet or GCT), AnnData (h5ad or zarr), 10x output, or a directory of tables. It may
        be compressed or in an archive. The format is recognized by its content.
    units
        "counts", "tpm" or "fpkm", any of those with the prefix "log2-", "ln-counts", "ln-tpm", "log2-intensity",
        "relative" or "copy-number". By default they are inferred from the format, the metadata, or integer values.
    labels
        A table with a column of sample names and columns such as `cohort`, or a GDC sample sheet.
    gene_table
        A table of additional gene identifiers and lengths, such as HGNC's or NCBI's.
    tx2gene
        A table that maps the transcripts of salmon or kallisto output to genes.
    all_barcodes
        Whether to keep the empty droplets and dying cells of a 10x matrix.
    layer
        The layer of an AnnData file to read instead of `X`, or "raw".
    genes_in
        "rows" or "columns": the axis of a table that lists the genes. By default its header and names decide.
    ignore
        Names or glob patterns of the rows, columns, worksheets and files that are not data.

    Returns
    -------
    AnnData
        Samples × genes, with unique names, the labels in `obs`, and the units in `uns["units"]`.

    Raises
    ------
    InputError
        If a file is missing, malformed or too large, if the units cannot be inferred or contradict the values, or if
        `labels` or `gene_table` matches nothing.
    """
    declared_units = None if units is None else Units(units)
    if genes_in not in (None, "rows", "columns"):
        raise InputError(f"--genes-in (genes_in=) must be 'rows' or 'columns', not {genes_in!r}.")
    patterns = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    with collect_notes() as notes:
        with wrap_read_errors(path) as original, unpack_file(original) as source:
            files = per_sample_files.list_files(source) if source.is_dir() else []
            data = _read_matrix(
                ReadRequest(source, files, declared_units, tx2gene, all_barcodes, layer, genes_in, patterns, original)
            )
            data.obs = standardize_column_names(data.obs)
            sheet_candidates = files if labels is None and "file" in data.obs else []
            if sample_sheet := per_sample_files.find_single_file(
                sheet_candidates, per_sample_files.SAMPLE_SHEET_PATTERN
            ):
                data.obs = _join_table(data.obs, sample_sheet)
        if labels is not None:
            data.obs = _join_table(data.obs, labels)
        if gene_table is not None:
            with _open_string_table(gene_table) as table:
                data.var = annotate_genes(data.var, table)
        data.obs = standardize_labels(data.obs)
    logger.info("%s", format_summary(original.absolute().name, data, notes))
    return data


def read_covariates(source: PathArgument | pd.DataFrame, data: AnnData) -> pd.DataFrame:
    """Read a table with a column of sample names or barcodes, and return its strings for each sample of `data`."""
    return _join_table(data.obs[[]], source).drop(columns=list(STANDARD_LABELS), errors="ignore")


def _read_matrix(request: ReadRequest) -> AnnData:
    """Read `request` in the first format that matches it, unless it sets an option that the format lacks."""
    input_format = next(candidate for candidate in INPUT_FORMATS if candidate.matches(request))
    for option in ("layer", "genes_in", "ignore"):
        if getattr(request, option) and option not in input_format.options:
            flag = "--" + option.replace("_", "-")
            raise InputError(f"The option {flag} ({option}=) does not apply to {input_format.name}. Omit it.")
    data = input_format.read(request)
    check_shape(data)
    # A row of totals would distort the evidence for the units, which merging duplicates needs.
    data = drop_non_genes(data)
    check_shape(data)
    data.uns["units"] = resolve_units(data, request.units).name
    return merge_duplicate_genes(data)


def _join_table(obs: pd.DataFrame, source: PathArgument | pd.DataFrame) -> pd.DataFrame:
    with _open_string_table(source, obs.index) as table:
        return join_labels(obs, table)


@contextmanager
def _open_string_table(
    source: PathArgument | pd.DataFrame, sample_names: pd.Index | None = None
) -> Iterator[pd.DataFrame]:
    """Yield `source` as a table of strings. If it is a path, errors raised in the block are prefixed with it."""
    if isinstance(source, pd.DataFrame):
        yield convert_to_strings(source)
        return
    with wrap_read_errors(source) as original, unpack_file(original) as path:
        if path.is_dir():
            raise InputError("Expected one table, but this is a directory or an archive of several files.")
        if sample_names is not None and is_workbook(path):
            yield _select_label_worksheet(read_worksheet_tables(path), sample_names)
        else:
            yield read_text_table(path)


def _select_label_worksheet(tables: dict[str, pd.DataFrame], sample_names: pd.Index) -> pd.DataFrame:
    """Return the worksheet that lists the most samples, among those with cohorts if any has them."""

    def score_table(table: pd.DataFrame) -> tuple[bool, bool, int]:
        key = select_key_column(sample_names, table)
        match_count = max(key.match_count if key else 0, int(sample_names.isin(table.columns).sum()))
        with collect_notes():
            return match_count > 0, "cohort" in standardize_column_names(table), match_count

    if len(tables) == 1:
        return next(iter(tables.values()))
    scores = {name: score_table(table) for name, table in tables.items()}
    best_score = max(scores.values())
    best_names = [name for name, score in scores.items() if score == best_score]
    if len(best_names) > 1 and best_score[0]:
        raise InputError(
            f"Several worksheets list the samples ({format_names(best_names)}). Save one as a separate file."
        )
    add_note(f"labels from worksheet {best_names[0]!r}")
    return tables[best_names[0]]
