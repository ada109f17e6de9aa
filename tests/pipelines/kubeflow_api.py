"""A loopback fake of the part of Kubeflow Pipelines' v2beta1 REST API that `submit` and `schedule` use.

It validates request bodies against the API's models, which are generated from its OpenAPI specification, and
pipelines against their protobuf definitions. It runs no pipeline.
"""

import json
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api
from google.protobuf import json_format
from kfp.kubernetes import kubernetes_executor_config_pb2
from kfp.pipeline_spec import pipeline_spec_pb2


class CollectionSchema(NamedTuple):
    model_name: str
    id_field: str
    list_field: str


COLLECTION_SCHEMAS = {
    "experiments": CollectionSchema("V2beta1Experiment", "experiment_id", "experiments"),
    "runs": CollectionSchema("V2beta1Run", "run_id", "runs"),
    "recurringruns": CollectionSchema("V2beta1RecurringRun", "recurring_run_id", "recurringRuns"),
}
MAX_PAGE_SIZE = 2
# The server parses a pipeline strictly. kfp-pipeline-spec has had these fields since these minor versions.
FIELD_MINOR_VERSIONS = {"activeDeadlineSeconds": 17, "policy": 18}


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class FakeKubeflow(ThreadingHTTPServer):
    """A multi-user installation behind its gateway, which accepts one token and one namespace."""

    def __init__(self, token, namespace, ssl_context=None):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        if ssl_context:
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.server_port}/pipeline"
        self.token = token
        self.namespace = namespace
        self.health = {"multi_user": True, "apiServerTagName": "2.18.0"}
        self.minor_version = 18
        self.request_count = 0
        self.resources = {collection: [] for collection in COLLECTION_SCHEMAS}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def create_resource(self, collection, body):
        schema = COLLECTION_SCHEMAS[collection]
        validate_fields(body, schema.model_name)
        if collection == "experiments":
            self.authorize_namespace(body.get("namespace"))
        else:
            experiment_ids = [experiment["experiment_id"] for experiment in self.resources["experiments"]]
            if body["experiment_id"] not in experiment_ids:
                raise ApiError(404, "Experiment not found")
            validate_pipeline(body["pipeline_spec"], body["runtime_config"]["parameters"])
            validate_pipeline_version(body["pipeline_spec"], self.minor_version)
        if collection == "recurringruns":
            _second, minute, *other_fields = body["trigger"]["cron_schedule"]["cron"].split()
            if len(other_fields) != 4 or (minute.isdecimal() and int(minute) > 59):
                raise ApiError(400, "Schedule cron is not a supported format")
        resource = body | {schema.id_field: str(uuid.uuid4())}
        if collection == "runs":
            resource |= {"state": "PENDING", "created_at": datetime.now(UTC).isoformat()}
        self.resources[collection].append(resource)
        return resource

    def list_resources(self, collection, query):
        if collection == "experiments":
            self.authorize_namespace(query.get("namespace"))
        required_fields = {"experiment_id": query["experiment_id"]} if "experiment_id" in query else {}
        for predicate in json.loads(query.get("filter", "{}")).get("predicates", ()):
            required_fields[predicate["key"]] = predicate["stringValue"]
        matches = [resource for resource in self.resources[collection] if required_fields.items() <= resource.items()]
        if query.get("sort_by") == "created_at desc":
            matches.reverse()
        start = int(query.get("page_token") or 0)
        end = start + min(int(query.get("page_size", MAX_PAGE_SIZE)), MAX_PAGE_SIZE)
        page = {
            COLLECTION_SCHEMAS[collection].list_field: matches[start:end],
            "total_size": len(matches),
            "next_page_token": str(end) if end < len(matches) else "",
        }
        # Protobuf's JSON encoding omits empty fields.
        return {field: value for field, value in page.items() if value}

    def delete_resource(self, collection, resource_id):
        id_field = COLLECTION_SCHEMAS[collection].id_field
        self.resources[collection] = [item for item in self.resources[collection] if item[id_field] != resource_id]
        return {}

    def update_resource(self, collection, resource_id, **fields):
        id_field = COLLECTION_SCHEMAS[collection].id_field
        (resource,) = (item for item in self.resources[collection] if item[id_field] == resource_id)
        resource |= fields
        return {}

    def authorize_namespace(self, namespace):
        if namespace != self.namespace:
            raise ApiError(403, f"User is not authorized in namespace {namespace}")


