"""The pod settings in the pipeline that `oncolatent compile` writes."""

import subprocess
from pathlib import Path

import pytest
import torch
import yaml

from oncolatent import InputError
from oncolatent.models.training.loop import select_device
from oncolatent.pipelines.kubeflow.settings import DEFAULT_MEMORY_LIMITS, ClusterSettings

REPOSITORY_ROOT = Path(__file__).parents[3]


@pytest.fixture
def compile_pipeline(run_cli_in_process, tmp_path):
    """Return a function that compiles with the given options, and returns the tasks, containers and pod settings."""

    def run_compile(*options):
        run_cli_in_process("compile", *options)
        spec, platform_spec = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
        dags = [component["dag"] for component in (spec["root"], *spec["components"].values()) if "dag" in component]
        tasks = {name: task for dag in dags for name, task in dag["tasks"].items()}
        containers = {name: executor["container"] for name, executor in spec["deploymentSpec"]["executors"].items()}
        return tasks, containers, platform_spec["platforms"]["kubernetes"]["deploymentSpec"]["executors"]

    return run_compile


def test_only_training_requests_a_gpu_and_no_task_is_cached(compile_pipeline):
    options = ("--image", "team/oncolatent:1", "--mlflow-uri", "http://mlflow:5000", "--gpu-selector", "pool=gpu")
    tasks, containers, pods = compile_pipeline(*options)
    for name, container in containers.items():
        accelerator, pod = container["resources"].get("accelerator"), pods[name]
        if name in ("exec-train", "exec-train-2"):
            assert (accelerator["resourceType"], accelerator["resourceCount"]) == ("nvidia.com/gpu", "1")
            assert pod["nodeSelector"]["labels"] == {"pool": "gpu"}
            assert pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]
        else:
            assert not accelerator
            assert not pod.keys() & {"nodeSelector", "tolerations"}
        assert container["image"] == "team/oncolatent:1"
        assert {"name": "MLFLOW_TRACKING_URI", "value": "http://mlflow:5000"} in container["env"]
        assert "pip install" not in " ".join(container["command"])
    assert not any(task.get("cachingOptions", {}).get("enableCache") for task in tasks.values())
    assert "validate" in tasks["split"]["dependentTasks"]
    assert "smoke-test" in tasks["gate"]["dependentTasks"]
    assert "check-source" in tasks["condition-2"]["triggerPolicy"]["condition"]
    assert tasks["finish"]["triggerPolicy"] == {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}


def test_cpu_only_cluster_with_secrets_volume_and_custom_ca(compile_pipeline, tmp_path):
    (tmp_path / "cluster.yaml").write_text(
        "gpus: 1\ngpu_selector: {present: true}\nmemory: {train: 20Gi}\nvolume: cells\nca_config_map: authority\n"
        "secrets: {s3: [AWS_ACCESS_KEY_ID]}\n"
    )
    options = ("--config", "cluster.yaml", "--gpus", "0", "--secret", "login=A,B", "--pull-secret", "registry")
    tasks, containers, pods = compile_pipeline(*options)
    for name, container in containers.items():
        resources, pod = container["resources"], pods[name]
        assert "accelerator" not in resources
        assert not pod.keys() & {"nodeSelector", "tolerations"}
        assert resources["resourceMemoryLimit"] == resources["resourceMemoryRequest"]
        assert resources["resourceCpuLimit"] == "2"
        secret_variables = {
            secret["secretName"]: [key["envVar"] for key in secret["keyToEnv"]] for secret in pod["secretAsEnv"]
        }
        assert secret_variables == {"s3": ["AWS_ACCESS_KEY_ID"], "login": ["A", "B"]}
        assert pod["imagePullSecret"][0]["secretName"] == "registry"
        ca_mount_path = pod["configMapAsVolume"][0]["mountPath"]
        assert {"name": "AWS_CA_BUNDLE", "value": f"{ca_mount_path}/ca.crt"} in container["env"]
    assert containers["exec-train"]["resources"]["resourceMemoryLimit"] == "20Gi"
    assert pods["exec-import-data"]["pvcMount"][0]["mountPath"] == "/data"
    assert tasks["train"]["retryPolicy"]["maxRetryCount"] == 2
    assert "retryPolicy" not in tasks["finish"]


