"""The training loop of all models: device, seed, schedules, CUDA graph, checkpoints and the check for NaN."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from oncolatent.errors import InputError, TrainingError
from oncolatent.models.training.checkpoint import Checkpoint
from oncolatent.progress import ProgressCallback

if TYPE_CHECKING:
    from oncolatent.models.training.config import LinearSchedule

LossCurves = dict[str, list[float]]
"""Each loss, averaged over up to 100 windows of steps. The key "step" holds the last step of each window."""

_GRAPH_WARMUP_STEPS = 3
_CHECK_INTERVAL_STEPS = 25
_MAX_CURVE_POINTS = 100


class TrainingStep(Protocol):
    networks: Any
    optimizers: Sequence[torch.optim.Optimizer]

    def __call__(self, step_index: torch.Tensor) -> torch.Tensor:
        """Update the networks and return the losses. `step_index` is a one-element tensor on the training device.

        A CUDA graph replays the kernels of one call. A step therefore must not read a tensor's value on the host,
        and must look up everything that varies between steps on the device, by `step_index`.
        """


def select_device(name: str = "auto") -> torch.device:
    """Return the device `name`. "auto" selects that of ONCOLATENT_DEVICE, or else CUDA if it is available."""
    # Imported here, because the training loop needs only torch and NumPy.
    from oncolatent.settings import read_settings

    name = read_settings().device if name == "auto" else name
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}. Choose 'auto', 'cpu' or 'cuda'.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "No CUDA device is available: the default build of torch requires NVIDIA driver 580 or later, and a Turing "
            "or newer GPU. Update the driver, or use the device 'cpu' (on a cluster, `gpus: 0`)."
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def seed_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and enable gradients within the context, and restore the caller's state afterward."""
    is_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if is_cuda else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if is_cuda:
            torch.cuda.manual_seed(seed)
        yield


def get_matmul_dtype(device: torch.device) -> torch.dtype:
    """Return the operand type of `use_mixed_precision`. Emulated bfloat16 is slower than float32, so it is not used."""
    has_bfloat16 = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if has_bfloat16 else torch.float32


@contextmanager
def use_mixed_precision(device: torch.device) -> Iterator[None]:
    """Multiply matrices in TF32 on a GPU, and in bfloat16 on a CPU that supports it. Sums and weights stay float32."""
    if device.type == "cpu":
        # The cache is disabled because a cached copy of a weight would be stale after the next update.
        with torch.autocast("cpu", enabled=get_matmul_dtype(device) == torch.bfloat16, cache_enabled=False):
            yield
        return
    previous_precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous_precision)


def build_schedule(
    step_count: int, learning_rate: float, cosine_decay: bool, loss_weights: Iterable["LinearSchedule"]
) -> torch.Tensor:
    """Return a table with one row for each step: the learning rate, followed by each of `loss_weights`."""
    steps = np.arange(step_count)
    decay = (1 + np.cos(np.pi * steps / step_count)) / 2 if cosine_decay else np.ones(step_count)
    weight_columns = [np.interp(steps, [0, weight.steps], [weight.start, weight.end]) for weight in loss_weights]
    return torch.tensor(np.column_stack([learning_rate * decay, *weight_columns]), dtype=torch.float32)


def select_row(table: torch.Tensor, step_index: torch.Tensor) -> torch.Tensor:
    """Return `table[step_index]` without reading `step_index` on the host."""
    return table.index_select(0, step_index).squeeze(0)


