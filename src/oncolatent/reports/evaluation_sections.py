"""The model-specific sections of the evaluation report: the `report_builder` hooks of `models.kinds`."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from oncolatent.reports import figures
from oncolatent.reports.html import Section

if TYPE_CHECKING:
    from oncolatent.analysis.evaluation.embedding import EmbeddingEvaluation
    from oncolatent.analysis.evaluation.translation_metrics import TranslationScores
    from oncolatent.analysis.evaluation.ufdn import UfdnEvaluation
    from oncolatent.models.base import Model

_METHOD_LABELS = {
    "ufdn": "UFDN",
    "decoder": "UFDN without the residual",
    "shift": "baseline: shift of each gene's mean and SD",
    "rotation": "baseline: shift and rotation of ten principal components",
}


def build_embedding_sections(model: Model, evaluation: EmbeddingEvaluation) -> list[Section]:
    """Return the sections for any model: neighbor preservation compared with PCA, and a plot of the embedding."""
    metrics = evaluation.metrics
    rows = [
        [method, metrics[f"{prefix}neighbour_recall"], metrics[f"{prefix}neighbour_r2"]]
        for method, prefix in ((model.metadata.kind.upper(), ""), ("PCA", "pca/"))
    ]
    neighbor_section = Section(
        "Nearest neighbors, compared with PCA",
        "Each held-out cell or sample is matched to its ten nearest training neighbors in the embedding. Recall is the "
        "fraction of these that are also its nearest neighbors on all of the model's genes. R² is the fraction of the "
        "variance in its expression that their mean explains.",
        pd.DataFrame(rows, columns=["method", "recall", "r2"]),
    )
    return [neighbor_section, _build_pca_section(evaluation.latent, evaluation.cohorts)]


def build_ufdn_sections(model: Model, evaluation: UfdnEvaluation) -> list[Section]:
    """Return the sections for a UFDN: classification, interpolation, the embedding and covariates."""
    sections = [_build_classification_section(evaluation)]
    if evaluation.translations:
        sections += _build_interpolation_sections(evaluation.translations, evaluation.metrics)
    if evaluation.umaps:
        sections.append(
            Section(
                "UMAP (the paper's Figure 3)",
                "The less the cohorts separate in the embedding, the less cohort information it contains.",
                figures={"umap": partial(figures.plot_scatter_panels, evaluation.umaps, evaluation.cohorts)},
            )
        )
    else:
        sections.append(_build_pca_section(evaluation.latent, evaluation.cohorts))
    if evaluation.covariates is not None:
        validation_scheme = "fitted on training patients and scored on held-out patients"
        sections.append(build_covariate_section(evaluation.covariates, validation_scheme))
    return sections


def build_covariate_section(scores: pd.DataFrame, validation_scheme: str) -> Section:
    """Return the section on covariate `scores`. `validation_scheme` says how the regression was fitted and scored."""
    if scores.empty:
        return Section("Covariates", "No cohort has enough tumors with covariate values to fit a regression.")
    text = (
        "The fraction of each covariate's variance among a cohort's tumors that a ridge regression on the embedding "
        f"explains (R²), {validation_scheme}."
    )
    return Section("Covariates", text, scores)


def _build_classification_section(evaluation: UfdnEvaluation) -> Section:
    metrics = evaluation.metrics
    text = (
        f"{metrics['unknown_share']:.1%} of the samples were classified as unknown, which counts as an error. The mean "
        f"calibration error of the cohort probability is {metrics['calibration_error']:.3f}."
    )
    if not evaluation.umaps:
        text += " Use --full-report to include the paper's classifiers."
    return Section(
        "Classification (the paper's Table 1)",
        text,
        evaluation.classifier_scores.reset_index(),
        {"confusion": partial(figures.plot_confusion_matrix, evaluation.confusion_matrix)},
    )


def _build_interpolation_sections(scores: TranslationScores, metrics: dict[str, float]) -> list[Section]:
    ufdn_pair_scores = scores.pairs[scores.pairs["method"] == "ufdn"]
    return [
        Section(
            "Interpolation, compared with two linear baselines",
            f"Means over all pairs of source and target, with up to {scores.samples_per_source} tumors per source. "
            "Arrival: the fraction of the 20 nearest training samples that belong to the target. Identity: the "
            "correlation between a sample's deviations from its group mean before and after interpolation. Shape: the "
            "correlation of the per-gene standard deviations (SD) with those of the real target. Spread: the total SD, "
            "relative to the real target. Programs: the fraction of variance on the target's first ten principal "
            f"components, relative to the real target. The network reconstructs {metrics['reconstruction']:.1%} of the "
            "within-cohort variance, and a random forest predicts the cohort from the embedding for "
            f"{metrics['leak']:.1%} of the samples.",
            scores.summary.rename(_METHOD_LABELS).reset_index(),
        ),
        Section(
            "Arrival (the paper's Figure 4)",
            "A target with fewer than k training samples cannot reach 1.",
            figures={"arrival": partial(figures.plot_arrival_heatmaps, ufdn_pair_scores)},
        ),
    ]


def _build_pca_section(latent: pd.DataFrame, cohorts: pd.Series) -> Section:
    points_by_title = {"first two principal components": figures.project_to_2d(latent)}
    return Section("Embedding", figures={"embedding": partial(figures.plot_scatter_panels, points_by_title, cohorts)})
