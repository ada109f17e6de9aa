"""`make cluster-test` runs these tests after install.sh. Servers listen on loopback, with new random passwords."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import boto3
import pytest
import yaml

from ..sources.conftest import mirror, publish_samples, star_genes  # noqa: F401
from .machine import (
    REPOSITORY_ROOT,
    check_output,
    create_container,
    find_free_port,
    get_status,
    get_tool_path,
    run_server,
)

BUCKET = "oncolatent"

collect_ignore_glob = [] if "CLUSTER_CACHE" in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def temporary_directory():
    # PostgreSQL's unprivileged user cannot enter pytest's temporary directory.
    with tempfile.TemporaryDirectory(prefix="oncolatent-") as directory:
        Path(directory).chmod(0o711)
        yield Path(directory)


@pytest.fixture(scope="session")
def log_directory():
    directory = Path(os.environ["CLUSTER_CACHE"], "logs")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


@pytest.fixture(scope="session")
def images():
    """Build the images, and return the reference of each target as NAME@DIGEST."""
    python_version = (REPOSITORY_ROOT / ".python-version").read_text().strip()
    flags = f"--isolation chroot --layers --pull-never --build-arg BASE=localhost/oncolatent-base:{python_version}"
    if certificates := os.environ.get("SSL_CERT_FILE"):
        flags += f" --secret id=ca,src={certificates}"
    # Where PyTorch's index is unreachable, the checkout has the torch build of the default index.
    if "+" not in metadata.version("torch"):
        flags += " --build-arg TORCH_INDEX="
    targets = ("cpu", "serving", "mlflow")
    make_variables = (
        "BUILDER=buildah",
        f"BUILD_FLAGS={flags}",
        f"IMAGES={' '.join(targets)}",
        "REGISTRY=localhost",
        "TAG=test",
    )
    check_output("make", "-C", REPOSITORY_ROOT, "images", *make_variables)
    names = {target: f"localhost/oncolatent-{target}" for target in targets}
    return {
        target: f"{name}@{check_output('buildah', 'images', '--format', '{{.Digest}}', f'{name}:test')}"
        for target, name in names.items()
    }


@pytest.fixture(scope="session")
def s3_variables(temporary_directory, log_directory):
    """Start MinIO, and yield the environment variables that connect to it."""
    url, access_key, secret_key = f"http://127.0.0.1:{find_free_port()}", secrets.token_hex(8), secrets.token_hex(16)
    command = [get_tool_path("minio"), "server", temporary_directory / "s3", "--address", url.removeprefix("http://")]
    environment = {
        "MINIO_ROOT_USER": access_key,
        "MINIO_ROOT_PASSWORD": secret_key,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "HOME": str(temporary_directory),
        "PATH": os.defpath,
    }

    def is_ready():
        return get_status(f"{url}/minio/health/cluster") == 200

    with run_server(command, log_directory / "minio.log", is_ready, env=environment):
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": access_key,
            "AWS_SECRET_ACCESS_KEY": secret_key,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@pytest.fixture(scope="session")
def s3_client(s3_variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_variables.items():
            patch.setenv(name, value)
        credentials = {name.lower(): s3_variables[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        client = boto3.client("s3", endpoint_url=s3_variables["AWS_ENDPOINT_URL"], **credentials)
        client.create_bucket(Bucket=BUCKET)
        yield client


@pytest.fixture(scope="session")
def postgres_variables(temporary_directory, log_directory):
    """Start PostgreSQL, and yield the environment variables that connect to it."""
    # The password contains the characters that a database URL and an INI file must escape.
    port, password = find_free_port(), secrets.token_hex(8) + "%@:/"
    server_directory = temporary_directory / "postgres"
    server_directory.mkdir()
    shutil.chown(server_directory, "nobody")
    (server_directory / "password").write_text(password)
    unprivileged = {"user": "nobody", "cwd": server_directory}
    initdb_options = ("--username=mlflow", "--pwfile=password", "--auth=scram-sha-256")
    check_output(get_tool_path("initdb"), "data", *initdb_options, **unprivileged)
    variables = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "mlflow", "PGPASSWORD": password}

    def is_ready():
        return subprocess.run([get_tool_path("pg_isready"), "--quiet"], env=variables).returncode == 0

    command = [get_tool_path("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
    with run_server(command, log_directory / "postgres.log", is_ready, **unprivileged):
        check_output(get_tool_path("createdb"), "mlflow", env=variables)
        yield variables


@pytest.fixture(scope="session")
def kubernetes_secrets(postgres_variables, s3_variables):
    """The secrets that docs/cluster.md tells the reader to create."""
    generated_keys = ("ADMIN_PASSWORD", "PIPELINE_PASSWORD", "SERVICE_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY")
    mlflow_secret = {key: secrets.token_hex(16) for key in generated_keys} | postgres_variables | s3_variables

    def get_credentials(user):
        return {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": mlflow_secret[f"{user.upper()}_PASSWORD"]}

    return {
        "mlflow": mlflow_secret,
        "mlflow-reader": get_credentials("service"),
        "service-token": {"ONCOLATENT_TOKEN": secrets.token_hex(16)},
        "oncolatent": get_credentials("pipeline") | s3_variables,
    }


@pytest.fixture(scope="session")
def start_deployment(images, kubernetes_secrets, log_directory):
    """Return a context manager that runs a deployment of the bundled overlay on a loopback port.

    The container has the manifest's arguments and environment. The context manager yields its URL, and the prefix that
    runs a command inside it.
    """
    overlay_directory = REPOSITORY_ROOT / "infra/kubernetes/overlays/bundled"
    manifests = yaml.safe_load_all(check_output(get_tool_path("kubectl"), "kustomize", overlay_directory))
    objects = {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}

    def resolve_environment(container_spec):
        environment = {"AWS_EC2_METADATA_DISABLED": "true"}
        for source in container_spec["envFrom"]:
            ((source_kind, reference),) = source.items()
            if source_kind == "secretRef":
                environment |= kubernetes_secrets[reference["name"]]
            else:
                environment |= objects["ConfigMap", reference["name"]]["data"]
        for variable in container_spec.get("env", ()):
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                environment[variable["name"]] = kubernetes_secrets[reference["name"]][reference["key"]]
            else:
                environment[variable["name"]] = variable["value"]
        return environment

    @contextmanager
    def run_deployment(name, probe_path, **environment_overrides):
        (container_spec,) = objects["Deployment", name]["spec"]["template"]["spec"]["containers"]
        environment = resolve_environment(container_spec) | environment_overrides
        port = str(find_free_port())
        url = f"http://127.0.0.1:{port}"
        loopback_arguments = {"0.0.0.0": "127.0.0.1", str(container_spec["ports"][0]["containerPort"]): port}
        arguments = [loopback_arguments.get(argument, argument) for argument in container_spec["args"]]
        image_target = container_spec["image"].split(":")[0].rpartition("-")[2]

        def is_ready():
            # A kubelet probe sends the pod's address as its Host header, which is on no list of allowed hosts.
            return get_status(url + probe_path, headers={"Host": "pod.test"}) == 200

        with (
            create_container(images[image_target], environment) as (command_prefix, _),
            run_server([*command_prefix, *arguments], log_directory / f"{name}-{port}.log", is_ready),
        ):
            yield url, command_prefix

    return run_deployment


@pytest.fixture(scope="session")
def mlflow_url(start_deployment, s3_client):
    with start_deployment("mlflow", "/health", MLFLOW_ARTIFACTS_DESTINATION=f"s3://{BUCKET}/mlflow") as (url, _):
        yield url
