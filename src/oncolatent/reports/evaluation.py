"""The evaluation report of a trained model on held-out samples."""

from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData

from oncolatent.analysis.evaluation.dispatch import evaluate_model
from oncolatent.models.base import Model
from oncolatent.models.kinds import get_model_kind
from oncolatent.reports.figures import plot_loss_curves
from oncolatent.reports.html import Section, write_page


def evaluate_and_report(
    model: Model,
    train: AnnData,
    test: AnnData,
    folder: Path,
    covariates: pd.DataFrame | None = None,
    full: bool = False,
) -> dict[str, float]:
    """Evaluate a model on held-out samples, and write the report.

    Parameters
    ----------
    model
        A trained model of any kind.
    train
        The training samples, on which baselines and neighbor indexes are fitted.
    test
        The held-out samples.
    folder
        The output directory for `report.html` and `figures/`. It is created if it does not exist.
    covariates
        Covariates, indexed by sample, to regress on the embedding. UFDN only.
    full
        Whether to add the paper's classifiers and UMAPs, and to interpolate more samples. UFDN only.

    Returns
    -------
    dict[str, float]
        The metrics by name.

    Raises
    ------
    InputError
        If the samples are invalid for the model, or no held-out sample belongs to one of a UFDN's cohorts.
    """
    metadata = model.metadata
    evaluation = evaluate_model(model, train, test, covariates, full)
    metrics: dict[str, float] = evaluation.metrics
    build_sections = get_model_kind(metadata.kind).load_hook("report_builder")
    sections = list(build_sections(model, evaluation))
    # A model that is fitted in closed form has no loss curves.
    if metadata.losses.keys() - {"step"}:
        sections.append(Section("Training", figures={"losses": partial(plot_loss_curves, metadata.losses)}))
    analysis = f"The model was evaluated on {metrics['test_samples']:,.0f} held-out samples."
    sections.append(Section("Methods", model.describe_method(analysis)))
    write_page(folder, f"{metadata.kind.upper()} on held-out samples", sections, metadata.simulated)
    return metrics
