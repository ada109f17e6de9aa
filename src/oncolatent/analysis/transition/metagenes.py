"""Metagenes that are shared by several sets of samples (integrative NMF), and the dominant metagene of each set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncolatent.analysis.transition.nmf import compute_error_curve, find_elbow, fit_activations, fit_basis


@dataclass(frozen=True)
class Metagenes:
    weights: pd.DataFrame
    """Genes × metagenes. Each has unit norm, and they are numbered by the mean path position of their activation."""
    activations: pd.DataFrame
    """Samples × metagenes, indexed by set and sample."""
    dominant: pd.DataFrame
    """A row for each set:

    - `metagene`: the metagene with the highest mean activation.
    - `share`: its fraction of the total activation.
    - `leads_in`: the fraction of samples in which it has the highest activation.
    - `runner_up`, `runner_up_share`: the second metagene and its fraction of the total activation.
    - `relative_error`: the norm of the set's residual, divided by the norm of its values.
    - `likeness_to_end`: the correlation of the mean activations with those of the last path set.
    """
    error_curve: pd.Series
    """The relative error, by rank."""
    rank_was_given: bool


def find_metagenes(
    path_sets: Mapping[str, pd.DataFrame],
    other_sets: Mapping[str, pd.DataFrame],
    rank: int | None = None,
    seed: int = 0,
) -> Metagenes:
    """Fit a basis to the ordered `path_sets`, then the activations of all sets. Each set is samples × genes."""
    # Equally weighted sets with a shared basis are equivalent to one stacked matrix.
    stacked = np.vstack([table.to_numpy(np.float32) for table in path_sets.values()])
    # Without this offset, the genes that are high in every sample would get the highest weights of every metagene.
    gene_minima = stacked.min(0)
    stacked -= gene_minima
    error_curve = compute_error_curve(stacked, seed)
    basis = fit_basis(stacked, rank or find_elbow(error_curve), seed)

    set_activations, relative_errors = {}, {}
    for name, table in {**path_sets, **other_sets}.items():
        values = table.to_numpy(np.float32) - gene_minima
        fitted = fit_activations(values, basis)
        set_activations[name] = pd.DataFrame(fitted, table.index)
        relative_errors[name] = np.linalg.norm(values - fitted @ basis) / (np.linalg.norm(values) + 1e-30)

    mean_activations = np.array([set_activations[name].mean() for name in path_sets])
    path_positions = np.arange(len(path_sets)) @ mean_activations / np.maximum(mean_activations.sum(0), 1e-30)
    order = np.argsort(path_positions, kind="stable")
    metagene_names = [f"M{index + 1}" for index in range(len(basis))]
    activations = pd.concat(set_activations, names=["set", "sample"]).iloc[:, order].set_axis(metagene_names, axis=1)

    dominant_rows = [_find_dominant_metagene(activations.loc[name]) for name in set_activations]
    dominant = pd.DataFrame(dominant_rows, pd.Index(set_activations, name="set"))
    dominant["relative_error"] = pd.Series(relative_errors)
    dominant["likeness_to_end"] = activations.groupby("set").mean().T.corr()[list(path_sets)[-1]]
    weights = pd.DataFrame(basis[order].T, next(iter(path_sets.values())).columns, metagene_names)
    return Metagenes(weights, activations, dominant, error_curve, rank_was_given=rank is not None)


def _find_dominant_metagene(activations: pd.DataFrame) -> dict[str, object]:
    fractions = activations.sum().sort_values(ascending=False, kind="stable") / max(activations.sum().sum(), 1e-30)
    row = {
        "metagene": fractions.index[0],
        "share": fractions.iloc[0],
        "leads_in": (activations.idxmax(axis=1) == fractions.index[0]).mean(),
    }
    if len(fractions) > 1:
        row |= {"runner_up": fractions.index[1], "runner_up_share": fractions.iloc[1]}
    return row
