"""Training speed against a reference PyTorch step at the paper's size, and agreement of GPU and CPU training.

    PYTHONPATH=src python -m benchmarks.speed.gpu_training [MATRIX.h5ad]

It needs only torch, NumPy, pydantic and h5py. The devices are compared only if there is a GPU: on MATRIX (dense log2
values with a categorical `obs["cohort"]`), or else on simulated samples. The exit code is 1 if their scores differ.
"""

import sys
import time

import h5py
import numpy as np
import torch

from benchmarks.speed.reference_ufdn import ReferenceStep
from oncolatent.models.dense import apply_layers, unpack_layers
from oncolatent.models.training.loop import run_training_loop, select_device
from oncolatent.models.ufdn.config import create_ufdn_config
from oncolatent.models.ufdn.training.fit import fit_ufdn
from oncolatent.models.ufdn.training.networks import UfdnNetworks
from oncolatent.models.ufdn.training.step import LOSS_NAMES, UfdnStep
from oncolatent.models.vae.config import build_vae_config
from oncolatent.models.vae.training.fit import TrainingCells, fit_vae

SAMPLE_COUNT, GENE_COUNT, COHORT_COUNT = 10_433, 20_501, 33
SCORE_TOLERANCE = 0.03


def simulate_samples(sample_count, gene_count, cohort_count):
    """Return log2 values and cohort indices."""
    torch.manual_seed(0)
    cohort_indices = torch.arange(sample_count) % cohort_count
    factors = torch.randn(sample_count, 200) / torch.arange(1, 201).sqrt() @ torch.randn(200, gene_count) / 3
    gene_means = 7 + 2 * torch.randn(gene_count)
    values = gene_means + torch.randn(cohort_count, gene_count)[cohort_indices] + factors
    values += torch.randn(sample_count, gene_count) / 2
    return values.relu_().numpy(), cohort_indices.numpy()


def measure_seconds(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def time_reference_step(features, step_count):
    device = features.device
    config, codes = create_ufdn_config("paper", len(features), COHORT_COUNT), torch.eye(COHORT_COUNT, device=device)
    step = ReferenceStep(UfdnNetworks(features.shape[1], COHORT_COUNT, config).to(device))

    def run_steps(count):
        for _ in range(count):
            real = features[torch.randint(len(features), (COHORT_COUNT,), device=device)]
            noise = torch.randn(COHORT_COUNT, config.latent_dim, device=device)
            mixing_weights = torch.rand(COHORT_COUNT, 1, device=device)
            step(real, codes, codes[torch.randperm(COHORT_COUNT)], noise, mixing_weights, warmup_fraction=1)

    run_steps(3)
    return measure_seconds(lambda: run_steps(step_count)) / step_count


def time_optimized_step(features, step_count):
    config = create_ufdn_config("paper", len(features), COHORT_COUNT, step_count + 10)

    def time_steps(count):
        step = UfdnStep(features, np.arange(len(features)) % COHORT_COUNT, config, seed=0)
        return measure_seconds(lambda: run_training_loop(step, count, LOSS_NAMES, features.device))

    time_steps(5)
    # The difference excludes the first steps, which allocate memory and capture the CUDA graph.
    return (time_steps(step_count + 10) - time_steps(10)) / step_count


def print_timings(device):
    values, cohort_indices = simulate_samples(SAMPLE_COUNT, GENE_COUNT, COHORT_COUNT)
    features = torch.as_tensor(values / values.max(), device=device)
    step_count = 500 if device.type == "cuda" else 30
    reference_seconds = time_reference_step(features, step_count)
    optimized_seconds = time_optimized_step(features, step_count)
    print(
        f"paper preset, one step: reference {1e3 * reference_seconds:.2f} ms, "
        f"optimized {1e3 * optimized_seconds:.2f} ms, {reference_seconds / optimized_seconds:.1f}×"
    )
    config = create_ufdn_config("default", SAMPLE_COUNT, COHORT_COUNT)
    fit_seconds = measure_seconds(lambda: fit_ufdn(values, cohort_indices, config, 0, device))
    extrapolated_seconds = 50_000 * reference_seconds
    print(
        f"default preset, network only: {fit_seconds:.1f} s; 50,000 reference steps, extrapolated: "
        f"{extrapolated_seconds:,.0f} s, {extrapolated_seconds / fit_seconds:,.0f}×"
    )


def compute_neighbor_accuracy(queries, expected_labels, train_values, train_labels):
    """Return the fraction of each query's 10 nearest training samples that have its expected label, averaged."""
    neighbor_indices = torch.cdist(torch.tensor(queries), torch.tensor(train_values)).topk(10, largest=False).indices
    return (train_labels[neighbor_indices.numpy()] == expected_labels[:, None]).mean()


def train_and_score(values, cohort_indices, device):
    """Train both models on `device`, and score them on every fifth sample, which is held out."""
    is_test, cohort_count = np.arange(len(values)) % 5 == 0, cohort_indices.max() + 1
    train_values, train_labels = values[~is_test], cohort_indices[~is_test]
    test_values, test_labels = values[is_test], cohort_indices[is_test]

    config = create_ufdn_config("default", len(train_values), int(cohort_count))
    arrays, _ = fit_ufdn(train_values, train_labels, config, 0, device)
    latent = apply_layers(unpack_layers(arrays, "encoder"), test_values, config.leaky_relu_slope)
    codes, target_labels = np.eye(cohort_count, dtype=np.float32), (test_labels + 1) % cohort_count
    reconstructed, translated = (
        apply_layers(unpack_layers(arrays, "generator"), np.hstack([latent, codes[labels]]), config.leaky_relu_slope)
        for labels in (test_labels, target_labels)
    )
    cohort_means = np.stack([train_values[train_labels == index].mean(0) for index in range(cohort_count)])
    total_sum_of_squares = np.square(test_values - cohort_means[test_labels]).sum()

    cells = TrainingCells(train_values, np.ones(values.shape[1], dtype=bool), np.zeros(len(train_values), dtype=int))
    vae_arrays = fit_vae(cells, build_vae_config("default", len(train_values), "gaussian"), 0, device)[0]
    vae_encoder = unpack_layers(vae_arrays, "encoder")
    return {
        "UFDN, R² within cohorts": 1 - np.square(reconstructed - test_values).sum() / total_sum_of_squares,
        "UFDN, arrival of decodings": compute_neighbor_accuracy(translated, target_labels, train_values, train_labels),
        "VAE, neighbors of the same cohort": compute_neighbor_accuracy(
            apply_layers(vae_encoder, test_values), test_labels, apply_layers(vae_encoder, train_values), train_labels
        ),
    }


def main():
    device = select_device()
    is_gpu = device.type == "cuda"
    print(torch.cuda.get_device_name() if is_gpu else f"CPU, {torch.get_num_threads()} threads", flush=True)
    print_timings(device)
    if not is_gpu:
        return 0
    if sys.argv[1:]:
        with h5py.File(sys.argv[1]) as file:
            values, cohort_indices = file["X"].astype(np.float32)[:], file["obs/cohort/codes"].astype(int)[:]
    else:
        values, cohort_indices = simulate_samples(3_000, 5_000, 12)
    gpu_scores = train_and_score(values, cohort_indices, device)
    cpu_scores = train_and_score(values, cohort_indices, torch.device("cpu"))
    for name, score in gpu_scores.items():
        print(f"{name}: GPU {score:.3f}, CPU {cpu_scores[name]:.3f}")
    return int(any(abs(score - cpu_scores[name]) > SCORE_TOLERANCE for name, score in gpu_scores.items()))


if __name__ == "__main__":
    sys.exit(main())
