"""The service's view of the settings. BentoML's supervisor imports this module, so it imports nothing heavy."""

import re
from dataclasses import dataclass

from oncolatent.errors import InputError
from oncolatent.settings import Settings, get_variable_name, read_settings

MIB = 2**20
MAX_GENES = 250_000
TOKEN_VARIABLE = get_variable_name("service_token")
LABEL_KEY = "label"
"""The metadata key under which BentoML's model store holds a model's `NAME/VERSION` label."""

_ALIAS_URI = re.compile(r"models:/(?P<name>[\w.-]+)@(?P<alias>[\w-]+)")


@dataclass(frozen=True)
class Limits:
    """The request limits. `Settings` documents each of them."""

    max_body_mib: int
    max_samples: int
    max_values: int
    max_concurrent_requests: int
    timeout_seconds: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Limits:
        return cls(
            max_body_mib=settings.max_body_mib,
            max_samples=settings.max_request_samples,
            max_values=settings.max_request_values,
            max_concurrent_requests=settings.max_concurrent_requests,
            timeout_seconds=settings.request_timeout_seconds,
        )

    @property
    def max_body_bytes(self) -> int:
        return self.max_body_mib * MIB

    def check_shape(self, sample_count: int, gene_count: int = 0, nonzero_count: int | None = None) -> None:
        """Raise InputError if a matrix exceeds a limit. `nonzero_count` is the size of a sparse matrix."""
        value_count = sample_count * gene_count if nonzero_count is None else nonzero_count
        for count, limit, noun in (
            (sample_count, self.max_samples, "samples"),
            (value_count, self.max_values, "values"),
        ):
            if count > limit:
                raise InputError(f"The request exceeds the limit of {limit:,} {noun}. Split it into smaller requests.")
        if gene_count > MAX_GENES:
            raise InputError(f"The request has {gene_count:,} genes, which exceeds the limit of {MAX_GENES:,} genes.")


def parse_watched_aliases(settings: Settings) -> dict[str, str]:
    """Return the alias to follow for each registered model name."""
    aliases: dict[str, str] = {}
    for model_uri in settings.watched_model_uris.replace(",", " ").split():
        match = _ALIAS_URI.fullmatch(model_uri)
        if match is None or match["name"] in aliases:
            variable = get_variable_name("watched_model_uris")
            raise InputError(f"{variable} contains {model_uri!r}. Specify one models:/NAME@ALIAS for each model name.")
        aliases[match["name"]] = match["alias"]
    return aliases


def validate_settings() -> Settings:
    """Return the settings, or raise InputError. Call it before a worker starts, since a failed one restarts forever."""
    settings = read_settings()
    parse_watched_aliases(settings)
    return settings
