"""The cluster settings, read from a YAML file and from command-line options."""

import ipaddress
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from oncolatent.errors import InputError, format_names
from oncolatent.pipelines.kubeflow.versions import MIN_VERSION, Version, format_version, parse_version
from oncolatent.redaction import has_credentials, is_secret_variable
from oncolatent.settings import get_variable_name

DEFAULT_MEMORY_LIMITS = {
    "check_source": "1Gi",
    "import_data": "4Gi",
    "version_data": "1Gi",
    "validate": "3Gi",
    "split": "4Gi",
    "train": "8Gi",
    "evaluate": "6Gi",
    "register": "2Gi",
    "export_bento": "2Gi",
    "smoke_test": "3Gi",
    "analyze_transition": "4Gi",
    "analyze_cells": "4Gi",
    "gate": "8Gi",
    "finish": "1Gi",
}
"""Sized for a TCGA release (see docs/cluster.md). The component names are released, as the keys under `memory`."""

_DEFAULT_RUN_TIMEOUT_STEPS = 4
_MAX_TIMEOUT_HOURS = 10_000

KubernetesName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")]
MemoryQuantity = Annotated[str, StringConstraints(pattern=r"^[1-9]\d*[MG]i$")]


class ClusterSettings(BaseModel):
    """The settings that docs/cluster.md describes.

    A field's alias, or else its name, is a released key of the YAML file. To rename a field, give it an alias.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    host: str = ""
    namespace: KubernetesName | None = None
    experiment: str = Field("oncolatent", min_length=1)
    service_account: KubernetesName | None = None
    token_file: Path | None = None
    ca_bundle: Path | None = None
    pipeline_root: str | None = None
    kubeflow_version: Version = MIN_VERSION

    image: str = Field("", pattern=r"^([^\s@]+(@sha256:[0-9a-f]{64})?)?$")
    pull_secret: KubernetesName | None = None
    mlflow_uri: str = ""
    dvc_remote: str = ""
    secrets: dict[KubernetesName, list[VariableName]] = {}
    environment: dict[VariableName, str] = {}
    ca_config_map: KubernetesName | None = None
    volume_claim: KubernetesName | None = Field(None, alias="volume")

    gpu_count: int = Field(1, ge=0, le=1, alias="gpus")
    gpu_selector: dict[str, str] = {}
    gpu_taints: list[str] = ["nvidia.com/gpu"]
    cpu_count: int = Field(2, ge=1, alias="cpus")
    memory_limits: dict[str, MemoryQuantity] = Field({}, alias="memory")
    max_retries: int = Field(2, ge=0, le=10, alias="retries")
    step_timeout_hours: int = Field(12, ge=1, le=_MAX_TIMEOUT_HOURS, alias="step_hours")
    run_timeout_hours: int | None = Field(None, ge=1, le=_MAX_TIMEOUT_HOURS, alias="run_hours")

    parameters: dict[str, str] = {}

    @field_validator("memory_limits")
    @classmethod
    def _check_component_names(cls, memory_limits: dict[str, str]) -> dict[str, str]:
        if unknown_names := sorted(memory_limits.keys() - DEFAULT_MEMORY_LIMITS.keys()):
            expected = format_names(DEFAULT_MEMORY_LIMITS, len(DEFAULT_MEMORY_LIMITS))
            raise ValueError(f"unknown step {format_names(unknown_names)} (expected one of {expected})")
        return memory_limits

    @field_validator("kubeflow_version", mode="before")
    @classmethod
    def _parse_kubeflow_version(cls, tag: object) -> Version:
        version = parse_version(str(tag))
        if version is None or version < MIN_VERSION:
            raise ValueError(f"expected a version of Kubeflow Pipelines, {format_version(MIN_VERSION)} or later")
        return version

    @field_validator("host", "pipeline_root", "mlflow_uri", "dvc_remote", "parameters")
    @classmethod
    def _reject_credentials(cls, setting: str | dict[str, str] | None) -> str | dict[str, str] | None:
        if any(map(has_credentials, setting.values() if isinstance(setting, dict) else [setting or ""])):
            raise ValueError(
                "it contains a password or a token, which would be readable by anyone who can view the run. "
                "Move it to a Kubernetes secret, and list that under `secrets`"
            )
        return setting

    @field_validator("environment")
    @classmethod
    def _reject_secret_variables(cls, environment: dict[str, str]) -> dict[str, str]:
        if secret_names := [name for name, value in environment.items() if is_secret_variable(name, value)]:
            raise ValueError(
                f"{format_names(secret_names)} would be readable by anyone who can view the run. "
                "List it under `secrets` instead"
            )
        return environment

    @property
    def run_timeout_seconds(self) -> int:
        return 3_600 * (self.run_timeout_hours or _DEFAULT_RUN_TIMEOUT_STEPS * self.step_timeout_hours)

    @property
    def storage_variables(self) -> dict[str, str]:
        """The environment variables that locate MLflow and the DVC remote. An unset one is empty."""
        return {get_variable_name("tracking_uri"): self.mlflow_uri, get_variable_name("dvc_remote"): self.dvc_remote}

    def check_runnable(self) -> None:
        """Raise InputError for a setting that `compile` can omit but that a run requires."""
        if not _is_remote_url(self.mlflow_uri, "--mlflow-uri") or not is_http_url(self.mlflow_uri):
            raise InputError(
                "--mlflow-uri must be the http(s) URL of an MLflow server that the pods can reach. "
                "A file or localhost would be local to each pod."
            )
        if not _is_remote_url(self.dvc_remote, "--dvc-remote"):
            raise InputError(
                "--dvc-remote must be a remote that the pods can reach, such as s3://BUCKET/dvc. "
                "A local directory would be deleted with its pod."
            )
        if not self.image:
            raise InputError("--image must name the training image in your registry, as `make push` prints it.")


def load_cluster_settings(config_path: Path | None, overrides: Mapping[str, Any]) -> ClusterSettings:
    """Read the YAML file and apply `overrides`, which has the same keys. Mappings are merged, and None is ignored."""
    values = _read_config_file(config_path) if config_path else {}
    for key, override in overrides.items():
        if isinstance(override, dict) and isinstance(values.get(key), dict):
            values[key] = values[key] | override
        elif override is not None:
            values[key] = override
    try:
        return ClusterSettings.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = ".".join(map(str, first_error["loc"]))
        if first_error["type"] == "extra_forbidden":
            raise InputError(f"Unknown cluster setting {key_path!r}. Correct or remove it.") from None
        cause = first_error["msg"].removeprefix("Value error, ")
        raise InputError(f"Invalid cluster setting {key_path!r}: {cause}.") from None


def parse_hostname(url: str, option_name: str) -> str:
    """Return the hostname of `url`, or "" for a local path. Raise InputError if it is invalid."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{option_name} is not a valid URL: {error}.") from None
    return "" if parts.scheme == "file" else parts.hostname or ""


def is_http_url(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_local_host(hostname: str) -> bool:
    try:
        address = ipaddress.ip_address(hostname)
    except ValueError:
        return hostname == "localhost"
    return address.is_loopback or address.is_unspecified


def _is_remote_url(url: str, option_name: str) -> bool:
    hostname = parse_hostname(url, option_name)
    return bool(hostname) and not is_local_host(hostname)


def _read_config_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"--config {path}: no such file.")
    try:
        # BaseLoader keeps every scalar a string for pydantic to convert, so that the node label `true` stays "true".
        # For a stream, unlike a string, the error message does not quote the line, which may contain a password.
        with path.open("rb") as file:
            document = yaml.load(file, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must contain a mapping of settings, as `name: value`.")
    return {key: value for key, value in document.items() if value != ""}
