"""The composition of clusters by label, such as patient or time point, and per-cell quality metrics."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.samples.metadata import get_label_column
from oncolatent.data.units import Units

_MAX_TEXT_CATEGORIES = 100
_MAX_NUMERIC_CATEGORIES = 30


def extract_categorical_labels(obs: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `obs` that have few distinct values, as categoricals in natural sort order."""
    labels = {}
    for name in obs.columns:
        text = get_label_column(obs, name)
        categories = pd.Series(text[text != ""].unique(), dtype=object)
        numbers = pd.to_numeric(categories, errors="coerce")
        is_numeric = numbers.notna().all()
        max_categories = min(_MAX_NUMERIC_CATEGORIES if is_numeric else _MAX_TEXT_CATEGORIES, len(obs) / 2)
        if 1 < len(categories) <= max_categories:
            sort_keys = numbers if is_numeric else _pad_numbers(categories)
            labels[str(name)] = pd.Categorical(text.mask(text == ""), categories[sort_keys.sort_values().index])
    return pd.DataFrame(labels, obs.index)


def _pad_numbers(text: pd.Series) -> pd.Series:
    return text.str.replace(r"\d+", lambda match: match[0].zfill(12), regex=True)


def compute_composition(labels: pd.DataFrame, clusters: pd.Series) -> pd.DataFrame:
    """Count the cells of each label value in each cluster, also as fractions of the cluster and of the value."""
    rows = []
    for name, column in labels.items():
        counts = pd.crosstab(column, clusters)
        rows += [
            (name, value, cluster, count, count / counts[cluster].sum(), count / counts.loc[value].sum())
            for (value, cluster), count in counts.stack().items()
        ]
    columns = ["label", "value", "cluster", "cells", "share_of_cluster", "share_of_value"]
    return pd.DataFrame(rows, columns=columns).set_index("label")


def compute_label_agreement(labels: pd.DataFrame, clusters: pd.Series) -> pd.DataFrame:
    """Return the adjusted Rand index between `clusters` and each label, on the cells that have the label."""
    scores = {
        name: adjusted_rand_score(column.dropna().cat.codes, clusters[column.notna()])
        for name, column in labels.items()
    }
    table = pd.DataFrame({"values": labels.nunique(), "ari": pd.Series(scores, dtype=float)})
    return table.sort_values("ari", ascending=False).rename_axis("label")


def compute_quality_metrics(data: AnnData, units: Units) -> pd.DataFrame:
    """Return those of `detected_genes`, `total_counts` and `ploidy` that apply to `units`, for each cell."""
    detected_chunks, total_chunks = [], []
    for rows in iter_row_slices(*data.shape):
        chunk = data.X[rows]
        if isinstance(chunk, np.ndarray):
            chunk = np.nan_to_num(chunk)
        detected_chunks.append(np.asarray((chunk > 0).sum(1)).ravel())
        total_chunks.append(np.asarray(chunk.sum(1)).ravel())
    totals = np.concatenate(total_chunks)
    metrics = {}
    if units.is_abundance:
        metrics["detected_genes"] = np.concatenate(detected_chunks)
    if units.name == "counts":
        metrics["total_counts"] = totals
    if units.name == "copy-number":
        metrics["ploidy"] = totals / data.n_vars
    return pd.DataFrame(metrics, data.obs_names)
