"""The image, resources, environment, volumes, retries and timeout of each step's pod."""

from typing import Any

from kfp import dsl, kubernetes

from oncolatent.components import IMAGE
from oncolatent.pipelines.kubeflow.settings import DEFAULT_MEMORY_LIMITS, ClusterSettings
from oncolatent.pipelines.kubeflow.versions import MIN_RETRY_POLICY_VERSION, MIN_RUN_TIMEOUT_VERSION
from oncolatent.settings import get_variable_name

VOLUME_MOUNT_PATH = "/data"

_CA_MOUNT_PATH = "/etc/oncolatent/ca"
_CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
# These never run concurrently, so a ReadWriteOnce volume is sufficient.
_COMPONENTS_WITH_VOLUME = ("check_source", "import_data", "analyze_transition")
_FIRST_RETRY_DELAY_SECONDS = 60
# The step timeout excludes the time for which a pod waits for a node.
_SCHEDULING_ALLOWANCE_SECONDS = 3_600
_REGION_VARIABLES = frozenset(("AWS_REGION", "AWS_DEFAULT_REGION"))


def build_pipeline_config(settings: ClusterSettings) -> dsl.PipelineConfig:
    """Return the timeout of the whole run, the only one that applies to a pod that cannot be scheduled."""
    has_run_timeout = settings.kubeflow_version >= MIN_RUN_TIMEOUT_VERSION
    return dsl.PipelineConfig(active_deadline_seconds=settings.run_timeout_seconds if has_run_timeout else None)


def configure_pod(task: Any, component_name: str, settings: ClusterSettings) -> None:
    """Apply `settings` to a pipeline task. `component_name` is a key of DEFAULT_MEMORY_LIMITS."""
    task.set_container_image(settings.image or IMAGE)
    if settings.pull_secret:
        kubernetes.set_image_pull_secrets(task, [settings.pull_secret])
    _set_resources(task, component_name, settings)
    _set_environment(task, settings)
    # A retry of `finish` would call the webhook twice.
    if settings.max_retries and component_name != "finish":
        _set_retries(task, settings)
    # A hung step would block every later run of a schedule.
    kubernetes.set_timeout(task, settings.step_timeout_hours * 3_600)
    # MLflow's network policy admits pods by this label.
    kubernetes.add_pod_label(task, "app.kubernetes.io/name", "oncolatent-step")
    if settings.volume_claim and component_name in _COMPONENTS_WITH_VOLUME:
        kubernetes.mount_pvc(task, settings.volume_claim, VOLUME_MOUNT_PATH)


def _set_retries(task: Any, settings: ClusterSettings) -> None:
    attempt_seconds = settings.step_timeout_hours * 3_600 + _SCHEDULING_ALLOWANCE_SECONDS
    total_delay_seconds = _FIRST_RETRY_DELAY_SECONDS * (2**settings.max_retries - 1)
    task.set_retry(
        settings.max_retries,
        backoff_duration=f"{_FIRST_RETRY_DELAY_SECONDS}s",
        backoff_factor=2,
        # Argo counts this from the start of the first attempt, and makes it the deadline of every retry.
        backoff_max_duration=f"{(settings.max_retries + 1) * attempt_seconds + total_delay_seconds}s",
        # The server's default retries either a non-zero exit or a lost node, but not both.
        policy="Always" if settings.kubeflow_version >= MIN_RETRY_POLICY_VERSION else None,
    )


def _set_resources(task: Any, component_name: str, settings: ClusterSettings) -> None:
    is_training = component_name == "train"
    memory_limit = (DEFAULT_MEMORY_LIMITS | settings.memory_limits)[component_name]
    cpu_limit = str(settings.cpu_count)
    task.set_memory_request(memory_limit).set_memory_limit(memory_limit)
    task.set_cpu_request(cpu_limit if is_training else "500m").set_cpu_limit(cpu_limit)
    if is_training and settings.gpu_count:
        task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(settings.gpu_count)
        # With a driver that is too old, the device "auto" would train on the CPU while the pod holds a GPU.
        if (device_variable := get_variable_name("device")) not in settings.environment:
            task.set_env_variable(device_variable, "cuda")
        for label, value in settings.gpu_selector.items():
            kubernetes.add_node_selector(task, label, value)
        for taint in settings.gpu_taints:
            kubernetes.add_toleration(task, taint, "Exists", effect="NoSchedule")


def _set_environment(task: Any, settings: ClusterSettings) -> None:
    # By default BLAS starts a thread for each core of the node, which the pod's CPU limit would throttle.
    environment = {"OMP_NUM_THREADS": str(settings.cpu_count)}
    environment |= {name: value for name, value in settings.storage_variables.items() if value}
    if _needs_default_region(settings):
        environment["AWS_REGION"] = "us-east-1"
    if settings.ca_config_map:
        kubernetes.use_config_map_as_volume(task, settings.ca_config_map, _CA_MOUNT_PATH)
        environment |= dict.fromkeys(_CA_BUNDLE_VARIABLES, f"{_CA_MOUNT_PATH}/ca.crt")
    for name, value in (environment | settings.environment).items():
        task.set_env_variable(name, value)
    for secret_name, keys in settings.secrets.items():
        kubernetes.use_secret_as_env(task, secret_name, {key: key for key in keys})


def _needs_default_region(settings: ClusterSettings) -> bool:
    """Return whether Kubeflow's launcher, which unlike boto3 has no default region, would have none for S3."""
    variable_names = {*settings.environment, *(key for keys in settings.secrets.values() for key in keys)}
    # A pod without an access key has a role, and EKS sets the region together with the role.
    return "AWS_ACCESS_KEY_ID" in variable_names and _REGION_VARIABLES.isdisjoint(variable_names)
