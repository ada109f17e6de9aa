"""The files of the web page and of the API documentation."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

import oncolatent

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# The browser then blocks external requests, and any script that a name in an uploaded file might inject.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

STATIC_FILES = {
    "/": _STATIC_DIRECTORY / "index.html",
    "/docs": _STATIC_DIRECTORY / "docs.html",
    "/assets/scatter3d.js": Path(oncolatent.__file__).parent / "reports" / "static" / "scatter3d.js",
    **{f"/assets/{path.name}": path for path in _STATIC_DIRECTORY.iterdir() if path.is_file()},
}
"""The file for each URL path."""


async def get_static_file(request: Request) -> Response:
    path = STATIC_FILES[request.scope["path"]]
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    return Response(path.read_bytes(), headers=headers, media_type=_MEDIA_TYPES.get(path.suffix))
