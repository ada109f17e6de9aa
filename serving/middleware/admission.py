"""Admission control: limits on the number of concurrent requests and on the memory that they hold."""

import asyncio
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from oncolatent.serving.settings import MIB, Limits

RESERVE_BYTES_KEY = "oncolatent.reserve_bytes"
"""The key in an admitted request's ASGI scope of `AdmissionController.reserve_bytes`, bound to that request."""
TRANSFER_KEY = "oncolatent.transfer"
"""The key of an admitted request's `Transfer` in its ASGI scope."""

_RETRY_HEADERS = {"Retry-After": "1"}
_MIN_BYTES_PER_SECOND = 2**16
_MAX_LAG_SECONDS = 5


class Transfer:
    """The progress of a request's client in sending the body or in receiving the response."""

    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None
        self._progress_time = 0.0

    def start(self, timeout: asyncio.Timeout) -> None:
        self._timeout, self._progress_time = timeout, time.monotonic()

    def record_progress(self, byte_count: int, is_complete: bool) -> None:
        # Capped at the current time, so that a fast start does not compensate for a later stall.
        self._progress_time = min(self._progress_time + byte_count / _MIN_BYTES_PER_SECOND, time.monotonic())
        if is_complete:
            self._timeout = None

    def abort_if_stalled(self) -> bool:
        """Expire the timeout if the client lags _MAX_LAG_SECONDS behind the minimum rate. Return whether it does."""
        if self._timeout is None or time.monotonic() - self._progress_time < _MAX_LAG_SECONDS:
            return False
        if not self._timeout.expired():
            self._timeout.reschedule(0)
        return True


class AdmissionController:
    """Evicts stalled requests before it rejects another. It is used only on the event loop, so it has no lock."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._reserved_bytes: dict[Transfer, int] = {}

    @property
    def request_count(self) -> int:
        return len(self._reserved_bytes)

    @contextmanager
    def admit_request(self) -> Iterator[Transfer]:
        max_requests = self._limits.max_concurrent_requests
        if self.request_count >= max_requests:
            self._evict_stalled(list(self._reserved_bytes))
        if self.request_count >= max_requests:
            raise HTTPException(
                429, f"The service is at its limit of {max_requests} concurrent requests. Retry later.", _RETRY_HEADERS
            )
        transfer = Transfer()
        self._reserved_bytes[transfer] = 0
        try:
            yield transfer
        finally:
            self._reserved_bytes.pop(transfer, None)

    def reserve_bytes(self, transfer: Transfer, byte_count: int) -> None:
        """Set the number of bytes that a request holds. Raise a 503 error if an increase exceeds the shared limit."""
        # Small requests are bounded by their number, and a large request must not block them.
        byte_count = byte_count if byte_count > MIB else 0
        if transfer not in self._reserved_bytes:
            return
        if byte_count > self._reserved_bytes[transfer] and self._exceeds_limit(transfer, byte_count):
            self._evict_stalled(
                [other for other, size in self._reserved_bytes.items() if size and other is not transfer]
            )
            if self._exceeds_limit(transfer, byte_count):
                raise HTTPException(
                    503,
                    f"Concurrent large requests exceed the limit of {self._limits.max_body_mib} MiB. Retry later.",
                    _RETRY_HEADERS,
                )
        self._reserved_bytes[transfer] = byte_count

    def _exceeds_limit(self, transfer: Transfer, byte_count: int) -> bool:
        other_bytes = sum(self._reserved_bytes.values()) - self._reserved_bytes[transfer]
        return other_bytes > 0 and other_bytes + byte_count > self._limits.max_body_bytes

    def _evict_stalled(self, candidates: list[Transfer]) -> None:
        for transfer in candidates:
            if transfer.abort_if_stalled():
                del self._reserved_bytes[transfer]


class AdmissionMiddleware:
    """Admits the requests for `paths`, and counts each until its response has been sent."""

    def __init__(self, app: ASGIApp, controller: AdmissionController, paths: Container[str]) -> None:
        self._app, self._controller, self._paths = app, controller, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] not in self._paths:
            return await self._app(scope, receive, send)
        with self._controller.admit_request() as transfer:
            scope[TRANSFER_KEY] = transfer
            scope[RESERVE_BYTES_KEY] = partial(self._controller.reserve_bytes, transfer)
            await self._app(scope, receive, send)
