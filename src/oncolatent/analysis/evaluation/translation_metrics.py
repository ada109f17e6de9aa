"""Metrics of the translation of held-out tumors between cohorts. docs/ufdn.md defines them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncolatent.analysis.evaluation.baselines import Baselines
from oncolatent.analysis.nearest_neighbors import ShortlistSearch
from oncolatent.models.ufdn.model import UFDN
from oncolatent.progress import track_progress

NEIGHBOR_COUNTS = (1, 5, 10, 20)
METRIC_NAMES = ("arrival", "identity", "shape", "spread", "programs")

type Translator = Callable[[Mapping[str, np.ndarray], str], np.ndarray]
"""Translates the samples of several source cohorts to one target cohort, and returns them as one matrix."""


@dataclass(frozen=True)
class TranslationScores:
    pairs: pd.DataFrame
    """A row for each method, source and target, with METRIC_NAMES and `arrival_K` for each K of NEIGHBOR_COUNTS."""
    samples_per_source: int

    @property
    def summary(self) -> pd.DataFrame:
        """The mean of each metric, by method."""
        return self.pairs.groupby("method", sort=False)[list(METRIC_NAMES)].mean()


def build_translators(model: UFDN, baselines: Baselines) -> dict[str, Translator]:
    """Return the model's translator with and without the residual, and those of the baselines, by method name."""
    return {
        "ufdn": _build_model_translator(model, residual=True),
        "decoder": _build_model_translator(model, residual=False),
        "shift": build_per_source_translator(baselines.shift),
        "rotation": build_per_source_translator(baselines.rotate),
    }


def build_per_source_translator(translate: Callable[[np.ndarray, str, str], np.ndarray]) -> Translator:
    """Return a translator that calls `translate(values, source, target)` for each source cohort."""
    return lambda sources, target: np.vstack([translate(values, source, target) for source, values in sources.items()])


def _build_model_translator(model: UFDN, residual: bool) -> Translator:
    def translate_sources(sources: Mapping[str, np.ndarray], target: str) -> np.ndarray:
        source_indices = np.concatenate(
            [[model.cohorts.index(source)] * len(values) for source, values in sources.items()]
        )
        target_code = model.network.cohort_codes[model.cohorts.index(target)]
        return model.translate(np.vstack([*sources.values()]), source_indices, target_code, residual=residual)

    return translate_sources


def score_translations(
    translators: Mapping[str, Translator],
    baselines: Baselines,
    search: ShortlistSearch,
    reference_cohorts: np.ndarray,
    held_out: Mapping[str, np.ndarray],
    samples_per_source: int,
) -> TranslationScores:
    """Score each translator on every pair of source and target cohorts.

    `search` holds the training samples, whose labels are `reference_cohorts`. `held_out` has at least two test tumors
    for each source cohort.
    """
    rows = []
    with track_progress("Translating held-out tumors") as on_progress:
        for completed_count, target in enumerate(baselines.means, 1):
            sources = {cohort: values[:samples_per_source] for cohort, values in held_out.items() if cohort != target}
            split_indices = np.cumsum([len(values) for values in sources.values()])[:-1]
            real_variance_fraction = np.nan
            if target in held_out:
                real_variance_fraction = _compute_variance_fraction(
                    held_out[target] - baselines.means[target], baselines.components[target]
                )
            for method, translate in translators.items() if sources else ():
                all_translated = translate(sources, target)
                all_hits = reference_cohorts[search.find_neighbors(all_translated, max(NEIGHBOR_COUNTS))] == target
                for source, translated, hits in zip(
                    sources, np.split(all_translated, split_indices), np.split(all_hits, split_indices), strict=True
                ):
                    row = {"method": method, "source": source, "target": target, "arrival": hits.mean()}
                    row |= {f"arrival_{count}": hits[:, :count].mean() for count in NEIGHBOR_COUNTS}
                    row |= _score_fidelity(sources[source], translated, baselines, target, real_variance_fraction)
                    rows.append(row)
            on_progress(completed_count, len(baselines.means))
    return TranslationScores(pd.DataFrame(rows), samples_per_source)


def _score_fidelity(
    original: np.ndarray, translated: np.ndarray, baselines: Baselines, target: str, real_variance_fraction: float
) -> dict[str, float]:
    """Compare the variation among the translated samples with that among the originals and in the target cohort."""
    deviations = translated - translated.mean(0)
    gene_sds = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / (len(translated) - 1))
    target_sds = baselines.standard_deviations[target]
    variance_fraction = _compute_variance_fraction(deviations, baselines.components[target])
    return {
        "identity": float(correlate_rows(original - original.mean(0), deviations).mean()),
        "shape": float(correlate_rows(gene_sds[None], target_sds[None])[0]),
        "spread": float(np.linalg.norm(gene_sds) / (np.linalg.norm(target_sds) + 1e-12)),
        "programs": variance_fraction / real_variance_fraction if real_variance_fraction else np.nan,
    }


def correlate_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Pearson correlation of each row of `first` with the same row of `second`."""
    first = first - first.mean(1, keepdims=True)
    second = second - second.mean(1, keepdims=True)
    norm_products = np.sqrt(np.einsum("ij,ij->i", first, first) * np.einsum("ij,ij->i", second, second))
    return np.einsum("ij,ij->i", first, second) / np.maximum(norm_products, 1e-12)


def _compute_variance_fraction(deviations: np.ndarray, components: np.ndarray) -> float:
    """Return the fraction of the sum of squares of `deviations` that lies along `components`."""
    return float(np.square(deviations @ components).sum() / max(np.vdot(deviations, deviations), 1e-12))
