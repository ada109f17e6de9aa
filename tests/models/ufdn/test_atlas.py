"""A model has a record of each training sample only if the samples are public, or on request."""

import numpy as np
import pytest

import oncolatent
from oncolatent.analysis.reference_atlas import compute_training_map, find_map_anchors, find_training_neighbors
from oncolatent.models.training.provenance import apply_sample_policy
from oncolatent.models.ufdn.atlas import ReferenceAtlas, aggregate_atlas


@pytest.fixture
def private_samples(training_samples):
    data = training_samples.copy()
    data.obs_names = [f"PATIENT-{index}" for index in range(data.n_obs)]
    return data


def test_default_training_saves_no_record_of_a_private_sample(private_samples, tmp_path):
    oncolatent.train_ufdn(private_samples, steps=1).save(tmp_path / "model")
    model = oncolatent.load(tmp_path / "model")
    assert "PATIENT" not in (tmp_path / "model" / "model.json").read_text() and not model.stores_samples
    # The calibration of atypicality is a sorted list of scalars, which identifies no sample.
    per_sample_keys = [
        key for key, array in model.arrays.items() if array.ndim > 1 and len(array) == len(private_samples)
    ]
    assert per_sample_keys == [] and len(model.atlas.scores) == 3


def test_records_are_kept_only_for_public_data_or_on_request(ufdn, training_samples, private_samples):
    mixed_samples = training_samples.copy()
    mixed_samples.obs_names = ["PATIENT-0", *training_samples.obs_names[1:]]
    assert apply_sample_policy(ufdn, training_samples).stores_samples
    assert apply_sample_policy(ufdn, private_samples, store_samples=True).stores_samples
    assert not apply_sample_policy(ufdn, mixed_samples).stores_samples


def test_stripped_model_gives_the_same_results(ufdn, held_out):
    stripped = ufdn.strip_samples().strip_samples()
    assert ufdn.stores_samples and not stripped.stores_samples
    assert stripped.classify(held_out).equals(ufdn.classify(held_out))
    np.testing.assert_array_equal(stripped.interpolate(held_out, "GBM").X, ufdn.interpolate(held_out, "GBM").X)
    np.testing.assert_array_equal(stripped.sample(3, "GBM").X, ufdn.sample(3, "GBM").X)


def test_stripping_renames_batches(vae):
    model = type(vae)(vae.metadata.model_copy(update={"batches": ["Smith", "Jones"]}), vae.arrays)
    assert model.strip_samples().metadata.batches == ["batch 1", "batch 2"]


def test_neighbors_of_stripped_model_do_not_single_out_training_samples(ufdn, training_samples, held_out):
    assert find_training_neighbors(ufdn, training_samples, 1)["distance"].max() < 0.01
    train, test = (find_training_neighbors(ufdn.strip_samples(), data, 1) for data in (training_samples, held_out))
    assert train["distance"].min() > 0.5 * test["distance"].min()
    assert test["cohort"].tolist() == held_out.obs["cohort"].tolist()
    assert "average GBM tumor" in test["neighbour"].tolist()


def test_map_of_stripped_model_places_samples_in_their_cohort(ufdn, held_out):
    stripped = ufdn.strip_samples()
    anchors = find_map_anchors(stripped, ufdn.preprocessor.imputer.projection(ufdn.preprocess(held_out)))
    assert compute_training_map(stripped)["cohort"].iloc[anchors[:, 0]].tolist() == held_out.obs["cohort"].tolist()


def test_small_group_is_omitted_unless_its_cohort_has_no_larger_one():
    cohort_indices, status_indices = np.repeat([0, 0, 1], [6, 2, 2]), np.repeat([0, 1, 0], [6, 2, 2])
    scores = np.random.default_rng(0).normal(size=(10, 3))
    groups = aggregate_atlas(ReferenceAtlas(scores, cohort_indices, status_indices))
    assert groups.sample_counts.tolist() == [6, 2] and groups.status_indices.tolist() == [0, 0]
    # The mean and the standard deviation of two samples would give both exactly.
    assert not np.isclose(groups.standard_deviations[1], scores[8:].std(0)).any()
