"""Prometheus metrics of a cluster's schedule. They come from MLflow, since a job that never starts reports nothing."""

import logging
import os
from collections.abc import Iterator

from mlflow import MlflowClient
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import fetch_latest_start_times
from oncolatent.processes import claim_port, format_base_url

SCHEDULED_LAUNCH = "scheduled"
"""The `launch` tag of a schedule's runs."""

logger = logging.getLogger(__name__)


class ScheduleCollector(Collector):
    """Reports the start times of each model family's latest scheduled runs that succeeded and that failed."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges, or nothing if MLflow is unreachable, which triggers a separate alert."""
        try:
            start_times = {
                outcome: fetch_latest_start_times(self._client, status, SCHEDULED_LAUNCH)
                for outcome, status in (("success", "FINISHED"), ("failure", "FAILED"))
            }
        except OncolatentError as error:
            logger.warning("%s", error)
            return
        families = sorted(start_times["success"] | start_times["failure"]) or [DEFAULT_FAMILY]
        for outcome, family_start_times in start_times.items():
            gauge = GaugeMetricFamily(
                f"oncolatent_schedule_last_{outcome}_timestamp_seconds",
                f"Start time of the latest scheduled run that ended in {outcome}, or 0.",
                labels=["family"],
            )
            for family in families:
                gauge.add_metric([family], family_start_times.get(family, 0))
            yield gauge


def start_exporter(tracking_uri: str, host: str, port: int) -> str:
    """Serve the metrics from a thread, and return their URL."""
    # Prometheus times out after 10 s, while MLflow's client would retry for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "5")
    registry = CollectorRegistry()
    registry.register(ScheduleCollector(create_client(tracking_uri)))
    port = claim_port(host, port)
    start_http_server(port, host, registry)
    return f"{format_base_url(host, port)}/metrics"
