"""The gate's policy: its thresholds, and the verdict that follows from a comparison."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from oncolatent.errors import format_names

if TYPE_CHECKING:
    from oncolatent.analysis.evaluation.comparison import Comparison, PairedScore
    from oncolatent.analysis.evaluation.disagreement import Disagreement

type Verdict = Literal["promoted", "held", "rejected", "superseded", "rolled back"]

type GateMetrics = dict[str, dict[str, float]]
"""For each metric, its values under these stored keys:

- "alone": the challenger's mean on all of its cohorts, and "floor": the minimum for that mean, if there is one.
- "challenger" and "champion": the means on the samples that both can score, and "noise": the tolerated difference.
- The same three with the prefix "champion_data/", on the champion's held-out samples; "best/", against the best
  earlier champion; and "best/champion_data/", on that one's held-out samples.
"""

type EarlierComparisons = Mapping[str, tuple[str, Comparison]]
"""For each metric in which an earlier champion was better than the current one, its version and its comparison."""

MIN_SCORES = {"cohort_accuracy": 0.7, "reconstruction": 0.0, "identity": 0.5, "neighbourhood": 0.1}
"""A metric without an entry has no minimum."""

MARGINS = {
    "cohort_accuracy": 0.005,
    "status_accuracy": 0.005,
    "reconstruction": 0.01,
    "arrival": 0.01,
    # This metric is highest for an undertrained network, so a better one may score lower.
    "identity": 0.1,
    "neighbourhood": 0.03,
}
"""The variation between two trainings on the same data, which more held-out samples do not reduce. The default is 0."""

PASSED_REASON_PREFIX = "it meets the minimum scores, and "
"""A stored marker of the versions that passed the gate, even if `--hold` delayed their promotion."""

# A latent space of fixed size represents each population slightly worse when there are more of them. These margins are
# multiplied by the fraction of the challenger's cohorts that are new or, without cohorts, of its samples that are.
_GROWTH_MARGINS = {"reconstruction": 0.05, "neighbourhood": 0.1}
_TOLERATED_STANDARD_ERRORS = 2.5
# With few samples, the standard error would excuse any loss.
_MAX_SAMPLING_TOLERANCE = 0.1
_MIN_COVERED_FRACTION = 0.75
_MAX_LISTED_DISAGREEMENTS = 5


@dataclass(frozen=True)
class Assessment:
    """A comparison, checked against the thresholds."""

    metrics: GateMetrics
    failures: list[str]
    """One sentence for each reason to reject the challenger."""
    incomparability_reason: str
    """Why the metrics cannot show that the challenger may replace the champion, or an empty string."""
    has_data_conflict: bool = False
    """Whether the new data is unrelated to the champion's, contradicts it, or is unreadable to the champion."""


@dataclass
class _LossCheck:
    """Accumulates the metrics and findings of paired scores."""

    metrics: GateMetrics
    new_data_losses: list[str] = field(default_factory=list)
    champion_data_losses: list[str] = field(default_factory=list)
    uncertain_losses: list[str] = field(default_factory=list)

    def check_metric(self, name: str, comparison: Comparison, owner: str, key_prefix: str = "") -> None:
        """Check the metric `name` on both models' held-out samples. `owner` names the champion in sentences."""
        for scores, data_prefix, location, losses in (
            (comparison.paired_scores, "", "", self.new_data_losses),
            (comparison.champion_data_scores, "champion_data/", f" on {owner} own data", self.champion_data_losses),
        ):
            if not (score := scores.get(name)):
                continue
            tolerance, loss = _compute_tolerance(name, score, comparison), score.champion_mean - score.challenger_mean
            values = {"challenger": score.challenger_mean, "champion": score.champion_mean, "noise": tolerance}
            self.metrics.setdefault(name, {}).update({key_prefix + data_prefix + key: values[key] for key in values})
            description = f"{name} {score.challenger_mean:.3f}{location} is below {owner} {score.champion_mean:.3f}"
            if loss > tolerance:
                losses.append(f"{description} by more than the tolerance ({tolerance:.3f})")
            elif loss > _compute_margin(name, comparison) + _MAX_SAMPLING_TOLERANCE:
                self.uncertain_losses.append(f"{description}, on too few samples to attribute that to chance")


