"""Processing a request that the middleware has admitted: parse it, call its handler and encode the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from oncolatent.models.preprocessing.array_input import ArrayInput
from oncolatent.serving.api.handlers import HandlerResult, RequestContext
from oncolatent.serving.api.request_schemas import FormatOptions
from oncolatent.serving.api.routes import ROUTES, Route
from oncolatent.serving.codecs import json_matrix, npy, responses
from oncolatent.serving.codecs.options import parse_query, reject_query, validate_document
from oncolatent.serving.middleware.admission import RESERVE_BYTES_KEY
from oncolatent.serving.model_store import LoadedModel
from oncolatent.serving.runtime import Runtime


@dataclass(frozen=True, repr=False)
class _RawRequest:
    route: Route
    query: bytes
    content_type: str
    body: memoryview


async def handle_request(runtime: Runtime, request: Request) -> Response:
    """Return the response for a request to one of `ROUTES`, whether FastAPI or a BentoML API received it."""
    route = ROUTES[request.scope["path"]]
    # RequestLimitsMiddleware delivers the whole body in one message. `request.body()` would copy it.
    body = (await request.receive())["body"] if route.method == "POST" else memoryview(b"")
    raw_request = _RawRequest(route, request.scope["query_string"], request.headers.get("content-type", ""), body)
    response = await runtime.thread_pools.run_job(partial(_process_request, runtime, raw_request), route.is_slow)
    retained_bytes = response.retained_bytes if isinstance(response, responses.ChunkedResponse) else 0
    try:
        request.scope[RESERVE_BYTES_KEY](retained_bytes)
    except HTTPException as error:
        return responses.encode_error(error, response.headers[responses.MODEL_HEADER])
    return response


def _process_request(runtime: Runtime, request: _RawRequest) -> Response:
    """Run on a worker thread. Never raise, because BentoML would log the message, which can quote a user's data."""
    model_label = None
    try:
        options, loaded_model, data = _parse_request(runtime, request)
        model_label = loaded_model.label
        if request.route.body_format == "form":
            read_options = {"layer": options.layer, "genes_in": options.genes_in, "ignore": options.ignore or ()}
            data = runtime.upload_reader.read_form(request.content_type, request.body, options.units, **read_options)
        # Free the body before the computation. `data` is either a copy or has its own view of the buffer.
        request.body.release()

        # The chunks of an AnnData are copies, which a parallel map would create all at once.
        model = loaded_model.model
        if isinstance(data, ArrayInput):
            model = model.with_parallel_map(runtime.thread_pools.map_chunks)
        context = RequestContext(runtime.model_store, runtime.limits, loaded_model, model, data)
        result = request.route.handler(context, options)

        response = _encode_result(request.route, options, result, model_label)
        response.headers[responses.MODEL_HEADER] = model_label
        if data is not None:
            coverage = float(np.min(result.fields["coverage"])) if "coverage" in result.fields else None
            record_samples = partial(runtime.metrics.record_samples, loaded_model, data, coverage)
            response.background = BackgroundTask(_call_on_event_loop, record_samples)
        return response
    except Exception as error:
        return responses.encode_error(error, model_label)


def _parse_request(runtime: Runtime, request: _RawRequest) -> tuple[Any, LoadedModel, Any]:
    """Return the options, the selected model, and the samples of a JSON or `.npy` body (otherwise None)."""
    schema, body_format, data = request.route.request_schema, request.route.body_format, None
    if body_format == "json_matrix":
        reject_query(request.query)
        options, data = json_matrix.parse_matrix_body(schema, request.body, runtime.limits)
    elif body_format == "json":
        reject_query(request.query)
        options = validate_document(schema, json_matrix.parse_json(request.body))
    else:
        options = parse_query(schema, request.query)
    if body_format != "npy":
        return options, runtime.model_store.select_model(options.model), data

    values = npy.parse_array(request.body)
    runtime.limits.check_shape(*values.shape)
    loaded_model = runtime.model_store.select_model_by_gene_count(options.model, values.shape[1])
    return options, loaded_model, ArrayInput.from_values(values, loaded_model.model.genes.name_tuple, options.units)


def _encode_result(route: Route, options: object, result: HandlerResult, model_label: str) -> Response:
    if route.body_format == "npy":
        assert result.array is not None
        response = responses.encode_npy(result.array)
        if any(reasons := result.fields["unusable_reason"]):
            response.headers[responses.UNUSABLE_HEADER] = responses.format_unusable_header(reasons)
        return response
    if isinstance(options, FormatOptions) and options.format != "json":
        assert result.build_table
        return responses.encode_file(result.build_table(), route.download_stem, options.format)
    return responses.encode_json(result.fields | {"model": model_label})


async def _call_on_event_loop(function: Callable[[], None]) -> None:
    """Starlette would run a synchronous background task on another thread."""
    function()
