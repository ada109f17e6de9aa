"""Prometheus metrics. The dashboard and the alerts in infra/monitoring query them."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from oncolatent.errors import InputError
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.ufdn.model import UFDN
from oncolatent.serving.middleware.admission import AdmissionController
from oncolatent.serving.model_store import LoadedModel, ModelStore

_LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_COVERAGE_BUCKETS = (0.85, 0.9, 0.95, 0.99, 0.999, 1)
_ATYPICALITY_BUCKETS = (10, 25, 50, 75, 90, 95, 99, 100)
# Classification costs as much as embedding, so drift is measured in the background on a few samples per second.
_DRIFT_SAMPLE_COUNT = 8
_DRIFT_INTERVAL_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Metrics(Collector):
    def __init__(self, model_store: ModelStore, admission: AdmissionController) -> None:
        self._model_store, self._admission = model_store, admission
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._requests = self._create_counter("requests", "Completed requests.", "route", "status", "model")
        self._latency = self._create_histogram(
            "request_seconds", "Latency from the first to the last byte.", _LATENCY_BUCKETS_SECONDS, "route"
        )
        self._samples = self._create_counter("samples", "Samples in successful requests.", "model")
        self._coverage = self._create_histogram(
            "gene_coverage", "The minimum gene coverage of a request's samples.", _COVERAGE_BUCKETS, "model"
        )
        self._atypicality = self._create_histogram(
            "atypicality", "The atypicality of samples drawn from requests.", _ATYPICALITY_BUCKETS, "model"
        )
        self._predictions = self._create_counter(
            "predictions", "The predicted cohorts of samples drawn from requests.", "model", "cohort"
        )
        self._registry_checks = self._create_counter("registry_checks", "Checks of a watched alias.", "name", "outcome")
        self._drift_pool = ThreadPoolExecutor(1, "drift")
        self._next_drift_time = 0.0
        self._rng = np.random.default_rng()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        model_info = GaugeMetricFamily("oncolatent_model_info", "The current versions.", labels=["name", "version"])
        for loaded in self._model_store.current_models:
            model_info.add_metric([loaded.name, loaded.version], 1)
        yield model_info
        yield GaugeMetricFamily(
            "oncolatent_requests_in_progress", "Running and queued requests.", self._admission.request_count
        )

    def record_request(self, path: str, status_code: int, model_label: str, seconds: float) -> None:
        self._requests.labels(path, status_code, model_label).inc()
        self._latency.labels(path).observe(seconds)

    def record_registry_check(self, model_name: str, outcome: str) -> None:
        self._registry_checks.labels(model_name, outcome).inc()

    def record_samples(self, loaded: LoadedModel, data: ModelInput, coverage: float | None) -> None:
        """Record the samples of a successful request. Call it on the event loop."""
        self._samples.labels(loaded.label).inc(len(data))
        if coverage is not None:
            self._coverage.labels(loaded.label).observe(coverage)
        if loaded.ufdn and time.monotonic() >= self._next_drift_time:
            # No other measurement starts until this one ends, so that a busy service builds no backlog.
            self._next_drift_time = float("inf")
            rows = self._rng.permutation(len(data))[:_DRIFT_SAMPLE_COUNT]
            self._drift_pool.submit(self._record_drift, loaded.ufdn, loaded.label, data[rows].copy())

    def _record_drift(self, model: UFDN, model_label: str, samples: ModelInput) -> None:
        try:
            predictions = model.classify(samples)
            for cohort, atypicality in zip(predictions["cohort"], predictions["atypicality"], strict=True):
                # One NaN would make the histogram's sum NaN until the service restarts.
                if np.isfinite(atypicality):
                    self._atypicality.labels(model_label).observe(atypicality)
                self._predictions.labels(model_label, cohort).inc()
        except InputError:
            # A few samples can fail a units check that the whole matrix passes.
            logger.debug("Cannot classify the samples that were drawn to measure drift.")
        finally:
            self._next_drift_time = time.monotonic() + _DRIFT_INTERVAL_SECONDS

    def _create_counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(name, description, labels, "oncolatent", registry=self.registry)

    def _create_histogram(self, name: str, description: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(name, description, labels, "oncolatent", registry=self.registry, buckets=buckets)
