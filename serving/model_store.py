"""The models in a worker's memory: the current version of each name and, for a limited time, the previous one."""

import ctypes
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from starlette.exceptions import HTTPException

from oncolatent.analysis.reference_atlas import compute_training_map
from oncolatent.errors import InputError, format_names
from oncolatent.lifecycle.registry.model_uri import load
from oncolatent.lifecycle.registry.names import get_short_name
from oncolatent.models.kinds import MODEL_KINDS
from oncolatent.models.preprocessing.array_input import ArrayInput
from oncolatent.models.ufdn.model import UFDN, require_ufdn


class LoadedModel:
    """One verified model version. A request selects it once, and therefore never mixes two versions."""

    def __init__(self, label: str, model_directory: Path) -> None:
        self.label = label
        self.name, _, self.version = label.partition("/")
        self.model = load(model_directory)
        self.ufdn = self.model if isinstance(self.model, UFDN) else None
        """The model, if it supports classification and interpolation."""
        self.last_used = time.monotonic()
        self._training_map: pd.DataFrame | None = None
        self._training_map_lock = threading.Lock()
        self._verify_model()

    def mark_used(self) -> None:
        self.last_used = time.monotonic()

    def get_training_map(self) -> pd.DataFrame:
        """Return the t-SNE of the training samples, computing it on first use."""
        with self._training_map_lock:
            if self._training_map is None:
                self._training_map = compute_training_map(require_ufdn(self.model))
                _release_free_memory()
            return self._training_map

    def _verify_model(self) -> None:
        """Run the model once, since one with a valid checksum can still be non-finite. This also warms it up."""
        model = self.model
        mean_profile = ArrayInput(
            model.preprocessor.imputer.mean[None], model.genes.name_tuple, ["mean"], model.preprocessed_units
        )
        arrays = [array for name, array in model.arrays.items() if name.endswith((".weight", ".bias"))]
        # `embed` and `journey` would return NaN if they found the mean profile to be out of distribution.
        values = model.preprocess(mean_profile)
        arrays.append(model.encode(values))
        if ufdn := self.ufdn:
            ufdn.classify(mean_profile)
            target_code = np.eye(len(ufdn.cohorts), dtype=np.float32)[-1]
            arrays.append(ufdn.translate(values, np.zeros(1, dtype=int), target_code, 0.5))
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError(f"Cannot serve {self.label}: its weights or outputs are not all finite. Retrain it.")


class ModelStore:
    def __init__(self, model_directories: Mapping[str, Path]) -> None:
        """Load the models. The keys of `model_directories` are `NAME/VERSION` labels."""
        # For each name, the current version comes first. Always replaced as a whole, so that readers need no lock.
        self._versions: dict[str, tuple[LoadedModel, ...]] = {}
        # For each name, the gene order of every version that has been served.
        self._gene_orders: dict[str, frozenset[tuple[str, ...]]] = defaultdict(frozenset)
        for label, model_directory in model_directories.items():
            self.activate_model(LoadedModel(label, model_directory))

    @property
    def current_models(self) -> list[LoadedModel]:
        return [versions[0] for versions in self._versions.values()]

    @property
    def loaded_models(self) -> list[LoadedModel]:
        return [loaded for versions in self._versions.values() for loaded in versions]

    def activate_model(self, loaded: LoadedModel) -> None:
        """Make `loaded` the current version. The previous one stays loaded for clients that have pinned it."""
        self._gene_orders[loaded.name] |= {loaded.model.genes.name_tuple}
        previous_versions = self._versions.get(loaded.name, ())
        for previous in previous_versions:
            previous.mark_used()
        versions = self._versions | {loaded.name: (loaded, *previous_versions[:1])}
        # The first name is the default. MODEL_KINDS starts with the UFDN, which supports every route.
        kinds = list(MODEL_KINDS)
        names = sorted(versions, key=lambda name: (kinds.index(versions[name][0].model.metadata.kind), name))
        self._versions = {name: versions[name] for name in names}
        _release_free_memory()

    def unload_idle_models(self, idle_seconds: float) -> None:
        """Unload the previous versions that have had no request for `idle_seconds`."""
        cutoff, loaded_count = time.monotonic() - idle_seconds, len(self.loaded_models)
        self._versions = {
            name: (current, *(loaded for loaded in previous_versions if loaded.last_used > cutoff))
            for name, (current, *previous_versions) in self._versions.items()
        }
        if len(self.loaded_models) < loaded_count:
            _release_free_memory()

    def select_model(self, requested: str | None) -> LoadedModel:
        """Return the model for a `NAME/VERSION` label, a name, a name without its family, or None."""
        loaded = self._find_versions(requested)[0]
        loaded.mark_used()
        return loaded

    def select_model_by_gene_count(self, requested: str | None, gene_count: int) -> LoadedModel:
        """Return the version whose gene order an array with unnamed columns must be in."""
        versions = self._find_versions(requested)
        loaded = next((version for version in versions if len(version.model.genes) == gene_count), None)
        if loaded is None:
            current = versions[0]
            raise InputError(
                f"The array has {gene_count:,} columns, and {current.label} has {len(current.model.genes):,} genes. "
                "Send samples × genes, in the order of /genes."
            )
        order_count = sum(len(order) == gene_count for order in self._gene_orders[loaded.name])
        if requested != loaded.label and order_count > 1:
            raise HTTPException(
                409, "The gene order differs between versions. Set 'model' to the label that /genes returned."
            )
        loaded.mark_used()
        return loaded

    def _find_versions(self, requested: str | None) -> tuple[LoadedModel, ...]:
        if not self._versions:
            raise HTTPException(503, "The service has not loaded a model yet.", {"Retry-After": "5"})
        for name, versions in self._versions.items():
            if requested in (None, name, get_short_name(name)):
                return versions
            if pinned := tuple(loaded for loaded in versions if loaded.label == requested):
                return pinned
        labels = format_names((loaded.label for loaded in self.loaded_models), 10)
        raise InputError(f"Unknown model {requested!r}. Available models: {labels}.")


def _release_free_memory() -> None:
    """Return freed memory to the system. glibc retains blocks in the middle of its heap, where much of a model is."""
    gc.collect()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
