import pytest

import oncolatent
from oncolatent.analysis.evaluation.comparison import Comparison, PairedScore, compare_models
from oncolatent.lifecycle.promotion.policy import MARGINS, Assessment, assess_comparison, choose_verdict


@pytest.fixture(scope="module")
def smaller_ufdn(training_samples):
    """A UFDN of two cohorts, at other indices than in `ufdn`, and of fewer genes with other identifiers."""
    data = training_samples[(training_samples.obs["cohort"] != "GBM").to_numpy(), 50:].copy()
    data.var = data.var.set_index("ensembl")[[]]
    return oncolatent.train_ufdn(data, steps=100)


def assess_models(challenger, champion, train, held_out):
    return assess_comparison(compare_models(challenger, champion, train, held_out))


def test_model_equals_itself_and_another_seed_is_within_tolerance(ufdn, training_samples, held_out):
    metrics = assess_models(ufdn, ufdn, training_samples, held_out).metrics
    assert metrics.keys() == MARGINS.keys() - {"neighbourhood"}
    assert all(values["challenger"] == values["champion"] == values["alone"] for values in metrics.values())
    reseeded_ufdn = oncolatent.train_ufdn(training_samples, seed=1, steps=250)
    for challenger, champion in ((ufdn, reseeded_ufdn), (reseeded_ufdn, ufdn)):
        assert not assess_models(challenger, champion, training_samples, held_out).failures


def test_swapped_labels_fail_minimum_score_and_comparison(ufdn, training_samples, held_out):
    mislabeled = training_samples.copy()
    mislabeled.obs["cohort"] = mislabeled.obs["cohort"].replace({"GBM": "SKCM", "SKCM": "GBM"})
    assessment = assess_models(oncolatent.train_ufdn(mislabeled, steps=5), ufdn, training_samples, held_out)
    assert "is below the minimum of 0.7" in assessment.failures[0]
    assert assessment.metrics["cohort_accuracy"]["champion"] == 1
    assert any("arrival" in failure and "by more than the tolerance" in failure for failure in assessment.failures)


def test_challenger_with_new_cohorts_and_genes_passes(ufdn, smaller_ufdn, training_samples, held_out):
    comparison = compare_models(ufdn, smaller_ufdn, training_samples, held_out)
    assert (comparison.challenger_cohort_count, comparison.new_cohorts, comparison.lost_cohorts) == (3, ("GBM",), ())
    assert comparison.sample_count == (held_out.obs["cohort"] != "GBM").sum()
    accuracy = comparison.paired_scores["cohort_accuracy"]
    assert accuracy.champion_mean == accuracy.challenger_mean == 1
    assessment = assess_comparison(comparison)
    assert (assessment.failures, assessment.incomparability_reason) == ([], "")


def test_lost_cohort_and_unscorable_champion_are_incomparable(ufdn, smaller_ufdn, training_samples, held_out):
    assessment = assess_models(smaller_ufdn, ufdn, training_samples, held_out)
    assert assessment.incomparability_reason == "it lacks the champion's 'GBM'"
    train, test = (data[:, 90:].copy() for data in (training_samples, held_out))
    assessment = assess_models(smaller_ufdn, ufdn, train, test)
    assert "310 of the model's 400 genes" in assessment.incomparability_reason and assessment.has_data_conflict


def test_embedding_near_random_baseline_fails_minimum_score():
    assert assess_comparison(Comparison(10, {"neighbourhood": 0.09})).failures


def test_tolerance_adds_margin_new_cohort_margin_and_standard_errors():
    scores = dict.fromkeys(("reconstruction", "arrival"), PairedScore(0.5, 0.5, standard_error=0.1))
    comparison = Comparison(10, dict.fromkeys(scores, 0.5), scores, challenger_cohort_count=4, new_cohorts=("GBM",))
    metrics = assess_comparison(comparison).metrics
    assert metrics["reconstruction"]["noise"] == pytest.approx(0.01 + 0.05 / 4 + 0.25)
    assert metrics["arrival"]["noise"] == pytest.approx(0.01 + 0.25)


@pytest.mark.parametrize(("champion_mean", "failure_count"), [(-5.0, 0), (-4.999, 1)])
def test_unlisted_metric_has_no_minimum_and_no_margin(champion_mean, failure_count):
    assessment = assess_comparison(Comparison(10, {"new": -5.0}, {"new": PairedScore(-5.0, champion_mean, 0.0)}))
    assert assessment.metrics == {"new": {"alone": -5.0, "challenger": -5.0, "champion": champion_mean, "noise": 0.0}}
    assert len(assessment.failures) == failure_count


@pytest.mark.parametrize(
    ("failures", "incomparability_reason", "champion_version", "hold", "expected_verdict", "expected_ending"),
    [
        (["first", "second"], "it lacks GBM", "3", True, "rejected", "first; second; it lacks GBM"),
        ([], "it lacks GBM", "3", False, "held", "but it lacks GBM"),
        ([], "", "3", True, "held", "is not worse than version 3"),
        ([], "", "3", False, "promoted", "is not worse than version 3"),
        ([], "", None, False, "promoted", "no champion for its type of data"),
    ],
)
def test_verdict_precedence(
    failures, incomparability_reason, champion_version, hold, expected_verdict, expected_ending
):
    verdict, reason = choose_verdict(Assessment({}, failures, incomparability_reason), champion_version, hold)
    assert verdict == expected_verdict
    assert reason.endswith(expected_ending)


@pytest.mark.parametrize(
    ("new_data_score", "champion_data_score", "expected_verdict", "expected_text"),
    [
        (PairedScore(0.5, 0.5, 0), PairedScore(0.4, 0.5, 0), "rejected", "0.400 on the champion's own data is below"),
        (PairedScore(0.6, 0.5, 0), PairedScore(0.4, 0.5, 0), "held", "it is better only on the new data"),
        (PairedScore(0.5, -0.1, 0), PairedScore(0.5, 0.5, 0), "held", "the champion's reconstruction on the new data"),
        (PairedScore(0.5, -0.1, 0), PairedScore(0.5, -0.1, 0), "promoted", "is not worse"),
        (PairedScore(0.3, 0.5, 0.1), PairedScore(0.5, 0.5, 0), "held", "on too few samples"),
    ],
)
def test_scores_on_both_releases_determine_verdict(
    new_data_score, champion_data_score, expected_verdict, expected_text
):
    scores = {"reconstruction": new_data_score}
    comparison = Comparison(10, {}, scores, champion_data_scores={"reconstruction": champion_data_score})
    verdict, reason = choose_verdict(assess_comparison(comparison), "1")
    assert (verdict, expected_text in reason) == (expected_verdict, True)