def sample_latent(encoded: torch.Tensor, noise_sd: float = 1.0) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the latent means, a reparameterized draw, and the mean KL divergence from the prior.

    `encoded` is an encoder's output: the means, followed by the log variances.
    """
    mean, log_variance = encoded.chunk(2, dim=1)
    kl_divergence = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean()
    latent = mean.addcmul(torch.randn_like(mean), (0.5 * log_variance).exp(), value=noise_sd)
    return mean, latent, kl_divergence


def run_training_loop(
    step: TrainingStep,
    step_count: int,
    loss_names: Sequence[str],
    device: torch.device,
    on_progress: ProgressCallback | None = None,
    checkpoint: Checkpoint | None = None,
) -> LossCurves:
    """Call `step` until `step_count` steps are complete. Raise TrainingError if a loss is not finite."""
    step_index = torch.zeros(1, dtype=torch.long, device=device)
    history = torch.zeros(step_count, len(loss_names), device=device)
    is_cuda = device.type == "cuda"
    generator = torch.cuda.default_generators[torch.cuda.current_device()] if is_cuda else torch.default_generator

    def run_step() -> None:
        history.index_copy_(0, step_index, step(step_index).detach().unsqueeze(0))
        step_index.add_(1)

    def get_state() -> dict[str, torch.Tensor]:
        return {"number": step_index, "history": history, **step.networks.state_dict(), **_get_optimizer_state(step)}

    if checkpoint and (saved_state := checkpoint.load()):
        # An optimizer allocates its state in its first step, and has nothing to overwrite before that.
        run_step()
        for name, tensor in get_state().items():
            tensor.copy_(saved_state[name])
        generator.set_state(saved_state["random"])

    resumed_count = checked_count = int(step_index)
    run_steps = _run_graph_steps if is_cuda else _run_eager_steps
    for new_count in run_steps(run_step, step_count - resumed_count):
        completed_count = resumed_count + new_count
        is_finished = completed_count == step_count
        if completed_count % _CHECK_INTERVAL_STEPS and not is_finished:
            continue
        _check_finite_losses(history[checked_count:completed_count], checked_count, loss_names)
        checked_count = completed_count
        if checkpoint and not is_finished and checkpoint.is_due():
            checkpoint.save(get_state() | {"random": generator.get_state()})
        if on_progress:
            on_progress(completed_count, step_count)
    return _summarize_losses(history, loss_names)


def _get_optimizer_state(step: TrainingStep) -> dict[str, torch.Tensor]:
    return {
        f"optimiser.{optimizer_index}.{parameter_index}.{name}": tensor
        for optimizer_index, optimizer in enumerate(step.optimizers)
        for parameter_index, tensors in optimizer.state_dict()["state"].items()
        for name, tensor in tensors.items()
    }


def _check_finite_losses(losses: torch.Tensor, first_step_index: int, loss_names: Sequence[str]) -> None:
    """Raise TrainingError for the first NaN or infinite value in `losses` (steps × losses)."""
    invalid_positions = (~losses.isfinite()).nonzero()
    if len(invalid_positions):
        row, column = invalid_positions[0].tolist()
        raise TrainingError(
            f"Training stopped at step {first_step_index + row + 1:,}: the {loss_names[column]} loss is NaN or "
            "infinite. Check the data for extreme values and wrong units, or try another seed."
        )


def _summarize_losses(history: torch.Tensor, loss_names: Sequence[str]) -> LossCurves:
    windows = history.cpu().tensor_split(min(len(history), _MAX_CURVE_POINTS))
    means = torch.stack([window.mean(0) for window in windows]).T.tolist()
    last_steps = np.cumsum([len(window) for window in windows]).tolist()
    return {"step": last_steps, **dict(zip(loss_names, means, strict=True))}


def _run_eager_steps(run_step: Callable[[], None], step_count: int) -> Iterator[int]:
    """Call `run_step` `step_count` times, yielding the number of completed steps."""
    for completed_count in range(1, step_count + 1):
        run_step()
        yield completed_count


def _run_graph_steps(run_step: Callable[[], None], step_count: int) -> Iterator[int]:
    """Replay `run_step` as a CUDA graph, because for these small networks a kernel's launch outlasts its execution."""
    warmup_count = min(_GRAPH_WARMUP_STEPS, step_count)
    graph = torch.cuda.CUDAGraph()
    with use_mixed_precision(torch.device("cuda")):
        # The optimizer state must exist before capture, and torch requires the warmup to run on a side stream.
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(warmup_count):
                run_step()
        torch.cuda.current_stream().wait_stream(side_stream)
        if step_count > warmup_count:
            with torch.cuda.graph(graph):
                run_step()
    yield warmup_count
    # Capture records a step without executing it.
    for completed_count in range(warmup_count + 1, step_count + 1):
        graph.replay()
        yield completed_count
