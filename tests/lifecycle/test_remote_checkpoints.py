import time

import pytest

import oncolatent
from oncolatent.lifecycle import remote_checkpoints
from oncolatent.lifecycle.remote_checkpoints import sync_checkpoint
from oncolatent.models.training import checkpoint


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(remote_checkpoints, "_POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_interrupted_training_resumes_in_another_directory(tmp_path, training_samples, monkeypatch):
    remote_path = tmp_path / "checkpoints" / "ufdn" / "checkpoint"
    saved_paths, original_save = [], checkpoint.Checkpoint.save

    def train_model():
        with sync_checkpoint(str(tmp_path), "ufdn") as path:
            return oncolatent.train_ufdn(training_samples, steps=80, checkpoint=path)

    def save_and_fail_once(self, state):
        original_save(self, state)
        saved_paths.append(self.path)
        if len(saved_paths) == 2:
            wait_until(lambda: remote_path.exists() and remote_path.read_bytes() == self.path.read_bytes())
            raise MemoryError

    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_fail_once)
    with pytest.raises(MemoryError):
        train_model()
    resumed_model = train_model()
    # The first training saves at steps 25 and 50, and the resumed one only at step 75.
    assert len(saved_paths) == 3 and saved_paths[0] != saved_paths[-1]
    assert resumed_model.embed(training_samples).equals(train_model().embed(training_samples))
    assert not remote_path.parent.exists()


def test_corrupt_checkpoint_is_deleted_after_failing_one_run(tmp_path, training_samples):
    remote_directory = tmp_path / "checkpoints" / "ufdn"
    remote_directory.mkdir(parents=True)
    (remote_directory / "checkpoint").write_text("corrupt")
    with pytest.raises(oncolatent.InputError), sync_checkpoint(str(tmp_path), "ufdn") as path:
        oncolatent.train_ufdn(training_samples, steps=1, checkpoint=path)
    assert not remote_directory.exists()


def test_unwritable_remote_does_not_stop_training(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(remote_checkpoints.logger, "warning", lambda *args: warnings.append(args))
    (tmp_path / "checkpoints").write_text("a file at the path of the directory")
    with sync_checkpoint(str(tmp_path), "vae") as path:
        path.with_suffix(".1").write_bytes(b"the state of a restart")
        wait_until(lambda: warnings)
    assert len(warnings) == 1