def test_default_pipeline_retries_a_step_after_its_timeout_and_requires_the_gpu(compile_pipeline, monkeypatch):
    tasks, containers, pods = compile_pipeline()
    retry_policy = tasks["train"]["retryPolicy"]
    assert "policy" not in retry_policy
    assert int(retry_policy["backoffMaxDuration"].removesuffix("s")) > 3 * int(
        pods["exec-train"]["activeDeadlineSeconds"]
    )

    assert "ONCOLATENT_DEVICE" not in str(containers["exec-evaluate"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for variable in containers["exec-train"]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    with pytest.raises(InputError, match="No CUDA device"):
        select_device("auto")


@pytest.mark.parametrize(
    ("secret_keys", "expected_regions"),
    [("AWS_ACCESS_KEY_ID", ["us-east-1"]), ("AWS_ACCESS_KEY_ID,AWS_DEFAULT_REGION", [])],
)
def test_launcher_has_a_default_region(compile_pipeline, secret_keys, expected_regions):
    _, containers, _ = compile_pipeline("--secret", f"s3={secret_keys}")
    variables = containers["exec-split"]["env"]
    assert [variable["value"] for variable in variables if variable["name"] == "AWS_REGION"] == expected_regions


@pytest.mark.parametrize(
    "config_text",
    [
        "mlflow_uri: https://me:hunter2@mlflow.example",
        "dvc_remote: s3://id:hunter2/a@bucket/dvc",
        "dvc_remote: azure://data/dvc?sig=hunter2",
        "pipeline_root: https://hunter2@s3.example",
        "environment: {HTTPS_PROXY: 'http://me:hunter2@proxy:3128'}",
        "environment: {AZURE_STORAGE_KEY: hunter2}",
        "environment: {AZURE_STORAGE_CONNECTION_STRING: AccountKey=hunter2}",
        "parameters: {mirror: 'https://me:hunter2@mirror.example'}",
        "environment: {PASSWORD: hunter2: {",
    ],
)
def test_credentials_are_neither_compiled_nor_printed(compile_pipeline, tmp_path, config_text):
    (tmp_path / "cluster.yaml").write_text(config_text)
    with pytest.raises(InputError, match=r"under `secrets`|not valid YAML") as error_info:
        compile_pipeline("--config", "cluster.yaml")
    assert "hunter2" not in str(error_info.value)
    assert not (tmp_path / "pipeline.yaml").exists()


def test_volume_is_owned_by_the_group_of_the_steps():
    _, job = yaml.safe_load_all((REPOSITORY_ROOT / "infra/kubernetes/volume.yaml").read_text())
    group_id = job["spec"]["template"]["spec"]["securityContext"]["fsGroup"]
    assert f"USER 10001:{group_id}\n" in (REPOSITORY_ROOT / "infra/images/Dockerfile").read_text()


def test_pushed_images_are_built_for_the_nodes():
    def list_commands(target):
        command = ["make", "--dry-run", target, "REGISTRY=registry.example"]
        return subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True)

    assert "--platform linux/amd64" in list_commands("push")
    assert "--platform" not in list_commands("images")


def test_released_yaml_keys_are_unchanged():
    keys = (
        "host namespace experiment service_account token_file ca_bundle pipeline_root image pull_secret mlflow_uri "
        "dvc_remote secrets environment ca_config_map volume gpus gpu_selector gpu_taints cpus memory retries "
        "step_hours parameters run_hours kubeflow_version"
    )
    memory_keys = (
        "check_source import_data version_data validate split train evaluate register export_bento smoke_test "
        "analyze_transition analyze_cells gate finish"
    )
    assert ClusterSettings().model_dump(by_alias=True).keys() == set(keys.split())
    assert DEFAULT_MEMORY_LIMITS.keys() == set(memory_keys.split())
