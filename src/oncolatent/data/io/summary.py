"""The one-line summary of what `read` read, and the notes that readers add to it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from anndata import AnnData

from oncolatent.errors import format_names

_notes: ContextVar[list[str] | None] = ContextVar("read_notes", default=None)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Yield the list to which `add_note` appends within the block."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def add_note(note: str) -> None:
    """Add a lowercase clause to the summary of the running `read`, once. Outside `read`, do nothing."""
    if (notes := _notes.get()) is not None and note not in notes:
        notes.append(note)


def add_ignored_note(noun: str, names: Collection[object]) -> None:
    """Add a note such as "ignored 2 columns ('padj', 'baseMean')", unless `names` is empty."""
    if len(names):
        add_note(f"ignored {format_count(len(names), noun)} ({format_names(names)})")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the singular or the regular plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_summary(name: str, data: AnnData, notes: list[str]) -> str:
    """Return one line with the shape and units of `data`, followed by `notes`."""
    shape = f"{format_count(data.n_obs, 'sample')} × {format_count(data.n_vars, 'gene')}"
    return "; ".join([f"Read {name}: {shape} in {data.uns['units']}", *notes]) + "."
