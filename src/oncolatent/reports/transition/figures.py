"""The figures of the transition report."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncolatent.analysis.transition.differential_genes import PATH_FRACTIONS, PATH_SETS, REAL_SET, SHIFT_SET
from oncolatent.analysis.transition.metagenes import Metagenes

_UP_COLOR = "#c0392b"
_DOWN_COLOR = "#2166ac"
_NEUTRAL_COLOR = "#b5bcc5"
_SHIFT_COLOR = "#6b7480"
_DARK_COLOR = "#1c2430"
_LABELED_GENES_PER_DIRECTION = 8
_MAX_TICK_COUNT = 15
_PANELS_PER_ROW = 4
_QUARTILES = (25, 50, 75)


def plot_volcano(genes: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    x, y = genes["log2_fold_change"], -np.log10(genes["p_value"].clip(lower=1e-300))
    _draw_gene_points(axes, x, y, genes)
    x_max, y_max = max(x.abs().max(), 1), max(y.max(), 1)
    for sign in (-1, 1):
        labeled_genes = genes.index[genes["differential"] & (sign * x > 0)][:_LABELED_GENES_PER_DIRECTION]
        leader_line = {"arrowstyle": "-", "color": "#8892a0", "linewidth": 0.5, "relpos": (sign < 0, 0.5)}
        # Stack the labels in a column at the margin, so that they cannot overlap.
        for index, gene in enumerate(y[labeled_genes].sort_values(ascending=False).index):
            axes.annotate(
                genes["symbol"][gene],
                xy=(x[gene], y[gene]),
                xytext=(1.15 * sign * x_max, y_max * (1 - index / (_LABELED_GENES_PER_DIRECTION + 2))),
                ha="left" if sign > 0 else "right",
                fontsize=9,
                arrowprops=leader_line,
            )
    axes.set(xlim=(-1.5 * x_max, 1.5 * x_max), xlabel="log2 fold change", ylabel="−log10 p")
    axes.set_ylim(-0.02 * y_max, 1.07 * y_max)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, markerscale=3)
    return figure


def plot_fold_changes(genes: pd.DataFrame, set_labels: Mapping[str, str]) -> Figure:
    """Plot the fold changes of the UFDN, the mean shift and the real tumors against each other."""
    ufdn_column, shift_column, real_column = "log2_fold_change", "shift_log2_fold_change", "real_log2_fold_change"
    axis_labels = {ufdn_column: "UFDN", shift_column: set_labels[SHIFT_SET], real_column: set_labels[REAL_SET]}
    column_pairs = [(shift_column, ufdn_column)]
    if real_column in genes:
        column_pairs += [(real_column, ufdn_column), (real_column, shift_column)]
    figure = Figure(figsize=(0.4 + 3.3 * len(column_pairs), 3.6), layout="constrained")
    panels = figure.subplots(1, len(column_pairs), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (x_column, y_column) in zip(panels, column_pairs, strict=True):
        _draw_gene_points(axes, genes[x_column], genes[y_column], genes)
        axes.axline((0, 0), slope=1, color=_DARK_COLOR, linewidth=0.6)
        axes.set(xlabel=axis_labels[x_column], ylabel=axis_labels[y_column])
    figure.suptitle(f"log2 fold change from {set_labels[PATH_SETS[0]]}, colored as in the volcano plot", fontsize=11)
    return figure


def plot_genes_along_path(
    symbols: pd.Series, expression: Mapping[str, pd.DataFrame], set_labels: Mapping[str, str]
) -> Figure:
    """Plot the quartiles of each gene in `symbols` along the path, with the mean shift and the real tumors."""
    row_count = math.ceil(len(symbols) / _PANELS_PER_ROW)
    figure = Figure(figsize=(10, 0.9 + 1.8 * row_count), layout="constrained")
    for panel_index, (gene, symbol) in enumerate(symbols.items(), 1):
        axes = figure.add_subplot(row_count, _PANELS_PER_ROW, panel_index)
        lower, median, upper = np.percentile([expression[name][gene] for name in PATH_SETS], _QUARTILES, axis=1)
        color = _UP_COLOR if median[-1] > median[0] else _DOWN_COLOR
        axes.fill_between(PATH_FRACTIONS, lower, upper, color=color, alpha=0.2, linewidth=0)
        axes.plot(PATH_FRACTIONS, median, "o-", color=color, markersize=3, label="UFDN")
        shift_medians = (median[0], expression[SHIFT_SET][gene].median())
        axes.plot((0, 1), shift_medians, "--", color=_SHIFT_COLOR, label=set_labels[SHIFT_SET])
        if REAL_SET in expression:
            lower, median, upper = np.percentile(expression[REAL_SET][gene], _QUARTILES)
            error_bars = [[median - lower], [upper - median]]
            axes.errorbar(1.12, median, error_bars, fmt="D", c=_DARK_COLOR, ms=4, label=set_labels[REAL_SET])
        axes.set(title=symbol, xticks=PATH_FRACTIONS[::2], xticklabels=PATH_SETS[::2], ylim=(-0.5, None))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supylabel("log2(1 + normalized value)", fontsize=10)
    return figure


def plot_rank_and_activations(metagenes: Metagenes) -> Figure:
    """Plot the factorization error by rank, and the mean activation of each metagene along the path."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    error_axes, path_axes = figure.subplots(1, 2)
    rank = metagenes.weights.shape[1]
    error_axes.plot(metagenes.error_curve, "o-", color=_DARK_COLOR, markersize=3)
    error_axes.axvline(rank, color=_UP_COLOR, linestyle="--", label=f"rank {rank}")
    error_axes.set(xlabel="rank", ylabel="relative error")
    error_axes.legend(frameon=False)

    mean_activations = metagenes.activations.groupby("set").mean().loc[list(PATH_SETS)]
    path_axes.plot(PATH_FRACTIONS, mean_activations, color=_NEUTRAL_COLOR, linewidth=0.8)
    for metagene in metagenes.dominant["metagene"].unique():
        path_axes.plot(PATH_FRACTIONS, mean_activations[metagene], "o-", markersize=3, label=metagene)
    path_axes.set(xticks=PATH_FRACTIONS, xticklabels=PATH_SETS, xlabel="fraction of the path", ylabel="mean activation")
    path_axes.legend(frameon=False, title="dominant")
    return figure


