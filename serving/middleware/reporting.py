"""The outermost middleware: error responses, security headers, request metrics and the request log."""

import logging
import time
from collections.abc import Container

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncolatent.serving.codecs.responses import MODEL_HEADER, encode_error
from oncolatent.serving.metrics import Metrics

_SECURITY_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

logger = logging.getLogger(__name__)


class ReportingMiddleware:
    """Converts exceptions to error responses, and records the requests for `recorded_paths`."""

    def __init__(self, app: ASGIApp, metrics: Metrics, recorded_paths: Container[str]) -> None:
        self._app, self._metrics, self._recorded_paths = app, metrics, recorded_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, path = time.perf_counter(), scope["path"]
        status_code, model_label = 0, ""

        async def send_and_record(message: Message) -> None:
            nonlocal status_code, model_label
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                status_code, model_label = message["status"], headers.get(MODEL_HEADER, "")
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        except Exception as error:
            response = encode_error(error)
            # Once a response has started, the server can only close the connection.
            if not status_code:
                await response(scope, receive, send_and_record)
        if path in self._recorded_paths:
            seconds = time.perf_counter() - start_time
            self._metrics.record_request(path, status_code, model_label, seconds)
            # The query and the error message are never logged, because they can contain a user's data.
            logger.info("%s %d %.1f ms %s", path, status_code, 1_000 * seconds, model_label)
