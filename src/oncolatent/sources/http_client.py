"""An HTTP client that retries throttled, timed-out and interrupted requests."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from oncolatent import __version__
from oncolatent.errors import InputError, OncolatentError

RETRY_DELAYS_SECONDS: tuple[float, ...] = (1, 2, 4, 8, 15, 30)
READ_TIMEOUT_SECONDS: float = 120
_CONNECT_TIMEOUT_SECONDS = 20
_MAX_RETRY_AFTER_SECONDS = 300
_RETRYABLE_CLIENT_ERRORS = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)

logger = logging.getLogger(__name__)


class SourceError(OncolatentError):
    """A server returned an invalid response, or all retries failed."""


class RetryableError(Exception):
    """A transient failure, after which the request can be repeated."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


def resolve_base_url(mirror: str, default_url: str) -> str:
    """Return `mirror`, or `default_url` if it is empty, validated and without a trailing slash."""
    try:
        url = httpx.URL(mirror or default_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if (
        url.scheme not in ("http", "https")
        or not re.fullmatch(r"[\w.:-]+", url.host)
        or url.userinfo
        or url.query
        or url.fragment
    ):
        # The message omits the value, which may contain a password.
        raise InputError(
            "Invalid mirror URL. Use an http:// or https:// URL such as https://mirror.example.org/tcga, without "
            "credentials, query or fragment, because the URL is recorded with the run."
        )
    return str(url).rstrip("/")


class HttpClient:
    """A thread-safe client. httpx reads the proxy and certificate settings from the environment."""

    def __init__(self) -> None:
        self._closed = threading.Event()
        timeout = httpx.Timeout(READ_TIMEOUT_SECONDS, connect=min(READ_TIMEOUT_SECONDS, _CONNECT_TIMEOUT_SECONDS))
        try:
            self._client = httpx.Client(
                headers={"User-Agent": f"oncolatent/{__version__}"}, timeout=timeout, follow_redirects=True
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            # The text of `error` contains the proxy URL, including its password.
            raise InputError(
                "Invalid or unsupported proxy URL in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY. "
                "Use an http:// or https:// proxy."
            ) from error

    def close(self) -> None:
        """Close the connections, and cancel the retries of all threads."""
        self._closed.set()
        self._client.close()

    @contextmanager
    def stream_response(self, method: str, url: str, **request_options: Any) -> Iterator[httpx.Response]:
        """Send one request, and yield the successful response with its body unread."""
        try:
            with self._client.stream(method, url, **request_options) as response:
                status = f"{response.status_code} {response.reason_phrase}"
                if response.status_code in _RETRYABLE_CLIENT_ERRORS or response.is_server_error:
                    raise RetryableError(status, _parse_retry_after(response))
                if not response.is_success:
                    raise SourceError(f"{url} returned {status}. Check the URL, or the value of --mirror.")
                yield response
        except httpx.RequestError as error:
            raise RetryableError(str(error) or type(error).__name__) from error

    def call_with_retries[Result](
        self, url: str, request: Callable[[], Result], get_progress: Callable[[], int] = lambda: 0
    ) -> Result:
        """Call `request`, retrying on RetryableError. Each new maximum of `get_progress()` resets the retry count."""
        # tenacity has no option to reset the attempt count, or to give up when a delay is interrupted.
        retry_count, max_progress = 0, get_progress()
        while True:
            try:
                return request()
            except RetryableError as error:
                if get_progress() > max_progress:
                    retry_count, max_progress = 0, get_progress()
                if retry_count == len(RETRY_DELAYS_SECONDS) or self._closed.is_set():
                    raise SourceError(
                        f"Cannot fetch {url} after {retry_count + 1} attempts: {error}. "
                        "Run the command again later to resume the download."
                    ) from error
                delay_seconds = max(RETRY_DELAYS_SECONDS[retry_count], error.retry_after_seconds)
                logger.warning("%s: %s. Retrying in %g s.", url, error, delay_seconds)
                retry_count += 1
                if self._closed.wait(delay_seconds):
                    raise


def _parse_retry_after(response: httpx.Response) -> int:
    """Return the Retry-After header in seconds, or 0 if it is absent or a date."""
    header = response.headers.get("Retry-After", "")
    return min(int(header), _MAX_RETRY_AFTER_SECONDS) if header.isdecimal() else 0
