from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.data.genes.lengths import GENE_LENGTHS_FILE_NAME
from oncolatent.data.io.write import write_result
from oncolatent.lifecycle.workspace import Workspace

pytestmark = pytest.mark.usefixtures("working_directory")


def read_output(path):
    """Return the values of an output file, and the reason of each row."""
    if path.endswith(".h5ad"):
        data = anndata.read_h5ad(path)
        return data.obsm.get("X_oncolatent", data.X), data.obs["unusable_reason"].tolist()
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path, index_col=0)
    reasons = table.pop("unusable_reason").fillna("").tolist()
    return table.to_numpy(float), reasons


@pytest.mark.parametrize("suffix", ["csv", "parquet", "h5ad"])
@pytest.mark.parametrize("command", ["embed", "interpolate"])
def test_unusable_sample_is_a_row_with_its_reason_and_no_values(invoke_cli, ufdn, held_out, command, suffix):
    data = held_out[:3].copy()
    data.X[1] = 0
    write_result(data, Path("data.h5ad"))
    options = "--to GBM" if command == "interpolate" else ""
    assert "1 without values" in invoke_cli(f"{command} ufdn data.h5ad {options} --out out.{suffix}").stderr
    values, reasons = read_output(f"out.{suffix}")
    assert list(map(bool, reasons)) == [False, True, False]
    assert np.isnan(values[1]).all()
    usable = data[[0, 2]].copy()
    expected = ufdn.embed(usable) if command == "embed" else ufdn.interpolate(usable, "GBM").X
    np.testing.assert_allclose(values[[0, 2]], expected, atol=1e-4)


def test_data_without_a_usable_sample_is_classified_but_not_embedded(invoke_cli, held_out):
    data = held_out[:2].copy()
    data.X = np.random.default_rng(0).permuted(data.X, axis=1)
    write_result(data, Path("data.h5ad"))
    with pytest.raises(InputError, match="2 of 2 samples cannot be used"):
        invoke_cli("embed ufdn data.h5ad --out out.csv")
    assert not Path("out.csv").exists()
    assert "The model can name: GBM, LUAD, SKCM." in invoke_cli("classify ufdn data.h5ad --out out.csv").stderr
    assert pd.read_csv("out.csv")["unknown_reason"].notna().all()


@pytest.mark.parametrize(
    "option", ["--gene-lengths lengths.tsv", "--gene-table lengths.tsv", "--workspace annotated_workspace"]
)
def test_tpm_is_embedded_with_gene_lengths_from_each_source(invoke_cli, ufdn, held_out, option):
    lengths = pd.Series(np.random.default_rng(0).integers(500, 9_000, held_out.n_vars), held_out.var_names)
    rates = held_out.to_df() / lengths
    (1e6 * rates.div(rates.sum(axis=1), axis=0)).to_csv("tpm.csv")
    annotation_directory = Workspace.from_path("annotated_workspace").annotation_directory
    annotation_directory.mkdir(parents=True)
    for path in ("lengths.tsv", annotation_directory / GENE_LENGTHS_FILE_NAME):
        lengths.rename_axis("symbol").to_frame("length").to_csv(path, sep="\t")
    with pytest.raises(InputError, match="length"):
        invoke_cli("embed ufdn tpm.csv --units tpm --out out.csv")
    invoke_cli(f"embed ufdn tpm.csv --units tpm {option} --out out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0), ufdn.embed(held_out), atol=1e-2)


def test_layer_selects_the_matrix(invoke_cli, ufdn, held_out):
    held_out.layers["reversed"] = held_out.X[::-1].copy()
    with anndata.settings.override(allow_write_nullable_strings=True):
        held_out.write_h5ad("data.h5ad")
    invoke_cli("classify ufdn data.h5ad --layer reversed --out out.csv")
    assert pd.read_csv("out.csv")["cohort"].tolist() == ufdn.classify(held_out)["cohort"].tolist()[::-1]


def test_alignment_does_not_change_predictions(invoke_cli):
    invoke_cli("classify ufdn counts.tsv --labels labels.csv --out unaligned.csv")
    invoke_cli("classify ufdn counts.tsv --labels labels.csv --align-to GBM --out aligned.csv")
    pd.testing.assert_frame_equal(pd.read_csv("aligned.csv"), pd.read_csv("unaligned.csv"))


@pytest.mark.parametrize(("option", "status"), [("", "tumor"), ("--status normal", "normal")])
def test_sample_generates_the_requested_status(invoke_cli, ufdn, option, status):
    invoke_cli(f"sample ufdn --to GBM --count 3 {option} --out out.h5ad")
    np.testing.assert_array_equal(anndata.read_h5ad("out.h5ad").X, ufdn.sample(3, "GBM", status=status).X)


def test_private_sample_names_are_stored_only_on_request_and_can_be_stripped(invoke_cli, bulk):
    bulk.obs_names = [f"private-{index}" for index in range(bulk.n_obs)]
    write_result(bulk, Path("private.h5ad"))
    invoke_cli("train ufdn private.h5ad --steps 1 --out default")
    invoke_cli("train ufdn private.h5ad --steps 1 --store-samples --out stored")
    invoke_cli("strip stored --out stripped")
    names = ("default", "stored", "stripped")
    assert ["private-" in Path(name, "model.json").read_text() for name in names] == [False, True, False]
    pd.testing.assert_frame_equal(oncolatent.load("stripped").embed(bulk), oncolatent.load("stored").embed(bulk))
