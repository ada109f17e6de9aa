"""The parts of the OpenAPI document that FastAPI cannot infer, because the routes parse their own bodies."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from oncolatent.serving.api import request_schemas as requests
from oncolatent.serving.api import response_schemas as responses
from oncolatent.serving.api.routes import ROUTES, Route
from oncolatent.serving.codecs.responses import BINARY_MEDIA_TYPE, JSON_MEDIA_TYPE, MODEL_HEADER, UNUSABLE_HEADER
from oncolatent.serving.uploads.multipart import DATA_PART, GENE_TABLE_PART, LABELS_PART, TX2GENE_PART

# The released schema names, where they differ from the class names.
_SCHEMA_NAMES = {
    schema.__name__: name
    for schema, name in (
        (requests.DecodeOptions, "Decoding"),
        (requests.ExampleOptions, "Example"),
        (requests.ModelOptions, "Options"),
        (responses.ClassifyResponse, "Calls"),
        (responses.ClusterResponse, "Clusters"),
        (responses.EmbedResponse, "Embedding"),
        (responses.ErrorResponse, "Error"),
        (responses.ExploreResponse, "Exploration"),
        (responses.ExpressionResponse, "Expression"),
        (responses.GenesResponse, "Genes"),
        (responses.InterpolateResponse, "Moved"),
        (responses.ModelDescription, "Information"),
        (responses.ModelsResponse, "Models"),
        (responses.NeighborsResponse, "Neighbours"),
        (responses.PathResponse, "Journey"),
        (responses.TrainingMapResponse, "Map"),
    )
}
_REFERENCE_TEMPLATE = "#/components/schemas/{model}"
_TAGS = {"none": "Models", "json": "JSON", "json_matrix": "JSON", "npy": "Binary", "form": "Files"}
_ERROR_DESCRIPTIONS = {
    "401": "The bearer token is missing or wrong.",
    "403": "The service has no token, and the request is not local.",
    "408": "Receiving the body timed out.",
    "409": "Two versions order their genes differently, and the request pins neither.",
    "413": "The body is too large.",
    "415": "The route does not accept the body's content type or encoding.",
    "422": "The data or an option is invalid, or exceeds a limit.",
    "429": "There are too many concurrent requests.",
    "503": "The service has no memory available for the request, or has not loaded a model yet.",
}
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_FORM_SCHEMA = {
    "type": "object",
    "required": [DATA_PART],
    "properties": {
        DATA_PART: {
            "type": "array",
            "items": _FILE_SCHEMA,
            "minItems": 1,
            "description": "One file, or the files of a directory.",
        },
        LABELS_PART: _FILE_SCHEMA | {"description": "A table of the samples' cohorts."},
        GENE_TABLE_PART: _FILE_SCHEMA | {"description": "A table of further gene identifiers, and of gene lengths."},
        TX2GENE_PART: _FILE_SCHEMA | {"description": "The gene of each transcript, for salmon or kallisto."},
    },
}
_NPY_SCHEMA = _FILE_SCHEMA | {"description": "A `.npy` file of samples × genes, in the order of `/genes`."}
_BINARY_CONTENT = {
    "npy": {BINARY_MEDIA_TYPE: {"schema": _NPY_SCHEMA}},
    "form": {"multipart/form-data": {"schema": _FORM_SCHEMA}},
}


class _ReleasedNameGenerator(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(_SCHEMA_NAMES.get(name, name))


def describe_route(route: Route) -> dict[str, Any]:
    """Return the arguments of `add_api_route` that document `route`."""
    is_npy = route.body_format == "npy"
    content = {BINARY_MEDIA_TYPE: {"schema": _FILE_SCHEMA}} if is_npy else _describe_json(route.response_schema)
    if issubclass(route.options_schema, requests.FormatOptions):
        content |= {media_type: {} for media_type in requests.FILE_MEDIA_TYPES.values()}
    model_header = {"description": "The model version that was used.", "required": True, "schema": {"type": "string"}}
    headers = {MODEL_HEADER: model_header}
    if is_npy:
        description = "If any rows are NaN: JSON with their `count`, and the first `reasons` by row index."
        headers[UNUSABLE_HEADER] = {"description": description, "schema": {"type": "string"}}
    error_responses = {status: {"$ref": f"#/components/responses/{status}"} for status in _ERROR_DESCRIPTIONS}
    return {
        "operation_id": route.path.strip("/").replace("/", "_"),
        "summary": route.summary,
        "tags": [_TAGS[route.body_format]],
        "response_class": Response,
        "responses": {200: {"headers": headers, "content": content}},
        "openapi_extra": {"responses": error_responses, **_describe_request(route)},
    }


def build_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's document for `app`, with the components that its operations refer to."""
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    route_schemas = [schema for route in ROUTES.values() for schema in (route.request_schema, route.response_schema)]
    _, definitions = models_json_schema(
        [(schema, "validation") for schema in dict.fromkeys([responses.ErrorResponse, *route_schemas])],
        ref_template=_REFERENCE_TEMPLATE,
        schema_generator=_ReleasedNameGenerator,
    )
    document["components"] = {
        "schemas": {name: schema | {"title": name} for name, schema in definitions["$defs"].items()},
        "responses": {
            status: {"description": description, "content": _describe_json(responses.ErrorResponse)}
            for status, description in _ERROR_DESCRIPTIONS.items()
        },
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    document["security"] = [{}, {"token": []}]
    return document


def _describe_json(schema: type[BaseModel]) -> dict[str, Any]:
    name = _SCHEMA_NAMES.get(schema.__name__, schema.__name__)
    return {JSON_MEDIA_TYPE: {"schema": {"$ref": _REFERENCE_TEMPLATE.format(model=name)}}}


def _describe_request(route: Route) -> dict[str, Any]:
    if route.body_format in ("json", "json_matrix"):
        return {"requestBody": {"required": True, "content": _describe_json(route.request_schema)}}
    query_schema = route.request_schema.model_json_schema()
    description: dict[str, Any] = {
        "parameters": [
            _describe_parameter(name, schema, is_required=name in query_schema.get("required", ()))
            for name, schema in query_schema["properties"].items()
        ]
    }
    if route.body_format in _BINARY_CONTENT:
        description["requestBody"] = {"required": True, "content": _BINARY_CONTENT[route.body_format]}
    return description


def _describe_parameter(name: str, field_schema: dict[str, Any], is_required: bool) -> dict[str, Any]:
    """Describe a field by the first type of its union, because a query can contain neither null nor objects."""
    schema = {key: value for key, value in field_schema.items() if key != "anyOf" and value is not None}
    parameter = {"name": name, "in": "query", "required": is_required}
    if "description" in schema:
        parameter["description"] = schema.pop("description")
    return parameter | {"schema": schema | field_schema.get("anyOf", [{}])[0]}
