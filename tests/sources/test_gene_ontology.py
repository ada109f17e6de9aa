import gzip

import pytest

from oncolatent import OncolatentError
from oncolatent.data.genes.lengths import GENE_LENGTHS_FILE_NAME, read_gene_lengths
from oncolatent.sources.gencode import GTF_FILE_NAME
from oncolatent.sources.gene_ontology import fetch_annotation

from .mirror import build_gtf_file


def test_fetch_keeps_human_rows_skips_unchanged_files_and_rejects_invalid_ones(mirror, run_cli, tmp_path):
    header, human_rows = b"#tax_id\tGeneID\tGO_ID\n", b"9606\t1\tGO:0003674\n9606\t2\tGO:0005576\n"
    mirror.static_files |= {
        "gene2go.gz": gzip.compress(header + b"3702\t9606\tGO:1\n" + human_rows + b"96060\t3\tGO:2\n"),
        "Homo_sapiens.gene_info.gz": gzip.compress(b"#tax_id\tGeneID\tSymbol\n9606\t1\tA1BG\n"),
        "go-basic.obo": b"format-version: 1.2\n",
        GTF_FILE_NAME: build_gtf_file(["ENSG00000121410.12"], ["A1BG"], [4_006]),
    }
    result = run_cli("fetch", "annotation", "--mirror", mirror.url, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    annotation_directory = tmp_path / "workspace" / "annotation"
    assert gzip.decompress((annotation_directory / "gene2go.gz").read_bytes()) == header + human_rows
    for name in ("go-basic.obo", "Homo_sapiens.gene_info.gz"):
        assert (annotation_directory / name).read_bytes() == mirror.static_files[name]
    lengths = read_gene_lengths(annotation_directory / GENE_LENGTHS_FILE_NAME)
    assert lengths[["symbol", "ensembl", "length"]].to_numpy().tolist() == [["A1BG", "ENSG00000121410.12", 4_006]]

    mirror.requests.clear()
    fetch_annotation(annotation_directory, mirror.url)
    assert len(mirror.requests) == 4

    mirror.static_files["go-basic.obo"] = b"<html>Are you a robot?</html>"
    with pytest.raises(OncolatentError, match="does not start with 'format-version'"):
        fetch_annotation(annotation_directory, mirror.url)
    assert (annotation_directory / "go-basic.obo").read_bytes() == b"format-version: 1.2\n"
