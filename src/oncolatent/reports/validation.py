"""The validation report: a summary of the rules, followed by Great Expectations' Data Docs, in one page."""

import re
from collections.abc import Sequence
from pathlib import Path

from great_expectations.core import ExpectationSuiteValidationResult, RunIdentifier
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaSectionView

from oncolatent.atomic_write import check_file_replaceable, write_atomically
from oncolatent.data.validation.runner import ValidationResult
from oncolatent.reports.html import REPORT_SIGNATURE, render_template


def write_report(validations: Sequence[ValidationResult], path: Path) -> None:
    """Write the results of `validations`, one per matrix, to the HTML file `path`."""
    check_file_replaceable(path, REPORT_SIGNATURE)
    page = render_template(
        "validation.html", title="Data validation", validations=validations, render_data_docs=_render_data_docs
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _render_data_docs(suite_result: ExpectationSuiteValidationResult) -> str:
    """Render the sections of a Data Docs page without its page template, which loads scripts and a tracking image."""
    suite_result.meta.setdefault("run_id", RunIdentifier("validation"))
    _, *sections = ValidationResultsPageRenderer().render(suite_result).sections
    markup = "".join(
        DefaultJinjaSectionView().render({"section": section.to_json_dict(), "section_loop": {"index": index}})
        for index, section in enumerate(sections)
    )
    return re.sub(r"(?s)<script.*?</script>", "", markup)
