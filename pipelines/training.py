"""The training pipeline: one definition for the local runner and for a cluster."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from oncolatent.atomic_write import check_file_replaceable, write_atomically
from oncolatent.components.analyze_cells import analyze_cells
from oncolatent.components.analyze_transition import analyze_transition
from oncolatent.components.check_source import check_source
from oncolatent.components.evaluate import evaluate
from oncolatent.components.export_bento import export_bento
from oncolatent.components.finish import finish
from oncolatent.components.gate import gate
from oncolatent.components.import_data import import_data
from oncolatent.components.register import register
from oncolatent.components.smoke_test import smoke_test
from oncolatent.components.split import split
from oncolatent.components.train import train
from oncolatent.components.validate import validate
from oncolatent.components.version_data import version_data
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY
from oncolatent.models.kinds import MODEL_KINDS
from oncolatent.pipelines.kubeflow.pod_spec import build_pipeline_config, configure_pod
from oncolatent.pipelines.kubeflow.settings import ClusterSettings

PATH_PARAMETERS = ("data", "cells", "labels", "gene_table", "tx2gene", "covariates")

_PIPELINE_NAME = "oncolatent-training"
# Kubeflow's name for the return value of a component.
_RETURN_VALUE = "Output"


def build_training_pipeline(cluster: ClusterSettings | None = None) -> Any:
    """Return the pipeline for `cluster`, or for the local runner, which has no pods and closes the run itself."""

    def add_task(component: Any, **inputs: Any) -> Any:
        # A step finds its MLflow run by the job's ID.
        task = component(job_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER, **inputs)
        # Kubeflow's cache key covers neither the package's code nor the content of files.
        task.set_caching_options(False)
        if cluster:
            configure_pod(task, component.python_func.__name__, cluster)
        return task

    @dsl.pipeline(
        name=_PIPELINE_NAME,
        pipeline_root=cluster.pipeline_root if cluster else None,
        pipeline_config=build_pipeline_config(cluster) if cluster else None,
    )
    def pipeline(
        data: str = "",
        cells: str = "",
        labels: str = "",
        gene_table: str = "",
        tx2gene: str = "",
        covariates: str = "",
        units: str = "",
        cell_units: str = "",
        preset: str = "default",
        seed: int = 0,
        steps: int = 0,
        accept_drift: bool = False,
        full_report: bool = False,
        run_name: str = "",
        source: str = "",
        mirror: str = "",
        cohorts: str = "",
        if_changed: bool = False,
        hold: bool = False,
        batch: str = "",
        transition: str = "",
        family: str = DEFAULT_FAMILY,
        layer: str = "",
        cell_layer: str = "",
        genes_in: str = "",
        ignore: str = "",
        store_samples: bool = False,
    ) -> None:
        """Train, evaluate, register, export and gate a model of each kind. Without data, simulate a release."""
        file_inputs = dict(zip(PATH_PARAMETERS, (data, cells, labels, gene_table, tx2gene, covariates), strict=True))
        file_inputs["mirror"] = mirror
        with dsl.ExitHandler(add_task(finish, run_name=run_name, family=family)) if cluster else nullcontext():
            # A schedule has fixed parameters, so a step must determine whether the release is new.
            check_task = add_task(
                check_source,
                run_name=run_name,
                family=family,
                source=source,
                cohorts=cohorts,
                if_changed=if_changed,
                **file_inputs,
            )
            with dsl.If(check_task.outputs[_RETURN_VALUE] == "new", "new-release"):
                import_task = add_task(
                    import_data,
                    manifest=check_task.outputs["manifest"],
                    units=units,
                    cell_units=cell_units,
                    layer=layer,
                    cell_layer=cell_layer,
                    genes_in=genes_in,
                    ignore=ignore,
                    batch=batch,
                    transition=transition,
                    **file_inputs,
                )
                matrices = import_task.outputs["matrices"]
                version_task = add_task(version_data, release=import_task.outputs["release"])
                validate_task = add_task(validate, matrices=matrices, accept_drift=accept_drift).after(version_task)
                validated_inputs = {"matrices": matrices, "excluded_samples": validate_task.outputs["excluded_samples"]}
                split_task = add_task(split, release_digest=version_task.output, **validated_inputs)
                train_set, test_set, held_out_set = (split_task.outputs[name] for name in ("train", "test", "held_out"))

                model_inputs, register_tasks = {}, []
                for kind in MODEL_KINDS:
                    train_task = add_task(
                        train,
                        family=family,
                        kind=kind,
                        data=train_set,
                        preset=preset,
                        seed=seed,
                        steps=steps,
                        batch=batch,
                        store_samples=store_samples,
                    ).set_display_name(f"train-{kind}")
                    model_inputs[kind] = {
                        "model_name": train_task.outputs[_RETURN_VALUE],
                        "model": train_task.outputs["model"],
                    }
                    evaluate_task = add_task(
                        evaluate, train=train_set, test=test_set, full_report=full_report, **model_inputs[kind]
                    ).set_display_name(f"evaluate-{kind}")
                    register_task = add_task(
                        register, test_metrics=evaluate_task.outputs["test_metrics"], **model_inputs[kind]
                    ).set_display_name(f"register-{kind}")
                    register_tasks.append(register_task)

                # The export, the smoke test and the gate find the registered versions in the job's child runs.
                export_task = add_task(export_bento).after(*register_tasks)
                smoke_test_task = add_task(smoke_test, bento=export_task.outputs["bento"], test=test_set)
                # Each analysis is a feature of one kind of model.
                analysis_tasks = (
                    add_task(
                        analyze_transition, transition=transition, test=test_set, seed=seed, **model_inputs["ufdn"]
                    ),
                    add_task(analyze_cells, **validated_inputs, **model_inputs["vae"]),
                )
                gate_task = add_task(gate, train=train_set, held_out=held_out_set, hold=hold, if_changed=if_changed)
                gate_task.after(smoke_test_task, *analysis_tasks)

    return pipeline


def compile_pipeline(path: Path, cluster: ClusterSettings) -> None:
    """Write the pipeline for `cluster` to `path`, as Kubeflow's YAML."""
    check_file_replaceable(path, f"# Name: {_PIPELINE_NAME}".encode())
    with write_atomically(path) as temporary_path:
        compiler.Compiler().compile(build_training_pipeline(cluster), str(temporary_path))
