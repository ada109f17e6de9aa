"""Reading the output of quantification tools, from small synthetic files in their formats."""

import gzip

import h5py
import numpy as np
import pytest

from oncolatent import InputError, read

GENE_A, GENE_B = "ENSG00000000001.5", "ENSG00000000002.7"


def write_tsv(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def write_star_counts(path, first_count, second_count):
    """Write a GDC STAR file with two genes, of 1 and 2 kilobases."""
    fpkm_per_read = 1e6 / (first_count + second_count)
    columns = "gene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded fpkm_unstranded"
    return write_tsv(
        path,
        ["# gene-model: GENCODE v36"],
        columns.split(),
        ["N_unmapped", "", "", 9, 9, 9, "", ""],
        [GENE_A, "ACTB", "protein_coding", first_count, 1, 1, 250000.5, first_count * fpkm_per_read],
        [GENE_B, "TP53", "protein_coding", second_count, 1, 1, 749999.5, second_count * fpkm_per_read / 2],
        [GENE_B + "_PAR_Y", "TP53", "protein_coding", 0, 0, 0, 0, 0],
    )


def test_gdc_download_is_labeled_by_its_sample_sheet(tmp_path):
    names = [f"{stem}.rna_seq.augmented_star_gene_counts.tsv" for stem in "xyz"]
    for index, name in enumerate(names):
        write_star_counts(tmp_path / f"uuid{index}" / name, 100 + index, 300)
    write_tsv(tmp_path / "uuid0" / "annotations.txt", ["id", "notes"])
    write_tsv(
        tmp_path / "gdc_sample_sheet.2026-01-01.tsv",
        ["File ID", "File Name", "Project ID", "Case ID", "Sample ID", "Tissue Type"],
        ["uuid1", names[1], "TCGA-GBM", "TCGA-02-0001", "TCGA-02-0001-11A", "Normal"],
        ["uuid0", names[0], "TCGA-SKCM", "TCGA-EE-0002", "TCGA-EE-0002-06A", "Tumor"],
        ["uuid2", names[2], "TCGA-SKCM", "TCGA-EE-0002", "TCGA-EE-0002-06A", "Tumor"],
    )
    data = read(tmp_path)
    assert data.obs_names.tolist() == ["TCGA-EE-0002-06A", "TCGA-02-0001-11A", "TCGA-EE-0002-06A-2"]
    assert data.obs["cohort"].tolist() == ["SKCM", "GBM", "SKCM"]
    assert data.obs["status"].tolist() == ["tumor", "normal", "tumor"]
    assert data.X.tolist() == [[100, 300], [101, 300], [102, 300]]
    assert data.var["length"].tolist() == pytest.approx([1_000, 2_000])
    assert read(tmp_path, "tpm").X[0].tolist() == [250000.5, 749999.5]


def test_htseq_files_are_merged_and_a_truncated_one_is_rejected(tmp_path):
    write_tsv(tmp_path / "a.htseq.counts.gz", [GENE_A, 50], [GENE_B, 6], ["__no_feature", 70])
    write_tsv(tmp_path / "b.htseq.counts.gz", [GENE_B, 8], [GENE_A, 70], ["__no_feature", 70])
    assert read(tmp_path).to_df().to_dict("index") == {"a": {GENE_A: 50, GENE_B: 6}, "b": {GENE_A: 70, GENE_B: 8}}
    write_tsv(tmp_path / "c.htseq.counts.gz", [GENE_A, 5])
    with pytest.raises(InputError, match=r"c\.htseq\.counts\.gz .* truncated"):
        read(tmp_path)


def test_rsem_file_gives_expected_counts(tmp_path):
    columns = ["gene_id", "transcript_id(s)", "length", "effective_length", "expected_count", "TPM", "FPKM"]
    path = write_tsv(
        tmp_path / "s1.genes.results",
        columns,
        [GENE_A, "t1,t2", 900, 800, 10.5, 1, 2],
        [GENE_B, "t3", 500, 400, 3.25, 1, 2],
    )
    data = read(path)
    assert (data.to_df().to_dict("index"), data.uns["units"]) == ({"s1": {GENE_A: 10.5, GENE_B: 3.25}}, "counts")


@pytest.mark.parametrize("paths", [["/runs/a.sorted.bam", "/runs/b.bam"], ["a/Aligned.out.bam", "b/Aligned.out.bam"]])
def test_featurecounts_gives_sample_names_and_gene_lengths(tmp_path, paths):
    data = read(
        write_tsv(
            tmp_path / "counts.txt",
            ['# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"'],
            ["Geneid", "Chr", "Start", "End", "Strand", "Length", *paths],
            [GENE_A, "1;1", "10;500", "90;800", "+;+", 382, 50, 60],
            [GENE_B, "2", 10, 90, "-", 81, 7, 8],
        )
    )
    assert data.to_df().to_dict("index") == {"a": {GENE_A: 50, GENE_B: 7}, "b": {GENE_A: 60, GENE_B: 8}}
    assert data.var["length"].tolist() == [382, 81]


@pytest.mark.parametrize(("name", "units"), [("gene_counts", "counts"), ("gene_tpm", "tpm")])
def test_nf_core_units_are_inferred_from_file_name(tmp_path, name, units):
    rows = [["gene_id", "gene_name", "x", "y"], [GENE_A, "ACTB", 100.25, 2.5], [GENE_B, "TP53", 3.5, 4.5]]
    data = read(write_tsv(tmp_path / f"salmon.merged.{name}.tsv", *rows))
    assert (data.uns["units"], data.var["symbol"].tolist(), data.shape) == (units, ["ACTB", "TP53"], (2, 2))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("quant.sf", "Name Length EffectiveLength NumReads TPM"),
        ("abundance.tsv", "target_id length eff_length est_counts tpm"),
    ],
)
def test_transcripts_are_summed_by_gene(tmp_path, name, columns):
    for sample, read_count in (("one", 100.5), ("two", 200)):
        rows = [
            [f"ENST0000000000{index}.3|x|y", 1_000, 900, value, 1.5] for index, value in enumerate((read_count, 2, 40))
        ]
        write_tsv(tmp_path / sample / name, columns.split(), *rows)
    with pytest.raises(InputError, match="--tx2gene"):
        read(tmp_path)
    table = [["ENST00000000000", GENE_A], ["ENST00000000001", GENE_A], ["ENST00000000002", GENE_B]]
    write_tsv(tmp_path / "tx2gene.tsv", *table)
    assert read(tmp_path).to_df().to_dict("index") == {
        "one": {GENE_A: 102.5, GENE_B: 40},
        "two": {GENE_A: 202, GENE_B: 40},
    }
    write_tsv(tmp_path / "tx2gene.tsv", *table[:2])
    with pytest.raises(InputError, match="lacks 1 transcripts"):
        read(tmp_path)


