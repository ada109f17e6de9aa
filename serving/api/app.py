"""The FastAPI app that the BentoML service mounts, and the middleware that covers both of them."""

from functools import cache, partial
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

import oncolatent
from oncolatent.serving.api import openapi
from oncolatent.serving.api.dispatch import handle_request
from oncolatent.serving.api.routes import ROUTES
from oncolatent.serving.api.static_files import STATIC_FILES, get_static_file
from oncolatent.serving.codecs.responses import JSON_MEDIA_TYPE
from oncolatent.serving.middleware.admission import AdmissionMiddleware
from oncolatent.serving.middleware.auth import AccessControlMiddleware
from oncolatent.serving.middleware.reporting import ReportingMiddleware
from oncolatent.serving.middleware.request_limits import RequestLimitsMiddleware
from oncolatent.serving.runtime import Runtime

_DESCRIPTION = (
    "Embeddings, cancer types and cross-cancer interpolations of gene expression. The examples show three genes, but a "
    "request needs most of the model's genes. `GET /example` returns valid `genes`, `values` and `units`."
)
_BENTOML_PUBLIC_PATHS = ("/livez", "/readyz", "/healthz", "/schema.json")
_BENTOML_SWAGGER_UI_PREFIX = "/static_content/"


async def _call_route(request: Request) -> Response:
    return await handle_request(request.app.state.runtime, request)


async def _get_metrics(request: Request) -> Response:
    return Response(generate_latest(request.app.state.runtime.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _get_openapi_document(request: Request) -> Response:
    return Response(orjson.dumps(request.app.openapi()), media_type=JSON_MEDIA_TYPE)


_PUBLIC_ENDPOINTS = {
    **dict.fromkeys(STATIC_FILES, get_static_file),
    "/metrics": _get_metrics,
    "/openapi.json": _get_openapi_document,
    # BentoML's path for the same document.
    "/docs.json": _get_openapi_document,
}


def create_app() -> FastAPI:
    """Return the app. To serve requests, set its `state.runtime` and wrap it in the layers of `list_middleware`."""
    app = FastAPI(
        title="oncolatent",
        version=oncolatent.__version__,
        description=_DESCRIPTION,
        # FastAPI's documentation pages load scripts from a CDN.
        openapi_url=None,
        # Its telemetry would record queries and exception messages.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # BentoML's router matches the paths of its APIs first. They are added here too, for the OpenAPI document.
    for route in ROUTES.values():
        app.add_api_route(route.path, _call_route, methods=[route.method], **openapi.describe_route(route))
    for path, endpoint in _PUBLIC_ENDPOINTS.items():
        app.add_route(path, endpoint, include_in_schema=False)
    app.openapi = cache(partial(openapi.build_document, app))  # type: ignore[method-assign]
    return app


def list_middleware(runtime: Runtime) -> list[tuple[Any, dict[str, Any]]]:
    """Return the class and the options of each middleware, outermost first."""
    access_options = {
        "token": runtime.settings.service_token.get_secret_value(),
        "protected_methods": {path: route.method for path, route in ROUTES.items()},
        "public_paths": {*_PUBLIC_ENDPOINTS, *_BENTOML_PUBLIC_PATHS},
        "public_prefix": _BENTOML_SWAGGER_UI_PREFIX,
    }
    return [
        (ReportingMiddleware, {"metrics": runtime.metrics, "recorded_paths": ROUTES}),
        (AccessControlMiddleware, access_options),
        (AdmissionMiddleware, {"controller": runtime.admission, "paths": ROUTES}),
        (RequestLimitsMiddleware, {"limits": runtime.limits}),
    ]
