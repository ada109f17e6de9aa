"""Merging of 10x samples and cell calling, on simulated matrices."""

import gzip

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

import oncolatent
from oncolatent import InputError

SYMBOLS = ["MT-CO1", "MT-ND1", *(f"ZNF{index}" for index in range(38))]


def simulate_counts(totals, mitochondrial_fraction=0.05, seed=0):
    gene_fractions = np.r_[[mitochondrial_fraction / 2] * 2, [(1 - mitochondrial_fraction) / 38] * 38]
    return np.random.default_rng(seed).multinomial(np.asarray(totals, dtype=int), gene_fractions)


def write_matrix_market(directory, values, prefix="", symbols=SYMBOLS, antibody_count=0):
    directory.mkdir(parents=True, exist_ok=True)
    features = [f"ID{name}\t{name}\tGene Expression" for name in symbols]
    features += [f"CD{index}\tCD{index}\tAntibody Capture" for index in range(antibody_count)]
    values = np.pad(values, ((0, 0), (0, antibody_count)), constant_values=9_000)
    with gzip.open(directory / f"{prefix}matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_matrix(values.T))
    (directory / f"{prefix}features.tsv").write_text("\n".join(features))
    (directory / f"{prefix}barcodes.tsv").write_text("\n".join(f"B{index}-1" for index in range(len(values))))


def write_hdf5(path, values):
    matrix = sparse.csr_matrix(values)
    with h5py.File(path, "w") as file:
        arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": values.T.shape}
        names = {"barcodes": [f"B{index}-1" for index in range(len(values))], "gene_names": SYMBOLS}
        for key, array in {**arrays, **names, "genes": [f"ID{name}" for name in SYMBOLS]}.items():
            file[f"hg38/{key}"] = array


def test_cell_ranger_directories_merge_with_one_matrix_per_sample(tmp_path):
    first, second = simulate_counts([3_000] * 5), simulate_counts([4_000] * 4, seed=1)
    write_matrix_market(tmp_path / "p1/outs/filtered_feature_bc_matrix", first, antibody_count=2)
    write_matrix_market(tmp_path / "p1/outs/raw_feature_bc_matrix", simulate_counts([3_000] * 9))
    (tmp_path / "p1/outs/molecule_info.h5").write_text("")
    write_matrix_market(tmp_path / "p2/filtered_gene_bc_matrices/hg38", second[:, ::-1], symbols=SYMBOLS[::-1])
    data = oncolatent.read(tmp_path)
    assert data.obs["sample"].tolist() == ["p1"] * 5 + ["p2"] * 4
    assert data.obs_names[[0, 5]].tolist() == ["p1_B0-1", "p2_B0-1"]
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray(), np.vstack([first, second]))
    assert data.var["symbol"].tolist() == SYMBOLS
    assert data.uns == {"units": "counts", "set_aside": {"other_features": 2}}


def test_geo_file_prefixes_become_sample_names(tmp_path):
    write_matrix_market(tmp_path, simulate_counts([3_000] * 5), prefix="GSM1_day0_")
    write_hdf5(tmp_path / "GSM2_day7_filtered_feature_bc_matrix.h5", simulate_counts([3_000] * 3))
    assert oncolatent.read(tmp_path).obs["sample"].value_counts().to_dict() == {"GSM1_day0": 5, "GSM2_day7": 3}


def test_empty_droplets_and_dying_cells_are_excluded_and_counted(tmp_path):
    rng = np.random.default_rng(0)
    # Lymphocytes contain less than 10% of a tumor cell's RNA.
    viable = simulate_counts(np.r_[rng.lognormal(10, 0.3, 200), rng.lognormal(7.2, 0.3, 200)])
    ambient = simulate_counts(np.r_[rng.lognormal(4.5, 0.3, 5_000), rng.poisson(1, 5_000)])
    write_matrix_market(
        tmp_path, np.vstack([viable, simulate_counts([5_000] * 30, mitochondrial_fraction=0.4), ambient])
    )
    data = oncolatent.read(tmp_path)
    np.testing.assert_array_equal(data.X.toarray(), viable)
    assert data.uns["set_aside"] == {"empty_droplets": 10_000, "dying_cells": 30}
    assert oncolatent.read(tmp_path, all_barcodes=True).n_obs == 10_430


def test_filtered_matrix_keeps_small_cells_with_high_mitochondrial_fraction(tmp_path):
    write_matrix_market(tmp_path, simulate_counts([60_000] * 40 + [600] * 300, mitochondrial_fraction=0.25))
    assert oncolatent.read(tmp_path).n_obs >= 335


