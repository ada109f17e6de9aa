"""The BentoML service. This file is copied to the source root of a bento, and into the serving image.

BentoML's supervisor imports it too, so the library is imported only in a worker.
"""

import gc
import logging
import warnings
from typing import TYPE_CHECKING, Any

import bentoml
from bentoml._internal.utils.analytics import usage_stats
from starlette.requests import Request
from starlette.responses import Response

from oncolatent.serving.api import bentoml_schemas
from oncolatent.serving.bento import store
from oncolatent.serving.settings import MIB, validate_settings

if TYPE_CHECKING:
    from oncolatent.serving.runtime import Runtime

# `bentoml serve` caches BENTOML_DO_NOT_TRACK before it imports this file, and so before `oncolatent` sets it. BentoML
# has no public way to opt out after that. tests/test_imports.py fails if this private function changes.
usage_stats.do_not_track.cache_clear()
validate_settings()

_WORKER_ENVIRONMENT = {
    "BENTOML_DO_NOT_TRACK": "true",
    # Idle BLAS threads would spin for tens of milliseconds on the core that receives the next request.
    "OPENBLAS_THREAD_TIMEOUT": "20",
    # glibc would return each request's arrays to the system, and page-fault them in again for the next request.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
}


class GuardedService(bentoml.Service):
    """Mounts the FastAPI app and adds the middleware in `to_asgi`, which only a worker calls."""

    runtime: Runtime

    def to_asgi(self, is_main: bool = True) -> Any:
        # Modules are never freed. Scanning them for garbage would slow the start and stall occasional requests.
        gc.disable()
        from oncolatent.serving.api.app import create_app, list_middleware
        from oncolatent.serving.middleware.header_limit import install_header_limit
        from oncolatent.serving.runtime import Runtime

        gc.freeze()
        gc.enable()
        install_header_limit()
        _configure_logging()
        self.runtime = Runtime(store.get_model_directories(self.models))
        self.runtime.start_watcher()

        app = create_app()
        app.state.runtime = self.runtime
        self.mount_asgi_app(app)
        middleware = list_middleware(self.runtime)
        for middleware_class, options in middleware:
            self.add_asgi_middleware(middleware_class, **options)
        bentoml_app: Any = super().to_asgi(is_main)
        # Remove the layers that BentoML puts outside of the guards. Its timeout cannot be disabled, and keeps a timer
        # for every request, even a rejected one, until it expires. Its tracing and access log would record queries.
        outermost_index = [layer.cls for layer in bentoml_app.user_middleware].index(middleware[0][0])
        del bentoml_app.user_middleware[:outermost_index]
        return bentoml_app


def _configure_logging() -> None:
    logging.getLogger("oncolatent.serving").setLevel(logging.INFO)
    # These loggers and Python's warnings report on single requests, and can quote their data.
    for name in ("oncolatent.models", "oncolatent.progress", "python_multipart"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")


@bentoml.service(
    name="oncolatent",
    description="Embeddings, cancer types and cross-cancer interpolations of gene expression.",
    service_class=GuardedService,
    http={"host": "127.0.0.1"},
    metrics={"enabled": False},
    envs=[{"name": name, "value": value} for name, value in _WORKER_ENVIRONMENT.items()],
)
class Oncolatent:
    bento_service: GuardedService
    """Set by BentoML."""

    @bentoml.api(input_spec=bentoml_schemas.SampleInput, output_spec=bentoml_schemas.EmbedOutput)
    async def embed(self, request: Request) -> Response:
        """Return the latent coordinates of each sample."""
        return await self._handle_request(request)

    @bentoml.api(input_spec=bentoml_schemas.SampleInput, output_spec=bentoml_schemas.ClassifyOutput)
    async def classify(self, request: Request) -> Response:
        """Return the predicted cohort and status of each sample."""
        return await self._handle_request(request)

    @bentoml.api(input_spec=bentoml_schemas.InterpolateInput, output_spec=bentoml_schemas.InterpolateOutput)
    async def interpolate(self, request: Request) -> Response:
        """Return each sample interpolated toward the cohort `to`."""
        return await self._handle_request(request)

    async def _handle_request(self, request: Request) -> Response:
        from oncolatent.serving.api.dispatch import handle_request

        return await handle_request(self.bento_service.runtime, request)

    def __is_ready__(self) -> bool:
        return self.bento_service.runtime.is_ready

    @bentoml.on_shutdown
    def close_runtime(self) -> None:
        self.bento_service.runtime.close()


Oncolatent.models.extend(store.list_requested_models())  # type: ignore[attr-defined]
