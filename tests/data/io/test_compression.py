"""Files are read by their content: compressed, archived, under another suffix, or in another encoding."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile

import pandas as pd
import pyarrow
import pytest
from anndata import AnnData
from hypothesis import example, given, settings, strategies

from oncolatent import InputError, read
from oncolatent.data.io.tables import lines

TABLE = pd.DataFrame({"Contrôle": [500, 7], "µ€1": [9, 80]}, pd.Index(["ACTB", "TP53"], name="gene"))


def create_zip(content, name="member"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


COMPRESSORS = {
    "none": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
    "zip": create_zip,
}


def assert_matches_table(path):
    assert read(path).to_df().T.to_dict() == TABLE.to_dict()


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_format_and_compression_are_recognized_under_any_suffix(tmp_path, compression):
    TABLE.to_csv(tmp_path / "a.tsv", sep="\t")
    TABLE.to_excel(tmp_path / "a.xlsx")
    TABLE.to_parquet(tmp_path / "a.parquet")
    AnnData(TABLE.T).write_h5ad(tmp_path / "a.h5ad")
    for path in list(tmp_path.iterdir()):
        (tmp_path / "b.xls").write_bytes(COMPRESSORS[compression](path.read_bytes()))
        assert_matches_table(tmp_path / "b.xls")


@pytest.mark.parametrize("compression", list(COMPRESSORS)[1:])
def test_truncated_compressed_file_is_rejected(tmp_path, compression):
    content = COMPRESSORS[compression]("".join(f"ZNF{index},{index**2}\n" for index in range(2_000)).encode())
    (tmp_path / "a").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="is truncated or corrupt"):
        read(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_give_the_same_names(tmp_path, encoding):
    TABLE.to_csv(tmp_path / "a.csv", encoding=encoding)
    assert_matches_table(tmp_path / "a.csv")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(name=strategies.text(strategies.characters(min_codepoint=0xC0, categories=["L"]), min_size=1, max_size=6))
@example(name="葫垢澜洞葫")
def test_valid_utf8_is_never_read_as_windows_text(tmp_path_factory, name):
    (path := tmp_path_factory.getbasetemp() / "encoded.csv").write_text(f"gene,{name}\nACTB,500\n", "utf-8")
    assert lines.detect_encoding(path) == "utf_8"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["°,a\nb,1\n", "# coding: cp1252\ngene,É1,É2\n" + "ACTB,5,7\n" * 900])
def test_encoding_does_not_depend_on_what_the_text_says(tmp_path, text, encoding):
    (path := tmp_path / "a.csv").write_text(text, encoding)
    assert path.read_text(lines.detect_encoding(path)) == text


def test_character_across_the_end_of_the_encoding_sample_is_decoded(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "a.csv")
    monkeypatch.setattr(lines, "_ENCODING_SAMPLE_BYTES", len("gene,Contr") + 1)
    assert_matches_table(tmp_path / "a.csv")


def test_archive_cannot_write_outside_its_temporary_directory(tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    (tmp_path / "a.zip").write_bytes(create_zip(TABLE.to_csv(), "../../../escaped.csv"))
    with pytest.raises(InputError, match="outside the archive"):
        read(tmp_path / "a.zip")
    TABLE.to_csv(tmp_path / "table.csv")
    (tmp_path / "link.csv").symlink_to(tmp_path / "table.csv")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "link.csv", "link.csv")
    with pytest.raises(InputError, match="no expression files"):
        read(tmp_path / "a.tar")
    assert not list(temporary_directory.iterdir())


def test_archive_over_the_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCOLATENT_MAX_READ_VALUES", "10")
    (tmp_path / "a.zip").write_bytes(create_zip(bytes(2**24 + 1)))
    with pytest.raises(InputError, match=r"a\.zip: .*exceeds the limit of 16,777,216 bytes"):
        read(tmp_path / "a.zip")
