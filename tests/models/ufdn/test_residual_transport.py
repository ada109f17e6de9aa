from dataclasses import replace

import numpy as np
import pytest

import oncolatent
from oncolatent.models.training.config import PRESETS
from oncolatent.models.ufdn.residual_transport import ResidualTransport


@pytest.fixture(scope="module", params=PRESETS)
def model(request, training_samples):
    return oncolatent.train_ufdn(training_samples, preset=request.param, steps=100)


def test_generated_projections_approximate_projected_decoding(model, training_samples):
    network, latent = model.network, model.embed(training_samples).to_numpy()
    for code, components in zip(network.cohort_codes, model.transport.components, strict=True):
        expected = network.generate(latent, code) @ components.T
        error = network.generate_projections(latent, code, components.T) - expected
        assert np.linalg.norm(error) < 0.1 * np.linalg.norm(expected - expected.mean(0))


@pytest.mark.parametrize("residual_fraction", [0.5, 0.8])
def test_uncalibrated_scores_equal_projection_of_residual(model, training_samples, residual_fraction):
    # With an identity calibration and no centroid constraint, steps 2 to 4 leave the component scores unchanged.
    parameters = model.transport.parameters
    transport = ResidualTransport(
        replace(parameters, offsets=np.zeros_like(parameters.offsets), gains=np.ones_like(parameters.gains)),
        model.config.model_copy(
            update={"transport_projection_iterations": 0, "transport_residual_fraction": residual_fraction}
        ),
    )
    network, values = model.network, model.preprocess(training_samples)
    source_indices = model.get_cohort_indices(training_samples.obs["cohort"])
    scores = transport.compute_uncalibrated_scores(values, np.arange(len(values)), source_indices, network)

    latent = network.encode(values)
    reconstructed = network.generate(latent, network.cohort_codes[source_indices])
    for target_index, code in enumerate(network.cohort_codes):
        # A projection on the identity matrix is the decoding with the same clipping as in the projected form.
        decoded = network.generate_projections(latent, code, np.eye(values.shape[1], dtype=np.float32))
        translated = decoded + transport.compute_residual(values, reconstructed, decoded, source_indices, target_index)
        expected = (translated - transport.means[target_index]) @ transport.components[target_index].T
        # A sample that is already in the target keeps its own residual.
        is_translated = source_indices != target_index
        np.testing.assert_allclose(scores[target_index, is_translated], expected[is_translated], atol=1e-3)