def test_firehose_table_gives_raw_count_columns(tmp_path):
    path = write_tsv(
        tmp_path / "data.txt",
        ["Hybridization REF", *["TCGA-02-0001-01A"] * 3, *["TCGA-02-0002-01A"] * 3],
        ["gene_id", *["raw_count", "scaled_estimate", "transcript_id"] * 2],
        ["ACTB|60", 100.5, 0.5, "uc001.1", 7, 0.25, "uc001.1"],
        ["TP53|7157", 3, 0.5, "uc002.1", 8, 0.75, "uc002.1"],
    )
    assert read(path).X.tolist() == [[100.5, 3], [7, 8]]


def test_10x_matrix_market_and_hdf5_agree_and_drop_antibodies(tmp_path):
    features = [
        [GENE_A, "ACTB", "Gene Expression"],
        ["CD3", "CD3", "Antibody Capture"],
        [GENE_B, "TP53", "Gene Expression"],
    ]
    write_tsv(tmp_path / "run" / "GSM1_features.tsv.gz", *features)
    write_tsv(tmp_path / "run" / "GSM1_barcodes.tsv.gz", ["AAAC-1"], ["GGGT-1"])
    header = ["%%MatrixMarket matrix coordinate integer general"]
    write_tsv(tmp_path / "run" / "GSM1_matrix.mtx.gz", header, [3, 2, 3], [1, 1, 5], [2, 1, 99], [3, 2, 7])
    with h5py.File(tmp_path / "run.h5", "w") as file:
        ids, names, feature_types = np.array(features, dtype="S").T
        datasets = {"data": [5, 99, 7], "indices": [0, 1, 2], "indptr": [0, 2, 3], "shape": [3, 2]}
        datasets |= {"barcodes": np.array(["AAAC-1", "GGGT-1"], "S"), "features/id": ids, "features/name": names}
        for key, values in (datasets | {"features/feature_type": feature_types}).items():
            file[f"matrix/{key}"] = values
    for name in ("run", "run.h5"):
        assert read(tmp_path / name).to_df().to_dict("index") == {
            "AAAC-1": {GENE_A: 5, GENE_B: 0},
            "GGGT-1": {GENE_A: 0, GENE_B: 7},
        }
    write_tsv(tmp_path / "run" / "GSM1_matrix.mtx.gz", header, [3, 2, 3], [1, 1, 5])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "run")
