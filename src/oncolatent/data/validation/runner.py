"""Runs the expectation suites on a matrix, and determines which samples to exclude and whether to stop."""

import html
from dataclasses import dataclass

import great_expectations as gx
import pandas as pd
from anndata import AnnData
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.data_context.types.base import ProgressBarsConfig

from oncolatent.data.matrix_checks import check_shape
from oncolatent.data.units import Units, infer_units
from oncolatent.data.validation import drift, suites
from oncolatent.data.validation.summary_tables import summarize_matrix
from oncolatent.errors import InputError, format_names

_EXCLUDING_ACTIONS: tuple[suites.Action, ...] = ("exclude_invalid", "exclude_redundant")
# The key of a rule's description in the `meta` of its expectation, and therefore in a run's stored results.
_DESCRIPTION_KEY = "fault"


@dataclass(frozen=True)
class RuleResult:
    """The outcome of one rule on one summary table."""

    table_name: str
    rule: suites.Rule
    passed: bool
    failing_rows: list[str]
    """The names of the samples, genes or cohorts that failed."""


@dataclass(frozen=True)
class ValidationResult:
    """The outcome of all suites on one matrix."""

    kind: suites.DataKind
    shape: tuple[int, int]
    rule_results: list[RuleResult]
    suite_results: dict[str, ExpectationSuiteValidationResult]
    """The Great Expectations result for each summary table."""
    profile: drift.DriftProfile | None
    """The baseline for the next release's drift check. None unless the data is bulk and passed the other checks."""

    @property
    def excluded_samples(self) -> dict[str, str]:
        """Each sample that must not be used, with the reasons."""
        return _collect_exclusion_reasons(self.rule_results, _EXCLUDING_ACTIONS)

    @property
    def failures(self) -> list[str]:
        """A description of each failed rule that stops the run."""
        return [_describe_failure(result) for result in _select_failed(self.rule_results, "stop")]

    def raise_if_failed(self) -> None:
        """Raise InputError if any rule stops the run."""
        if not (messages := self.failures):
            return
        # Invalid samples explain a failed release count. After invalid values, they would only obscure the cause.
        if all(result.table_name == "release" for result in _select_failed(self.rule_results, "stop")):
            messages += [_describe_failure(result) for result in _select_failed(self.rule_results, "exclude_invalid")]
        raise InputError(f"The {self.kind} data failed validation: {'; '.join(messages)}.")


def validate_data(
    data: AnnData, kind: str | None = None, previous: drift.DriftProfile | None = None
) -> ValidationResult:
    """Run the suites for `kind` ("bulk" or "cells") on `data`, and check bulk data for drift from `previous`.

    `kind` defaults to "bulk" if `data` has cohort labels, and to "cells" otherwise.
    """
    check_shape(data)
    units = infer_units(data)
    data_kind = _resolve_kind(kind or ("bulk" if "cohort" in data.obs else "cells"), units)
    tables = summarize_matrix(data, units)
    runner = _SuiteRunner(data_kind)
    sample_rules = suites.build_value_rules(units) + suites.build_sample_rules(data_kind, units, tables.samples)
    runner.run("samples", tables.samples, sample_rules)
    runner.run("genes", tables.genes, suites.build_value_rules(units))

    is_usable = ~data.obs_names.isin(list(_collect_exclusion_reasons(runner.rule_results, _EXCLUDING_ACTIONS)))
    invalid_count = len(_collect_exclusion_reasons(runner.rule_results, ("exclude_invalid",)))
    counts = {
        "samples": is_usable.sum(),
        "genes": data.n_vars,
        "cohorts": tables.samples["cohort"][is_usable].nunique(),
        "faulty_share": invalid_count / data.n_obs,
    }
    runner.run("release", pd.DataFrame([counts], index=["release"]), suites.build_release_rules(data_kind))

    profile = None
    if data_kind == "bulk" and not _select_failed(runner.rule_results, "stop"):
        profile = drift.build_profile(data, units, is_usable)
        if previous and drift.has_common_samples(profile, previous):
            drift_tables = {
                "losses": drift.compute_lost_fractions(profile, previous),
                "cohorts": drift.compute_cohort_shifts(profile, previous),
            }
            for table_name, rules in suites.build_drift_rules().items():
                runner.run(table_name, drift_tables[table_name], rules)
    return ValidationResult(data_kind, data.shape, runner.rule_results, runner.suite_results, profile)


