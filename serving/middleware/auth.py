"""Access control: which callers, paths, methods and content types reach the routers."""

import ipaddress
import re
import secrets
from collections.abc import Container, Mapping
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from oncolatent.origin import is_cross_origin
from oncolatent.serving.settings import TOKEN_VARIABLE

_HOST_HEADER = re.compile(r"\[(?P<address>[^\]]+)\](:\d*)?|(?P<name>[^:]+)(:\d*)?")
_PROXY_HEADERS = frozenset(
    ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
)
_PICKLE_MEDIA_TYPE = "application/vnd.bentoml+pickle"


class AccessControlMiddleware:
    """Rejects every request that is not explicitly allowed.

    Paths are compared exactly, because the routers' patterns also match a path with a trailing newline.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str,
        protected_methods: Mapping[str, str],
        public_paths: Container[str],
        public_prefix: str,
    ) -> None:
        """`protected_methods` has the method of each path that requires the token. Public paths allow GET and HEAD."""
        self._app, self._token = app, token
        self._protected_methods, self._public_paths, self._public_prefix = (
            protected_methods,
            public_paths,
            public_prefix,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if scope["type"] == "http":
            self._check_request(scope)
        await self._app(scope, receive, send)

    def _check_request(self, scope: Scope) -> None:
        path, headers = scope["path"], Headers(scope=scope)
        is_protected = path in self._protected_methods
        if not self._token:
            _require_local_caller(scope, headers, is_protected)
        elif is_protected:
            _require_token(headers, self._token)

        if not (is_protected or path in self._public_paths or path.startswith(self._public_prefix)):
            raise HTTPException(404, "There is no such route. /docs lists the routes.")
        methods = [self._protected_methods[path]] if is_protected else ["GET", "HEAD"]
        if scope["method"] not in methods:
            raise HTTPException(405, f"This route requires the method {methods[0]}.", {"Allow": ", ".join(methods)})
        if any(_PICKLE_MEDIA_TYPE in content_type.lower() for content_type in headers.getlist("content-type")):
            raise HTTPException(415, "The service does not accept pickle. Send JSON, a .npy file or a form.")


def _require_token(headers: Headers, token: str) -> None:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(credentials.encode("latin-1"), token.encode()):
        raise HTTPException(401, "Send the service's token as a bearer token.", {"WWW-Authenticate": "Bearer"})


def _require_local_caller(scope: Scope, headers: Headers, is_protected: bool) -> None:
    """Raise a 403 error unless the caller is a program on this machine or the service's own page."""
    host = headers.get("host", "localhost").lower()
    is_link_to_public_page = not is_protected and headers.get("sec-fetch-mode") == "navigate"
    # This is the address on which the request arrived. Unlike the client's address, no header can change it.
    if not _is_loopback((scope.get("server") or [""])[0]):
        restriction = "accepts requests only on a loopback address"
    elif not _PROXY_HEADERS.isdisjoint(headers):
        restriction = "rejects requests that a proxy has forwarded"
    # DNS rebinding: any site can point its own name at 127.0.0.1, and a browser then lets it read the responses.
    elif not _is_local_host(host):
        restriction = "accepts only localhost or a loopback address as the Host header"
    elif is_cross_origin(headers) and not is_link_to_public_page:
        restriction = "rejects cross-origin requests"
    else:
        return
    raise HTTPException(403, f"Without {TOKEN_VARIABLE}, the service {restriction}.")


@lru_cache(maxsize=16)
def _is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def _is_local_host(host: str) -> bool:
    match = _HOST_HEADER.fullmatch(host)
    return match is not None and (match["name"] == "localhost" or _is_loopback(match["address"] or match["name"]))
