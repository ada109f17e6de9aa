"""Exceptions for failures that a user can act on. Every interface prints their message without a traceback."""

from collections.abc import Iterable

from oncolatent.redaction import redact_credentials


class OncolatentError(Exception):
    """Base class of the package's expected failures. The credentials of any URL in the message are redacted."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(redact_credentials(value) if isinstance(value, str) else value for value in arguments))


class InputError(OncolatentError, ValueError):
    """The data or an argument is invalid: exit code 2, or HTTP status 422."""


class TrainingError(OncolatentError):
    """Training did not produce a usable model."""


def format_names(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first `limit` names for a message, and count the rest."""
    all_names = list(names)
    quoted = ", ".join(repr(str(name)) for name in all_names[:limit])
    return quoted if len(all_names) <= limit else f"{quoted} and {len(all_names) - limit:,} more"
