"""The commands `compile`, `submit`, `schedule` and `monitor`, which target a Kubeflow cluster."""

import signal
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from oncolatent.cli import options
from oncolatent.errors import InputError

ConfigPath = Annotated[Path | None, Option("--config", help="A YAML file of cluster settings. Options override it.")]
Host = Annotated[str | None, Option("--host", help="The URL of Kubeflow Pipelines.")]
Namespace = Annotated[str | None, Option("--namespace", help="The Kubeflow profile to run in.")]
ServiceAccount = Annotated[str | None, Option("--service-account", help="The steps' Kubernetes service account.")]
TokenFile = Annotated[
    Path | None,
    Option("--token-file", help="A file with Kubeflow's bearer token. Overrides ONCOLATENT_KUBEFLOW_TOKEN."),
]
CaBundle = Annotated[Path | None, Option("--ca-bundle", help="A PEM file of CA certificates to verify Kubeflow with.")]
PipelineRoot = Annotated[
    str | None, Option("--pipeline-root", help="The storage URI for step artifacts. Overrides Kubeflow's default.")
]
Image = Annotated[str | None, Option("--image", help="The training image, preferably as NAME@sha256:DIGEST.")]
PullSecret = Annotated[str | None, Option("--pull-secret", help="The Kubernetes secret for the image's registry.")]
MlflowUri = Annotated[str | None, Option("--mlflow-uri", help="The MLflow server that the steps log to.")]
DvcRemote = Annotated[str | None, Option("--dvc-remote", help="The DVC remote that releases are pushed to.")]
Secrets = Annotated[
    list[str] | None,
    Option("--secret", metavar="NAME=KEY,KEY", help="The keys of a Kubernetes secret to set as environment variables."),
]
GpuCount = Annotated[
    int | None, Option("--gpus", min=0, max=1, help="The number of GPUs for each training step.", show_default="1")
]
GpuSelectors = Annotated[
    list[str] | None, Option("--gpu-selector", metavar="LABEL=VALUE", help="A node selector for the GPU nodes.")
]
Parameters = Annotated[
    list[str] | None,
    Option("--parameter", metavar="NAME=VALUE", help="An option of `retrain`, such as source=xena or hold=true."),
]
Terminate = Annotated[bool, Option("--terminate", help="Terminate the model family's active run first.")]


def compile_pipeline(
    output_path: Annotated[Path, Option("--out", help="The YAML file to write.")] = Path("pipeline.yaml"),
    config_path: ConfigPath = None,
    image: Image = None,
    pull_secret: PullSecret = None,
    mlflow_uri: MlflowUri = None,
    dvc_remote: DvcRemote = None,
    secrets: Secrets = None,
    gpu_count: GpuCount = None,
    gpu_selectors: GpuSelectors = None,
) -> None:
    """Compile the pipeline to Kubeflow YAML."""
    if output_path.suffix not in (".yaml", ".yml"):
        raise InputError(f"--out {output_path} must end in .yaml or .yml.")
    from oncolatent.pipelines.kubeflow.settings import load_cluster_settings

    overrides = _map_pod_options(image, pull_secret, mlflow_uri, dvc_remote, secrets, gpu_count, gpu_selectors)
    settings = load_cluster_settings(config_path, overrides)
    from oncolatent.pipelines import training

    training.compile_pipeline(output_path, settings)
    unset_variables = " and ".join(name for name, value in settings.storage_variables.items() if not value)
    reminder = f" Its steps require {unset_variables} in their environment." if unset_variables else ""
    typer.echo(f"Wrote {output_path}.{reminder}", err=True)


def submit_pipeline(
    force: options.ForceTraining = False,
    terminate: Terminate = False,
    config_path: ConfigPath = None,
    parameters: Parameters = None,
    host: Host = None,
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    token_file: TokenFile = None,
    ca_bundle: CaBundle = None,
    pipeline_root: PipelineRoot = None,
    image: Image = None,
    pull_secret: PullSecret = None,
    mlflow_uri: MlflowUri = None,
    dvc_remote: DvcRemote = None,
    secrets: Secrets = None,
    gpu_count: GpuCount = None,
    gpu_selectors: GpuSelectors = None,
) -> None:
    """Start one `retrain` run on a Kubeflow cluster."""
    from oncolatent.pipelines.kubeflow.settings import load_cluster_settings

    overrides = _map_pod_options(image, pull_secret, mlflow_uri, dvc_remote, secrets, gpu_count, gpu_selectors)
    overrides |= _map_run_options(parameters, host, namespace, service_account, token_file, ca_bundle, pipeline_root)
    if force:
        overrides["parameters"]["if_changed"] = "false"
    settings = load_cluster_settings(config_path, overrides)
    from oncolatent.pipelines.kubeflow.submit import submit_run

    typer.echo(f"Started {submit_run(settings, terminate)}")


