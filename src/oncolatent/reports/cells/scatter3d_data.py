"""The data of the single-cell report's interactive 3D plot, in the format of `static/scene.js`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from oncolatent.analysis.cells.analyze import CellAnalysis
from oncolatent.analysis.sampling import subsample_indices

GROUP_COLUMNS = ("cluster", "population", "branch")
"""The categorical columns of `CellAnalysis.cells`."""

_MAX_CELLS = 15_000
_MAX_SIGNATURES = 25
_COLOR_LEVEL_COUNT = 33
_LEVELS_PER_LEGEND_ENTRY = 8
# The ten dark colors of tab20, followed by their light variants.
_CATEGORICAL_PALETTE = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def build_scene(result: CellAnalysis) -> dict[str, Any]:
    """Return the points, trajectory segments, cluster labels and color scales for a subsample of the cells."""
    rows = subsample_indices(np.arange(len(result.cells)), _MAX_CELLS)
    latent, cells = result.latent.to_numpy(float), result.cells.iloc[rows]
    projection = _compute_3d_projection(latent)

    def project_points(points: np.ndarray) -> Any:
        return (points @ projection).round(3).tolist()

    categorical_columns = [*cells[["cluster", "branch"]].items(), *result.labels.iloc[rows].items()]
    continuous_table = cells.drop(columns=list(GROUP_COLUMNS))
    if result.signature_summary is not None and result.signature_scores is not None:
        top_scores = select_top_signatures(result.signature_summary, result.signature_scores, _MAX_SIGNATURES)
        continuous_table = pd.concat([continuous_table, top_scores.iloc[rows]], axis=1)
    cluster_centers = result.latent.groupby(result.cells["cluster"]).median()
    center_points = project_points(cluster_centers.to_numpy(float))
    return {
        "points": project_points(latent[rows]),
        "lines": project_points(result.trajectory.segments),
        "labels": list(zip(center_points, map(str, cluster_centers.index), strict=True)),
        "colorScales": [
            *(_build_categorical_scale(name, values) for name, values in categorical_columns),
            *(_build_continuous_scale(name, values) for name, values in continuous_table.items()),
        ],
    }


def select_top_signatures(summary: pd.DataFrame, scores: pd.DataFrame, max_count: int) -> pd.DataFrame:
    """Return the columns of `scores` for the first `max_count` scored signatures in the ranked `summary`."""
    return scores[summary.index.intersection(scores.columns, sort=False)[:max_count]]


def _compute_3d_projection(latent: np.ndarray) -> np.ndarray:
    """Return a matrix (latent_dim × 3): the identity for up to three dimensions, else the top principal components."""
    latent_dim = latent.shape[1]
    if latent_dim <= 3:
        return np.eye(latent_dim, 3)
    return np.linalg.eigh(np.cov(latent.T)).eigenvectors[:, :-4:-1]


def _build_categorical_scale(name: object, values: pd.Series) -> dict[str, Any]:
    codes, categories = pd.factorize(values, sort=True)
    return {
        "name": name,
        "palette": [_CATEGORICAL_PALETTE[code % len(_CATEGORICAL_PALETTE)] for code in range(len(categories))],
        "codes": codes.tolist(),
        "legend": list(enumerate(map(str, categories))),
    }


def _build_continuous_scale(name: object, values: pd.Series) -> dict[str, Any]:
    lower, upper = values.quantile([0.01, 0.99])
    max_level = _COLOR_LEVEL_COUNT - 1
    levels = ((values - lower) / ((upper - lower) or 1)).clip(0, 1) * max_level
    legend_levels = range(0, _COLOR_LEVEL_COUNT, _LEVELS_PER_LEGEND_ENTRY)
    return {
        "name": name,
        "palette": [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, _COLOR_LEVEL_COUNT))],
        "codes": levels.round().fillna(-1).astype(int).tolist(),
        "legend": [(level, f"{lower + (upper - lower) * level / max_level:,.2f}") for level in legend_levels],
    }
