"""Methods that embed cells in three dimensions. Each takes the data, a batch column or None, and a seed.

Baselines without built-in preprocessing get the standard one: library size normalization, log2, the 2,000 most
variable genes, and centering within each batch.
"""

import importlib.util
import logging

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from sklearn.decomposition import NMF, PCA
from sklearn.manifold import TSNE

import oncolatent
from oncolatent.analysis.cells.normalized_expression import NormalizedExpression
from oncolatent.data.chunks import get_dense_rows
from oncolatent.data.units import Units

PAPER_STEPS = 400
"""Five epochs of the paper's largest dataset. Five epochs of these small datasets would be only a few dozen steps."""


def select_variable_genes(data, batch):
    values = pd.DataFrame(NormalizedExpression(data).get_dense_rows(np.arange(data.n_obs)))
    values = values[values.var().nlargest(2_000).index]
    if batch:
        values = values - values.groupby(data.obs[batch].to_numpy()).transform("mean") + values.mean()
    return values.to_numpy(np.float32)


def compute_principal_components(data, batch, seed, component_count=30):
    return PCA(min(component_count, data.n_obs - 1), random_state=seed).fit_transform(
        select_variable_genes(data, batch)
    )


def embed_with_vae(data, batch, seed, **options):
    return oncolatent.train_vae(data, seed, batch=batch, **options).embed(data).to_numpy()


def embed_with_paper_preset(data, batch, seed, **options):
    return embed_with_vae(data, batch, seed, preset="paper", steps=PAPER_STEPS, restarts=1, **options)


def embed_with_pca(data, batch, seed):
    return compute_principal_components(data, batch, seed, 3)


def embed_with_nmf(data, batch, seed):
    values = select_variable_genes(data, batch)
    return NMF(3, random_state=seed).fit_transform(values - values.min(0).clip(max=0))


def embed_with_tsne(data, batch, seed):
    perplexity = min(30, data.n_obs // 4)
    return TSNE(3, perplexity=perplexity, random_state=seed).fit_transform(
        compute_principal_components(data, batch, seed)
    )


def embed_with_umap(data, batch, seed):
    from umap import UMAP

    return UMAP(n_components=3, random_state=seed).fit_transform(compute_principal_components(data, batch, seed))


def embed_with_autoencoder(data, batch, seed):
    """Train the paper's architecture without latent sampling, on mean squared error."""
    torch.manual_seed(seed)
    values = torch.tensor(select_variable_genes(data, batch))
    values -= values.mean(0)

    def build_mlp(*widths):
        layers = [(torch.nn.Linear(*widths[index : index + 2]), torch.nn.ReLU()) for index in range(len(widths) - 1)]
        return torch.nn.Sequential(*[layer for pair in layers for layer in pair][:-1])

    encoder, decoder = build_mlp(values.shape[1], 1024, 512, 256, 3), build_mlp(3, 256, 512, 1024, values.shape[1])
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3, fused=True)
    # Adam's moments for dead units decay into denormal numbers, which slow training severalfold.
    torch.set_flush_denormal(True)
    for _ in range(PAPER_STEPS):
        minibatch = values[torch.randint(len(values), (50,))]
        optimizer.zero_grad()
        (decoder(encoder(minibatch)) - minibatch).square().mean().backward()
        optimizer.step()
    # SciPy's k-d tree can crash on duplicate points while denormals are flushed.
    torch.set_flush_denormal(False)
    return encoder(values).detach().numpy()


def embed_with_scvi(data, batch, seed):
    """Train scVI with its defaults on the 2,000 most variable genes, as its tutorials advise. TPM is rounded."""
    import scvi

    units = Units(data.uns["units"])
    if units.allows_negatives:
        return None
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    scvi.settings.verbosity, scvi.settings.seed = logging.ERROR, seed
    variable_genes = np.argsort(-NormalizedExpression(data).get_dense_rows(np.arange(data.n_obs)).var(0))[:2_000]
    counts = AnnData(units.to_linear(get_dense_rows(data, slice(None))[:, variable_genes]).round(), obs=data.obs.copy())
    scvi.model.SCVI.setup_anndata(counts, batch_key=batch)
    model = scvi.model.SCVI(counts, n_latent=3)
    model.train(accelerator="cpu", enable_progress_bar=False)
    return model.get_latent_representation()


def embed_with_magic(data, batch, seed):
    from magic import MAGIC

    smoothed = MAGIC(random_state=seed, verbose=0).fit_transform(select_variable_genes(data, batch))
    return PCA(3, random_state=seed).fit_transform(smoothed)


METHODS = {
    "default": embed_with_vae,
    "Dhaka": embed_with_paper_preset,
    "PCA": embed_with_pca,
    "NMF": embed_with_nmf,
    "t-SNE": embed_with_tsne,
    "UMAP": embed_with_umap,
    "autoencoder": embed_with_autoencoder,
    **{
        name: method
        for name, method in (("scVI", embed_with_scvi), ("MAGIC", embed_with_magic))
        if importlib.util.find_spec(name.lower())
    },
}
