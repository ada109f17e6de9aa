import numpy as np
import pytest

from oncolatent import UFDN, InputError


def edit_statuses(ufdn, edit):
    return UFDN(ufdn.metadata, ufdn.arrays | {"atlas.statuses": np.float32(edit(ufdn.atlas))})


@pytest.mark.parametrize("status", ["tumor", "normal"])
def test_generated_samples_are_nearest_to_real_samples_of_the_requested_status(ufdn, training_samples, status):
    generated, reference = ufdn.sample(40, "LUAD", status=status), ufdn.preprocess(training_samples)
    is_lung, is_normal = training_samples.obs["cohort"] == "LUAD", training_samples.obs_names.str.endswith("11A")
    tumor_distances, normal_distances = (
        np.linalg.norm(generated.X - reference[is_lung & mask].mean(0), axis=1) for mask in (~is_normal, is_normal)
    )
    assert ((normal_distances < tumor_distances) == (status == "normal")).mean() >= 0.95
    assert set(generated.obs["status"]) == {status}


def test_examples_and_mixtures_are_tumors_by_default(ufdn):
    for generated in (ufdn.generate_examples("GBM"), ufdn.sample(20, {"GBM": 0.8, "LUAD": 0.2})):
        assert set(ufdn.classify(generated)["status"]) == {"tumor"}


def test_status_that_the_cohort_lacks_is_rejected(ufdn):
    model = edit_statuses(ufdn, lambda atlas: np.where(atlas.cohort_indices == 0, 1, 0))
    with pytest.raises(InputError, match=r"'LUAD' with the status 'normal'. It can generate this status for 'GBM'\."):
        model.sample(1, "LUAD", status="normal")
    with pytest.raises(InputError, match="must be 'tumor' or 'normal'"):
        model.sample(1, "LUAD", status="benign")
    assert model.generate_examples().n_obs == 3


def test_samples_of_unknown_status_stand_in_for_tumors(ufdn):
    model = edit_statuses(ufdn, lambda atlas: np.full(len(atlas.scores), -1))
    assert set(ufdn.classify(model.sample(5, "LUAD"))["candidate_1"]) == {"LUAD"}
