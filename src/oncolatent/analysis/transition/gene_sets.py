"""Mapping of annotation files to sets of a model's genes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from oncolatent.data.genes.annotation import annotate_genes, find_identifiers
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.gene_ontology import (
    Ontology,
    build_incidence_matrix,
    check_file_size,
    read_associations,
    read_obo,
)
from oncolatent.data.io.gmt import read_gmt
from oncolatent.data.io.tables.parser import read_text_table
from oncolatent.errors import InputError, format_names

type AnnotationPaths = str | PathLike[str] | Sequence[str | PathLike[str]]

_FILE_NAME_PATTERNS = {
    "obo": r".*\.obo",
    "gaf": r".*\.gaf|gene_association\..*",
    "gmt": r".*\.gmt",
    "gene2go": r".*gene2go.*",
    "gene_table": r".*(gene_info|ncbi_genes|hgnc).*",
}
_SUPPORTED_FILE_NAMES = "*.obo, *gene2go*, *.gaf, *.gmt, or a gene table (*gene_info*, *hgnc*), plain or gzipped"
_FIRST_NAMESPACE = "molecular_function"


class UnmatchedAnnotationError(InputError):
    """An annotation file contains none of the model's genes."""


@dataclass(frozen=True)
class GeneSetCollection:
    """One namespace of the Gene Ontology, or one GMT file."""

    name: str
    terms: pd.Series
    """Term names, indexed by identifier."""
    membership: sparse.csr_array
    """A boolean matrix of terms × the model's genes."""
    background_mask: np.ndarray
    """The genes against which a term's genes are tested."""


@dataclass(frozen=True)
class Annotation:
    collections: list[GeneSetCollection]
    file_names: list[str]
    genes: GeneIndex
    """The model's genes, with the identifiers that a gene table added."""


def read_annotation(paths: AnnotationPaths, genes: GeneIndex) -> Annotation:
    """Read files or directories: OBO with gene2go or GAF, GMT, and a gene table that maps between identifiers."""
    files = _group_files_by_format([paths] if isinstance(paths, str | PathLike) else paths)
    association_paths = [*files["gene2go"], *files["gaf"]]
    if len(files["obo"]) > 1:
        raise InputError(
            f"The annotation has several ontologies ({format_names(files['obo'])}). "
            "Specify one OBO file and its gene2go or GAF files."
        )
    if bool(association_paths) != bool(files["obo"]) or not (association_paths or files["gmt"]):
        found_files = format_names(path for group in files.values() for path in group) or "no annotation file"
        raise InputError(f"The annotation must be an OBO file with gene2go or GAF, or a GMT file. Found {found_files}.")
    has_identifiers = find_identifiers(genes, "entrez") and find_identifiers(genes, "symbol")
    gene_table_paths = [] if has_identifiers else files["gene_table"][-1:]
    if gene_table_paths:
        genes = _add_identifiers(genes, gene_table_paths[0])

    collections = []
    if association_paths:
        collections += _read_ontology_collections(read_obo(files["obo"][0]), association_paths, files["gaf"], genes)
    collections += [_read_gmt_collection(path, genes) for path in files["gmt"]]
    used_paths = (*files["obo"], *association_paths, *files["gmt"], *gene_table_paths)
    return Annotation(collections, [path.name for path in used_paths], genes)


def _group_files_by_format(locations: Sequence[str | PathLike[str]]) -> dict[str, list[Path]]:
    """Infer each file's format from its name. Unrecognized files are skipped only inside a directory."""
    files: dict[str, list[Path]] = {file_format: [] for file_format in _FILE_NAME_PATTERNS}
    for location in locations:
        with wrap_read_errors(location) as root:
            for path in sorted(root.glob("[!.]*")) if root.is_dir() else [root]:
                file_format = _infer_file_format(path)
                if file_format is None and path == root:
                    raise InputError(f"Cannot infer the format from the file name. Expected {_SUPPORTED_FILE_NAMES}.")
                if file_format and not any(path.samefile(other) for other in files[file_format]):
                    files[file_format].append(path)
    return files


def _infer_file_format(path: Path) -> str | None:
    file_name = path.name.lower().removesuffix(".gz")
    return next((name for name, pattern in _FILE_NAME_PATTERNS.items() if re.fullmatch(pattern, file_name)), None)


