import re

import numpy as np
import pandas as pd

from oncolatent.analysis.own_samples import SampleAnalysis
from oncolatent.reports.origins import build_origin_section

METASTASIS = {
    "cohort": "COAD",
    "cohort_name": "Colon adenocarcinoma",
    "cohort_probability": 0.9,
    "unknown_reason": "",
    "status": "tumor",
    "status_probability": 0.999,
    "host_tissue": "liver",
    "host_fraction": 0.42,
    "coverage": 1,
    "candidate_1": "COAD",
    "candidate_2": "STAD",
    "candidate_3": "",
    "candidate_1_probability": 0.9,
    "candidate_2_probability": 0.07,
    "candidate_3_probability": np.nan,
}


def render_text(sample_count=1, **fields):
    """Return the section's text, with one space between its elements."""
    predictions = pd.DataFrame([METASTASIS | fields] * sample_count).rename(index="s{}".format)
    explanations = pd.DataFrame(
        [["s0", "for", 1, "CDX2", "high"], ["s0", "for", 11, "HIDDEN", "high"], ["s0", "against", 1, "<b>", "low"]],
        columns=["sample", "direction", "rank", "gene", "expression"],
    )
    section = build_origin_section(SampleAnalysis(predictions, explanations, 5, None), ["stomach"])
    return " ".join([section.text, *re.sub("<.*?>", " ", section.markup).split()])


def test_origin_has_named_candidates_genes_and_host_tissue():
    text = render_text()
    assert "s0 Colon adenocarcinoma 90% liver, about 42%" in text
    assert "Candidates Colon adenocarcinoma (COAD) 90% Stomach adenocarcinoma (STAD) 7% Another type 3% Status" in text
    assert text.endswith("for Colon adenocarcinoma (COAD) CDX2 ↑ Genes against Colon adenocarcinoma (COAD) &lt;b&gt; ↓")


def test_normal_kidney_is_not_shown_as_a_cancer():
    kidney_cohorts = {"cohort": "KIRC", "candidate_1": "KIRC", "candidate_2": "KICH"}
    text = render_text(cohort_name="Normal kidney", status="normal", host_tissue="", **kidney_cohorts)
    assert "Candidates Normal kidney 97% Another type 3% Status: normal" in text
    assert not re.search("KIRC|KICH|carcinoma", text)


def test_unknown_sample_has_its_reason_and_no_call():
    text = render_text(cohort="unknown", cohort_name="Unknown", cohort_probability=np.nan, unknown_reason="No match.")
    assert "s0 Unknown liver, about 42% No match. Closest types, none of them a call" in text


def test_candidate_of_unknown_status_can_be_a_normal_tissue():
    assert "(COAD) 90% Stomach adenocarcinoma (STAD) or normal stomach 7%" in render_text(status="unknown")


def test_section_is_bounded():
    text = render_text(sample_count=1_001)
    assert "first 1,000 samples" in text and " s999 " in text and " s1000 " not in text
