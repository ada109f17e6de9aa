"""The origin report of each sample: its call, its candidates, and the genes for and against the first candidate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from oncolatent.analysis.own_samples import SampleAnalysis
from oncolatent.data.samples.tcga import get_display_name, get_tissue_name
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.reports.html import MAX_TABLE_ROWS, Section, render_template

_CANDIDATE_COLUMNS = ("candidate_1", "candidate_2", "candidate_3")
_SHOWN_GENE_COUNT = 10
_MAX_EXPANDED_SAMPLES = 5


@dataclass(frozen=True)
class _Origin:
    """What `templates/origins.html` shows for one sample."""

    sample_name: str
    prediction: Mapping[Any, Any]
    candidates: dict[str, float]
    """The probability of each candidate, by display name."""
    genes: dict[str, list[tuple[str, str]]]
    """The pairs of gene and expression ("high" or "low"), by direction ("for" or "against")."""


def build_origin_section(result: SampleAnalysis, normal_tissues: Collection[str] = ()) -> Section:
    """Return the origin reports of the first MAX_TABLE_ROWS samples. The model knows `normal_tissues`."""
    predictions, explanations = result.predictions.head(MAX_TABLE_ROWS), result.explanations
    explanations = explanations[
        explanations["sample"].isin(predictions.index) & (explanations["rank"] <= _SHOWN_GENE_COUNT)
    ]
    genes: dict[str, dict[str, list[tuple[str, str]]]] = {
        name: {"for": [], "against": []} for name in predictions.index
    }
    for name, direction, gene, expression in explanations[["sample", "direction", "gene", "expression"]].to_numpy():
        genes[name][direction].append((gene, expression))
    origins = [
        _Origin(str(name), prediction, _collect_candidates(prediction, normal_tissues), genes[str(name)])
        for name, prediction in predictions.to_dict("index").items()
    ]
    text = (
        "Select a sample to see its candidates and genes. An arrow shows whether a gene is above (↑) or below (↓) its "
        "typical level in the training samples."
    )
    if (predictions["status"] == "normal").any():
        text += " A biopsy that contains little tumor can be called normal."
    if len(result.predictions) > len(origins):
        text += f" These are the first {len(origins):,} samples; predictions.tsv and explanations.tsv have all."
    markup = render_template(
        "origins.html",
        origins=origins,
        unknown=UNKNOWN,
        is_expanded=len(origins) <= _MAX_EXPANDED_SAMPLES,
        format_percent=format_percent,
    )
    return Section("Origin of each sample", text, markup=markup)


def format_percent(fraction: float) -> str:
    """Format a probability, without rounding it to certainty. NaN gives empty text."""
    if pd.isna(fraction):
        return ""
    return ">99%" if fraction >= 0.995 else "<1%" if fraction < 0.005 else f"{fraction:.0%}"


def _collect_candidates(prediction: Mapping[Any, Any], normal_tissues: Collection[str]) -> dict[str, float]:
    """Name a normal sample's candidates by their tissue, which merges cohorts such as the three of the kidney."""
    candidates: dict[str, float] = {}
    for column in _CANDIDATE_COLUMNS:
        if cohort := prediction[column]:
            name = get_display_name(cohort, prediction["status"])
            label = name if prediction["status"] == "normal" or name == cohort else f"{name} ({cohort})"
            if prediction["status"] == UNKNOWN and (tissue := get_tissue_name(cohort)) in normal_tissues:
                label += f" or normal {tissue}"
            candidates[label] = candidates.get(label, 0) + prediction[f"{column}_probability"]
    return candidates
