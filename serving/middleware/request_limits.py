"""Limits on the size of a request body, and on the time to receive it and to send the response."""

import asyncio
import logging
import zlib
from collections.abc import Iterator

import numpy as np
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncolatent.errors import InputError
from oncolatent.serving.middleware.admission import RESERVE_BYTES_KEY, TRANSFER_KEY, Transfer
from oncolatent.serving.settings import MIB, Limits

_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS

logger = logging.getLogger(__name__)


class RequestLimitsMiddleware:
    """Receives and decompresses a POST body, and passes it on as a single message with a memoryview."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        pending_messages: list[Message] = []
        if scope["method"] == "POST":
            body = await _read_body(scope, receive, self._limits)
            pending_messages.append({"type": "http.request", "body": body})

        transfer = scope.get(TRANSFER_KEY) or Transfer()

        async def receive_buffered() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        async def send_with_timeout(message: Message) -> None:
            if message["type"] == "http.response.start":
                timeout.reschedule(asyncio.get_running_loop().time() + self._limits.timeout_seconds)
                transfer.start(timeout)
            await send(message)
            if message["type"] == "http.response.body":
                transfer.record_progress(len(message.get("body", b"")), is_complete=not message.get("more_body"))

        try:
            async with asyncio.timeout(None) as timeout:
                await self._app(scope, receive_buffered, send_with_timeout)
        except TimeoutError:
            logger.warning(
                "A client stalled, or did not receive its response in %d seconds.", self._limits.timeout_seconds
            )


async def _read_body(scope: Scope, receive: Receive, limits: Limits) -> memoryview:
    headers, transfer, reserve_bytes = Headers(scope=scope), scope[TRANSFER_KEY], scope[RESERVE_BYTES_KEY]
    encoding = headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, f"Unsupported Content-Encoding {encoding!r}. Send the body uncompressed or as gzip.")
    declared_size = int(headers.get("content-length", 0))
    if declared_size > limits.max_body_bytes:
        raise _create_size_error(limits)

    decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS) if encoding == "gzip" else None
    is_size_known = decompressor is None and declared_size and "transfer-encoding" not in headers
    # Pages that are never written cost no memory, and NumPy requests huge pages, which fill several times faster.
    buffer = np.empty(declared_size if is_size_known else limits.max_body_bytes, dtype=np.uint8).data
    received_size = body_size = 0
    try:
        async with asyncio.timeout(limits.timeout_seconds) as timeout:
            transfer.start(timeout)
            has_more_body = True
            while has_more_body:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(400, "The client disconnected before it had sent the body.")
                received, has_more_body = message.get("body", b""), message.get("more_body", False)
                received_size += len(received)
                transfer.record_progress(len(received), is_complete=not has_more_body)
                for chunk in _iter_decompressed(decompressor, received) if decompressor else (received,):
                    if max(body_size + len(chunk), received_size) > len(buffer):
                        raise _create_size_error(limits)
                    buffer[body_size : body_size + len(chunk)] = chunk
                    body_size += len(chunk)
                    # Not the declared size, with which a client could reserve the whole limit without sending it.
                    reserve_bytes(body_size)
                    if decompressor:
                        # One message can decompress to hundreds of chunks, so yield to other requests.
                        await asyncio.sleep(0)
    except TimeoutError:
        raise HTTPException(
            408, f"Receiving the body stalled, or exceeded the limit of {limits.timeout_seconds} seconds."
        ) from None
    if decompressor and not decompressor.eof:
        raise InputError("The gzip body is truncated.")
    return buffer[:body_size]


def _iter_decompressed(decompressor: zlib._Decompress, compressed: bytes) -> Iterator[bytes]:
    try:
        while compressed:
            yield decompressor.decompress(compressed, MIB)
            compressed = decompressor.unconsumed_tail
    except zlib.error as error:
        raise InputError(f"The body is not valid gzip ({error}).") from None
    if decompressor.unused_data:
        raise InputError("The body has trailing data after its gzip stream.")


def _create_size_error(limits: Limits) -> HTTPException:
    return HTTPException(
        413, f"The body, sent or decompressed, exceeds the limit of {limits.max_body_mib} MiB. Send fewer samples."
    )
