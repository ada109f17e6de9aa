"""The table of routes. The FastAPI app, the access control and the OpenAPI document are derived from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, create_model

from oncolatent.serving.api import handlers, page_handlers
from oncolatent.serving.api import request_schemas as requests
from oncolatent.serving.api import response_schemas as responses

type BodyFormat = Literal["none", "json", "json_matrix", "npy", "form"]
"""The two JSON formats carry the options in the body. With the others, the options are in the query."""

_SAMPLE_FIELDS: dict[BodyFormat, type[BaseModel]] = {
    "json_matrix": requests.MatrixFields,
    "npy": requests.NpyFields,
    "form": requests.UploadFields,
}


@dataclass(frozen=True)
class Route:
    path: str
    body_format: BodyFormat
    handler: Callable[[handlers.RequestContext, Any], handlers.HandlerResult]
    options_schema: type[requests.ModelOptions]
    response_schema: type[responses.BaseResponse]
    summary: str
    is_slow: bool = False
    """Whether it runs in the thread pool for slow requests."""

    @property
    def method(self) -> str:
        return "GET" if self.body_format == "none" else "POST"

    @property
    def download_stem(self) -> str:
        """The name of a downloaded file without its suffix, such as `embed` for `/upload/embed`."""
        return self.path.rpartition("/")[2]

    @cached_property
    def request_schema(self) -> Any:
        """The schema of the whole JSON body or query. For `/upload/embed`, it is named `UploadEmbedRequest`."""
        if self.body_format not in _SAMPLE_FIELDS:
            return self.options_schema
        name = self.path.title().replace("/", "") + "Request"
        return create_model(name, __base__=(self.options_schema, _SAMPLE_FIELDS[self.body_format]))


_EMBED = Route(
    "/embed",
    "json_matrix",
    handlers.embed_samples,
    requests.FormatOptions,
    responses.EmbedResponse,
    "Return the latent coordinates of each sample.",
)
_CLASSIFY = Route(
    "/classify",
    "json_matrix",
    handlers.classify_samples,
    requests.FormatOptions,
    responses.ClassifyResponse,
    "Predict the cohort and status of each sample, with three candidates and the reason for an unknown cohort.",
)
_EXPLAIN = Route(
    "/explain",
    "json_matrix",
    handlers.explain_predictions,
    requests.ExplanationOptions,
    responses.ExplanationResponse,
    "List the genes for and against each sample's first candidate.",
    is_slow=True,
)
_INTERPOLATE = Route(
    "/interpolate",
    "json_matrix",
    handlers.interpolate_samples,
    requests.FormattedInterpolationOptions,
    responses.InterpolateResponse,
    "Interpolate each sample toward another cohort, at one or several fractions.",
)
_NEIGHBORS = Route(
    "/neighbours",
    "json_matrix",
    handlers.find_neighbors,
    requests.NeighborOptions,
    responses.NeighborsResponse,
    "Find each sample's nearest training samples, or the nearest group averages if the model stores no samples.",
)
_CLUSTER = Route(
    "/cluster",
    "json_matrix",
    handlers.cluster_samples,
    requests.FormatOptions,
    responses.ClusterResponse,
    "Return the latent coordinates and the cluster of each cell. The number of clusters is inferred.",
    is_slow=True,
)
_SAMPLE_ROUTES = (_EMBED, _CLASSIFY, _EXPLAIN, _INTERPOLATE, _NEIGHBORS, _CLUSTER)

_ALL_ROUTES = (
    *_SAMPLE_ROUTES,
    *(replace(route, path=f"/upload{route.path}", body_format="form", is_slow=True) for route in _SAMPLE_ROUTES),
    replace(_EMBED, path="/npy/embed", body_format="npy", options_schema=requests.ModelOptions),
    replace(_INTERPOLATE, path="/npy/interpolate", body_format="npy", options_schema=requests.InterpolationOptions),
    Route(
        "/decode",
        "json",
        handlers.decode_latent,
        requests.DecodeOptions,
        responses.ExpressionResponse,
        "Decode latent vectors to expression; for the UFDN, in a cohort or a mixture of cohorts.",
    ),
    Route(
        "/genes",
        "none",
        handlers.list_genes,
        requests.ModelOptions,
        responses.GenesResponse,
        "List the model's genes, in its order.",
    ),
    Route(
        "/models",
        "none",
        handlers.list_models,
        requests.ModelOptions,
        responses.ModelsResponse,
        "List the loaded model versions and the service's limits. `model` is the default version.",
    ),
    Route(
        "/example",
        "none",
        handlers.generate_examples,
        requests.ExampleOptions,
        responses.ExpressionResponse,
        "Generate example profiles as input for the other routes.",
    ),
    Route(
        "/map",
        "none",
        page_handlers.get_training_map,
        requests.ModelOptions,
        responses.TrainingMapResponse,
        "Return a t-SNE of up to 2,000 training samples, or of simulated ones. The first request takes seconds.",
        is_slow=True,
    ),
    Route(
        "/upload/explore",
        "form",
        page_handlers.explore_samples,
        requests.ModelOptions,
        responses.ExploreResponse,
        "Return everything that the web page shows for up to 2,000 samples.",
        is_slow=True,
    ),
    Route(
        "/journey",
        "json_matrix",
        page_handlers.compute_interpolation_path,
        requests.PathOptions,
        responses.PathResponse,
        "Return one sample's interpolation path: the predicted cohort and the most changed genes at each step.",
    ),
)
ROUTES = {route.path: route for route in _ALL_ROUTES}
