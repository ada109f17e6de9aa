import gzip

import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError, read
from oncolatent.sources.gdc.download import MATRIX_PATH

from ..mirror import build_star_file


def test_invalid_file_with_matching_checksum_is_rejected(mirror, publish_samples, fetch_matrix, samples, star_genes):
    publish_samples(samples[:3])
    truncated_content = build_star_file(star_genes[:100], samples.X[0, :100])
    truncated_id = mirror.publish_file("TCGA-00-9999-01A", "GBM", truncated_content)
    with pytest.raises(InputError, match=r"TCGA-00-9999-01A \(100 protein-coding genes\)"):
        fetch_matrix()
    del mirror.hits[truncated_id]
    mirror.publish_file("TCGA-00-9999-01A", "GBM", b"\x00\xff not a table")
    with pytest.raises(InputError, match=r"TCGA-00-9999-01A .* not a STAR counts table"):
        fetch_matrix()


def test_matrix_of_real_star_files_matches_read(real_data, mirror, run_cli, tmp_path):
    manifest = pd.read_csv(real_data / "formats" / "gdc_manifest_star_LIHC.tsv", sep="\t", index_col="filename")
    # The manifest lists only the files that have their original UUID names.
    paths = sorted((real_data / "formats").glob("*-*star_gene_counts.tsv.gz"))
    assert len(paths) == 2
    for index, path in enumerate(paths):
        file_id = mirror.publish_file(f"TCGA-00-000{index}-01A", "LIHC", gzip.decompress(path.read_bytes()))
        assert mirror.hits[file_id]["md5sum"] == manifest["md5"][path.stem]
    mirror.faults["data"] = ["corrupt"]
    result = run_cli("fetch", "gdc", "--mirror", mirror.url, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    matrix = read(f"{result.stdout.strip()}/{MATRIX_PATH}")
    assert matrix.shape == (2, 19_944)
    for counts, path in zip(matrix.X, paths, strict=True):
        expected = read(path)[:, matrix.var_names]
        np.testing.assert_array_equal(counts, expected.X[0])
        np.testing.assert_allclose(matrix.var["length"][counts > 100], expected.var["length"][counts > 100], rtol=0.01)
