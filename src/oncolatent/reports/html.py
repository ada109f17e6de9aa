"""Rendering of a report: one self-contained HTML page, with its figures also saved as SVG and PDF."""

import base64
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from oncolatent.atomic_write import check_replaceable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE_NAME = "report.html"
REPORT_SIGNATURE = b"<title>oncolatent: "
"""The text by which an earlier report is recognized, from `templates/base.html`."""
_FIGURE_FORMATS = ("svg", "pdf")
_SCRIPT_NAMES = ("scatter3d.js", "scene.js")
MAX_TABLE_ROWS = 1_000
_MATPLOTLIB_STYLE: Any = {
    # Otherwise Matplotlib parses a label with two dollar signs as a formula.
    "text.parse_math": False,
    # Store text as text instead of paths, so that it is editable and a browser can substitute fonts.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Section:
    """A heading of a report and the content under it."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: Mapping[str, Callable[[], Figure]] = field(default_factory=dict)
    """Plotting functions by file stem. `write_page` calls them with the report's Matplotlib style active."""
    scene: Mapping[str, Any] | None = None
    """The data of an interactive 3D plot, in the format of `static/scene.js`."""
    markup: str = ""
    """HTML from `render_template`, which has escaped its values."""
    notes: Sequence[str] = ()
    """Further paragraphs, after `text`."""


def list_report_paths(table_names: Iterable[str], figure_names: Iterable[str]) -> tuple[str, ...]:
    """Return the relative paths of a report's page, tables and figures."""
    return (
        REPORT_FILE_NAME,
        *(f"{name}.tsv" for name in table_names),
        *(f"figures/{name}.{suffix}" for name in figure_names for suffix in _FIGURE_FORMATS),
    )


def check_report_directory(output_directory: Path, report_paths: Sequence[str]) -> None:
    """Raise InputError unless `output_directory` is writable, and new, empty or a report with only `report_paths`."""
    check_replaceable(output_directory, report_paths, REPORT_FILE_NAME, REPORT_SIGNATURE)


def render_template(template_name: str, **context: Any) -> str:
    environment = Environment(loader=PackageLoader("oncolatent.reports", "templates"), autoescape=True)
    return environment.get_template(template_name).render(**context)


def write_page(output_directory: Path, title: str, sections: Sequence[Section], is_simulated: bool) -> None:
    """Write `report.html` and `figures/` to `output_directory`."""
    context = {
        "title": title,
        "sections": sections,
        "images": _save_figures(sections, output_directory / "figures"),
        "is_simulated": is_simulated,
        "max_rows": MAX_TABLE_ROWS,
        "format_value": _format_value,
    }
    if any(section.scene for section in sections):
        static_directory = resources.files("oncolatent.reports") / "static"
        script = "".join((static_directory / name).read_text("utf-8") for name in _SCRIPT_NAMES)
        # The Content Security Policy allows only the script with this hash, so a label cannot inject another.
        script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        context |= {"script": script, "script_hash": script_hash}
    (output_directory / REPORT_FILE_NAME).write_text(render_template("sections.html", **context), encoding="utf-8")


def _save_figures(sections: Sequence[Section], figure_directory: Path) -> dict[str, str]:
    """Save the figures of `sections`, and return their base64-encoded SVGs by name."""
    import matplotlib

    figure_directory.mkdir(parents=True, exist_ok=True)
    images = {}
    with matplotlib.rc_context(_MATPLOTLIB_STYLE):
        for section in sections:
            for name, plot_figure in section.figures.items():
                figure = plot_figure()
                for suffix in _FIGURE_FORMATS:
                    figure.savefig(figure_directory / f"{name}.{suffix}")
                    # Reuse the first format's layout, because computing it is slower than rendering.
                    figure.set_layout_engine(None)
                images[name] = base64.b64encode((figure_directory / f"{name}.svg").read_bytes()).decode()
    return images


def _format_value(value: object) -> object:
    if not isinstance(value, float):
        return "" if value is pd.NA else value
    if math.isnan(value):
        return ""
    return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.3f}"
