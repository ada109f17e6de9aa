"""Dense layers in NumPy, which all inference uses, and the keys under which layers and records are stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

Arrays = dict[str, np.ndarray]
"""The contents of a weights file, by stored key."""


@dataclass(frozen=True)
class Dense:
    """The affine layer `inputs @ weight + bias`."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        outputs: np.ndarray = inputs @ self.weight
        outputs += self.bias
        return outputs

    def compose(self, next_layer: "Dense") -> "Dense":
        """Return one layer that equals this layer followed by `next_layer`."""
        return Dense(self.weight @ next_layer.weight, next_layer(self.bias))


def apply_layers(layers: Sequence[Dense], inputs: np.ndarray, negative_slope: float = 0.0) -> np.ndarray:
    """Apply `layers` in order, with a leaky ReLU between consecutive layers."""
    for layer in layers[:-1]:
        inputs = layer(inputs)
        np.maximum(inputs, negative_slope * inputs, out=inputs)
    return layers[-1](inputs)


def pack_layers(**stacks: Sequence[Dense]) -> Arrays:
    """Return the arrays of each stack of layers, under the keys `STACK.INDEX.weight` and `STACK.INDEX.bias`."""
    return {
        f"{name}.{index}.{suffix}": np.ascontiguousarray(array, dtype=np.float32)
        for name, layers in stacks.items()
        for index, layer in enumerate(layers)
        for suffix, array in (("weight", layer.weight), ("bias", layer.bias))
    }


def unpack_layers(arrays: Mapping[str, np.ndarray], name: str) -> list[Dense]:
    """Return the layers of the stack `name`, or an empty list if `arrays` has none."""
    indices = takewhile(lambda index: f"{name}.{index}.weight" in arrays, count())
    return [Dense(arrays[f"{name}.{index}.weight"], arrays[f"{name}.{index}.bias"]) for index in indices]


@dataclass(frozen=True)
class RecordSchema[Record]:
    """The stored key of each field of a dataclass of arrays, so that renaming a field does not change the format."""

    record_class: Callable[..., Record]
    keys: Mapping[str, str]
    """Maps each field name to its key in the weights file."""

    def pack(self, record: Record) -> Arrays:
        """Return the fields of `record` as float32 arrays under their stored keys."""
        return {key: np.ascontiguousarray(getattr(record, name), dtype=np.float32) for name, key in self.keys.items()}

    def unpack(self, arrays: Mapping[str, np.ndarray]) -> Record:
        """Build the record from `arrays`. A field whose key is absent takes its default."""
        return self.record_class(**{name: arrays[key] for name, key in self.keys.items() if key in arrays})