def _add_identifiers(genes: GeneIndex, gene_table_path: Path) -> GeneIndex:
    with wrap_read_errors(gene_table_path) as path:
        check_file_size(path)
        table = read_text_table(path)
        if "type_of_gene" in table:
            # Most rows of NCBI's table are enhancers and other regulatory regions.
            table = table[table["type_of_gene"] != "biological-region"]
        if "dbXrefs" in table:
            table["ensembl"] = table["dbXrefs"].str.extract(r"Ensembl:(\w+)")[0].fillna("")
    try:
        annotated = annotate_genes(genes.table, table)
    except InputError as error:
        raise UnmatchedAnnotationError(f"{gene_table_path}: {error}") from None
    # An alias is often another gene's symbol, and would assign that gene's terms to this one.
    return GeneIndex.from_table(annotated.drop(columns=annotated.filter(like="aliases").columns))


def _read_gmt_collection(path: Path, genes: GeneIndex) -> GeneSetCollection:
    gene_sets = read_gmt(path)
    term_indices = np.repeat(np.arange(len(gene_sets)), [len(names) for names in gene_sets.values()])
    gene_names = pd.Series([name for names in gene_sets.values() for name in names])
    return GeneSetCollection(
        name=path.name,
        terms=pd.Series(list(gene_sets), list(gene_sets)),
        membership=_build_membership(term_indices, len(gene_sets), gene_names, genes, path),
        background_mask=np.ones(len(genes), bool),
    )


def _read_ontology_collections(
    ontology: Ontology, association_paths: list[Path], gaf_paths: list[Path], genes: GeneIndex
) -> list[GeneSetCollection]:
    """Return a collection for each namespace, in which a term includes the genes of its descendants."""
    term_count = len(ontology.terms)
    direct_membership = sparse.csr_array((term_count, len(genes)), dtype=bool)
    for path in association_paths:
        is_gaf = path in gaf_paths
        associations = read_associations(path, is_gaf, genes.species)
        term_indices = associations["term"].map(ontology.term_indices).dropna()
        if term_indices.empty:
            example_terms = format_names(associations["term"][:2])
            raise InputError(f"{path}: the ontology has none of its terms, such as {example_terms}.")
        gene_names = associations["gene"][term_indices.index]
        if not is_gaf:
            # TCGA's notation "TP53|7157" marks a number as an Entrez ID, even in a short list of genes.
            gene_names = "|" + gene_names
        file_membership = _build_membership(term_indices.to_numpy(int), term_count, gene_names, genes, path)
        direct_membership = direct_membership + file_membership

    all_membership = ontology.descendants @ direct_membership
    annotated_terms = ontology.terms.assign(row=range(term_count))[np.diff(all_membership.indptr) > 0]
    collections = []
    for namespace, terms in sorted(annotated_terms.groupby("namespace"), key=lambda item: item[0] != _FIRST_NAMESPACE):
        membership = all_membership[terms["row"].to_numpy()]
        # Unannotated genes differ systematically from the rest, so the background excludes them, as in topGO.
        background_mask = membership.sum(0) > 0
        name = str(namespace).replace("_", " ")
        collections.append(GeneSetCollection(name, terms["name"], membership, background_mask))
    return collections


def _build_membership(
    term_indices: np.ndarray, term_count: int, gene_names: pd.Series, genes: GeneIndex, path: Path
) -> sparse.csr_array:
    """Return terms × the model's genes from the parallel arrays `term_indices` and `gene_names`, read from `path`."""
    name_codes, unique_names = pd.factorize(gene_names)
    match = genes.match(pd.DataFrame(index=unique_names))
    pairs = [(gene_index, code) for gene_index, code in enumerate(match.column_indices.tolist()) if code >= 0]
    pairs += match.duplicate_columns
    if not pairs:
        raise UnmatchedAnnotationError(
            f"{path} names none of the model's genes: it has {format_names(unique_names[:2].str.lstrip('|'))}, and the "
            f"model has {format_names(genes.names[:2])}. If the species is the same, add NCBI's or HGNC's gene table."
        )
    gene_indices, matched_codes = np.array(pairs).T
    terms_to_names = build_incidence_matrix(term_indices, name_codes, (term_count, len(unique_names)))
    names_to_genes = build_incidence_matrix(matched_codes, gene_indices, (len(unique_names), len(genes)))
    return terms_to_names @ names_to_genes
