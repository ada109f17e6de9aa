"""`submit` and `schedule`, through kfp's client, against a loopback server with a self-signed certificate."""

import datetime
import ipaddress
import ssl
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from oncolatent import InputError, OncolatentError

from ..kubeflow_api import FakeKubeflow

EXAMPLE_CONFIG_PATH = Path(__file__).parents[3] / "infra" / "cluster.yaml"
IMAGE = f"registry.example/oncolatent-cuda@sha256:{'5' * 64}"
TOKEN_VARIABLE = "ONCOLATENT_KUBEFLOW_TOKEN"


@pytest.fixture(scope="module")
def certificate_path(tmp_path_factory):
    """A PEM file with a self-signed certificate for 127.0.0.1 and its private key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string("CN=tests")
    alternative_name = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    certificate = builder.add_extension(alternative_name, critical=False).sign(key, hashes.SHA256())
    encoding = serialization.Encoding.PEM
    private_key = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(certificate.public_bytes(encoding) + private_key)
    return path


@pytest.fixture
def kubeflow(certificate_path):
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(certificate_path)
    with FakeKubeflow("the-token", "research", ssl_context) as server:
        yield server


@pytest.fixture
def run_with_config(run_cli_in_process, kubeflow, certificate_path, tmp_path, monkeypatch):
    """Return a function that runs a command with the example configuration, directed at the fake server.

    Keyword arguments override settings, and None removes one.
    """
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    (tmp_path / "token").write_text(f"{kubeflow.token}\n")
    test_settings = {"host": kubeflow.url, "token_file": "token", "ca_bundle": str(certificate_path), "image": IMAGE}

    def run_command(*arguments, **overrides):
        settings = yaml.safe_load(EXAMPLE_CONFIG_PATH.read_text()) | test_settings | overrides
        settings = {key: value for key, value in settings.items() if value is not None}
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(settings))
        return run_cli_in_process(*arguments, "--config", "cluster.yaml")

    return run_command


def test_submit_applies_the_settings_and_rejects_a_concurrent_run(run_with_config, kubeflow):
    output = run_with_config("submit", "--force", "--parameter", "steps=50", "--pipeline-root", "s3://bucket/kubeflow")
    (run,) = kubeflow.resources["runs"]
    assert output.strip() == f"Started {kubeflow.url}/#/runs/details/{run['run_id']}"
    assert run["service_account"] == "default-editor"
    assert run["runtime_config"] == {
        "pipeline_root": "s3://bucket/kubeflow",
        "parameters": {"source": "gdc", "steps": 50, "if_changed": False, "run_name": "submitted"},
    }
    executors = run["pipeline_spec"]["pipeline_spec"]["deploymentSpec"]["executors"].values()
    assert {executor["container"]["image"] for executor in executors} == {IMAGE}
    assert kubeflow.token not in str(run)

    for command in ("submit", "schedule"):
        with pytest.raises(OncolatentError, match="is pending"):
            run_with_config(command)
    run["state"] = "SUCCEEDED"
    run_with_config("submit")
    assert (len(kubeflow.resources["runs"]), len(kubeflow.resources["experiments"])) == (2, 1)


def test_schedule_replaces_its_recurring_run_and_keeps_unrelated_ones(run_with_config, kubeflow, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, kubeflow.token)
    assert run_with_config("schedule", token_file=None).startswith("Scheduled")
    (original,) = kubeflow.resources["recurringruns"]
    assert (original["max_concurrency"], original["no_catchup"], original["mode"]) == (1, True, "ENABLE")
    assert original["runtime_config"]["parameters"] == {"source": "gdc", "if_changed": True, "run_name": "scheduled"}

    # Three unrelated schedules move the original to the second page.
    unrelated = [original | {"display_name": "unrelated", "recurring_run_id": str(index)} for index in range(3)]
    kubeflow.resources["recurringruns"] = [*unrelated, original]
    with pytest.raises(OncolatentError, match="400: Schedule cron is not a supported format"):
        run_with_config("schedule", "--cron", "61 4 * * 1")
    assert kubeflow.resources["recurringruns"] == [*unrelated, original]

    assert run_with_config("schedule", "--cron", "30 4 * * 1").startswith("Updated")
    *remaining, replacement = kubeflow.resources["recurringruns"]
    assert (remaining, replacement["trigger"]["cron_schedule"]["cron"]) == (unrelated, "0 30 4 * * 1")
    run_with_config("schedule", "--remove")
    assert kubeflow.resources["recurringruns"] == unrelated


def add_active_run(kubeflow, age_hours, display_name="oncolatent-retraining-1", **fields):
    (experiment,) = kubeflow.resources["experiments"]
    created_at = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=age_hours)
    run = {"run_id": str(len(kubeflow.resources["runs"])), "display_name": display_name, "state": "PENDING", **fields}
    kubeflow.resources["runs"].append(run)
    run |= {"experiment_id": experiment["experiment_id"], "created_at": created_at.isoformat()}
    return run


@pytest.mark.parametrize(
    ("health", "minor_version", "expected_timeout", "expected_policy"),
    [
        ({"tag_name": "2.15.0"}, 15, None, None),
        ({"apiServerTagName": "v2.17.1-rc.1"}, 17, 48 * 3_600, None),
        ({"apiServerTagName": "2.18.0"}, 18, 48 * 3_600, "POLICY_ALWAYS"),
        ({"tag_name": "unknown"}, 15, None, None),
    ],
)
def test_pipeline_has_every_field_that_the_server_supports(
    run_with_config, kubeflow, health, minor_version, expected_timeout, expected_policy
):
    kubeflow.health, kubeflow.minor_version = health, minor_version
    run_with_config("submit")
    documents = kubeflow.resources["runs"][0]["pipeline_spec"]
    pipeline_config = documents["platform_spec"]["platforms"]["kubernetes"].get("pipelineConfig", {})
    assert pipeline_config.get("activeDeadlineSeconds") == expected_timeout
    train_task = documents["pipeline_spec"]["components"]["comp-condition-2"]["dag"]["tasks"]["train"]
    assert train_task["retryPolicy"].get("policy") == expected_policy


@pytest.mark.parametrize("health", [{"tag_name": "2.4.1"}, {"apiServerTagName": "2.14.3"}])
def test_old_server_is_rejected(run_with_config, kubeflow, health):
    kubeflow.health = health
    with pytest.raises(OncolatentError, match=r"runs Kubeflow Pipelines 2\.1?4, and the pipeline requires 2\.15"):
        run_with_config("submit")
    assert not any(kubeflow.resources.values())


def test_pending_run_blocks_no_command_permanently(run_with_config, kubeflow):
    run_with_config("schedule")
    unrelated_run = add_active_run(kubeflow, 100, "unrelated")
    overdue_run = add_active_run(kubeflow, 49)
    run_with_config("schedule")
    assert (overdue_run["state"], unrelated_run["state"]) == ("CANCELING", "PENDING")

    (schedule,) = kubeflow.resources["recurringruns"]
    recent_run = add_active_run(kubeflow, 47, recurring_run_id=schedule["recurring_run_id"])
    assert run_with_config("schedule", "--remove").startswith("Disabled")
    assert (schedule["mode"], recent_run["state"]) == ("DISABLE", "PENDING")
    assert run_with_config("schedule", "--remove", "--terminate").startswith("Removed")
    assert (kubeflow.resources["recurringruns"], recent_run["state"]) == ([], "CANCELING")

    recent_run = add_active_run(kubeflow, 1)
    assert run_with_config("submit", "--terminate").startswith("Started")
    assert recent_run["state"] == "CANCELING"


def test_each_family_has_its_own_schedule_and_active_run(run_with_config, kubeflow):
    run_with_config("schedule")
    default_run = add_active_run(kubeflow, 1)
    run_with_config("schedule", "--terminate", parameters={"family": "liver", "store_samples": True})
    default_schedule, family_schedule = kubeflow.resources["recurringruns"]
    assert family_schedule["runtime_config"]["parameters"].items() >= {"family": "liver", "store_samples": True}.items()
    assert default_run["state"] == "PENDING"
    run_with_config("schedule", "--remove", "--parameter", "family=liver")
    assert kubeflow.resources["recurringruns"] == [default_schedule]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"mlflow_uri": None}, "--mlflow-uri must"),
        ({"mlflow_uri": "sqlite:///mlflow.db"}, "--mlflow-uri must"),
        ({"mlflow_uri": "http://localhost:5000"}, "--mlflow-uri must"),
        ({"mlflow_uri": "https://me:word@mlflow.example"}, "contains a password"),
        ({"dvc_remote": None}, "--dvc-remote must"),
        ({"dvc_remote": "/srv/dvc"}, "--dvc-remote must"),
        ({"image": None}, "--image must"),
        ({"image": "oncolatent@sha256:12"}, "'image'"),
        ({"environment": {"AWS_SECRET_ACCESS_KEY": "x"}}, "under `secrets`"),
        ({"memory": {"trian": "8Gi"}}, "'memory': unknown step 'trian'"),
        ({"kubeflow_version": "2.5"}, "2.15 or later"),
        ({"gpu": 0}, "Unknown cluster setting 'gpu'"),
        ({"gpu_count": 0}, "Unknown cluster setting 'gpu_count'"),
        ({"parameters": {"sorce": "gdc"}}, "Unknown pipeline parameter 'sorce'"),
        ({"parameters": {"source": "gcd"}}, "Unknown source"),
        ({"parameters": {"steps": "many"}}, "'steps'"),
        ({"parameters": {"data": "counts.tsv"}}, "an absolute path in the pods"),
        ({"token_file": "absent"}, "no such file"),
        ({"ca_bundle": "token"}, "PEM"),
    ],
)
def test_invalid_settings_are_rejected_before_any_request(run_with_config, kubeflow, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_with_config("schedule", **overrides)
    assert kubeflow.request_count == 0


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"ca_bundle": None}, "--ca-bundle"),
        ({"token_file": None}, "Check the token"),
        ({"namespace": None}, "--namespace"),
        ({"namespace": "other"}, "not authorized in namespace other"),
    ],
)
def test_connection_and_authorization_errors_name_the_remedy(run_with_config, kubeflow, overrides, expected_message):
    with pytest.raises(OncolatentError, match=expected_message):
        run_with_config("submit", **overrides)
    assert not any(kubeflow.resources.values())


def test_host_without_the_api_path_is_rejected(run_with_config, kubeflow):
    with pytest.raises(OncolatentError, match="ends in /pipeline"):
        run_with_config("submit", host=kubeflow.url.removesuffix("/pipeline"))
