import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import oncolatent
from oncolatent import UFDN, InputError


@pytest.fixture
def shifted_samples(held_out):
    held_out.X = np.float32(held_out.X * np.exp2(np.random.default_rng(0).normal(0, 0.7, held_out.n_vars)))
    return held_out


def test_alignment_removes_the_offset_from_the_embedding(ufdn, named_bulk, shifted_samples):
    expected = ufdn.embed(named_bulk[shifted_samples.obs_names].copy())
    errors = [
        np.linalg.norm(ufdn.embed(data) - expected) for data in (ufdn.align(shifted_samples, "SKCM"), shifted_samples)
    ]
    assert errors[0] < 0.8 * errors[1]


def test_classification_of_aligned_data_returns_the_unaligned_predictions(ufdn, shifted_samples, tmp_path):
    expected, aligned = ufdn.classify(shifted_samples), ufdn.align(shifted_samples, "SKCM")
    aligned.copy().write_h5ad(tmp_path / "aligned.h5ad")
    for data in (aligned, oncolatent.read(tmp_path / "aligned.h5ad"), ufdn.align(aligned, "GBM"), aligned[3:9].copy()):
        predictions = ufdn.classify(data)
        pd.testing.assert_frame_equal(
            predictions, expected.loc[data.obs_names], check_dtype=False, check_index_type=False
        )
    with pytest.raises(InputError, match="Explain the unaligned data"):
        ufdn.explain_predictions(aligned)
    assert set(ufdn.classify(ufdn.interpolate(aligned, "LUAD"))["candidate_1"]) == {"LUAD"}


def test_data_that_this_model_did_not_wholly_align_is_not_classified(ufdn, shifted_samples):
    aligned = ufdn.align(shifted_samples, "SKCM")
    with pytest.raises(InputError, match="use the unaligned data"):
        UFDN(ufdn.metadata.model_copy(update={"seed": 1}), ufdn.arrays).classify(aligned)
    with pytest.raises(InputError, match="use the unaligned data"):
        ufdn.classify(anndata.concat([aligned, ufdn.sample(2, "GBM")], join="outer", uns_merge="first"))


def test_unlabeled_normals_of_the_cohort_are_no_anchors(ufdn, named_bulk):
    normals = named_bulk[(named_bulk.obs["cohort"] == "SKCM") & named_bulk.obs_names.str.endswith("11A")]
    with pytest.raises(InputError, match="Only 0 of the 8 anchor samples are classified as tumors of 'SKCM'"):
        ufdn.align(AnnData(normals.X.copy(), var=normals.var, uns={"units": "counts"}), "SKCM")


def test_anchors_that_are_only_nearest_to_the_cohort_are_rejected(ufdn, held_out, monkeypatch):
    melanomas = held_out[(held_out.obs["cohort"] == "SKCM") & held_out.obs_names.str.endswith("01A")].copy()
    predictions = ufdn.classify(melanomas)
    monkeypatch.setattr(UFDN, "classify", lambda *_: predictions)
    melanomas.X = (ufdn.preprocess(melanomas) - 0.5 * ufdn.transport.centered_centroids[2]).clip(0)
    melanomas.uns["units"] = "log2-counts"
    with pytest.raises(InputError, match="of the expression that distinguishes 'SKCM'"):
        ufdn.align(melanomas, "SKCM")
