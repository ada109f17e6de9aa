"""The environment variables that configure the product."""

from typing import Literal

from pydantic import Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from oncolatent.errors import InputError


class Settings(BaseSettings):
    """One field for each environment variable. The aliases are released names; an empty variable counts as unset."""

    model_config = SettingsConfigDict(frozen=True, case_sensitive=True, env_ignore_empty=True)

    workspace: str | None = Field(default=None, alias="ONCOLATENT_WORKSPACE")
    tracking_uri: str | None = Field(default=None, alias="MLFLOW_TRACKING_URI", repr=False)
    dvc_remote: str | None = Field(default=None, alias="ONCOLATENT_DVC_REMOTE", repr=False)
    webhook_url: SecretStr = Field(default=SecretStr(""), alias="ONCOLATENT_WEBHOOK")
    kubeflow_token: SecretStr = Field(default=SecretStr(""), alias="ONCOLATENT_KUBEFLOW_TOKEN")

    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", alias="ONCOLATENT_DEVICE")
    """The device of a training that specifies none. A pod that requests a GPU has "cuda"."""

    max_read_values: PositiveInt = Field(default=2_500_000_000, alias="ONCOLATENT_MAX_READ_VALUES")
    """Values in a matrix that is read from a file. The default is ten times TCGA, and 10 GB as float32."""

    service_token: SecretStr = Field(default=SecretStr(""), alias="ONCOLATENT_TOKEN")
    watched_model_uris: str = Field(default="", alias="ONCOLATENT_WATCH")
    """The `models:/NAME@ALIAS` URIs that the service follows, separated by spaces or commas."""
    watch_interval_seconds: PositiveInt = Field(default=5, alias="ONCOLATENT_WATCH_SECONDS")
    are_aliases_resolved: bool = Field(default=False, alias="ONCOLATENT_JUST_RESOLVED")
    """Set by `oncolatent serve`, which has queried the registry, so that the service need not query it again."""

    max_body_mib: PositiveInt = Field(default=256, alias="ONCOLATENT_MAX_BODY_MIB")
    """A request body, before and after decompression; also all large bodies and responses in memory at once."""
    max_request_samples: PositiveInt = Field(default=100_000, alias="ONCOLATENT_MAX_SAMPLES")
    max_request_values: PositiveInt = Field(default=2**26, alias="ONCOLATENT_MAX_VALUES")
    """Values in a matrix that the service receives or computes."""
    max_concurrent_requests: PositiveInt = Field(default=128, alias="ONCOLATENT_MAX_REQUESTS")
    """Running and queued requests."""
    request_timeout_seconds: PositiveInt = Field(default=300, alias="ONCOLATENT_MAX_SECONDS")
    """Applies separately to receiving a body, parsing its files and sending the response."""

    @field_validator("webhook_url", "kubeflow_token", "service_token")
    @classmethod
    def _strip_secret(cls, secret: SecretStr) -> SecretStr:
        # A secret that was created from a file often ends in a newline, which no header or URL can contain.
        return SecretStr(secret.get_secret_value().strip())


def read_settings() -> Settings:
    """Return the settings of the current environment, or raise InputError for an invalid variable."""
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}={first['input']!r} is invalid: {first['msg']}.") from None


def get_variable_name(field_name: str) -> str:
    """Return the environment variable of a `Settings` field, for messages and for child processes."""
    return str(Settings.model_fields[field_name].alias)
