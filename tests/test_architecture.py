"""The example model of docs/architecture.md works with the shared code, given only its directory and registration."""

import re
import sys
from pathlib import Path

import pytest

import oncolatent
import oncolatent.models
from oncolatent.lifecycle.registry.names import get_kind_name
from oncolatent.models.kinds import MODEL_KINDS, ModelKind
from oncolatent.pipelines.training import build_training_pipeline
from oncolatent.reports.evaluation import evaluate_and_report

PAGE = Path(__file__).parents[1] / "docs/architecture.md"


def test_documented_model_is_trained_loaded_and_evaluated(training_samples, held_out, tmp_path, monkeypatch, request):
    model_source, train_source, registration = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "pca").mkdir()
    (tmp_path / "pca/model.py").write_text(model_source)
    (tmp_path / "pca/train.py").write_text(train_source)
    monkeypatch.setattr(oncolatent.models, "__path__", [*oncolatent.models.__path__, str(tmp_path)])
    request.addfinalizer(lambda: [sys.modules.pop(f"oncolatent.models.pca{name}") for name in ("", ".model", ".train")])
    kind = eval(registration, {"ModelKind": ModelKind})
    monkeypatch.setitem(MODEL_KINDS, kind.name, kind)

    kind.load_hook("trainer")(training_samples).save(tmp_path / "model")
    model = oncolatent.load(tmp_path / "model")
    metrics = evaluate_and_report(model, training_samples, held_out, tmp_path / "report")

    assert model.embed(held_out).shape == (held_out.n_obs, 10)
    # The evaluation's baseline is an independent PCA of the same size.
    assert metrics["neighbour_recall"] == pytest.approx(metrics["pca/neighbour_recall"], abs=0.03)
    assert "principal component analysis" in (tmp_path / "report/report.html").read_text()
    assert get_kind_name("oncolatent-pca") == "pca"
    specification = str(build_training_pipeline().pipeline_spec)
    assert all(f'"{step}-pca"' in specification for step in ("train", "evaluate", "register"))