def assess_comparison(comparison: Comparison, earlier_comparisons: EarlierComparisons | None = None) -> Assessment:
    """Apply the minimum scores and the margins to `comparison`, and to those with the best earlier champions."""
    metrics: GateMetrics = {name: {"alone": mean} for name, mean in comparison.challenger_means.items()}
    failures = []
    for name, mean in comparison.challenger_means.items():
        if name in MIN_SCORES:
            metrics[name]["floor"] = MIN_SCORES[name]
            if mean < MIN_SCORES[name]:
                failures.append(f"{name} {mean:.3f} is below the minimum of {MIN_SCORES[name]:g}")

    check, hold_reasons = _LossCheck(metrics), _describe_incomparability(comparison, "the champion")
    for name in comparison.paired_scores:
        check.check_metric(name, comparison, "the champion's")
    for name, (version, earlier) in (earlier_comparisons or {}).items():
        check.check_metric(name, earlier, f"version {version}'s", "best/")
        if not hold_reasons:
            hold_reasons = _describe_incomparability(earlier, f"the earlier champion, version {version},")

    if conflicts := _describe_data_conflicts(comparison):
        # Either release may be the wrong one, so no score shows which model is better.
        hold_reasons = conflicts + hold_reasons + check.new_data_losses + check.champion_data_losses
    elif check.champion_data_losses and _has_clear_gain(comparison):
        failures += check.new_data_losses
        hold_reasons += [f"it is better only on the new data: {'; '.join(check.champion_data_losses)}"]
    else:
        failures += check.new_data_losses + check.champion_data_losses
    hold_reasons += _describe_disagreements("it", comparison.challenger_disagreements, "held-out")
    has_data_conflict = bool(conflicts or comparison.champion_error)
    return Assessment(metrics, failures, "; ".join(hold_reasons + check.uncertain_losses), has_data_conflict)


def choose_verdict(assessment: Assessment, champion_version: str | None, hold: bool = False) -> tuple[Verdict, str]:
    """Return the verdict and its reason. `champion_version` is None if no champion took part in the comparison."""
    if assessment.failures:
        return "rejected", "; ".join(filter(None, [*assessment.failures, assessment.incomparability_reason]))
    if assessment.incomparability_reason:
        return "held", f"it meets the minimum scores, but {assessment.incomparability_reason}"
    if champion_version:
        reason = f"{PASSED_REASON_PREFIX}is not worse than version {champion_version}"
    else:
        reason = f"{PASSED_REASON_PREFIX}there is no champion for its type of data"
    return "held" if hold else "promoted", reason


def _compute_margin(metric_name: str, comparison: Comparison) -> float:
    cohort_count = comparison.challenger_cohort_count
    growth = len(comparison.new_cohorts) / cohort_count if cohort_count else comparison.novel_fraction
    return MARGINS.get(metric_name, 0.0) + _GROWTH_MARGINS.get(metric_name, 0.0) * growth


def _compute_tolerance(metric_name: str, score: PairedScore, comparison: Comparison) -> float:
    return _compute_margin(metric_name, comparison) + _TOLERATED_STANDARD_ERRORS * score.standard_error


def _has_clear_gain(comparison: Comparison) -> bool:
    return any(
        score.challenger_mean - score.champion_mean > _compute_tolerance(name, score, comparison)
        for name, score in comparison.paired_scores.items()
    )


def _describe_incomparability(comparison: Comparison, champion: str) -> list[str]:
    if comparison.champion_error:
        return [f"{champion} cannot be scored on this data ({comparison.champion_error.rstrip('.')})"]
    if comparison.lost_cohorts:
        return [f"it lacks the champion's {format_names(comparison.lost_cohorts)}"]
    if comparison.challenger_error:
        return [f"it cannot be scored on the data that {champion} has ({comparison.challenger_error.rstrip('.')})"]
    return []


def _describe_data_conflicts(comparison: Comparison) -> list[str]:
    """Return the evidence that the new data is unrelated to the champion's, or contradicts it."""
    conflicts = []
    if comparison.covered_fraction < _MIN_COVERED_FRACTION:
        conflicts.append(
            f"only {comparison.covered_fraction:.0%} of the champion's samples resemble any of the new data "
            f"(minimum {_MIN_COVERED_FRACTION:.0%}; use --family for an unrelated dataset)"
        )
    conflicts += _describe_disagreements("the champion", comparison.champion_disagreements, "new")
    for name, score in comparison.paired_scores.items():
        own_score = comparison.champion_data_scores.get(name)
        # A champion that `promote --force` installed can be below a minimum on any data, which is no conflict.
        is_valid_on_own_data = (
            own_score.champion_mean >= MIN_SCORES.get(name, 0) if own_score else name == "cohort_accuracy"
        )
        if name in MIN_SCORES and score.champion_mean < MIN_SCORES[name] and is_valid_on_own_data:
            conflicts.append(
                f"the champion's {name} on the new data, {score.champion_mean:.3f}, "
                f"is below the minimum of {MIN_SCORES[name]:g}"
            )
    return conflicts


def _describe_disagreements(subject: str, disagreements: Sequence[Disagreement], adjective: str) -> list[str]:
    descriptions = []
    for disagreement in disagreements[:_MAX_LISTED_DISAGREEMENTS]:
        ((prediction, count),) = Counter(disagreement.predictions.values()).most_common(1)
        descriptions.append(
            f"{subject} contradicts {len(disagreement.predictions)} of the {disagreement.sample_count} {adjective} "
            f"samples labeled {disagreement.label!r}, and calls {count} of them {prediction!r}"
        )
    return descriptions
