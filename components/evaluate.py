from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

from oncolatent.components import component


@component
def evaluate(
    job_id: str,
    model_name: str,
    model: Input[Model],
    train: Input[Dataset],
    test: Input[Dataset],
    full_report: bool,
    test_metrics: Output[Artifact],
    metrics: Output[Metrics],
    report: Output[HTML],
) -> None:
    """Score the model on the test set and write its report. `test_metrics` is for `register`, `metrics` for the UI."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.evaluation import evaluate_trained_model
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, f"Evaluating {model_name}") as job:
        values = evaluate_trained_model(
            job,
            model_name,
            Path(model.path),
            train_directory=Path(train.path),
            test_directory=Path(test.path),
            full_report=full_report,
            test_metrics_path=Path(test_metrics.path),
            report_path=Path(report.path),
        )
        for name, value in values.items():
            metrics.log_metric(name, value)
