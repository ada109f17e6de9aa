"""The report on a user's samples."""

from functools import partial
from pathlib import Path

import pandas as pd

from oncolatent.analysis.own_samples import MIN_SHIFTED_OFFSET, OUTLIER_ATYPICALITY, SampleAnalysis
from oncolatent.atomic_write import write_atomically
from oncolatent.data.io.write import write_result
from oncolatent.errors import format_names
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.models.ufdn.model import UFDN
from oncolatent.reports.evaluation_sections import build_covariate_section
from oncolatent.reports.figures import plot_sample_map
from oncolatent.reports.html import Section, check_report_directory, list_report_paths, write_page
from oncolatent.reports.origins import build_origin_section

_OUTPUT_PATHS = list_report_paths(
    table_names=("predictions", "explanations", "cohorts", "neighbours", "covariates"), figure_names=("map",)
)
_NO_MAP_STATEMENT = "The map, neighbors and covariates are omitted, which does not affect the calls."
_SUMMARIZED_CALL_COUNT = 4


def check_output_directory(output_directory: Path) -> None:
    """Raise InputError unless `output_directory` is writable and is new, empty or a previous report of this type."""
    check_report_directory(output_directory, _OUTPUT_PATHS)


def write_report(model: UFDN, result: SampleAnalysis, folder: Path) -> None:
    """Write the report, tables and figures of a sample analysis.

    Parameters
    ----------
    model
        The model that produced `result`.
    result
        The return value of `analyze_samples`.
    folder
        The output directory. A previous report in it is replaced atomically.

    Raises
    ------
    InputError
        If `folder` is not writable, or contains files that are not part of a previous report.
    """
    check_output_directory(folder)
    sections = _build_sections(model, result)
    with write_atomically(folder) as temporary_directory:
        write_page(temporary_directory, "Your samples", sections, model.metadata.simulated)
        write_result(result.predictions, temporary_directory / "predictions.tsv")
        write_result(result.explanations.set_index("sample"), temporary_directory / "explanations.tsv")
        write_result(_build_cohort_table(model), temporary_directory / "cohorts.tsv", index_label="cohort")
        if result.neighbors is not None:
            write_result(result.neighbors, temporary_directory / "neighbours.tsv")
        if result.covariates is not None:
            covariates = result.covariates.set_index("covariate")
            write_result(covariates, temporary_directory / "covariates.tsv", index_label="covariate")


def summarize_findings(result: SampleAnalysis) -> list[str]:
    """Return statements on the calls, on the dataset's offset or missing map, and on individual samples."""
    predictions = result.predictions
    is_unknown = predictions["cohort"] == UNKNOWN
    sample_masks = {
        "Unknown, with the reason in each origin report": is_unknown,
        f"Outliers within the dataset ({100 - OUTLIER_ATYPICALITY:.0f}% are expected by chance)": (
            predictions["atypicality_in_dataset"] >= OUTLIER_ATYPICALITY
        ),
    }
    if not result.no_map_reason:
        sample_masks["Classified, but not mapped (see unusable_reason in predictions.tsv)"] = (
            ~is_unknown & predictions["map_x"].isna()
        )
    sample_lists = [
        f"{label}: {format_names(predictions.index[mask])}." for label, mask in sample_masks.items() if mask.any()
    ]
    if result.no_map_reason:
        return [_describe_calls(predictions), *sample_lists, f"{_NO_MAP_STATEMENT} {result.no_map_reason}"]
    return [_describe_calls(predictions), *sample_lists, _describe_offset(result)]


def _describe_calls(predictions: pd.DataFrame) -> str:
    counts = predictions["cohort_name"].value_counts()
    calls = [f"{name}: {count:,}" for name, count in counts.head(_SUMMARIZED_CALL_COUNT).items()]
    if other_count := counts.iloc[_SUMMARIZED_CALL_COUNT:].sum():
        calls.append(f"other calls: {other_count:,}")
    return f"{'; '.join(calls)} (of {_format_sample_count(len(predictions))})."


def _describe_offset(result: SampleAnalysis) -> str:
    if result.offset is None:
        return (
            f"A shift of the whole dataset cannot be estimated from fewer than {result.min_offset_samples} mapped "
            "samples."
        )
    if result.offset >= MIN_SHIFTED_OFFSET:
        return (
            f"The whole dataset is shifted from the training data by {result.offset:.2f} log2 units per gene, as with "
            "another protocol or biopsy site. If some of the samples are known to belong to a training cohort, "
            "--align-to removes the shift from the map and the embedding. It does not change the calls."
        )
    return f"The dataset as a whole is not shifted from the training data ({result.offset:.2f} log2 units per gene)."


def _format_sample_count(sample_count: int) -> str:
    return f"{sample_count:,} sample{'' if sample_count == 1 else 's'}"


def _build_sections(model: UFDN, result: SampleAnalysis) -> list[Section]:
    call_counts = result.predictions["cohort_name"].value_counts().rename_axis("call").reset_index(name="samples")
    _, *findings = summarize_findings(result)
    sections = [
        Section("Summary", table=call_counts, notes=findings),
        build_origin_section(result, model.host_tissues),
        _build_cohort_section(model),
        *_build_map_sections(model, result),
    ]
    if result.covariates is not None:
        sections.append(build_covariate_section(result.covariates, "estimated by five-fold cross-validation"))
    analysis = f"The model was applied to {_format_sample_count(len(result.predictions))}."
    if result.aligned_to:
        analysis += f" They were classified as given, and mapped after removing their offset from {result.aligned_to}."
    return [*sections, Section("Methods", model.describe_method(analysis))]


def _build_cohort_section(model: UFDN) -> Section:
    if model.host_tissues:
        host_note = f"It detects only these host tissues: {', '.join(model.host_tissues)}."
    else:
        host_note = "It does not detect host tissue, so a biopsy of a metastasis can be named after its site."
    return Section(
        "Types that the model can name",
        f"The model knows only these {len(model.cohort_names)} types. A tumor of another type should be unknown, but "
        f"can be called the type that it most resembles. {host_note}",
        notes=[
            "; ".join(name if name == cohort else f"{name} ({cohort})" for cohort, name in model.cohort_names.items())
            + "."
        ],
    )


def _build_cohort_table(model: UFDN) -> pd.DataFrame:
    return pd.Series(model.cohort_names).rename_axis("cohort").to_frame("cohort_name")


def _build_map_sections(model: UFDN, result: SampleAnalysis) -> list[Section]:
    if result.training_map is None or result.neighbors is None:
        return []
    points = "the training samples"
    if not model.stores_samples:
        points = "points simulated from each training group's mean and standard deviation"
    return [
        Section(
            "Position among the training samples",
            f"A t-SNE of {points}. Each of your samples with a call is drawn among its five nearest points, however "
            "distant. The map reflects the whole biopsy, so a metastasis can lie near its host tissue.",
            figures={"map": partial(plot_sample_map, result.training_map, result.predictions)},
        ),
        Section(
            "Nearest training samples" if model.stores_samples else "Nearest training groups",
            "A normal sample is listed under the cohort of the patient that it came from.",
            result.neighbors.reset_index(names="sample"),
        ),
    ]
