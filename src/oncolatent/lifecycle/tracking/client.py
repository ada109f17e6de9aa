"""The connection to MLflow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from oncolatent.errors import OncolatentError
from oncolatent.redaction import has_credentials


def create_client(tracking_uri: str) -> MlflowClient:
    """Return a client that uses `tracking_uri` for runs and the registry, regardless of MLflow's global settings."""
    if has_credentials(tracking_uri):
        # When a run ends, MLflow would print a link to it that contains the credentials.
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    with wrap_mlflow_errors():
        return MlflowClient(tracking_uri, registry_uri=tracking_uri)


@contextmanager
def wrap_mlflow_errors() -> Iterator[None]:
    """Convert an MlflowException into an OncolatentError."""
    try:
        yield
    except MlflowException as error:
        # Not chained, because a traceback would print the original message, which contains the URI's password.
        raise OncolatentError(f"MLflow could not be read or written: {error.message}") from None
