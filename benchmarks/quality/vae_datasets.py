"""The datasets of the single-cell benchmark, with the quality score of each."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import oncolatent
from oncolatent.analysis.cells.signatures import correlate_with_embedding


@dataclass(frozen=True)
class Task:
    data: AnnData
    label_column: str | None = None
    score_columns: tuple[str, ...] = ()
    batch: str | None = None

    def score_embedding(self, latent):
        """Return the ARI of `oncolatent.cluster`, or the mean Spearman correlation of cross-validated linear fits."""
        if self.label_column:
            return adjusted_rand_score(self.data.obs[self.label_column], oncolatent.cluster(latent))
        return correlate_with_embedding(pd.DataFrame(latent), self.data.obs[list(self.score_columns)])[
            "embedding"
        ].mean()

    def apply_dropout(self, fraction, seed):
        """Return a copy in which each value is set to zero with probability `fraction`."""
        data = self.data.copy()
        data.X[np.random.default_rng(seed).random(data.shape) < fraction] = 0
        return replace(self, data=data)


def simulate_paper_task():
    """Simulate five clusters of 100 cells. Of 3,000 genes, 500 have cluster-specific means; each has its own noise SD.

    The paper's appendix with its simulation is unavailable, so the effect sizes are chosen here. Half the values
    are zeros, as in real cells: the paper's loss is uninformative when all values exceed 1.
    """
    rng, cluster = np.random.default_rng(0), np.arange(500) % 5
    log_values = rng.normal(0, 1, 3_000) + rng.normal(size=(500, 3_000)) * rng.uniform(0.5, 2.5, 3_000)
    log_values[:, :500] += rng.normal(0, 0.8, (5, 500))[cluster]
    return Task(_build_anndata(log_values.clip(0).astype(np.float32), cluster, "log2-fpkm"), "group")


def simulate_atlas(cell_count, seed=0, gene_count=20_000, detected_gene_count=1_000):
    """Simulate sparse counts of 20 cell types in six families, with proportions from about 0.5% to 15%."""
    rng = np.random.default_rng(seed)

    def draw_programs(count, fraction):
        return rng.normal(0, 1.5, (count, gene_count)) * (rng.random((count, gene_count)) < fraction)

    rates = np.exp2(
        rng.normal(0, 2.5, gene_count) + draw_programs(6, 0.08)[rng.integers(6, size=20)] + draw_programs(20, 0.03)
    )
    rates /= rates.sum(1, keepdims=True)
    mean_read_count = next(
        count
        for count in range(detected_gene_count, 100 * detected_gene_count, 20)
        if (1 - np.exp(-count * rates)).sum() / 20 > detected_gene_count
    )
    cell_types, chunks = rng.choice(20, cell_count, p=rng.dirichlet([2] * 20)), []
    for chunk_types in np.array_split(cell_types, cell_count // 5_000 + 1):
        library_sizes = (mean_read_count * rng.lognormal(0, 0.3, len(chunk_types))).astype(int)
        cell_indices, gene_indices = (
            np.repeat(np.arange(len(chunk_types)), library_sizes),
            np.empty(library_sizes.sum(), dtype=np.int32),
        )
        for cell_type, rate in enumerate(rates):
            is_of_type = np.repeat(chunk_types == cell_type, library_sizes)
            gene_indices[is_of_type] = rng.permutation(
                np.repeat(np.arange(gene_count), rng.multinomial(is_of_type.sum(), rate))
            )
        chunks.append(
            sparse.csr_matrix(
                (np.ones(len(gene_indices), np.float32), (cell_indices, gene_indices)),
                shape=(len(chunk_types), gene_count),
            )
        )
    return Task(_build_anndata(sparse.vstack(chunks, format="csr"), cell_types, "counts"), "group")


def load_real_tasks(directory):
    def read_dataset(name):
        return oncolatent.read(directory / f"{name}.h5ad")

    oligo, melanoma = read_dataset("tirosh2016_oligodendroglioma"), read_dataset("tirosh2016_melanoma")
    lineage = Task(
        oncolatent.subset(oligo, "malignant"), score_columns=("lineage_score", "stemness_score"), batch="tumor"
    )
    return {
        "cell types": Task(oligo, "cell_type"),
        "lineage": lineage,
        "cell lines": Task(read_dataset("tian2019_lung_5_cell_lines"), "cell_line"),
        "stemness": Task(read_dataset("patel2014_glioblastoma_mgh31"), score_columns=("derived_stemness",)),
        "MITF, AXL": Task(
            oncolatent.subset(melanoma, "derived_malignant"), score_columns=("derived_MITF_score", "derived_AXL_score")
        ),
        "breast clones": Task(read_dataset("zahn2017_sa501x3f_conet_fit"), "derived_clone"),
        "ovarian clones": Task(read_dataset("laks2019_ov2295_copy_number"), "sample_id"),
    }


def _build_anndata(values, groups, units):
    obs = pd.DataFrame({"group": groups}, [f"cell{index}" for index in range(len(groups))])
    return AnnData(
        values, obs, pd.DataFrame(index=[f"SIMGENE{index}" for index in range(values.shape[1])]), {"units": units}
    )
