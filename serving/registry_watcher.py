"""Polling registry aliases, so that a promotion or a rollback needs no restart."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path

from oncolatent.lifecycle.registry.model_uri import download_model_uri
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.lifecycle.workspace_database import remove_private_copies
from oncolatent.redaction import redact_credentials
from oncolatent.serving.model_store import LoadedModel, ModelStore

# An invalid version is a large download, and will probably be invalid on the next attempt too.
_RETRY_DELAY_SECONDS = 60
_IDLE_TIMEOUT_SECONDS = 15 * 60
# By default MLflow retries an unreachable registry for minutes, whereas the next check is due in seconds.
_MLFLOW_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}

logger = logging.getLogger(__name__)


class CheckOutcome(StrEnum):
    """The values are released Prometheus labels."""

    UNCHANGED = "unchanged"
    SWAPPED = "swapped"
    LOAD_FAILED = "broken"
    UNREACHABLE = "unreachable"


class RegistryWatcher:
    def __init__(
        self, model_store: ModelStore, aliases: Mapping[str, str], on_check: Callable[[str, str], None]
    ) -> None:
        """`aliases` maps model names to aliases. `on_check` receives the model name and the outcome of each check."""
        self._model_store, self._aliases, self._on_check = model_store, aliases, on_check
        self._retry_times: dict[str, float] = {}
        self._last_outcomes: dict[str, CheckOutcome] = {}
        self._stop_requested = threading.Event()
        self.first_check_done = threading.Event()

    def start(self, interval_seconds: float, skip_first_check: bool) -> None:
        for name, value in _MLFLOW_ENVIRONMENT.items():
            os.environ.setdefault(name, value)

        def poll_registry() -> None:
            if not skip_first_check:
                self._check_aliases()
            self.first_check_done.set()
            while not self._stop_requested.wait(interval_seconds):
                self._check_aliases()

        threading.Thread(target=poll_registry, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stop_requested.set()
        remove_private_copies()

    def _check_aliases(self) -> None:
        self._model_store.unload_idle_models(_IDLE_TIMEOUT_SECONDS)
        for name, alias in self._aliases.items():
            try:
                outcome = self._sync_alias(name, alias)
            # The current model must keep serving, whatever the registry's database, network or storage raises.
            except Exception as error:
                outcome = CheckOutcome.UNREACHABLE
                if self._last_outcomes.get(name) != outcome:
                    cause = redact_credentials(str(error))
                    logger.warning("Cannot read the registry for %s; keeping the current version: %s", name, cause)
            self._last_outcomes[name] = outcome
            self._on_check(name, outcome)

    def _sync_alias(self, name: str, alias: str) -> CheckOutcome:
        from oncolatent.lifecycle.registry.model_versions import find_version_by_alias
        from oncolatent.lifecycle.tracking.client import create_client

        workspace = Workspace.from_path()
        version = find_version_by_alias(create_client(workspace.open_tracking_store()), name, alias)
        label = str(version)
        if version is None or any(loaded.label == label for loaded in self._model_store.current_models):
            return CheckOutcome.UNCHANGED
        if time.monotonic() < self._retry_times.get(label, 0):
            return CheckOutcome.LOAD_FAILED
        loaded = next((loaded for loaded in self._model_store.loaded_models if loaded.label == label), None)
        if loaded is None:
            with tempfile.TemporaryDirectory() as temporary_directory:
                _, model_directory = download_model_uri(version.uri, workspace, Path(temporary_directory))
                try:
                    loaded = LoadedModel(label, model_directory)
                except Exception as error:
                    logger.error("%s cannot be served; keeping the current version of %s: %r", label, name, error)
                    self._retry_times[label] = time.monotonic() + _RETRY_DELAY_SECONDS
                    return CheckOutcome.LOAD_FAILED
        self._model_store.activate_model(loaded)
        logger.info("Now serving %s.", label)
        return CheckOutcome.SWAPPED
