import shutil

import pytest

from oncolatent import InputError
from oncolatent.atomic_write import check_file_replaceable, check_replaceable, remove_abandoned_writes, write_atomically


def test_failed_write_keeps_target_and_removes_temporary_files(tmp_path):
    target = tmp_path / "result.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(target) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_directory_replaces_existing_directory(tmp_path):
    target = tmp_path / "model"
    for name in ("first", "second"):
        with write_atomically(target) as temporary_path:
            temporary_path.mkdir()
            (temporary_path / name).touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "second"]


def test_directory_is_replaceable_only_if_its_marker_has_the_signature(tmp_path):
    (tmp_path / "report.html").write_text("<title>MultiQC</title>")
    with pytest.raises(InputError, match=r"contains other files, such as 'report\.html'"):
        check_replaceable(tmp_path, ["report.html"], "report.html", b"<title>oncolatent")
    check_replaceable(tmp_path, ["report.html"], "report.html", b"<title>MultiQC")


def test_directory_with_a_link_to_a_directory_is_not_replaceable(tmp_path):
    (tmp_path / "data").symlink_to(tmp_path.parent)
    with pytest.raises(InputError, match="contains other files, such as 'data'"):
        check_replaceable(tmp_path, ["report.html"], "report.html")


def test_file_is_replaceable_only_if_it_is_absent_empty_or_has_the_signature(tmp_path):
    path = tmp_path / "pipeline.yaml"
    check_file_replaceable(path, b"oncolatent")
    for content in ("", "# Name: oncolatent"):
        path.write_text(content)
        check_file_replaceable(path, b"oncolatent")
    path.write_text("steps: []")
    with pytest.raises(InputError, match="not an earlier output"):
        check_file_replaceable(path, b"oncolatent")


def test_write_removes_abandoned_temporary_directories_but_not_those_in_use(tmp_path):
    target = tmp_path / "result.csv"
    with write_atomically(target) as first_path:
        first_path.write_text("first")
        abandoned_directory = shutil.copytree(first_path.parent, tmp_path / f"{first_path.parent.name}-killed")
        with write_atomically(tmp_path / "other.csv") as other_path:
            other_path.touch()
        assert abandoned_directory.exists()
        with write_atomically(target) as second_path:
            second_path.write_text("second")
        assert not abandoned_directory.exists()
    assert target.read_text() == "first"


def test_target_of_a_writer_killed_between_its_renames_is_restored(tmp_path):
    for name in ("model", "model.previous"):
        (tmp_path / ".partial-killed" / name).mkdir(parents=True)
        (tmp_path / ".partial-killed" / name / "version").write_text(name)
    remove_abandoned_writes(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model" / "version").read_text() == "model.previous"
