"""Reader for one table, or for a directory of tables."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import pandas as pd
from anndata import AnnData

from oncolatent.data.io import per_sample_files
from oncolatent.data.io.compression import unpack_file
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.request import PathArgument, ReadRequest
from oncolatent.data.io.summary import add_ignored_note, add_note, collect_notes, format_count
from oncolatent.data.io.tables.directory import merge_tables
from oncolatent.data.io.tables.file_names import derive_sample_name
from oncolatent.data.io.tables.header import NoMatrixError
from oncolatent.data.io.tables.interpretation import TRANSCRIPT_LEVEL_KEY, convert_table_to_anndata
from oncolatent.data.io.tables.parser import parse_table
from oncolatent.data.io.tables.vocabulary import NameFilter
from oncolatent.data.io.transcripts import aggregate_transcripts, read_tx2gene
from oncolatent.data.matrix_checks import MISSING_VALUES_KEY
from oncolatent.errors import InputError
from oncolatent.progress import track_progress

_MAX_FILE_NOTE_COUNT = 4


def read_tables(request: ReadRequest) -> AnnData:
    """Read one table, or the tables in a directory."""
    ignore = NameFilter(request.ignore)
    files = [path for path in request.files if not _is_ignored(path.relative_to(request.path), ignore)]
    # The tx2gene table is read at most once, and only if a table turns out to list transcripts.
    get_tx2gene = cache(partial(_load_tx2gene, request.tx2gene, files))

    def read_table(path: Path) -> AnnData:
        data = convert_table_to_anndata(parse_table(path, ignore), path, request)
        if data.uns.pop(TRANSCRIPT_LEVEL_KEY, False):
            data = aggregate_transcripts(data, get_tx2gene())
            add_note("summed transcripts to genes")
        return data

    if request.path.is_dir():
        data = merge_tables(_DirectoryReader(request, files, read_table).iter_tables(), request.path)
    else:
        data = read_table(request.path)
    # In a table, an empty field is a missing value. In any other format, NaN indicates a failed computation.
    data.uns[MISSING_VALUES_KEY] = True
    return data


class _DirectoryReader:
    """Reads those `files` of a directory that have expression values, and adds the others to the summary."""

    def __init__(self, request: ReadRequest, files: list[Path], read_table: Callable[[Path], AnnData]) -> None:
        self._request = request
        self._files = files
        self._read_table = read_table
        self._notes: dict[str, None] = {}

    def iter_tables(self) -> Iterator[tuple[Path, AnnData]]:
        """Yield each file that has samples, with its content."""
        paths = self._select_files()
        has_tool_output = any(map(per_sample_files.is_tool_output, paths))
        used_paths = set()
        with track_progress("Reading") as on_progress:
            for index, path in enumerate(paths):
                data = self._read_file(path)
                # A pipeline writes its merged matrices beside the quantifier's tables.
                if data is not None and (data.n_obs == 1 or not has_tool_output):
                    used_paths.add(path)
                    yield path, data
                on_progress(index + 1, len(paths))
        if not used_paths:
            has_h5ad = any(".h5ad" in path.suffixes for path in self._files)
            raise InputError(
                "The directory contains h5ad files. Pass one of them, or merge them first with anndata.concat."
                if has_h5ad
                else "The directory contains no expression files: expected tables of genes, or the output of 10x, "
                "STAR, HTSeq, RSEM, salmon or kallisto."
            )
        add_note(f"merged {format_count(len(used_paths), 'file')}")
        for note in list(self._notes)[:_MAX_FILE_NOTE_COUNT]:
            add_note(note)
        unused = [path for path in self._request.files if path not in used_paths]
        add_ignored_note(
            "file", [self._get_name(path) for path in unused if not per_sample_files.is_companion_table(path)]
        )

    def _select_files(self) -> list[Path]:
        """Return a quantifier's tables or else those of recognizable genes, and any others that list the same genes."""
        candidates = per_sample_files.list_candidate_files(self._files)
        certain = list(filter(per_sample_files.is_tool_output, candidates))
        tool_sample_names = set(map(derive_sample_name, certain))
        others = [path for path in candidates if not per_sample_files.is_tool_output(path)]
        leading_names = {
            path: self._read_leading_names(path) for path in others if path.name.split(".")[0] not in tool_sample_names
        }
        if not certain:
            certain = [path for path, names in leading_names.items() if per_sample_files.has_gene_names(path, names)]
            # Without recognizable identifiers, such as with Entrez IDs, the largest table is taken to list the genes.
            tables = filter(per_sample_files.has_table_name, leading_names)
            certain = certain or sorted(tables, key=lambda path: path.stat().st_size)[-1:]
        selected = set(certain)
        if uncertain := [path for path in leading_names if path not in selected]:
            genes = self._read_genes(certain)
            for path in uncertain:
                # An empty table is a sample whose copy or job failed, and is reported when it is read.
                is_empty_table = not path.stat().st_size and any(
                    (path.suffixes, path.parent) == (other.suffixes, other.parent) for other in certain
                )
                if is_empty_table or per_sample_files.has_shared_genes(leading_names[path], genes):
                    selected.add(path)
        if tool_sample_names:
            return sorted(selected)
        return per_sample_files.select_one_quantity(sorted(selected), self._request.units)

    def _read_genes(self, paths: list[Path]) -> set[str]:
        """Return the genes of the first of `paths` that has samples, and its leading transcripts if it lists those."""
        for path in paths:
            if (data := self._read_file(path)) is not None:
                return {*data.var_names, *self._read_leading_names(path)[0]}
        return set()

    def _read_leading_names(self, path: Path) -> list[list[str]]:
        with wrap_read_errors(path, self._get_name(path)):
            return per_sample_files.read_leading_names(path)

    def _read_file(self, path: Path) -> AnnData | None:
        """Return the content of `path`, or None if it has only annotations, such as a list of genes or p-values."""
        with wrap_read_errors(path, self._get_name(path)), unpack_file(path) as source, collect_notes() as notes:
            try:
                data = self._read_table(source)
            except NoMatrixError:
                if per_sample_files.is_tool_output(path):
                    raise
                return None
        self._notes.update(dict.fromkeys(notes))
        return data

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self._request.path).as_posix()


def _is_ignored(relative_path: Path, ignore: NameFilter) -> bool:
    return ignore.matches(relative_path.as_posix()) or any(map(ignore.matches, relative_path.parts))


def _load_tx2gene(path: PathArgument | None, files: list[Path]) -> pd.DataFrame:
    path = path or per_sample_files.find_single_file(files, per_sample_files.TX2GENE_PATTERN)
    if path is None:
        raise InputError("The rows are transcripts. Pass a table that maps them to genes (--tx2gene, or tx2gene=).")
    with wrap_read_errors(path) as source:
        return read_tx2gene(source)
