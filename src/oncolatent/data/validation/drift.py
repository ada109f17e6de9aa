"""Drift between a release of bulk data and the previous release."""

from dataclasses import asdict, dataclass

import numpy as np
import orjson
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import iter_chunks
from oncolatent.data.genes.identifiers import parse_identifiers
from oncolatent.data.samples.metadata import get_cohorts
from oncolatent.data.samples.tcga import SAMPLE_PREFIX_LENGTH, parse_barcodes
from oncolatent.data.units import Units, to_log2

# The mean of a smaller cohort would shift from sampling variance alone.
_MIN_COHORT_SIZE = 10
_TARGET_GEOMETRIC_MEAN = 100
_MIN_EXPRESSED_LOG2 = 3.0


@dataclass(frozen=True)
class DriftProfile:
    """The summary of a release that the next release is compared with. The field names are the keys of profile.json."""

    samples: list[str]
    genes: list[str]
    cohort_means: dict[str, list[float]]
    """For each cohort, the mean normalized log2 expression of each gene."""

    def to_json(self) -> bytes:
        return orjson.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: bytes) -> "DriftProfile":
        return cls(**orjson.loads(text))


def build_profile(data: AnnData, units: Units, sample_mask: np.ndarray) -> DriftProfile:
    """Summarize the samples of `data` that `sample_mask` selects."""
    membership = pd.get_dummies(get_cohorts(data.obs), dtype=np.float32).mul(sample_mask, axis=0)
    membership = membership.loc[:, membership.sum() >= _MIN_COHORT_SIZE]
    sample_weights = (membership / membership.sum()).to_numpy(np.float32)
    cohort_means = np.zeros((sample_weights.shape[1], data.n_vars))
    for rows, chunk in iter_chunks(data):
        linear = units.to_linear(np.nan_to_num(chunk, copy=False))
        # Normalize by the geometric mean of the detected genes, because the upper quartile of a sparse sample is 0.
        log_values = np.log(linear, out=np.zeros_like(linear), where=linear > 0)
        geometric_means = np.exp(log_values.sum(1) / np.maximum(np.count_nonzero(linear, axis=1), 1))
        linear *= (_TARGET_GEOMETRIC_MEAN / geometric_means)[:, None]
        cohort_means += sample_weights[rows].T @ to_log2(linear)

    barcodes = parse_barcodes(data.obs_names).str[:SAMPLE_PREFIX_LENGTH]
    identifiers = parse_identifiers(data.var_names.tolist())
    return DriftProfile(
        samples=barcodes.where(barcodes != "", data.obs_names.to_numpy())[sample_mask].tolist(),
        genes=[ensembl or symbol or entrez for ensembl, entrez, symbol in zip(*identifiers.values(), strict=True)],
        cohort_means=dict(zip(membership.columns, cohort_means.round(3).tolist(), strict=True)),
    )


def has_common_samples(current: DriftProfile, previous: DriftProfile) -> bool:
    """Return whether the releases share a sample. If not, they are different datasets and drift is undefined."""
    return not set(current.samples).isdisjoint(previous.samples)


def compute_lost_fractions(current: DriftProfile, previous: DriftProfile) -> pd.DataFrame:
    """Return the fractions of the previous samples and genes that `current` lacks."""
    names = {"samples": (previous.samples, current.samples), "genes": (previous.genes, current.genes)}
    fractions = {axis: len({*old} - {*new}) / len({*old}) for axis, (old, new) in names.items()}
    return pd.DataFrame({"share_lost": fractions})


def compute_cohort_shifts(current: DriftProfile, previous: DriftProfile) -> pd.DataFrame:
    """Return each cohort's root mean square log2 change over its expressed genes, after subtracting the median."""
    new, old = (pd.DataFrame(profile.cohort_means, index=profile.genes) for profile in (current, previous))
    new, old = new[~new.index.duplicated()].align(old[~old.index.duplicated()], join="inner")
    changes = (new - old).where((new > _MIN_EXPRESSED_LOG2) | (old > _MIN_EXPRESSED_LOG2))
    return pd.DataFrame({"shift": ((changes - changes.median()) ** 2).mean() ** 0.5}, dtype=float).dropna()
