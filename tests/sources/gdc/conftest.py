import pytest

from oncolatent import read
from oncolatent.sources.gdc.download import MATRIX_PATH
from oncolatent.sources.release_sync import build_manifest, sync_release


@pytest.fixture
def samples(bulk):
    return bulk[::3].copy()


@pytest.fixture
def fetch_matrix(mirror, tmp_path):
    """A function that synchronizes `tmp_path / "gdc"` with the mirror, and returns the release's matrix."""

    def sync_and_read(cohorts=""):
        mirror.downloaded_ids.clear()
        manifest = build_manifest("gdc", mirror.url, cohorts)
        with sync_release(manifest, tmp_path / "gdc", mirror.url) as release_directory:
            return read(release_directory / MATRIX_PATH)

    return sync_and_read
