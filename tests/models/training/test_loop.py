import pytest
import torch

from oncolatent.errors import TrainingError
from oncolatent.models.training.loop import run_training_loop


def test_nan_loss_stops_training_and_names_step_and_loss():
    def run_step(step_index):
        return torch.stack([torch.ones(()), (6.5 - step_index[0]).sqrt()])

    with pytest.raises(TrainingError, match="step 8: the kl loss is NaN"):
        run_training_loop(run_step, 1_000, ("reconstruction", "kl"), torch.device("cpu"))