def _resolve_kind(requested_kind: str, units: Units) -> suites.DataKind:
    if requested_kind == "cells":
        return "copy-number" if units.name == "copy-number" else "cells"
    if requested_kind != "bulk":
        raise InputError(f"Unknown kind of data {requested_kind!r}. Choose 'bulk' or 'cells'.")
    if not units.is_abundance:
        raise InputError(f"Bulk data must be counts, TPM or FPKM (or their log2), not {units.name!r} values.")
    return "bulk"


class _SuiteRunner:
    """Runs suites in an in-memory Great Expectations context and accumulates their results."""

    def __init__(self, kind: suites.DataKind) -> None:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        self._data_source = context.data_sources.add_pandas(kind)
        self.rule_results: list[RuleResult] = []
        self.suite_results: dict[str, ExpectationSuiteValidationResult] = {}

    def run(self, table_name: str, table: pd.DataFrame, rules: list[suites.Rule]) -> None:
        """Validate `table` against `rules`. An empty table is skipped."""
        if table.empty:
            return
        # Data Docs insert row names into their HTML unescaped, and expand `$` as a template placeholder.
        escaped_names = [html.escape(name).replace("$", "&#36;") for name in table.index]
        asset = self._data_source.add_dataframe_asset(table_name)
        batch = asset.add_batch_definition_whole_dataframe("whole").get_batch(
            {"dataframe": table.reset_index(drop=True).assign(name=escaped_names)}
        )
        suite = gx.ExpectationSuite(f"{self._data_source.name} {table_name}")
        for rule in rules:
            suite.add_expectation(rule.expectation.copy(update={"meta": {_DESCRIPTION_KEY: rule.description}}))
        suite_result = batch.validate(
            suite, result_format={"result_format": "COMPLETE", "unexpected_index_column_names": ["name"]}
        )
        self.suite_results[table_name] = suite_result

        outcomes = {
            outcome.expectation_config.meta[_DESCRIPTION_KEY]: outcome
            for outcome in suite_result.results
            if outcome.expectation_config
        }
        original_names = dict(zip(escaped_names, table.index, strict=True))
        for rule in rules:
            outcome = outcomes[rule.description]
            failing_rows = [original_names[row["name"]] for row in outcome.result["unexpected_index_list"]]
            if len(failing_rows) != outcome.result["unexpected_count"]:
                raise RuntimeError(f"Great Expectations truncated the list of rows with {rule.description}.")
            self.rule_results.append(RuleResult(table_name, rule, bool(outcome.success), failing_rows))


def _select_failed(results: list[RuleResult], action: suites.Action) -> list[RuleResult]:
    return [result for result in results if not result.passed and result.rule.action == action]


def _collect_exclusion_reasons(results: list[RuleResult], actions: tuple[suites.Action, ...]) -> dict[str, str]:
    """Return each sample that failed a rule with one of `actions`, with the descriptions of those rules."""
    reasons: dict[str, list[str]] = {}
    for result in results:
        if result.rule.action in actions:
            for sample_name in result.failing_rows:
                reasons.setdefault(sample_name, []).append(result.rule.description)
    return {sample_name: "; ".join(descriptions) for sample_name, descriptions in reasons.items()}


def _describe_failure(result: RuleResult) -> str:
    if result.table_name == "release":
        return result.rule.description
    # The rows of "losses" are themselves named "samples" and "genes".
    row_type = "" if result.table_name == "losses" else f"{result.table_name} "
    return f"{result.rule.description} in {row_type}{format_names(result.failing_rows)}"
