"""The state that all requests of one worker process share."""

from collections.abc import Mapping
from pathlib import Path

from oncolatent.serving.metrics import Metrics
from oncolatent.serving.middleware.admission import AdmissionController
from oncolatent.serving.model_store import ModelStore
from oncolatent.serving.registry_watcher import RegistryWatcher
from oncolatent.serving.settings import Limits, parse_watched_aliases
from oncolatent.serving.thread_pools import ThreadPools
from oncolatent.serving.uploads.reader import UploadReader
from oncolatent.settings import read_settings


class Runtime:
    def __init__(self, model_directories: Mapping[str, Path]) -> None:
        """Read the settings and load the models. The keys of `model_directories` are `NAME/VERSION` labels."""
        self.settings = read_settings()
        self.limits = Limits.from_settings(self.settings)
        self.model_store = ModelStore(model_directories)
        self.admission = AdmissionController(self.limits)
        self.thread_pools = ThreadPools()
        self.upload_reader = UploadReader(self.limits)
        self.metrics = Metrics(self.model_store, self.admission)
        self._watcher = RegistryWatcher(
            self.model_store, parse_watched_aliases(self.settings), self.metrics.record_registry_check
        )

    @property
    def is_ready(self) -> bool:
        """False until the first registry check, or a new replica would serve a model that was rolled back."""
        return self._watcher.first_check_done.is_set() and bool(self.model_store.current_models)

    def start_watcher(self) -> None:
        self._watcher.start(self.settings.watch_interval_seconds, skip_first_check=self.settings.are_aliases_resolved)

    def close(self) -> None:
        self._watcher.stop()
        self.upload_reader.close()