def validate_fields(body, model_name):
    """Check `body` recursively against an API model. Primitive types have no model, and are not checked."""
    model = getattr(kfp_server_api, model_name, None)
    if hasattr(model, "allowable_values"):
        if body not in model.allowable_values:
            raise ApiError(400, f"{body} is not a valid {model_name}")
    elif model:
        field_types = {field: model.openapi_types[attribute] for attribute, field in model.attribute_map.items()}
        for field, value in body.items():
            if field not in field_types:
                raise ApiError(400, f"{model_name} has no field {field}")
            validate_fields(value, field_types[field])


def validate_pipeline(documents, parameters):
    spec = json_format.ParseDict(documents["pipeline_spec"], pipeline_spec_pb2.PipelineSpec())
    for executor in documents["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        json_format.ParseDict(executor, kubernetes_executor_config_pb2.KubernetesExecutorConfig())
    declarations, parameter_type = spec.root.input_definitions.parameters, pipeline_spec_pb2.ParameterType
    python_types = {parameter_type.STRING: str, parameter_type.NUMBER_INTEGER: int, parameter_type.BOOLEAN: bool}
    for name, value in parameters.items():
        if name not in declarations or type(value) is not python_types[declarations[name].parameter_type]:
            raise ApiError(400, f"The parameter {name} is undeclared or has the wrong type")


def validate_pipeline_version(documents, minor_version):
    components = documents["pipeline_spec"]["components"].values()
    tasks = [task for component in components for task in component.get("dag", {}).get("tasks", {}).values()]
    fields = {field for task in tasks for field in task.get("retryPolicy", ())}
    fields.update(documents["platform_spec"]["platforms"]["kubernetes"].get("pipelineConfig", ()))
    for field in fields:
        if minor_version < FIELD_MINOR_VERSIONS.get(field, 0):
            raise ApiError(400, f'unknown field "{field}"')


class RequestHandler(BaseHTTPRequestHandler):
    def handle_api_request(self):
        self.server.request_count += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, response = 200, self.route_request(body)
        except ApiError as error:
            status, response = error.status, {"message": str(error)}
        content = json.dumps(response).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = handle_api_request

    def route_request(self, body):
        kubeflow, url = self.server, urlsplit(self.path)
        if self.headers.get("Authorization") != f"Bearer {kubeflow.token}":
            raise ApiError(401, "Request header error: there is no user identity header")
        match self.command, url.path.removeprefix("/pipeline/apis/v2beta1/").split("/"):
            case "GET", ["healthz"]:
                return kubeflow.health
            case "GET", [collection] if collection in COLLECTION_SCHEMAS:
                return kubeflow.list_resources(collection, dict(parse_qsl(url.query)))
            case "POST", [collection] if collection in COLLECTION_SCHEMAS:
                return kubeflow.create_resource(collection, body)
            case "POST", ["runs", action] if action.endswith(":terminate"):
                return kubeflow.update_resource("runs", action.removesuffix(":terminate"), state="CANCELING")
            case "POST", ["recurringruns", action] if action.endswith(":disable"):
                return kubeflow.update_resource("recurringruns", action.removesuffix(":disable"), mode="DISABLE")
            case "DELETE", [collection, resource_id] if collection in COLLECTION_SCHEMAS:
                return kubeflow.delete_resource(collection, resource_id)
        raise ApiError(404, "Not Found")

    def log_message(self, *_):
        pass