def plot_activation_heatmaps(metagenes: Metagenes, set_labels: Mapping[str, str]) -> Figure:
    """Plot the activations (tumors × metagenes) of each set, and mark its dominant metagene."""
    metagene_names = metagenes.activations.columns
    figure = Figure(figsize=(10, 6), layout="constrained")
    color_limit = np.percentile(metagenes.activations, 99.8)
    ticks = range(0, len(metagene_names), math.ceil(len(metagene_names) / _MAX_TICK_COUNT))
    for panel_index, (set_name, dominant_metagene) in enumerate(metagenes.dominant["metagene"].items(), 1):
        axes = figure.add_subplot(2, _PANELS_PER_ROW, panel_index)
        activations = metagenes.activations.loc[set_name]
        image = axes.imshow(activations, cmap="magma_r", vmin=0, vmax=color_limit, aspect="auto", interpolation="none")
        dominant_index = metagene_names.get_loc(dominant_metagene)
        axes.plot(dominant_index, 1.03, "v", c=_DARK_COLOR, transform=axes.get_xaxis_transform(), clip_on=False)
        axes.set_title(f"{set_labels[set_name]}: {dominant_metagene}", fontsize=11, pad=12)
        axes.set_xticks(ticks, metagene_names[ticks], rotation=90, fontsize=7)
        axes.set(yticks=[], ylabel=f"{len(activations):,} tumors")
    figure.colorbar(image, ax=figure.axes, shrink=0.4, label="activation")
    return figure


def _draw_gene_points(axes: Axes, x: pd.Series, y: pd.Series, genes: pd.DataFrame) -> None:
    is_differential, is_upregulated = genes["differential"], genes["log2_fold_change"] > 0
    for category, mask, color in (
        ("not differential", ~is_differential, _NEUTRAL_COLOR),
        ("downregulated", is_differential & ~is_upregulated, _DOWN_COLOR),
        ("upregulated", is_differential & is_upregulated, _UP_COLOR),
    ):
        label = f"{category} ({mask.sum():,})"
        # As vector graphics, 20,000 points would add megabytes to the page.
        axes.scatter(x[mask], y[mask], s=5, c=color, alpha=0.5, linewidths=0, rasterized=True, label=label)
