"""The figures of the single-cell report."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure

from oncolatent.analysis.cells.clones import Clones
from oncolatent.reports.figures import draw_grouped_points, project_to_2d

_PANELS_PER_ROW = 4
_MAX_TREND_BINS = 8
_MIN_CELLS_PER_TREND_BIN = 12
_MAX_VECTOR_POINTS = 500
_MISSING_VALUE_COLOR = "#c9ced6"
_COPY_NUMBER_COLORS = ("#2166ac", "#92c5de", "#e8e8e8", "#fdcc8a", "#fc8d59", "#e34a33", "#b30000", "#67001f")


def plot_embedding(latent: pd.DataFrame, clusters: pd.Series, color_values: pd.DataFrame) -> Figure:
    """Plot the first two principal components of `latent`, colored by cluster and by each column of `color_values`."""
    points = project_to_2d(latent)
    figure, panels = _create_panels(1 + color_values.shape[1], row_height=2.9)
    axes = next(panels)
    draw_grouped_points(axes, points, clusters)
    for cluster, center in pd.DataFrame(points).groupby(clusters.to_numpy()).median().iterrows():
        axes.annotate(str(cluster), tuple(center), weight="bold", ha="center", va="center")
    axes.set(title="cluster", xticks=[], yticks=[])
    colormap = colormaps["viridis"].with_extremes(bad=_MISSING_VALUE_COLOR)
    for axes, (name, values) in zip(panels, color_values.items(), strict=True):
        axes.scatter(points[:, 0], points[:, 1], c=values, s=12, linewidths=0, cmap=colormap, plotnonfinite=True)
        axes.set(xticks=[], yticks=[])
        axes.set_title(str(name)[:32], fontsize=9)
    return figure


def plot_bic_curve(bic: pd.Series) -> Figure:
    figure = Figure(figsize=(4.5, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(bic.index, bic, marker="o")
    axes.plot(bic.idxmin(), bic.min(), "o", color="C3", markersize=9)
    axes.set(xlabel="Gaussian components", ylabel="penalized BIC", xticks=bic.index)
    return figure


def plot_composition(composition: pd.DataFrame) -> Figure:
    """Plot one stacked bar chart per label, showing how the cells of each value are distributed over the clusters."""
    rows_by_label = composition.groupby("label", sort=False)
    figure, panels = _create_panels(len(rows_by_label), row_height=3.4)
    for axes, (label, rows) in zip(panels, rows_by_label, strict=True):
        table = rows.pivot_table("share_of_value", index="value", columns="cluster", sort=False, observed=True)
        for index, (cluster, fractions) in enumerate(table.items()):
            bottom = table.iloc[:, :index].sum(axis=1)
            axes.bar(range(len(table)), fractions, bottom=bottom, color=f"C{index}", label=cluster)
        axes.set_xticks(range(len(table)), [str(value)[:18] for value in table.index], rotation=90, fontsize=7)
        axes.set(title=str(label)[:28], ylim=(0, 1), ylabel="fraction of cells")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside right upper", title="cluster", frameon=False, fontsize=7
    )
    return figure


def plot_marker_means(means: pd.DataFrame) -> Figure:
    """Plot `means` (clusters × genes) as a heatmap, with each gene scaled to its range."""
    figure = Figure(figsize=(min(3 + 0.18 * means.shape[1], 13), 1.8 + 0.25 * len(means)), layout="constrained")
    axes = figure.subplots()
    lower_limits = means.min().clip(upper=0)
    scaled_means = (means - lower_limits) / (means.max() - lower_limits)
    image = axes.imshow(scaled_means.to_numpy(), cmap="Purples", aspect="auto", interpolation="none", vmin=0)
    axes.set_xticks(range(means.shape[1]), means.columns, rotation=90, fontsize=7)
    axes.set_yticks(range(len(means)), means.index)
    axes.set(ylabel="cluster")
    figure.colorbar(image, ticks=[0, 1], format=lambda tick, _: "highest mean" if tick else "0, or lowest")
    return figure


def plot_trends(expression: pd.DataFrame, positions: pd.Series, group_masks: Mapping[str, np.ndarray]) -> Figure:
    """Plot each gene of `expression` against `positions`, with a line of binned means for each group of cells."""
    figure, panels = _create_panels(expression.shape[1], row_height=2.2)
    for axes, (gene, values) in zip(panels, expression.items(), strict=True):
        for index, (group_name, mask) in enumerate(group_masks.items()):
            x, y, color = positions.to_numpy()[mask], values.to_numpy()[mask], f"C{index}"
            axes.scatter(x, y, s=6, alpha=0.35, linewidths=0, color=color, rasterized=len(x) > _MAX_VECTOR_POINTS)
            bin_count = np.clip(len(x) // _MIN_CELLS_PER_TREND_BIN, 1, _MAX_TREND_BINS)
            bins = np.array_split(np.argsort(x), bin_count) if len(x) else []
            axes.plot([x[rows].mean() for rows in bins], [y[rows].mean() for rows in bins], color, label=group_name)
        axes.set(title=str(gene)[:24], xlabel=str(positions.name))
    if len(group_masks) > 1:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    return figure


def plot_copy_numbers(clones: Clones) -> Figure:
    """Plot the copy numbers (cells × genomic bins) as a heatmap, divided by clone and by chromosome."""
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    axes = figure.subplots()
    color_count = len(_COPY_NUMBER_COLORS)
    image = axes.imshow(
        clones.cell_profiles,
        cmap=ListedColormap(_COPY_NUMBER_COLORS),
        norm=BoundaryNorm(np.arange(color_count + 1) - 0.5, color_count, clip=True),
        aspect="auto",
        interpolation="nearest",
    )
    for group_names, axis, draw_line in (
        (clones.cell_profiles.index, axes.yaxis, axes.axhline),
        (clones.chromosomes, axes.xaxis, axes.axvline),
    ):
        indices_by_group = pd.Series(np.arange(len(group_names))).groupby(np.asarray(group_names), sort=False)
        centers = indices_by_group.mean()
        axis.set_ticks(centers, [str(name) for name in centers.index], fontsize=7)
        for start_index in indices_by_group.min().iloc[1:]:
            draw_line(start_index - 0.5, color="black", linewidth=0.5)
    axes.set(xlabel="genome", ylabel="cells, by clone")
    figure.colorbar(image, ticks=range(color_count), label="copy number", shrink=0.6, extend="max")
    return figure


def _create_panels(panel_count: int, row_height: float) -> tuple[Figure, Iterator[Axes]]:
    column_count, row_count = min(panel_count, _PANELS_PER_ROW), math.ceil(panel_count / _PANELS_PER_ROW)
    figure = Figure(figsize=(0.6 + 2.7 * column_count, row_height * row_count), layout="constrained")
    return figure, (figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count))
