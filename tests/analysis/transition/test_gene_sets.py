import gzip

import numpy as np
import pytest

from oncolatent import InputError
from oncolatent.analysis.transition.gene_sets import read_annotation
from oncolatent.data.genes.annotation import get_symbols
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.io import gene_ontology

SYMBOLS = ["TP53", "MITF", "GFAP", "SEPTIN2"]
ENTREZ_IDS = ["7157", "4286", "2670", "4735"]
ENSEMBL_IDS = [f"ENSG{index:011}" for index in range(4)]
OBO = """format-version: 1.2

[Term]
id: GO:1
name: root
namespace: molecular_function

[Term]
id: GO:2
name: kind: of root
namespace: molecular_function
alt_id: GO:22
is_a: GO:1 ! root

[Term]
id: GO:3
name: part
namespace: molecular_function
relationship: part_of GO:2 ! kind

[Term]
id: GO:4
name: regulator
namespace: molecular_function
is_a: GO:1
relationship: regulates GO:3
relationship: part_of GO:6

[Term]
id: GO:5
name: obsolete
namespace: molecular_function
is_obsolete: true

[Term]
id: GO:6
name: process
namespace: biological_process

[Typedef]
id: part_of
"""
# Gene index, term, evidence code and qualifier.
ASSOCIATIONS = [
    (0, "GO:3", "IDA", "enables"),
    (0, "GO:3", "IEA", "enables"),
    (1, "GO:22", "IDA", "-"),
    (1, "GO:6", "IDA", "involved_in"),
    (2, "GO:3", "IDA", "NOT|enables"),
    (2, "GO:5", "IDA", "enables"),
    (2, "GO:1", "ND", "enables"),
    (3, "GO:4", "IDA", "enables"),
]
EXPECTED_GENE_SETS = {
    "molecular function": {"root": [0, 1, 3], "kind: of root": [0, 1], "part": [0], "regulator": [3]},
    "biological process": {"process": [1]},
}


def format_gene2go():
    rows = [
        f"9606\t{ENTREZ_IDS[gene_index]}\t{term}\t{evidence}\t{qualifier}\tx\t-\tFunction"
        for gene_index, term, evidence, qualifier in ASSOCIATIONS
    ]
    return "\n".join(["#tax_id\tGeneID\tGO_ID\tEvidence\tQualifier\tGO_term\tPubMed\tCategory", *rows, ""])


def format_gaf(taxon=9606):
    template = "UniProtKB\tP1\t{}\t{}\t{}\tPMID:1\t{}\t\tF\tname\t\tprotein\ttaxon:{}\t20220101\tUniProt\t\t\n"
    rows = [
        template.format(SYMBOLS[gene_index], qualifier, term, evidence, taxon)
        for gene_index, term, evidence, qualifier in ASSOCIATIONS
    ]
    return "!gaf-version: 2.2\n" + "".join(rows)


def format_gene_info():
    rows = [
        f"9606\t{entrez_id}\t{symbol}\t-\tMIM:1|Ensembl:{ensembl_id}\tprotein-coding"
        for entrez_id, symbol, ensembl_id in zip(ENTREZ_IDS, SYMBOLS, ENSEMBL_IDS, strict=True)
    ]
    return "\n".join(["#tax_id\tGeneID\tSymbol\tSynonyms\tdbXrefs\ttype_of_gene", *rows, ""])


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return directory


def get_gene_sets(annotation):
    """Return the gene indices of each term, by collection name and term name."""
    return {
        collection.name: {
            name: np.flatnonzero(row).tolist()
            for name, row in zip(collection.terms, collection.membership.toarray(), strict=True)
        }
        for collection in annotation.collections
    }


@pytest.mark.parametrize(
    ("files", "genes"),
    [
        ({"go-basic.obo": OBO, "gene2go.gz": format_gene2go()}, GeneIndex(SYMBOLS, {"entrez": ENTREZ_IDS})),
        (
            {"go.obo.gz": OBO, "goa.gaf.gz": format_gaf() + format_gaf(10090).replace("TP53", "GFAP")},
            GeneIndex(SYMBOLS, {}),
        ),
        (
            {"go.obo": "\ufeff" + OBO.replace("\n", "\r\n"), "goa.gaf": format_gaf().replace("SEPTIN2", "SEPT2")},
            GeneIndex(SYMBOLS, {}),
        ),
        (
            {"go.obo": OBO, "gene2go": format_gene2go(), "Homo_sapiens.gene_info.gz": format_gene_info()},
            GeneIndex(SYMBOLS, {}),
        ),
        (
            {"go.obo": OBO, "goa.gaf": format_gaf(), "Homo_sapiens.gene_info.gz": format_gene_info()},
            GeneIndex(ENSEMBL_IDS, {}),
        ),
    ],
)
def test_all_annotation_formats_give_same_propagated_terms(files, genes, tmp_path):
    annotation = read_annotation(write_files(tmp_path, files | {"README": ""}), genes)
    assert get_gene_sets(annotation) == EXPECTED_GENE_SETS
    assert annotation.collections[0].background_mask.tolist() == [True, True, False, True]
    assert get_symbols(annotation.genes).tolist() == SYMBOLS


def test_gmt_background_includes_all_genes(tmp_path):
    write_files(tmp_path, {"my.gmt": "a\t\tgfap\tMITF\tNONE\n"})
    annotation = read_annotation(tmp_path / "my.gmt", GeneIndex(SYMBOLS, {}))
    assert get_gene_sets(annotation) == {"my.gmt": {"a": [1, 2]}}
    assert annotation.collections[0].background_mask.all()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "Found no annotation file"),
        ({"go.obo": OBO}, "an OBO file with gene2go or GAF"),
        ({"a.obo": OBO, "b.obo": OBO, "goa.gaf": format_gaf()}, "several ontologies"),
        ({"go.obo": "<html>", "goa.gaf": format_gaf()}, r"go.obo: The file has no \[Term\]"),
        ({"go.obo": OBO, "goa.gaf": format_gene2go()}, "goa.gaf: No line has a gene and a GO term"),
        ({"go.obo": OBO, "mgi.gaf": format_gaf(10090)}, r"are human \(taxon 9606\), but the file's taxa are '10090'"),
        ({"go.obo": OBO.replace("GO:", "HP:"), "goa.gaf": format_gaf()}, "the ontology has none of its terms"),
        ({"go.obo": OBO, "gene2go": format_gene2go()}, "names none of the model's genes: it has '7157'.*gene table"),
    ],
)
def test_invalid_annotation_is_rejected(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_annotation(write_files(tmp_path, files), GeneIndex(SYMBOLS, {}))


def test_truncated_or_oversized_file_is_rejected(tmp_path, monkeypatch):
    gaf_path = write_files(tmp_path, {"go.obo": OBO, "goa.gaf.gz": format_gaf() * 50}) / "goa.gaf.gz"
    genes = GeneIndex(SYMBOLS, {})
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"goa.gaf.gz: .* exceeds the limit"):
        patch.setattr(gene_ontology, "_MAX_TEXT_BYTES", 10_000)
        read_annotation(tmp_path, genes)
    gaf_path.write_bytes(gaf_path.read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated"):
        read_annotation(tmp_path, genes)
    with gaf_path.open("wb") as file:
        file.truncate(1_200_000_000)
    with pytest.raises(InputError, match=r"exceeds the limit.*all species"):
        read_annotation(tmp_path, genes)
