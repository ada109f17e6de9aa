import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class OperationRecorder(TorchDispatchMode):
    """Records each torch operation with the shapes of its tensors and the values of its other arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if "profiler" not in str(operation):
            leaves = tree_leaves((args, kwargs))
            self.calls.append((str(operation), [leaf.shape if torch.is_tensor(leaf) else leaf for leaf in leaves]))
        return operation(*args, **(kwargs or {}))


@pytest.fixture
def assert_replayable():
    """Return a function that asserts, on a CPU, that a training step could be replayed as a CUDA graph.

    A graph repeats one call's kernels and constants, and cannot read a tensor's value on the host.
    """

    def assert_step_is_replayable(step):
        step(torch.tensor([0]))
        traces = []
        for step_index in (torch.tensor([1]), torch.tensor([60])):
            with OperationRecorder() as recorder:
                step(step_index)
            traces.append(recorder.calls)
        assert traces[0] == traces[1]
        assert not [name for name, _ in traces[0] if "local_scalar" in name or "nonzero" in name]

    return assert_step_is_replayable
