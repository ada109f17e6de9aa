"""A fake of Kubeflow's driver and launcher, which are not available as packages.

It executes the compiled pipeline of a recurring run. Each step runs its compiled command line in a new container, with
only its compiled environment variables and secrets. Artifacts are passed through S3.
"""

import json
import os
import re
import subprocess
import uuid
from graphlib import TopologicalSorter
from pathlib import Path

from .machine import create_container

IMAGE_USER_ID = 10001
EXECUTOR_OUTPUT_PATH = "/tmp/kfp_outputs/output_metadata.json"
_CONDITION_PATTERN = re.compile(r"inputs\.parameter_values\['(.+)'\] == '(.*)'")


class StepFailedError(Exception):
    pass


class PipelineJob:
    """One execution of a recurring run. `attempts` lists the task name of every container that it has started."""

    def __init__(self, recurring_run, secrets, s3_client, log_directory):
        documents = recurring_run["pipeline_spec"]
        self.runtime_config = recurring_run["runtime_config"]
        self.spec = documents["pipeline_spec"]
        self.pods = documents["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
        self.secrets = secrets
        self.s3_client = s3_client
        self.log_directory = log_directory
        self.id = str(uuid.uuid4())
        self.attempts = []

    def run(self):
        root = self.spec["root"]
        declarations = root["inputDefinitions"]["parameters"]
        defaults = {name: declaration["defaultValue"] for name, declaration in declarations.items()}
        # The launcher uses Go's JSON encoder, which writes an integral float without a decimal point.
        defaults |= {name: int(value) for name, value in defaults.items() if isinstance(value, float)}
        self._run_dag(root["dag"]["tasks"], defaults | self.runtime_config["parameters"], {})

    def _run_dag(self, tasks, dag_parameters, dag_artifacts):
        task_outputs, failure = {}, None
        sorter = TopologicalSorter({name: task.get("dependentTasks", ()) for name, task in tasks.items()})
        for task_name in sorter.static_order():
            task = tasks[task_name]
            trigger_policy = task.get("triggerPolicy", {})
            if failure and trigger_policy.get("strategy") != "ALL_UPSTREAM_TASKS_COMPLETED":
                continue
            inputs = task.get("inputs", {})
            parameters = {
                key: self._resolve_parameter(source, dag_parameters, task_outputs)
                for key, source in inputs.get("parameters", {}).items()
            }
            artifacts = {
                key: _resolve_artifact(source, dag_artifacts, task_outputs)
                for key, source in inputs.get("artifacts", {}).items()
            }
            if "condition" in trigger_policy:
                key, expected_value = _CONDITION_PATTERN.fullmatch(trigger_policy["condition"]).groups()
                if parameters[key] != expected_value:
                    continue
            component = self.spec["components"][task["componentRef"]["name"]]
            try:
                if "dag" in component:
                    self._run_dag(component["dag"]["tasks"], parameters, artifacts)
                else:
                    task_outputs[task_name] = self._run_step(task_name, task, component, parameters, artifacts)
            except StepFailedError as error:
                failure = error
        if failure:
            raise failure

    def _resolve_parameter(self, source, dag_parameters, task_outputs):
        if reference := source.get("taskOutputParameter"):
            return task_outputs[reference["producerTask"]][reference["outputParameterKey"]]
        if "runtimeValue" in source:
            constant = source["runtimeValue"]["constant"]
            return self.id if constant == "{{$.pipeline_job_uuid}}" else constant
        return dag_parameters[source["componentInputParameter"]]

    def _run_step(self, task_name, task, component, parameters, input_artifacts):
        """Run a task with its retries, and return its output parameters and artifacts."""
        output_artifacts = {
            key: {
                "name": key,
                "uri": f"{self.runtime_config['pipeline_root']}/{self.id}/{task_name}/{key}",
                "type": definition["artifactType"],
            }
            for key, definition in component.get("outputDefinitions", {}).get("artifacts", {}).items()
        }
        executor_input = {
            "inputs": {"parameterValues": parameters, "artifacts": _wrap_artifacts(input_artifacts)},
            "outputs": {"outputFile": EXECUTOR_OUTPUT_PATH, "artifacts": _wrap_artifacts(output_artifacts)},
        }
        # The backoff of the retry policy is omitted.
        for _ in range(task.get("retryPolicy", {}).get("maxRetryCount", 0) + 1):
            self.attempts.append(task_name)
            log_path = self.log_directory / f"{self.id}-{len(self.attempts)}-{task_name}.log"
            output_parameters = self._run_pod(
                component["executorLabel"], executor_input, input_artifacts, output_artifacts, log_path
            )
            if output_parameters is not None:
                return output_parameters | output_artifacts
        raise StepFailedError(f"{task_name}: {log_path.read_text()[-5_000:]}")

    def _run_pod(self, executor_label, executor_input, input_artifacts, output_artifacts, log_path):
        """Run one attempt of a task. Return its output parameters, or None if it fails."""
        container_spec = self.spec["deploymentSpec"]["executors"][executor_label]["container"]
        environment = {variable["name"]: variable["value"] for variable in container_spec["env"]}
        for secret in self.pods[executor_label].get("secretAsEnv", ()):
            secret_data = self.secrets[secret["secretName"]]
            environment |= {entry["envVar"]: secret_data[entry["secretKey"]] for entry in secret["keyToEnv"]}
        arguments = [
            json.dumps(executor_input) if argument == "{{$}}" else argument for argument in container_spec["args"]
        ]
        with (
            create_container(container_spec["image"], environment) as (command_prefix, root_directory),
            log_path.open("wb") as log_file,
        ):
            for artifact in input_artifacts.values():
                self._download_artifact(artifact["uri"], root_directory)
            command = [*command_prefix, *container_spec["command"], *arguments]
            if subprocess.run(command, stdout=log_file, stderr=log_file, timeout=1_800).returncode:
                return None
            for artifact in output_artifacts.values():
                self._upload_artifact(artifact["uri"], root_directory)
            executor_output = json.loads((root_directory / EXECUTOR_OUTPUT_PATH.removeprefix("/")).read_text())
            return executor_output.get("parameterValues", {})

    def _download_artifact(self, uri, root_directory):
        bucket, key = uri.removeprefix("s3://").split("/", 1)
        for entry in self.s3_client.list_objects_v2(Bucket=bucket, Prefix=key).get("Contents", ()):
            if entry["Key"] == key or entry["Key"].startswith(f"{key}/"):
                path = root_directory / "s3" / bucket / entry["Key"]
                path.parent.mkdir(parents=True, exist_ok=True)
                self.s3_client.download_file(bucket, entry["Key"], str(path))
        # The real launcher runs as the step's user.
        for path in (root_directory / "s3").rglob("*"):
            os.chown(path, IMAGE_USER_ID, IMAGE_USER_ID)

    def _upload_artifact(self, uri, root_directory):
        artifact_path = root_directory / "s3" / uri.removeprefix("s3://")
        for path in filter(Path.is_file, [artifact_path, *artifact_path.rglob("*")]):
            bucket, key = path.relative_to(root_directory / "s3").as_posix().split("/", 1)
            self.s3_client.upload_file(str(path), bucket, key)


def _resolve_artifact(source, dag_artifacts, task_outputs):
    if reference := source.get("taskOutputArtifact"):
        return task_outputs[reference["producerTask"]][reference["outputArtifactKey"]]
    return dag_artifacts[source["componentInputArtifact"]]


def _wrap_artifacts(artifacts):
    """Wrap each artifact in the one-element list that the executor input requires."""
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}
