"""Copy-number clones: their profiles along the genome, and their lineage tree."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from oncolatent.analysis.cells.trajectory import BRANCHING, CHAIN, Trajectory
from oncolatent.data.chunks import get_dense_rows

_MAX_CELLS_PER_MEDIAN = 500
_MAX_PLOTTED_CELLS = 1_000
_BIN_NAME_PATTERN = re.compile(r"(?:chr)?(\d{1,2}|X|Y|MT?)[:_\-](\d+).*", re.IGNORECASE)


@dataclass(frozen=True)
class Clones:
    profiles: pd.DataFrame
    """Clones × bins in genomic order: the median copy number."""
    cell_profiles: pd.DataFrame
    """The copy numbers of a subsample of cells, indexed by clone."""
    chromosomes: pd.Series
    """The chromosome of each bin, or "" if the bin names cannot be parsed."""

    @classmethod
    def from_data(cls, data: AnnData, cluster_labels: np.ndarray) -> "Clones":
        """Treat each cluster as a clone."""
        chromosomes = _sort_bins_by_position(data.var)
        bin_order = data.var_names.get_indexer(chromosomes.index)
        medians = {}
        for label in np.unique(cluster_labels):
            rows = _subsample_evenly(np.flatnonzero(cluster_labels == label), _MAX_CELLS_PER_MEDIAN)
            medians[label] = pd.DataFrame(get_dense_rows(data, rows)).median()
        profiles = pd.DataFrame(medians).T.iloc[:, bin_order].set_axis(chromosomes.index, axis=1).rename_axis("cluster")
        plotted_rows = _subsample_evenly(np.argsort(cluster_labels, kind="stable"), _MAX_PLOTTED_CELLS)
        cell_profiles = pd.DataFrame(get_dense_rows(data, plotted_rows)[:, bin_order], cluster_labels[plotted_rows])
        return cls(profiles, cell_profiles, chromosomes)

    def build_tree(self, latent: np.ndarray, cluster_labels: np.ndarray, root_mask: np.ndarray | None) -> Trajectory:
        """Build the minimum spanning tree of gains and losses, from the clone of `root_mask` or the most diploid one.

        Clones are disconnected in the embedding but share an ancestor. Each is one branch with a single pseudotime.
        """
        profiles = self.profiles.dropna(axis=1).to_numpy()
        if root_mask is None:
            root_index = np.abs(profiles - 2).sum(1).argmin()
        else:
            root_index = np.bincount(cluster_labels[root_mask]).argmax() - 1
        # SciPy treats a zero distance as a missing edge.
        distances = cdist(profiles, profiles, "cityblock") + 1e-6
        order, parents = breadth_first_order(minimum_spanning_tree(distances), root_index, directed=False)
        descendants = order[1:]
        root_distances = np.zeros(len(profiles))
        for clone in descendants:
            root_distances[clone] = root_distances[parents[clone]] + distances[parents[clone], clone]
        centers = pd.DataFrame(latent).groupby(cluster_labels).median().to_numpy()
        return Trajectory(
            pseudotime=(root_distances / max(root_distances.max(), 1e-9))[cluster_labels - 1],
            branch_labels=cluster_labels,
            parents={int(clone) + 1: max(int(parents[clone]) + 1, 0) for clone in order},
            segments=centers[np.column_stack([parents[descendants], descendants])],
            shape=BRANCHING if len(set(parents)) < len(parents) else CHAIN,
        )


def _subsample_evenly(indices: np.ndarray, max_count: int) -> np.ndarray:
    return indices[:: (len(indices) - 1) // max_count + 1]


def _sort_bins_by_position(var: pd.DataFrame) -> pd.Series:
    """Return each bin's chromosome in genomic order, from the columns `chr` and `start` or names like 8:1-500000."""
    column = next((name for name in ("chr", "chrom", "chromosome") if name in var and "start" in var), None)
    bin_names = var[column].astype(str) + ":" + var["start"].astype(str) if column else var.index
    matches = [_BIN_NAME_PATTERN.fullmatch(name) for name in bin_names]
    if not all(matches):
        return pd.Series("", var.index)
    positions = [(match[1].upper(), int(match[2])) for match in matches if match]
    table = pd.DataFrame(positions, var.index, ["name", "start"])
    table["sort_key"] = [name.zfill(2) if name.isdecimal() else name for name in table["name"]]
    return table.sort_values(["sort_key", "start"])["name"]
