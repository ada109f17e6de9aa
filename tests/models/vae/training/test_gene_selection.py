import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oncolatent


@pytest.mark.parametrize("selection", ["mean", "variance", "cv", "entropy"])
def test_genes_are_ranked_by_requested_statistic(cells, selection):
    values = pd.DataFrame(np.log2(1 + cells.X), columns=cells.var_names)
    cells.X, cells.uns["units"] = values.to_numpy(), "relative"
    mean, sd = values.mean(), values.std(ddof=0)
    entropy = values.apply(lambda gene: stats.entropy(np.histogram(gene, 100)[0]))
    scores = {"mean": mean, "variance": sd, "cv": sd / mean, "entropy": entropy}[selection]
    model = oncolatent.train_vae(cells, genes=40, selection=selection, steps=1)
    assert len(set(model.metadata.genes) & set(scores.nlargest(40).index)) >= 39


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_normalization_preserves_activity_of_listed_program(cells, preset):
    rng = np.random.default_rng(0)
    program_genes = cells.var_names[np.argsort(-cells.X.mean(0))[100:130]]
    activity = rng.normal(size=cells.n_obs)
    cells.X = rng.poisson(cells.X.mean(0) * np.exp2(np.outer(activity, cells.var_names.isin(program_genes))))
    model = oncolatent.train_vae(cells, preset=preset, genes=[*program_genes, "UNKNOWN"], latent_dim=1, restarts=1)
    latent = model.embed(cells)
    assert abs(stats.spearmanr(latent, activity).statistic) > 0.8
    assert set(model.decode(latent).var_names) == set(program_genes)


def test_missing_values_do_not_inflate_gene_variance(cells):
    cells.X, cells.uns["units"] = np.log2(1 + cells.X), "relative"
    stable_gene = cells.X.var(0).argmin()
    cells.X[:, stable_gene] += 20
    cells.X[::12, stable_gene], cells.uns["empty_cells"] = np.nan, True
    assert cells.var_names[stable_gene] not in oncolatent.train_vae(cells, genes=50, steps=1).metadata.genes


def test_embedding_is_invariant_to_tpm_scale(cells):
    tpm, embeddings = 1e6 * cells.X / cells.X.sum(1, keepdims=True), []
    for divisor in (1, 10):
        cells.X, cells.uns["units"] = np.log2(1 + tpm / divisor), "log2-tpm"
        embeddings.append(oncolatent.train_vae(cells, steps=20).embed(cells))
    np.testing.assert_allclose(*embeddings, atol=0.05)
