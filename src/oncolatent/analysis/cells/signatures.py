"""Per-cell scores of gene signatures, and their correlation with an embedding."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from oncolatent.analysis.cells.markers import compute_spearman
from oncolatent.analysis.cells.normalized_expression import NormalizedExpression
from oncolatent.analysis.sampling import subsample_indices
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.errors import InputError, format_names

MAX_SIGNATURES = 200
_MIN_SIGNATURE_GENES = 2
_MAX_EXPRESSION_BINS = 25
_MIN_GENES_PER_BIN = 100
_MAX_CORRELATION_CELLS = 30_000
_FOLD_COUNT = 5


def match_signature_genes(signatures: Mapping[str, Sequence[str]], var: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the column indices of each signature's genes, matched by any type of identifier in `var`."""
    if len(signatures) > MAX_SIGNATURES:
        raise InputError(
            f"There are {len(signatures):,} signatures, which exceeds the limit of {MAX_SIGNATURES}. Select a subset."
        )
    gene_names = list(dict.fromkeys(gene for genes in signatures.values() for gene in genes))
    column_indices = GeneIndex(gene_names, {}).match(var).column_indices
    column_by_gene = dict(zip(gene_names, column_indices.tolist(), strict=True))
    signature_columns = {
        name: np.array(sorted({column_by_gene[gene] for gene in genes} - {-1})) for name, genes in signatures.items()
    }
    if not any(len(columns) >= _MIN_SIGNATURE_GENES for columns in signature_columns.values()):
        raise InputError(
            f"No signature has at least {_MIN_SIGNATURE_GENES} of the data's genes. The signatures' genes are "
            f"{format_names(gene_names, 3)}, and the data's are {format_names(var.index, 3)}. "
            "Provide a gene table (--gene-table, or gene_table=) that maps between these identifiers."
        )
    return signature_columns


def score_signatures(
    expression: NormalizedExpression, gene_means: np.ndarray, signature_columns: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Return cells × signatures: the mean of a signature's genes minus the mean of expression-matched control genes.

    The control genes remove the effect of a cell's library size. Signatures with too few genes are omitted.
    """
    gene_count = len(gene_means)
    bin_count = int(np.clip(gene_count // _MIN_GENES_PER_BIN, 1, _MAX_EXPRESSION_BINS))
    gene_bins = np.argsort(np.argsort(gene_means, kind="stable")) * bin_count // gene_count
    scorable = {name: columns for name, columns in signature_columns.items() if len(columns) >= _MIN_SIGNATURE_GENES}
    weights = np.zeros((gene_count, len(scorable)), dtype=np.float32)
    for signature_index, columns in enumerate(scorable.values()):
        is_member = np.isin(np.arange(gene_count), columns)
        member_counts = np.bincount(gene_bins[is_member], minlength=bin_count)
        control_counts = np.bincount(gene_bins[~is_member], minlength=bin_count)
        control_weights = (member_counts / np.maximum(control_counts, 1))[gene_bins]
        weights[:, signature_index] = np.where(is_member, 1, -control_weights) / len(columns)
    scores = np.concatenate([chunk @ weights for _, chunk in expression])
    return pd.DataFrame(scores, expression.data.obs_names, list(scorable))


def summarize_signatures(
    signatures: Mapping[str, Sequence[str]],
    signature_columns: Mapping[str, np.ndarray],
    latent: pd.DataFrame,
    scores: pd.DataFrame,
) -> pd.DataFrame:
    """Return each signature's numbers of listed and matched genes, and its correlations with the embedding."""
    gene_counts = {
        "genes": {name: len(genes) for name, genes in signatures.items()},
        "found": {name: len(columns) for name, columns in signature_columns.items()},
    }
    rows = subsample_indices(np.arange(len(latent)), _MAX_CORRELATION_CELLS)
    table = pd.DataFrame(gene_counts).join(correlate_with_embedding(latent.iloc[rows], scores.iloc[rows]))
    return table.sort_values("embedding", ascending=False).rename_axis("signature")


def correlate_with_embedding(latent: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the Spearman correlation of each column of `scores` with each latent dimension.

    The column `embedding` is the correlation with a cross-validated linear prediction from all dimensions.
    """
    score_values = scores.to_numpy()
    table = pd.DataFrame(
        {dimension: compute_spearman(score_values, latent[dimension].to_numpy()) for dimension in latent},
        scores.columns,
    )
    table.insert(0, "embedding", np.nan)
    if len(latent) >= 2 * _FOLD_COUNT:
        folds = KFold(_FOLD_COUNT, shuffle=True, random_state=0)
        predictions = cross_val_predict(LinearRegression(), latent.to_numpy(), score_values, cv=folds)
        table["embedding"] = [
            float(compute_spearman(predicted, observed))
            for predicted, observed in zip(predictions.T, score_values.T, strict=True)
        ]
    return table
