import numpy as np
import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.models.training import checkpoint


@pytest.fixture
def saved_steps(monkeypatch):
    """The steps at which a checkpoint was saved. Training is interrupted after the second save."""
    steps, original_save = [], checkpoint.Checkpoint.save

    def save_and_interrupt(self, state):
        original_save(self, state)
        steps.append(int(state["number"]))
        if len(steps) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_interrupt)
    return steps


@pytest.mark.parametrize("kind", ["ufdn", "vae"])
def test_resumed_training_equals_uninterrupted_training(kind, bulk, saved_steps, tmp_path):
    train = getattr(oncolatent, f"train_{kind}")
    with pytest.raises(KeyboardInterrupt):
        train(bulk, steps=80, checkpoint=tmp_path / "state")
    resumed = train(bulk, steps=80, checkpoint=tmp_path / "state")
    uninterrupted = train(bulk, steps=80)
    assert saved_steps == [25, 50, 75]
    assert resumed.metadata.losses == uninterrupted.metadata.losses
    np.testing.assert_array_equal(resumed.embed(bulk), uninterrupted.embed(bulk))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("first_row", "options"), [(1, {}), (0, {"noise_sd": 0.5}), (0, {"seed": 1})], ids=["data", "config", "seed"]
)
def test_checkpoint_with_other_fingerprint_is_not_resumed(cells, saved_steps, tmp_path, first_row, options):
    with pytest.raises(KeyboardInterrupt):
        oncolatent.train_vae(cells, steps=60, checkpoint=tmp_path / "state")
    oncolatent.train_vae(cells[first_row:].copy(), steps=60, checkpoint=tmp_path / "state", **options)
    assert saved_steps == [25, 50, 25, 50]


def test_file_that_is_not_checkpoint_is_not_overwritten(cells, tmp_path):
    (tmp_path / "notes").write_text("user content")
    with pytest.raises(InputError, match="not a training checkpoint"):
        oncolatent.train_vae(cells, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "user content"
