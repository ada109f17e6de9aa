"""Readers of Gene Ontology files: terms in OBO format, and gene associations in NCBI's gene2go or in GAF."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from oncolatent.data.io.compression import open_decompressed
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.errors import InputError, format_names

_MAX_TEXT_BYTES = 500_000_000
_MAX_GZIP_BYTES = 50_000_000
_SIZE_LIMIT_MESSAGE = (
    f"The file exceeds the limit of {_MAX_TEXT_BYTES // 10**6} MB, or {_MAX_GZIP_BYTES // 10**6} MB gzipped. If it "
    "contains all species, keep the rows of one, as `oncolatent fetch annotation` does for human."
)
_TAXON_IDS = {"human": "9606", "mouse": "10090", "rat": "10116", "zebrafish": "7955"}
# Column names, by index.
_GENE2GO_COLUMNS = {0: "taxon", 1: "gene", 2: "term", 3: "evidence", 4: "qualifier"}
_GAF_COLUMNS = {2: "gene", 3: "qualifier", 4: "term", 6: "evidence", 12: "taxon"}

type _Stanza = dict[str, list[str]]
"""The values of each tag of one OBO term."""


@dataclass(frozen=True)
class Ontology:
    terms: pd.DataFrame
    """The `name` and `namespace` of each term that is not obsolete, indexed by identifier."""
    term_indices: dict[str, int]
    """The row of `terms` for each identifier, including the alternative identifiers of merged terms."""
    descendants: sparse.csr_array
    """Terms × terms: the reflexive, transitive closure of `is_a` and `part_of` within each namespace."""


def read_obo(path: Path) -> Ontology:
    """Read the terms of an OBO file, which may be gzipped."""
    with _open_text(path) as lines:
        stanzas = [term for term in _iter_term_stanzas(lines) if term.get("is_obsolete") != ["true"] and "id" in term]
        if not stanzas:
            raise InputError("The file has no [Term] with an id, so it is not an ontology in OBO format.")
    # A primary identifier overrides an equal alternative identifier.
    term_indices = {
        identifier: index
        for tag in ("alt_id", "id")
        for index, stanza in enumerate(stanzas)
        for identifier in stanza.get(tag, [])
    }
    namespaces = [stanza.get("namespace", ["GO"])[0] for stanza in stanzas]
    terms = pd.DataFrame(
        {"name": [stanza.get("name", [""])[0] for stanza in stanzas], "namespace": namespaces},
        index=[stanza["id"][0] for stanza in stanzas],
    )

    edges = []
    for child, stanza in enumerate(stanzas):
        # Other relationship types keep their prefix, so they match no identifier and reduce to the self-edge.
        relationships = [value.removeprefix("part_of ") for value in stanza.get("relationship", [])]
        parent_ids = [value.partition(" ")[0] for value in (*stanza.get("is_a", []), *relationships)]
        parents = {child, *(term_indices.get(identifier, child) for identifier in parent_ids)}
        edges += [(parent, child) for parent in parents if namespaces[parent] == namespaces[child]]
    parent_indices, child_indices = np.array(edges).T
    descendants = build_incidence_matrix(parent_indices, child_indices, (len(terms), len(terms)))
    while (squared := descendants @ descendants).nnz > descendants.nnz:
        descendants = squared
    return Ontology(terms, term_indices, descendants)


def read_associations(path: Path, is_gaf: bool, species: str | None) -> pd.DataFrame:
    """Return the `gene` and `term` of each association. Genes are symbols in GAF, and Entrez IDs in gene2go."""
    columns = _GAF_COLUMNS if is_gaf else _GENE2GO_COLUMNS
    last_column_index = max(columns)
    with _open_text(path) as lines:
        rows = [
            [fields[index].strip('" \n') for index in columns]
            for line in lines
            if len(fields := line.split("\t")) > last_column_index and not line.startswith(("!", "#"))
        ]
        table = pd.DataFrame(rows, columns=list(columns.values()), dtype=object)
        if rows:
            table = table[[term.startswith("GO:") for term in table["term"]]]
        if table.empty:
            format_name = "GAF" if is_gaf else "gene2go"
            raise InputError(f"No line has a gene and a GO term in the columns that the {format_name} format defines.")
        taxa = table["taxon"].map({taxon: taxon.split("|")[0].split(":")[-1] for taxon in table["taxon"].unique()})
        if species in _TAXON_IDS:
            table = table[taxa == _TAXON_IDS[species]]
            if table.empty:
                raise InputError(
                    f"The model's genes are {species} (taxon {_TAXON_IDS[species]}), but the file's taxa are "
                    f"{format_names(taxa.unique())}. Use an annotation of the same species."
                )
        elif is_gaf and taxa.nunique() > 1:
            raise InputError(
                f"The file has several taxa ({format_names(taxa.unique())}), whose gene symbols overlap. "
                "Keep the rows of one taxon."
            )
    # The evidence code ND records that no data is available for a gene.
    return table.loc[~table["qualifier"].str.startswith("NOT") & (table["evidence"] != "ND"), ["gene", "term"]]


def check_file_size(path: Path) -> None:
    """Raise InputError if an annotation file exceeds the size limit."""
    if path.stat().st_size > (_MAX_GZIP_BYTES if path.suffix.lower() == ".gz" else _MAX_TEXT_BYTES):
        raise InputError(_SIZE_LIMIT_MESSAGE)


def build_incidence_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a boolean matrix that is true at each pair of indices in `rows` and `columns`."""
    return sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape)


def _iter_term_stanzas(lines: Iterable[str]) -> Iterator[_Stanza]:
    # obonet takes about seven times as long to parse go-basic.obo, which would add 4 s to every transition analysis.
    header = ""
    stanza: _Stanza = {}
    for line in lines:
        if line.startswith("["):
            if header == "[Term]":
                yield stanza
            header, stanza = line.strip(), {}
        else:
            tag, _, value = line.partition(":")
            stanza.setdefault(tag, []).append(value.strip())
    if header == "[Term]":
        yield stanza


@contextmanager
def _open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Yield the decompressed text. Errors in the `with` block become an InputError that names the file."""
    with wrap_read_errors(path) as source:
        check_file_size(source)
        with open_decompressed(source) as file:
            content = file.read(_MAX_TEXT_BYTES + 1)
        if len(content) > _MAX_TEXT_BYTES:
            raise InputError(_SIZE_LIMIT_MESSAGE)
        yield io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
