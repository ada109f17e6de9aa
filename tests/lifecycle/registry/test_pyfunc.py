import importlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError
from oncolatent.lifecycle.registry.pyfunc import ModelWrapper


def load_wrapper(model_directory, **model_config):
    wrapper = ModelWrapper()
    wrapper.load_context(SimpleNamespace(artifacts={"model": str(model_directory)}, model_config=model_config))
    return wrapper


def test_each_method_matches_library(model_directories, ufdn, held_out):
    wrapper, samples = load_wrapper(model_directories / "ufdn"), held_out[:3].copy()
    del samples.obs
    expected_results = {
        "embed": ufdn.embed(samples),
        "classify": ufdn.classify(samples),
        "explain_predictions": ufdn.explain_predictions(samples, 3),
        "cohort_names": pd.DataFrame({"cohort": ufdn.cohorts, "cohort_name": list(ufdn.cohort_names.values())}),
        "interpolate": ufdn.interpolate(samples, "GBM", "SKCM", 0.5).to_df(),
    }
    for method, expected in expected_results.items():
        params = {"method": method, "to": "GBM", "source": "SKCM", "fraction": 0.5, "gene_count": 3}
        pd.testing.assert_frame_equal(wrapper.predict(None, samples.to_df(), params), expected)


@pytest.mark.parametrize("method", ["embed", "interpolate"])
def test_unusable_sample_is_a_row_with_its_reason(model_directories, held_out, method):
    table = held_out[:3].to_df().copy()
    table.iloc[1] = 0
    params = {"method": method, "to": "GBM", "source": "SKCM"}
    result = load_wrapper(model_directories / "ufdn").predict(None, table, params)
    assert (result.pop("unusable_reason") != "").tolist() == result.isna().all(axis=1).tolist() == [False, True, False]


def test_model_config_supplies_gene_lengths(model_directories, ufdn, held_out, tmp_path):
    lengths = pd.Series(np.random.default_rng(0).integers(500, 9_000, held_out.n_vars), held_out.var_names)
    lengths.rename_axis("symbol").to_frame("length").to_csv(tmp_path / "lengths.csv")
    wrapper = load_wrapper(model_directories / "ufdn", gene_lengths=str(tmp_path / "lengths.csv"))
    latent = wrapper.predict(None, 1e3 * held_out.to_df() / lengths, {"units": "fpkm"})
    np.testing.assert_allclose(latent, ufdn.embed(held_out), atol=1e-2)


@pytest.mark.parametrize(("method", "message"), [("classify", "A VAE has no method"), ("save", "Unknown method")])
def test_unavailable_method_is_rejected(model_directories, cells, method, message):
    with pytest.raises(InputError, match=message):
        load_wrapper(model_directories / "vae").predict(None, cells.to_df(), {"method": method})


def test_imports_of_wrapper_stored_by_earlier_releases_resolve(model_directories):
    """MLflow executes a model's stored wrapper against the package that the process has already imported."""
    loading = importlib.import_module("oncolatent.models.loading")
    assert loading.require_ufdn(loading.load_folder(model_directories / "ufdn")).cohorts
