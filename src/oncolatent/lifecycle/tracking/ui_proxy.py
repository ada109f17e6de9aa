"""The authenticating reverse proxy in front of the MLflow UI, which trusts every local user and localhost origin."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from oncolatent.origin import is_cross_origin
from oncolatent.processes import LOOPBACK

KEY_PARAMETER = "key"
HEALTH_PATH = "/health"

_CONNECTION_HEADERS = (b"connection", b"date", b"keep-alive", b"server", b"transfer-encoding")
_CREDENTIAL_HEADERS = (b"authorization", b"cookie")


class UiProxy:
    """An ASGI app that forwards authenticated, same-origin requests to the Unix socket `socket_path`.

    A browser exchanges a key in the start page's URL for a cookie. A program sends `key` or `token` as a bearer token.
    """

    def __init__(self, socket_path: Path, port: int, token: str) -> None:
        self.port = port
        self.key = secrets.token_urlsafe()
        self._bearer_tokens = [self.key, token] if token else [self.key]
        self._single_use_key = ""
        # A browser sends a cookie to every port of a host, so each dashboard needs its own name.
        self._cookie_name, self._session_id = f"oncolatent-dashboard-{port}", secrets.token_urlsafe()
        self._transport = httpx.AsyncHTTPTransport(uds=str(socket_path))

    def create_single_use_key(self) -> str:
        """Return a key for a browser's command line, which other users can read for as long as the browser runs."""
        self._single_use_key = secrets.token_urlsafe()
        return self._single_use_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._handle_request(Request(scope, receive))
        response.headers["Referrer-Policy"] = "same-origin"
        await response(scope, receive, send)

    async def _handle_request(self, request: Request) -> Response:
        if self._accept_login(request):
            response = await self._forward_request(request)
            response.set_cookie(self._cookie_name, self._session_id, httponly=True, samesite="strict")
            return response
        # SameSite does not distinguish between ports.
        if is_cross_origin(request.headers):
            return PlainTextResponse("The dashboard rejects cross-origin requests.", 403)
        if request.scope["path"] != HEALTH_PATH and not self._is_authenticated(request):
            return PlainTextResponse("Open the URL that `oncolatent dashboard` printed, including its key.", 401)
        return await self._forward_request(request)

    def _accept_login(self, request: Request) -> bool:
        if (request.method, request.scope["path"]) != ("GET", "/"):
            return False
        key = request.query_params.get(KEY_PARAMETER, "")
        if _matches_secret(key, self._single_use_key):
            self._single_use_key = ""
            return True
        return _matches_secret(key, self.key)

    def _is_authenticated(self, request: Request) -> bool:
        bearer_token = request.headers.get("authorization", "").removeprefix("Bearer ")
        has_session = _matches_secret(request.cookies.get(self._cookie_name, ""), self._session_id)
        return has_session or any(_matches_secret(bearer_token, expected) for expected in self._bearer_tokens)

    async def _forward_request(self, request: Request) -> Response:
        query = request.scope["query_string"]
        upstream_request = httpx.Request(
            request.method,
            httpx.URL(f"http://{LOOPBACK}", raw_path=request.scope["raw_path"] + (b"?" + query if query else b"")),
            headers=[item for item in request.headers.raw if item[0] not in _CONNECTION_HEADERS + _CREDENTIAL_HEADERS],
            content=await request.body(),
        )
        try:
            upstream = await self._transport.handle_async_request(upstream_request)
        except httpx.TransportError:
            return PlainTextResponse("The MLflow server is not running.", 502)
        response = StreamingResponse(
            upstream.aiter_raw(), upstream.status_code, background=BackgroundTask(upstream.aclose)
        )
        response.raw_headers += [item for item in upstream.headers.raw if item[0].lower() not in _CONNECTION_HEADERS]
        return response


@contextmanager
def serve_proxy(proxy: UiProxy) -> Iterator[None]:
    """Serve `proxy` on loopback from a thread, until the block exits."""
    config = uvicorn.Config(
        proxy, LOOPBACK, proxy.port, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _matches_secret(candidate: str, secret: str) -> bool:
    return bool(secret) and secrets.compare_digest(candidate.encode(), secret.encode())
