"""Snapshots of released names. `UPDATE_SNAPSHOTS=1 pytest tests/compatibility` rewrites them.

A line that an update removes or changes is a breaking change, and needs an upgrade step in the changelog.
"""

import json
import os
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def flatten_document(document, prefix=""):
    """Yield one `path = value` line for each leaf, so that a diff of two snapshots names what changed."""
    if isinstance(document, dict) and document:
        for key, value in document.items():
            yield from flatten_document(value, f"{prefix} {key}".strip())
    else:
        yield prefix if document is ... else f"{prefix} = {json.dumps(document, sort_keys=True, default=str)}"


@pytest.fixture
def assert_snapshot():
    """Compare a nested dictionary with a snapshot. A leaf of `...` records only its key."""

    def compare_lines(name, document):
        path, lines = SNAPSHOT_DIRECTORY / f"{name}.txt", sorted(flatten_document(document))
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text("\n".join(lines) + "\n")
        expected = path.read_text().splitlines()
        removed, added = sorted({*expected} - {*lines}), sorted({*lines} - {*expected})
        assert not removed and not added, "\n".join(
            [*(f"- {line}" for line in removed), *(f"+ {line}" for line in added)]
        )

    return compare_lines
