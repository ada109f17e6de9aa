"""Directories of tables lose no sample and count none twice."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError, read


@pytest.fixture
def counts(counts):
    return counts.sort_index(axis=1)


def write_samples(directory, table, name="{}.txt", header=False):
    for sample, column in table.items():
        path = directory / name.format(sample)
        path.parent.mkdir(exist_ok=True)
        column.to_csv(path, sep="\t", header=header)


def test_files_are_samples_by_content_whatever_their_names(tmp_path, counts, assert_matrix, get_summary):
    for sample, name in zip(counts, ["{}_counts.txt", "{}.tsv.gz", "{}", "{}.htseq.counts"], strict=True):
        write_samples(tmp_path, counts[[sample]], name)
    (tmp_path / "notes.txt").write_text("Sequenced in 2024\n")
    (tmp_path / "qc.tsv").write_text("reads\t500\nmapped\t400\n")
    (tmp_path / "design.csv").write_text("sample,age\nlung,50\nskin,60\n")
    (tmp_path / "figure.tiff").write_bytes(b"II*\x00\x81\x8d")
    (tmp_path / "signature.txt").write_text("\n".join(counts.index))
    counts[[]].assign(log2FoldChange=0.5, padj=0.1).to_csv(tmp_path / "results.csv")
    assert_matrix(read(tmp_path), counts)
    assert "merged 4 files; ignored 6 files ('design.csv', 'figure.tiff', " in get_summary()


def test_files_of_entrez_ids_are_found_beside_others(tmp_path, counts, assert_matrix):
    counts.index = [str(7 * index + 1) for index in range(len(counts))]
    write_samples(tmp_path, counts)
    (tmp_path / "a_qc.tsv").write_text("reads\t500\nmapped\t400\n")
    assert_matrix(read(tmp_path), counts)


@pytest.mark.parametrize("name", ["{}.txt", "{}/expression.txt"])
@pytest.mark.parametrize("header", [False, ["count"], ["value"]])
def test_samples_are_named_after_their_files_or_directories(tmp_path, counts, assert_matrix, name, header):
    write_samples(tmp_path, counts, name, header)
    assert_matrix(read(tmp_path), counts)


def test_copies_and_other_quantities_of_a_sample_count_once(tmp_path, counts, assert_matrix):
    write_samples(tmp_path, counts, "{}.counts.txt")
    write_samples(tmp_path, counts * 0.37, "{}.fpkm.txt")
    assert_matrix(read(tmp_path, "fpkm"), counts * 0.37)
    write_samples(tmp_path, counts[["lung"]], "{}.counts.txt.gz")
    write_samples(tmp_path, counts[["skin"]], "{} (1).txt")
    counts.to_csv(tmp_path / "merged.csv")
    data = read(tmp_path)
    assert_matrix(data[sorted(data.obs_names)], counts)


def test_two_versions_of_a_sample_are_a_conflict(tmp_path, counts, assert_matrix):
    counts.to_csv(tmp_path / "final.csv")
    (counts * 2).to_csv(tmp_path / "scaled.csv")
    with pytest.raises(InputError, match=r"'colon' occurs more than once.*'final.csv', 'scaled.csv'.*--ignore"):
        read(tmp_path)
    assert_matrix(read(tmp_path, ignore="scaled.csv"), counts)


@pytest.mark.parametrize(
    "content", [b"", b"ZNF1\tNA\nZNF2\tNA\n", gzip.compress(b"ZNF1\t5\n" * 900)[:30], b"ZNF1\t5\nZNF2\t7\n"]
)
def test_empty_or_truncated_sample_is_rejected(tmp_path, counts, content):
    write_samples(tmp_path, counts)
    (tmp_path / "lung.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"lung\.txt.*(is empty|truncated)"):
        read(tmp_path)


def test_logarithms_among_counts_are_rejected(tmp_path, counts):
    write_samples(tmp_path, counts.assign(skin=np.log2(counts["skin"] + 1)))
    with pytest.raises(InputError, match=r"skin\.txt and colon\.txt has logarithmic values"):
        read(tmp_path)


def test_plates_are_concatenated_and_prefixed_if_their_names_repeat(tmp_path, counts, assert_matrix):
    counts.iloc[:, :2].to_csv(tmp_path / "plate1.csv")
    counts.iloc[::-1, 2:].to_csv(tmp_path / "plate2.csv")
    assert_matrix(read(tmp_path), counts)
    counts.iloc[:, 2:].set_axis(["colon", "liver"], axis=1).to_csv(tmp_path / "plate2.csv")
    names = ["plate1_colon", "plate1_liver", "plate2_colon", "plate2_liver"]
    assert_matrix(read(tmp_path), counts.set_axis(names, axis=1))


def test_star_output_gives_the_unstranded_counts(tmp_path, counts, assert_matrix):
    for sample, column in counts.items():
        statistics = "N_unmapped\t9\t9\t9\nN_noFeature\t9\t8\t7\n"
        text = column.to_frame().assign(first=1, second=2).to_csv(sep="\t", header=False)
        (tmp_path / f"{sample}ReadsPerGene.out.tab").write_text(statistics + text)
        (tmp_path / f"{sample}SJ.out.tab").write_text("chr1\t10\t90\t1\t1\n")
        (tmp_path / f"{sample}Log.final.out").write_text("Number of input reads |\t900\n")
    (tmp_path / "skinReadsPerGene.out.tab").rename(tmp_path / "skin.tab")
    assert_matrix(read(tmp_path), counts)


def test_gene_level_salmon_output_outranks_its_transcripts_and_merged_tables(tmp_path, counts, assert_matrix):
    for sample, column in counts.items():
        table = pd.DataFrame({"Length": 900, "TPM": 1.5, "NumReads": column}).rename_axis("Name")
        table.to_csv(tmp_path / f"{sample}.quant.genes.sf", sep="\t")
        table.rename("t_{}".format).to_csv(tmp_path / f"{sample}.quant.sf", sep="\t")
    (counts * 0.37).to_csv(tmp_path / "salmon.merged.gene_tpm.tsv", sep="\t")
    assert_matrix(read(tmp_path), counts)


def test_headerless_file_with_symbols_keeps_its_first_gene(tmp_path):
    (tmp_path / "a.txt").write_text("ENSG00000000001\tZNF1\t500\nENSG00000000002\tZNF2\t7\n")
    data = read(tmp_path)
    assert (data.X.tolist(), data.var["symbol"].tolist()) == ([[500, 7]], ["ZNF1", "ZNF2"])


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "xztar"])
def test_archive_of_samples_is_read_as_its_directory(tmp_path, counts, assert_matrix, archive_format):
    write_samples(tmp_path / "run", counts, "{}.txt.gz")
    (tmp_path / "run" / "._lung.txt.gz").write_bytes(b"\x00\x05")
    assert_matrix(read(shutil.make_archive(str(tmp_path / "RAW"), archive_format, tmp_path, "run")), counts)
