"""The limit on the size of request headers, which the server buffers before any middleware can check a token.

No public interface can set it. uvicorn limits headers only in its h11 parser, but selects httptools wherever that is
installed, and BentoML passes it neither a parser nor a limit. This module therefore extends uvicorn's protocol class.
"""

import uvicorn.config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 2**16


class HeaderLimitProtocol(HttpToolsProtocol):
    _pending_bytes = 0
    """Bytes received since the last complete header section or body chunk."""

    def data_received(self, data: bytes | memoryview) -> None:
        self._pending_bytes += len(data)
        super().data_received(data)
        if self._pending_bytes > _MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request line and headers exceed the limit of {_MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._pending_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)


def install_header_limit() -> None:
    uvicorn.config.HTTP_PROTOCOLS["auto"] = f"{__name__}:{HeaderLimitProtocol.__name__}"