def test_samples_counted_against_different_references_are_rejected(tmp_path):
    write_matrix_market(tmp_path / "a", simulate_counts([3_000] * 5))
    write_matrix_market(tmp_path / "b", simulate_counts([3_000] * 5), symbols=[f"Gm{index}" for index in range(40)])
    with pytest.raises(InputError, match="different references"):
        oncolatent.read(tmp_path)


def test_error_names_the_corrupt_sample(tmp_path):
    for name in "ab":
        write_matrix_market(tmp_path / name, simulate_counts([3_000] * 5))
    (tmp_path / "b" / "barcodes.tsv").write_text("B0-1\n")
    with pytest.raises(InputError, match=r"b/matrix\.mtx\.gz: .*truncated"):
        oncolatent.read(tmp_path)


def test_samples_share_one_feature_file(tmp_path):
    first, second = simulate_counts([3_000] * 5), simulate_counts([4_000] * 4, seed=1)
    write_matrix_market(tmp_path, first, prefix="GSM1_a-")
    write_matrix_market(tmp_path, second, prefix="GSM2_b-")
    (tmp_path / "GSM1_a-features.tsv").unlink()
    with pytest.raises(InputError, match=r"needs GSM1_a_features\.tsv"):
        oncolatent.read(tmp_path)
    (tmp_path / "GSM2_b-features.tsv").rename(tmp_path / "GSE1_genes.tsv")
    np.testing.assert_array_equal(oncolatent.read(tmp_path).X.toarray(), np.vstack([first, second]))


@pytest.mark.parametrize("cell_count", [5, len(SYMBOLS)])
@pytest.mark.parametrize(
    ("file_names", "headers"),
    [
        (
            ("count_matrix.mtx", "all_genes.csv", "cell_metadata.csv"),
            ("gene_id,gene_name,genome\n", "bc_wells,sample\n"),
        ),
        (("cells_x_genes.mtx", "cells_x_genes.genes.txt", "cells_x_genes.barcodes.txt"), ("", "")),
        (("quants_mat.mtx", "quants_mat_cols.txt", "quants_mat_rows.txt"), ("", "")),
    ],
    ids=["parse", "kb", "alevin-fry"],
)
def test_matrix_with_cells_in_rows_is_read(tmp_path, file_names, headers, cell_count):
    matrix_path, gene_path, cell_path = (tmp_path / name for name in file_names)
    scipy.io.mmwrite(matrix_path, sparse.coo_matrix(counts := simulate_counts([3_000] * cell_count)))
    gene_format, cell_format = ("{0},{0},hg38\n", "B{},all\n") if headers[0] else ("{}\n", "B{}\n")
    gene_path.write_text(headers[0] + "".join(map(gene_format.format, SYMBOLS)))
    cell_path.write_text(headers[1] + "".join(map(cell_format.format, range(cell_count))))
    data = oncolatent.read(tmp_path)
    np.testing.assert_array_equal(data.X.toarray(), counts)
    assert (data.obs_names[0], data.var_names.tolist()) == ("B0", SYMBOLS)


def test_matrix_of_real_numbers_takes_declared_units(tmp_path):
    write_matrix_market(tmp_path, values := simulate_counts([3_000] * 5) * np.linspace(0.11, 7.3, len(SYMBOLS)))
    with pytest.raises(InputError, match="Cannot infer the units"):
        oncolatent.read(tmp_path)
    np.testing.assert_allclose(oncolatent.read(tmp_path, "fpkm").X.toarray(), values, rtol=1e-6)


def test_starsolo_feature_must_be_chosen(tmp_path):
    counts = simulate_counts([3_000] * 5)
    for feature, values in (("Gene", counts), ("GeneFull", 2 * counts), ("SJ", counts)):
        write_matrix_market(tmp_path / "Solo.out" / feature / "filtered", values)
    with pytest.raises(InputError, match=r"several matrices.*GeneFull.*--ignore"):
        oncolatent.read(tmp_path)
    np.testing.assert_array_equal(oncolatent.read(tmp_path, ignore="Gene").X.toarray(), 2 * counts)


def test_cellbender_output_is_read_once(tmp_path):
    counts = simulate_counts(np.linspace(2_000, 9_000, 40))
    write_hdf5(tmp_path / "clean.h5", counts)
    write_hdf5(tmp_path / "clean_filtered.h5", counts[:30])
    np.testing.assert_array_equal(oncolatent.read(tmp_path).X.toarray(), counts[:30])
    write_hdf5(tmp_path / "filtered_feature_bc_matrix.h5", counts + 1)
    with pytest.raises(InputError, match="count the same cells"):
        oncolatent.read(tmp_path)
