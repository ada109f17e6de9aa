"""The Prometheus metrics, and the dashboard and alerts that query them."""

import json
import re
import time
from pathlib import Path

import numpy as np
import promql_parser
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from oncolatent.models.ufdn.model import UFDN
from oncolatent.serving.registry_watcher import CheckOutcome

MONITORING_DIRECTORY = Path(__file__).parents[2] / "infra" / "monitoring"
SCRAPE_LABELS = {"job", "instance"}


def scrape_after_drift_measurement(client, prediction_count=1):
    deadline = time.monotonic() + 10
    while True:
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        if sum_metric(samples, "predictions_total") >= prediction_count:
            return samples
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sum_metric(samples, name, **labels):
    return sum(
        sample.value
        for sample in samples
        if sample.name == f"oncolatent_{name}" and labels.items() <= sample.labels.items()
    )


def test_requests_coverage_and_drift_are_recorded(create_client, build_body, held_out):
    client = create_client()
    data = held_out[:2, np.arange(held_out.n_vars) % 8 > 0].copy()
    data.X = np.random.default_rng(0).permuted(data.X + 1, axis=1)
    data.X[1] = 0
    client.post("/classify", json=build_body(data))
    client.post("/classify", content=b"{")
    samples = scrape_after_drift_measurement(client, prediction_count=2)
    assert sum_metric(samples, "requests_total", status="200", model="oncolatent-ufdn/1") == 1
    assert sum_metric(samples, "requests_total", status="422") == 1
    assert sum_metric(samples, "samples_total") == 2
    assert sum_metric(samples, "request_seconds_count", route="/classify") == sum_metric(samples, "model_info") == 2
    assert sum_metric(samples, "gene_coverage_sum") == pytest.approx(7 / 8)
    assert sum_metric(samples, "atypicality_sum") == 100 * sum_metric(samples, "atypicality_count") > 0
    assert sum_metric(samples, "predictions_total", cohort="unknown") == 2


def iter_queries():
    """Yield each query, with the labels that its legend or its alert's summary displays."""
    for panel in json.loads((MONITORING_DIRECTORY / "dashboard.json").read_text())["panels"]:
        yield from ((target["expr"], re.findall(r"{{(\w+)}}", target["legendFormat"])) for target in panel["targets"])
    for rule in yaml.safe_load((MONITORING_DIRECTORY / "alerts.yaml").read_text())["groups"][0]["rules"]:
        yield rule["expr"], re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])


def is_matched(sample, matcher):
    if matcher.name in SCRAPE_LABELS:
        return True
    value, operators = sample.labels.get(matcher.name), promql_parser.MatchOp
    if value is None or matcher.op == operators.NotEqual:
        return value not in (None, matcher.value)
    return re.fullmatch(matcher.value, value) if matcher.op == operators.Re else value == matcher.value


def test_every_query_selects_exported_series(create_client, build_body, held_out, monkeypatch):
    client = create_client()
    client.post("/embed", json=build_body(held_out))
    scrape_after_drift_measurement(client)
    monkeypatch.setattr(UFDN, "classify", None)
    client.post("/classify", json=build_body(held_out))
    metrics = client.app.state.runtime.metrics
    metrics.record_request("/embed", 429, "", 0)
    for outcome in CheckOutcome:
        metrics.record_registry_check("oncolatent-ufdn", outcome)
    samples = scrape_after_drift_measurement(client)

    queried_names = set()
    for query, displayed_labels in iter_queries():
        nodes, labels = [], set(SCRAPE_LABELS)
        promql_parser.walk(promql_parser.parse(query.replace("$__rate_interval", "1m")), nodes.append)
        unwrapped_nodes = [getattr(node, "vector_selector", node) for node in nodes]
        for selector in (node for node in unwrapped_nodes if isinstance(node, promql_parser.VectorSelector)):
            if selector.name.startswith("process_") and not Path("/proc/self").exists():
                continue
            selected = [
                sample
                for sample in samples
                if sample.name == selector.name
                and all(is_matched(sample, matcher) for matcher in selector.matchers.matchers)
            ]
            assert selected, query
            labels |= selected[0].labels.keys()
            queried_names.add(re.sub("_(bucket|sum|count|total)$", "", selector.name))
        groupings = [
            node.modifier.labels for node in nodes if isinstance(node, promql_parser.AggregateExpr) and node.modifier
        ]
        assert all(set(grouping) <= labels for grouping in groupings), query
        assert set(displayed_labels) <= set(groupings[0] if groupings else labels), query
    exported_names = {re.sub("_(bucket|sum|count|total|created)$", "", sample.name) for sample in samples}
    assert {name for name in exported_names if name.startswith("oncolatent_")} <= queried_names
