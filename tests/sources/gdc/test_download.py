import pytest

from oncolatent import InputError, OncolatentError, read
from oncolatent.sources import http_client
from oncolatent.sources.download import lock_download_cache
from oncolatent.sources.gdc.download import MATRIX_PATH
from oncolatent.sources.release_sync import build_manifest

from .assertions import assert_matrix_equals_samples

TRANSPORT_FAULTS = ("throttle", "error", "stall", "disconnect", "truncate", "login page")


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        *(("files", fault) for fault in (*TRANSPORT_FAULTS, "empty")),
        *(("data", fault) for fault in (*TRANSPORT_FAULTS, "corrupt")),
        ("status", "error"),
    ],
)
def test_transient_fault_does_not_change_the_result(
    mirror, publish_samples, fetch_matrix, samples, path, fault, monkeypatch
):
    if fault == "stall":
        monkeypatch.setattr(http_client, "READ_TIMEOUT_SECONDS", 0.5)
    publish_samples(samples)
    mirror.faults[path] = [fault] if path == "status" else [fault, None, fault]
    assert_matrix_equals_samples(fetch_matrix(), samples)
    assert not mirror.faults[path]


def test_update_downloads_only_changed_files_and_drops_withdrawn_files(mirror, publish_samples, fetch_matrix, samples):
    file_ids = publish_samples(samples[:-1])
    fetch_matrix()
    old_manifest = build_manifest("gdc", mirror.url)
    mirror.release = "46.0"
    new_manifest = build_manifest("gdc", mirror.url)
    assert (old_manifest.title, new_manifest.title) == ("GDC 45.0", "GDC 46.0")
    assert old_manifest.digest == new_manifest.digest
    fetch_matrix()
    assert not mirror.downloaded_ids

    # A single file is returned without an archive.
    added_ids = publish_samples(samples[-1:])
    fetch_matrix()
    assert mirror.downloaded_ids == [*added_ids.values()]

    removed, redacted, replaced = samples.obs_names[:3]
    del mirror.hits[file_ids[removed]], mirror.hits[file_ids[replaced]]
    mirror.hits[file_ids[redacted]]["annotations"] = [{"category": "Subject withdrew consent"}]
    samples.X[2] += 1
    replacement_ids = publish_samples(samples[2:3])
    assert build_manifest("gdc", mirror.url).digest != old_manifest.digest
    assert_matrix_equals_samples(fetch_matrix(), samples[2:])
    assert mirror.downloaded_ids == [*replacement_ids.values()]


def test_failed_download_keeps_previous_release_and_resumes(mirror, publish_samples, fetch_matrix, samples, tmp_path):
    publish_samples(samples[:36])
    fetch_matrix()
    publish_samples(samples[36:])
    mirror.faults["data"] = ["disconnect", *["error"] * 5]
    with pytest.raises(OncolatentError, match="5 attempts: 503"):
        fetch_matrix()
    assert_matrix_equals_samples(read(tmp_path / "gdc" / MATRIX_PATH), samples[:36])
    assert_matrix_equals_samples(fetch_matrix(), samples)
    assert 0 < len(mirror.downloaded_ids) < 15
    assert sorted(path.name for path in tmp_path.iterdir()) == [".gdc-lock", "gdc"]


def test_persistent_checksum_mismatch_names_the_file(mirror, publish_samples, fetch_matrix, samples, tmp_path):
    file_id = publish_samples(samples[:3])[samples.obs_names[1]]
    mirror.file_contents[file_id] = mirror.file_contents[file_id].replace(b"ZNF1", b"ZNF2")
    with pytest.raises(OncolatentError, match=f"{file_id} is missing or has the wrong checksum"):
        fetch_matrix()
    assert not (tmp_path / "gdc").exists()


def test_corrupt_release_is_replaced_unless_locked_or_it_has_user_files(
    publish_samples, fetch_matrix, samples, tmp_path
):
    publish_samples(samples)
    fetch_matrix()
    matrix_path = tmp_path / "gdc" / MATRIX_PATH
    content = matrix_path.read_bytes()
    matrix_path.write_bytes(content[:20_000] + bytes(100) + content[20_100:])
    assert_matrix_equals_samples(fetch_matrix(), samples)
    (tmp_path / "gdc" / "notes.txt").write_text("user notes")
    with pytest.raises(InputError, match="contains other files"):
        fetch_matrix()
    with lock_download_cache(tmp_path / "gdc"), pytest.raises(InputError, match="locked by another download"):
        fetch_matrix()
