"""A client for the Kubeflow Pipelines API that connects only to the configured host."""

import io
import json
import logging
import ssl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import httpx
from kfp import Client
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from oncolatent.errors import InputError, OncolatentError
from oncolatent.pipelines.kubeflow.settings import ClusterSettings, is_http_url, is_local_host, parse_hostname
from oncolatent.pipelines.kubeflow.versions import MIN_VERSION, Version, format_version, parse_version
from oncolatent.settings import get_variable_name, read_settings

_TOKEN_VARIABLE = get_variable_name("kubeflow_token")
_HEALTH_CHECK_TIMEOUT_SECONDS = 30
_MAX_ERROR_LENGTH = 1_000
_UNAUTHORIZED_STATUSES = (401, 403)
_UNAUTHORIZED_MESSAGE = (
    f"Kubeflow rejected the request. Check the token (--token-file or {_TOKEN_VARIABLE}) "
    "and its permissions in the namespace."
)

logger = logging.getLogger(__name__)


@contextmanager
def open_client(settings: ClusterSettings) -> Iterator[tuple[Client, Version | None]]:
    """Yield a client for `settings.host` and the server's version, if any. Convert its errors to OncolatentError."""
    # Without a host, kfp would connect to the current cluster of the kubeconfig.
    hostname = parse_hostname(settings.host, "--host")
    if not hostname or not is_http_url(settings.host):
        raise InputError("--host must be the URL of Kubeflow Pipelines, such as https://kubeflow.example/pipeline.")
    token = _read_token(settings)
    is_private_host = is_local_host(hostname) or hostname.endswith((".svc", ".svc.cluster.local"))
    if token and settings.host.startswith("http://") and not is_private_host:
        raise InputError(f"The token would be sent to {hostname} unencrypted. Use an https URL for --host.")
    health = _fetch_health(settings, token)
    if health.get("multi_user") and not settings.namespace:
        raise InputError(f"{settings.host} is a multi-user installation. Specify your profile with --namespace.")
    # Behind Kubeflow's gateway, the UI's server answers this request, and renames the API server's field.
    server_version = parse_version(str(health.get("tag_name") or health.get("apiServerTagName")))
    try:
        # kfp's client emits a FutureWarning about its version, and prints links.
        with warnings.catch_warnings(action="ignore", category=FutureWarning), redirect_stdout(io.StringIO()):
            client = Client(
                settings.host,
                namespace=settings.namespace or "",
                existing_token=token or None,
                ssl_ca_cert=str(settings.ca_bundle) if settings.ca_bundle else None,
            )
            yield client, server_version
    except ApiException as error:
        raise OncolatentError(_format_api_error(error)) from None
    except HTTPError as error:
        raise OncolatentError(f"The connection to {settings.host} failed: {error}") from None


def apply_server_version(settings: ClusterSettings, server_version: Version | None) -> ClusterSettings:
    """Return `settings` with the server's version. Raise OncolatentError if the server cannot run the pipeline."""
    if server_version is None:
        assumed_version = format_version(settings.kubeflow_version)
        logger.warning("%s reports no version. Assuming `kubeflow_version: %s`.", settings.host, assumed_version)
        return settings
    if server_version < MIN_VERSION:
        raise OncolatentError(
            f"{settings.host} runs Kubeflow Pipelines {format_version(server_version)}, and the pipeline requires "
            f"{format_version(MIN_VERSION)} or later. Upgrade the server."
        )
    return settings.model_copy(update={"kubeflow_version": server_version})


def _format_api_error(error: ApiException) -> str:
    cause = str(error.body or error.reason)
    with suppress(ValueError, LookupError, TypeError):
        cause = json.loads(cause)["message"]
    is_unauthorized = error.status in _UNAUTHORIZED_STATUSES
    prefix = _UNAUTHORIZED_MESSAGE if is_unauthorized else f"Kubeflow returned status {error.status}:"
    return f"{prefix} {cause[:_MAX_ERROR_LENGTH]}"


def _read_token(settings: ClusterSettings) -> str:
    if settings.token_file is None:
        token = read_settings().kubeflow_token.get_secret_value()
    elif settings.token_file.is_file():
        token = settings.token_file.read_text("latin-1").strip()
    else:
        raise InputError(f"--token-file {settings.token_file}: no such file.")
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{settings.token_file or _TOKEN_VARIABLE} must contain only the token, as one ASCII line.")
    return token


def _fetch_health(settings: ClusterSettings, token: str) -> dict[str, Any]:
    """Query the health endpoint with httpx, because kfp's client has no timeout and accepts a login page."""
    try:
        ssl_context = ssl.create_default_context(cafile=settings.ca_bundle)
    except OSError as error:
        raise InputError(f"Cannot read PEM certificates from {settings.ca_bundle}: {error.strerror}.") from None
    try:
        response = httpx.get(
            f"{settings.host.rstrip('/')}/apis/v2beta1/healthz",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            verify=ssl_context,
            timeout=_HEALTH_CHECK_TIMEOUT_SECONDS,
            # kfp's client also ignores proxy variables.
            trust_env=False,
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        remedy = " Specify its certificate authority with --ca-bundle." if is_untrusted else ""
        raise OncolatentError(f"Cannot connect to {settings.host}: {error}.{remedy}") from None
    if response.is_redirect or response.status_code in _UNAUTHORIZED_STATUSES:
        raise OncolatentError(_UNAUTHORIZED_MESSAGE)
    if response.is_success:
        # Any body other than a JSON object comes from another application.
        with suppress(ValueError):
            if isinstance(health := response.json(), dict):
                return health
    raise OncolatentError(
        f"{settings.host} is not the API of Kubeflow Pipelines 2 (status {response.status_code}). "
        "Behind Kubeflow's gateway, the URL ends in /pipeline."
    )
