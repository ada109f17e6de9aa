"""The manifests, validated by a real kube-apiserver. It has no nodes, so no pod is scheduled."""

import json
import secrets
import subprocess

import pytest
import yaml

from .machine import REPOSITORY_ROOT, check_output, find_free_port, get_status, get_tool_path, run_server

INFRA_DIRECTORY = REPOSITORY_ROOT / "infra"
OVERLAYS_DIRECTORY = INFRA_DIRECTORY / "kubernetes/overlays"
DRY_RUN_ARGUMENTS = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")


@pytest.fixture(scope="module")
def kubectl(temporary_directory, log_directory):
    """Start etcd and kube-apiserver, and yield a function that runs kubectl with `objects` as its input."""
    directory = temporary_directory / "kubernetes"
    directory.mkdir()
    etcd_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    port, token = find_free_port(), secrets.token_hex()
    (directory / "tokens").write_text(f"{token},tester,1,system:masters\n")
    check_output(get_tool_path("openssl"), "genrsa", "-out", directory / "key")
    etcd_command = [
        get_tool_path("etcd"),
        f"--data-dir={directory}/etcd",
        f"--initial-cluster=default={peer_url}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
    ]
    server_command = [
        get_tool_path("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--cert-dir={directory}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--token-auth-file={directory}/tokens",
        "--authorization-mode=RBAC",
        "--service-account-issuer=tests",
        f"--service-account-key-file={directory}/key",
        f"--service-account-signing-key-file={directory}/key",
    ]
    kubectl_command = [
        get_tool_path("kubectl"),
        "--kubeconfig=/dev/null",
        f"--server=https://127.0.0.1:{port}",
        f"--token={token}",
        f"--certificate-authority={directory}/apiserver.crt",
        f"--cache-dir={directory}/cache",
    ]

    def run_kubectl(*arguments, objects=()):
        command = [*kubectl_command, *arguments]
        return subprocess.run(command, input=yaml.dump_all(objects), capture_output=True, text=True)

    def is_server_ready():
        return run_kubectl("get", "--raw=/readyz").returncode == 0

    with (
        run_server(etcd_command, log_directory / "etcd.log", lambda: get_status(f"{etcd_url}/health") == 200),
        run_server(server_command, log_directory / "kube-apiserver.log", is_server_ready),
    ):
        # A dry run persists nothing, so the objects that others refer to must really be created.
        prerequisites = [item for item in render_overlay("bundled") if item["kind"] in ("Namespace", "ServiceAccount")]
        assert run_kubectl("apply", "--filename=-", objects=prerequisites).returncode == 0
        yield run_kubectl


def render_overlay(overlay):
    return list(yaml.safe_load_all(check_output(get_tool_path("kubectl"), "kustomize", OVERLAYS_DIRECTORY / overlay)))


def iter_pods(objects):
    """Yield a pod for each workload: Pod Security Admission rejects pods, but only warns about workloads."""
    for workload in (item for item in objects if "template" in item.get("spec", ())):
        template = workload["spec"]["template"]
        for claim in workload["spec"].get("volumeClaimTemplates", ()):
            claim_name = claim["metadata"]["name"]
            template["spec"]["volumes"].append({"name": claim_name, "persistentVolumeClaim": {"claimName": claim_name}})
        yield template | {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | workload["metadata"]}


@pytest.mark.parametrize("overlay", sorted(path.name for path in OVERLAYS_DIRECTORY.iterdir()))
def test_every_object_and_pod_is_admitted_under_the_restricted_level(kubectl, overlay):
    objects = render_overlay(overlay) + list(iter_pods(render_overlay(overlay)))
    result = kubectl(*DRY_RUN_ARGUMENTS, objects=objects)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("(server dry run)") == len(objects)
    assert "Secret" not in {item["kind"] for item in objects}


def test_volume_and_its_job_are_admitted_under_the_restricted_level(kubectl):
    objects = list(yaml.safe_load_all((INFRA_DIRECTORY / "kubernetes/volume.yaml").read_text()))
    for item in objects:
        item["metadata"]["namespace"] = "oncolatent"
    # No controller manager runs to create it.
    assert kubectl("create", "serviceaccount", "default", "--namespace=oncolatent").returncode == 0
    result = kubectl(*DRY_RUN_ARGUMENTS, objects=[*objects, *iter_pods(objects)])
    assert result.returncode == 0, result.stderr


def test_api_server_rejects_a_root_pod_and_a_misspelled_field(kubectl):
    root_pod, misspelled_pod, *_ = iter_pods(render_overlay("bundled"))
    root_pod["spec"]["securityContext"] = {"runAsUser": 0}
    misspelled_pod["spec"]["containers"][0]["livenesProbe"] = {}
    assert 'violates PodSecurity "restricted' in kubectl(*DRY_RUN_ARGUMENTS, objects=[root_pod]).stderr
    assert "unknown field" in kubectl(*DRY_RUN_ARGUMENTS, objects=[misspelled_pod]).stderr


def test_compose_file_requires_each_password_and_publishes_only_on_loopback():
    names = ("PGPASSWORD", "ADMIN_PASSWORD", "PIPELINE_PASSWORD", "SERVICE_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY")
    passwords = {name: secrets.token_hex() for name in (*names, "ONCOLATENT_TOKEN")}
    command = [get_tool_path("docker-compose"), "--file", INFRA_DIRECTORY / "compose.yaml", "--env-file=/dev/null"]
    command += ["--profile=retrain", "config", "--format=json"]
    services = json.loads(check_output(*command, env=passwords))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"] * 2
    for name in passwords:
        assert name in subprocess.run(command, env=passwords | {name: ""}, capture_output=True, text=True).stderr


def test_prometheus_accepts_the_rules_and_alerts_on_a_stopped_schedule():
    check_output(get_tool_path("promtool"), "check", "rules", *(INFRA_DIRECTORY / "monitoring").glob("*alerts.yaml"))
    check_output(get_tool_path("promtool"), "test", "rules", REPOSITORY_ROOT / "tests/cluster/alerts.yaml")
