"""Simulated expression data with synthetic names, for the demo and the tests. It has no biological meaning."""

import numpy as np
import pandas as pd
from anndata import AnnData

# data.dvc pins the checksum of the simulated release, so the values come from RandomState, whose stream is frozen.
from numpy.random import RandomState

_SHARED_PROGRAM_COUNT = 6
_COHORT_PROGRAM_COUNT = 4
_PATIENTS_PER_NORMAL_SAMPLE = 6
_POPULATION_COUNT = 4


def simulate_bulk(cohort_count: int = 6, patient_count: int = 90, gene_count: int = 1_500, seed: int = 0) -> AnnData:
    """Simulate raw bulk counts with TCGA barcodes, for `patient_count` patients per cohort.

    Each cohort has its own mean profile and gene programs. Every sixth patient also has a normal sample.
    """
    rng = RandomState(seed)
    baseline = rng.normal(5, 2, gene_count)
    shared_programs = _draw_programs(rng, _SHARED_PROGRAM_COUNT, gene_count, gene_fraction=0.2, effect_sd=0.6)
    tumor_effect = _draw_programs(rng, 1, gene_count, gene_fraction=0.2, effect_sd=1.2)
    sample_names, cohort_labels, log2_means = [], [], []
    for cohort_index in range(cohort_count):
        tissue_profile = baseline + _draw_programs(rng, 1, gene_count, gene_fraction=0.25, effect_sd=1.4)
        cohort_programs = _draw_programs(rng, _COHORT_PROGRAM_COUNT, gene_count, gene_fraction=0.1, effect_sd=0.9)
        normals = tissue_profile + rng.normal(size=(patient_count, _SHARED_PROGRAM_COUNT)) @ shared_programs
        tumors = normals + tumor_effect + rng.normal(size=(patient_count, _COHORT_PROGRAM_COUNT)) @ cohort_programs
        for sample_type, stride, profiles in (("01A", 1, tumors), ("11A", _PATIENTS_PER_NORMAL_SAMPLE, normals)):
            # No real tissue source site has the code 00.
            barcodes = [
                f"TCGA-00-{cohort_index * patient_count + patient_index:04X}-{sample_type}"
                for patient_index in range(0, patient_count, stride)
            ]
            sample_names += barcodes
            cohort_labels += [f"SIM{cohort_index + 1}"] * len(barcodes)
            log2_means.append(profiles[::stride])
    obs = pd.DataFrame({"cohort": cohort_labels}, index=sample_names)
    return _draw_counts(rng, np.vstack(log2_means), obs, dispersion=0.05)


def simulate_cells(cell_count: int = 600, gene_count: int = 800, seed: int = 0) -> AnnData:
    """Simulate low single-cell counts of four populations, each of which varies along its own gene program."""
    rng = RandomState(seed)
    populations = rng.randint(_POPULATION_COUNT, size=cell_count)
    baseline = rng.normal(-0.5, 1.5, gene_count)
    centroids = baseline + _draw_programs(rng, _POPULATION_COUNT, gene_count, gene_fraction=0.15, effect_sd=1.5)
    activities = rng.normal(size=(cell_count, 1))
    programs = _draw_programs(rng, _POPULATION_COUNT, gene_count, gene_fraction=0.1, effect_sd=0.7)
    log2_means = centroids[populations] + activities * programs[populations]
    obs = pd.DataFrame(
        {"population": [f"P{population + 1}" for population in populations]},
        index=[f"SIMCELL{index:05}" for index in range(cell_count)],
    )
    return _draw_counts(rng, log2_means, obs, dispersion=0.3)


def _draw_programs(
    rng: RandomState, program_count: int, gene_count: int, gene_fraction: float, effect_sd: float
) -> np.ndarray:
    """Draw log2 effects (programs × genes), each program on a random `gene_fraction` of the genes."""
    shape = (program_count, gene_count)
    return rng.normal(0, effect_sd, shape) * (rng.uniform(size=shape) < gene_fraction)


def _draw_counts(rng: RandomState, log2_means: np.ndarray, obs: pd.DataFrame, dispersion: float) -> AnnData:
    """Draw negative binomial counts, with a log-normal library size factor for each sample."""
    means = np.exp2(log2_means + rng.normal(0, 0.5, (len(log2_means), 1)))
    counts = rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape))
    var = pd.DataFrame(index=[f"SIMGENE{index:05}" for index in range(log2_means.shape[1])])
    return AnnData(counts.astype(np.int32), obs=obs, var=var, uns={"units": "counts", "simulated": True})
