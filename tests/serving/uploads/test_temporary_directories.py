import os
import signal
import subprocess
import sys
import tempfile
import time

import psutil
import pytest

from oncolatent.serving.uploads.temporary_directories import UploadDirectories

SERVICE_SCRIPT = """
from oncolatent.serving.uploads.temporary_directories import UploadDirectories
with UploadDirectories().create_directory() as directory:
    (directory / "counts.csv").write_text("private")
    print(flush=True)
    input()
"""


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def test_upload_is_removed_when_the_service_and_its_children_are_killed(temporary_directory):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVICE_SCRIPT], start_new_session=True, **pipes) as process:
        process.stdout.readline()
        assert list(temporary_directory.glob("*/counts.csv"))
        assert not psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while any(temporary_directory.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_start_removes_only_abandoned_uploads_and_close_removes_running_ones(temporary_directory):
    directories = UploadDirectories()
    with directories.create_directory() as running:
        (abandoned := temporary_directory / "oncolatent-upload-0-a").mkdir()
        for directory in (running, abandoned):
            (directory / "counts.csv").write_text("private")
        UploadDirectories()
        assert list(temporary_directory.iterdir()) == [running]
        directories.close()
        assert not any(temporary_directory.iterdir())
