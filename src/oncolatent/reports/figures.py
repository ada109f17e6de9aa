"""Figures of the evaluation and sample reports, and plotting helpers that all reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncolatent.analysis.evaluation.translation_metrics import NEIGHBOR_COUNTS

_COLOR_COUNT = 10
_MARKERS = "os^D"


def project_to_2d(latent: pd.DataFrame) -> np.ndarray:
    """Return the scores of `latent` on its first two principal components, padded with zeros if it has only one."""
    centered = latent.to_numpy() - latent.to_numpy().mean(0)
    components = np.linalg.svd(centered, full_matrices=False).Vh[:2]
    return np.pad(centered @ components.T, ((0, 0), (0, 1)))[:, :2]


def draw_grouped_points(axes: Axes, points: np.ndarray, groups: pd.Series, alpha: float = 0.9) -> None:
    """Draw the 2D `points` with a different color and marker for each group."""
    for index, name in enumerate(sorted(groups.unique())):
        x, y = points[(groups == name).to_numpy()].T
        color = f"C{index % _COLOR_COUNT}"
        marker = _MARKERS[index // _COLOR_COUNT % len(_MARKERS)]
        axes.scatter(x, y, s=14, color=color, marker=marker, alpha=alpha, linewidths=0, label=name or None)


def plot_loss_curves(losses: Mapping[str, Sequence[float]]) -> Figure:
    loss_names = [name for name in losses if name != "step"]
    figure = Figure(figsize=(2.7 * len(loss_names), 2.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(loss_names), squeeze=False)[0], loss_names, strict=True):
        axes.plot(losses["step"], losses[name])
        axes.set(title=name, xlabel="step")
    return figure


def plot_scatter_panels(points_by_title: Mapping[str, np.ndarray], groups: pd.Series) -> Figure:
    figure = Figure(figsize=(1.5 + 4.5 * len(points_by_title), 4.8), layout="constrained")
    panels = figure.subplots(1, len(points_by_title), squeeze=False)[0]
    for axes, (title, points) in zip(panels, points_by_title.items(), strict=True):
        draw_grouped_points(axes, points, groups)
        axes.set(title=title, xticks=[], yticks=[])
    if (groups != "").any():
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize=7)
    return figure


def plot_sample_map(training_map: pd.DataFrame, predictions: pd.DataFrame) -> Figure:
    """Plot the user's samples (`map_x`, `map_y` of `predictions`) over the training samples."""
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.subplots()
    # Normal tissue gets no cancer's color or label, so that a normal sample near it does not read as that cancer.
    tumors, normals = (training_map[(training_map["status"] == "normal") == is_normal] for is_normal in (False, True))
    draw_grouped_points(axes, tumors[["x", "y"]].to_numpy(), tumors["cohort"], alpha=0.35)
    is_normal = predictions["status"] == "normal"
    layers: list[tuple[str, pd.DataFrame, dict[str, Any]]] = [
        ("normal training tissue", normals[["x", "y"]], {"ec": "0.6", "fc": "none", "s": 12, "linewidths": 0.6}),
        ("your tumors", predictions.loc[~is_normal, ["map_x", "map_y"]], {"color": "black", "marker": "x", "s": 22}),
        (
            "your normal samples",
            predictions.loc[is_normal, ["map_x", "map_y"]],
            {"ec": "black", "fc": "none", "marker": "s", "s": 22},
        ),
    ]
    handles = [
        axes.scatter(*points.to_numpy().T, label=label, **style)
        for label, points, style in layers
        if points.notna().any(axis=None)
    ]
    label_box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for cohort, center in tumors.groupby("cohort")[["x", "y"]].median().iterrows():
        axes.annotate(str(cohort), tuple(center), (0, 14), textcoords="offset points", ha="center", bbox=label_box)
    figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False)
    axes.set_axis_off()
    return figure


def plot_confusion_matrix(counts: pd.DataFrame) -> Figure:
    size_inches = min(2.5 + 0.25 * len(counts), 14)
    figure = Figure(figsize=(size_inches, size_inches), layout="constrained")
    axes = figure.subplots()
    fractions = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    _draw_heatmap(axes, fractions, font_size=8)
    for row, column in zip(*np.nonzero(fractions.to_numpy()), strict=True):
        color = "white" if fractions.iat[row, column] > 0.5 else "black"
        axes.text(column, row, str(counts.iat[row, column]), ha="center", va="center", color=color, fontsize=7)
    axes.set(xlabel="predicted cohort", ylabel="true cohort")
    return figure


def plot_arrival_heatmaps(pair_scores: pd.DataFrame) -> Figure:
    """Plot the `arrival_K` metric of each source and target, with one panel per neighbor count K."""
    figure = Figure(figsize=(10, 9), layout="constrained")
    panels = figure.subplots(2, 2)
    for axes, neighbor_count in zip(panels.flat, NEIGHBOR_COUNTS, strict=True):
        fractions = pair_scores.pivot(index="target", columns="source", values=f"arrival_{neighbor_count}")
        _draw_heatmap(axes, fractions, font_size=8 if len(fractions) < 20 else 5)
        axes.set(title=f"k = {neighbor_count}", xlabel="source", ylabel="target")
    figure.colorbar(axes.images[0], ax=panels, shrink=0.4, label="fraction of k nearest neighbors in the target")
    return figure


def _draw_heatmap(axes: Axes, fractions: pd.DataFrame, font_size: int) -> None:
    axes.imshow(fractions.to_numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(fractions.shape[1]), fractions.columns, rotation=90, fontsize=font_size)
    axes.set_yticks(range(len(fractions)), fractions.index, fontsize=font_size)
