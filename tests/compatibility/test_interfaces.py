"""Released names of the command line, the Python API, the HTTP API and the compiled pipeline. Prose is not pinned."""

import inspect
import pkgutil
import re

import httpx
import yaml
from typer.testing import CliRunner

import oncolatent
from oncolatent.cli import app
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

PUBLIC_CALLS = (
    *(name for name in oncolatent.__all__ if name.islower()),
    *(f"UFDN.{name}" for name in ("save", "embed", "classify", "reconstruct", "interpolate", "journey")),
    *(f"UFDN.{name}" for name in ("decode", "sample", "align")),
    *(f"VAE.{name}" for name in ("save", "embed", "decode")),
    "analysis.own_samples.analyze_samples",
    "reports.cells.write_report",
    "reports.evaluation.evaluate_and_report",
    "reports.own_samples.write_report",
)


def describe_command(*words):
    """Return the usage line, parameters and defaults in the `--help` of a command and of its subcommands."""
    text = CliRunner().invoke(app, [*words, "--help"], prog_name="oncolatent").output
    parameters, _, commands = text.partition("\nCommands:\n")
    usage, *sections = re.split(r"\n(?:Arguments|Options):\n", parameters)
    description = {"usage": " ".join(usage.partition("\n\n")[0].split())}
    for entry in re.findall(r"^  (\S.*(?:\n {3,}.*)*)", "\n".join(sections), re.MULTILINE):
        annotation = re.search(r"\[(?:default|required).*\]$", " ".join(entry.split()))
        # A default in parentheses is prose.
        description[re.split(r"\s{2,}", entry)[0]] = annotation and re.sub(r"\(.*\)", "...", annotation[0])
    return description | {name: describe_command(*words, name) for name in re.findall(r"(?m)^  (\S+)", commands)}


def remove_prose(node, is_property_map=False):
    if isinstance(node, list):
        return [remove_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    prose_keys = () if is_property_map else ("description", "summary", "title", "examples", "example")
    return {key: remove_prose(value, key == "properties") for key, value in node.items() if key not in prose_keys}


def test_command_line(assert_snapshot):
    assert_snapshot("command_line", describe_command())


def test_python_signatures(assert_snapshot):
    signatures = {}
    for name in PUBLIC_CALLS:
        parameters = inspect.signature(pkgutil.resolve_name(f"oncolatent.{name}")).parameters.values()
        signatures[name] = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    assert_snapshot("python", signatures | {"__all__": oncolatent.__all__})


def test_http_api(assert_snapshot, model_directories, tmp_path, monkeypatch):
    limits = {"BODY_MIB": 11, "SAMPLES": 12, "VALUES": 130_000, "REQUESTS": 14, "SECONDS": 15}
    for name, value in limits.items():
        monkeypatch.setenv(f"ONCOLATENT_MAX_{name}", str(value))
    with (
        run_service([str(model_directories / "ufdn")], Workspace.from_path(tmp_path)) as service,
        httpx.Client(base_url=service.url, trust_env=False) as client,
    ):
        document, models, metrics = (client.get(path) for path in ("/openapi.json", "/models", "/metrics"))
    assert models.json()["limits"] == {name.lower(): value for name, value in limits.items()}
    types = [line.split()[2:] for line in metrics.text.splitlines() if line.startswith("# TYPE oncolatent_")]
    assert_snapshot("prometheus", dict(types))
    assert_snapshot("openapi", remove_prose({key: document.json()[key] for key in ("paths", "components")}))


def test_compiled_pipeline(assert_snapshot, run_cli, tmp_path):
    result = run_cli("compile", "--out", tmp_path / "pipeline.yaml", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    pipeline, platform = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    graphs = [
        component["dag"] for component in (pipeline["root"], *pipeline["components"].values()) if "dag" in component
    ]
    task_keys = ("taskInfo", "retryPolicy", "cachingOptions", "triggerPolicy")
    executors = pipeline["deploymentSpec"]["executors"]
    document = {
        "name": pipeline["pipelineInfo"]["name"],
        "parameters": pipeline["root"]["inputDefinitions"]["parameters"],
        "tasks": {
            name: {key: task[key] for key in task_keys if key in task}
            for graph in graphs
            for name, task in graph["tasks"].items()
        },
        "resources": {name: executor["container"]["resources"] for name, executor in executors.items()},
        "environment": {name: executor["container"].get("env") for name, executor in executors.items()},
        "pods": platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"],
    }
    assert_snapshot("pipeline", remove_prose(document))