def schedule_pipeline(
    cron: Annotated[
        str, Option("--cron", help="A five-field cron expression, in Kubeflow's time zone (UTC unless configured).")
    ] = "17 3 * * *",
    remove: Annotated[bool, Option("--remove", help="Delete the schedule instead.")] = False,
    terminate: Terminate = False,
    config_path: ConfigPath = None,
    parameters: Parameters = None,
    host: Host = None,
    namespace: Namespace = None,
    service_account: ServiceAccount = None,
    token_file: TokenFile = None,
    ca_bundle: CaBundle = None,
    pipeline_root: PipelineRoot = None,
    image: Image = None,
    pull_secret: PullSecret = None,
    mlflow_uri: MlflowUri = None,
    dvc_remote: DvcRemote = None,
    secrets: Secrets = None,
    gpu_count: GpuCount = None,
    gpu_selectors: GpuSelectors = None,
) -> None:
    """Create or update a recurring `retrain` run on a Kubeflow cluster."""
    from oncolatent.pipelines.kubeflow.settings import load_cluster_settings

    overrides = _map_pod_options(image, pull_secret, mlflow_uri, dvc_remote, secrets, gpu_count, gpu_selectors)
    overrides |= _map_run_options(parameters, host, namespace, service_account, token_file, ca_bundle, pipeline_root)
    settings = load_cluster_settings(config_path, overrides)
    from oncolatent.pipelines.kubeflow.submit import create_schedule, remove_schedule

    if remove:
        is_deleted = remove_schedule(settings, terminate)
        typer.echo(
            "Removed the schedule."
            if is_deleted
            else "Disabled the schedule. To delete it, repeat this after its active run, or with --terminate."
        )
    else:
        url, is_update = create_schedule(settings, cron, terminate)
        typer.echo(f"{'Updated the schedule' if is_update else 'Scheduled'} for '{cron}': {url}")


def monitor_schedule(
    port: options.Port = 9400,
    host: Annotated[str, Option("--host", help="The IP address to listen on.")] = "127.0.0.1",
) -> None:
    """Export the times of the last successful and failed scheduled runs in MLFLOW_TRACKING_URI to Prometheus."""
    from oncolatent.lifecycle.tracking.schedule_exporter import start_exporter
    from oncolatent.lifecycle.workspace import Workspace

    url = start_exporter(Workspace.from_path().open_tracking_store(), host, port)
    typer.echo(f"The metrics are at {url} (Ctrl-C stops it)")
    signal.pause()


def _map_pod_options(
    image: str | None,
    pull_secret: str | None,
    mlflow_uri: str | None,
    dvc_remote: str | None,
    secrets: list[str] | None,
    gpu_count: int | None,
    gpu_selectors: list[str] | None,
) -> dict[str, Any]:
    """Map the options that configure the steps' pods to keys of the cluster YAML."""
    return {
        "image": image,
        "pull_secret": pull_secret,
        "mlflow_uri": mlflow_uri,
        "dvc_remote": dvc_remote,
        "secrets": {name: keys.split(",") for name, keys in _parse_assignments(secrets, "--secret").items()},
        "gpus": gpu_count,
        "gpu_selector": _parse_assignments(gpu_selectors, "--gpu-selector"),
    }


def _map_run_options(
    parameters: list[str] | None,
    host: str | None,
    namespace: str | None,
    service_account: str | None,
    token_file: Path | None,
    ca_bundle: Path | None,
    pipeline_root: str | None,
) -> dict[str, Any]:
    """Map the options that only `submit` and `schedule` have to keys of the cluster YAML."""
    return {
        "parameters": _parse_assignments(parameters, "--parameter"),
        "host": host,
        "namespace": namespace,
        "service_account": service_account,
        "token_file": token_file,
        "ca_bundle": ca_bundle,
        "pipeline_root": pipeline_root,
    }


def _parse_assignments(assignments: list[str] | None, option_name: str) -> dict[str, str]:
    # The message omits the value, which for --secret could be a credential passed by mistake.
    if not all("=" in assignment for assignment in assignments or ()):
        raise InputError(f"{option_name} must have the form NAME=VALUE.")
    return dict(assignment.split("=", 1) for assignment in assignments or ())
