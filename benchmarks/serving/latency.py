"""Compare the service's latency with a stock BentoML service and `mlflow models serve`, on one model in one run.

    python -m benchmarks.serving.latency [MODEL_DIRECTORY]

Latency is from the first byte of a request to the last byte of its response, without the client's encoding. "Bare" is
the library size normalization and the network on arrays in this process, with no checks, on one BLAS thread or on
all, whichever is faster.
"""

import argparse
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.serving.client import (
    Connection,
    build_request,
    encode_json,
    encode_npy,
    find_worker_process,
    load_model_and_counts,
)
from benchmarks.suite.runner import get_peak_bytes
from oncolatent.processes import LOOPBACK, claim_port, run_server

INTERPOLATION_OPTIONS = {"to": "SIM2", "source": "SIM1"}
ROUND_COUNT = 3
ROUND_SECONDS = 0.3
LOAD_SECONDS = 1.5
CLIENT_COUNT = 8
# Larger requests are neither verified nor sent concurrently, which would take minutes.
MAX_SMALL_REQUEST_SAMPLES = 99


class Variant(NamedTuple):
    url: str
    request: bytes
    decode_response: Callable


def start_server(stack, temporary_directory, module, ready_path, **environment):
    port = claim_port(LOOPBACK, 0)
    url, log_file = (
        f"http://{LOOPBACK}:{port}",
        stack.enter_context((temporary_directory / f"{module[0]}.log").open("wb")),
    )
    environment |= {**os.environ, "BENTOML_HOME": str(temporary_directory / "home")}
    # MLflow looks for uvicorn on PATH.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    command = [*module, "--host", LOOPBACK, "--port", str(port)]
    return url, stack.enter_context(run_server(command, url + ready_path, environment, Path(__file__).parent, log_file))


def save_mlflow_model(model_directory, output_directory):
    import mlflow
    from mlflow.types import ParamSchema, ParamSpec

    from oncolatent.lifecycle.registry import pyfunc

    params = ParamSchema([ParamSpec(name, "string", "") for name in ("method", "units", *INTERPOLATION_OPTIONS)])
    mlflow.pyfunc.save_model(
        output_directory,
        python_model=pyfunc.__file__,
        artifacts={"model": str(model_directory)},
        signature=mlflow.models.ModelSignature(params=params),
        pip_requirements=[],
    )


def compute_bare(model, route, counts):
    values = model.metadata.normalizer.normalize(counts.copy(), [])
    if route == "embed":
        return model.network.encode(values)
    source_index, target_index = (model.cohorts.index(INTERPOLATION_OPTIONS[name]) for name in ("source", "to"))
    return model.translate(values, np.full(len(values), source_index), model.network.cohort_codes[target_index])


def build_variants(urls, route, genes, counts):
    options = {"units": "counts", **(INTERPOLATION_OPTIONS if route == "interpolate" else {})}
    query = "&".join(f"{name}={value}" for name, value in options.items())
    npy_request = build_request(f"/npy/{route}?{query}", encode_npy(counts))
    json_request = build_request(f"/{route}", encode_json(genes=genes, values=counts, **options))
    mlflow_body = encode_json(dataframe_split={"columns": genes, "data": counts}, params=options | {"method": route})
    field = "latent" if route == "embed" else "values"
    return {
        "npy": Variant(urls["oncolatent"], npy_request, lambda body: np.load(io.BytesIO(body))),
        "JSON": Variant(urls["oncolatent"], json_request, lambda body: orjson.loads(body)[field]),
        "stock": Variant(urls["stock"], json_request, orjson.loads),
        "MLflow": Variant(
            urls["mlflow"],
            build_request("/invocations", mlflow_body),
            lambda body: [list(row.values()) for row in orjson.loads(body)["predictions"]],
        ),
    }


def time_calls(function, seconds):
    """Call `function` repeatedly for `seconds`, and at least once. Return the duration of each call."""
    durations, deadline = [], time.perf_counter() + seconds
    while not durations or time.perf_counter() < deadline:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return durations


def time_requests(variant, seconds):
    with Connection(variant.url) as connection:

        def send_request():
            assert connection.send_request(variant.request) == 200

        return time_calls(send_request, seconds)


def time_bare_calls(function, thread_count, seconds):
    with threadpool_limits(thread_count):
        return time_calls(function, seconds)


def check_response(variant, expected):
    with Connection(variant.url) as connection:
        assert connection.send_request(variant.request, keep_body=True) == 200, connection.body_chunks
    np.testing.assert_allclose(variant.decode_response(b"".join(connection.body_chunks)), expected, atol=1e-3)


def measure_throughput(variant, client_count):
    with ThreadPoolExecutor(client_count) as pool:
        start_time = time.perf_counter()
        futures = [pool.submit(time_requests, variant, LOAD_SECONDS) for _ in range(client_count)]
        return sum(len(future.result()) for future in futures) / (time.perf_counter() - start_time)


def compare_variants(urls, model, route, counts):
    variants = build_variants(urls, route, model.metadata.genes, counts)
    compute = partial(compute_bare, model, route, counts)
    is_small = len(counts) <= MAX_SMALL_REQUEST_SAMPLES
    if is_small:
        for variant in variants.values():
            check_response(variant, compute())

    timers = {thread_count: partial(time_bare_calls, compute, thread_count) for thread_count in (1, None)}
    timers |= {name: partial(time_requests, variant) for name, variant in variants.items()}
    durations = {name: [] for name in timers}
    # Interleaved, so that a slow period of the machine affects all variants. A very slow variant is timed once.
    for _ in range(ROUND_COUNT):
        for name, timer in timers.items():
            if sum(durations[name]) < 5:
                # Wait until the previous variant's BLAS threads have stopped spinning.
                time.sleep(0.15)
                durations[name] += timer(ROUND_SECONDS)
    durations = {"bare": min(durations.pop(1), durations.pop(None), key=np.median), **durations}

    p50 = {name: 1_000 * np.median(seconds) for name, seconds in durations.items()}
    for name, seconds in durations.items():
        if name in variants and is_small:
            throughput = measure_throughput(variants[name], CLIENT_COUNT if p50[name] < 500 else 2)
        else:
            throughput = len(seconds) / sum(seconds)
        p99 = 1_000 * np.percentile(seconds, 99)
        print(f"{route:12}{len(counts):7,}  {name:8}{p50[name]:10.2f}{p99:10.2f}{throughput:10.2f}{len(seconds):8}")
    print(
        f"{'':21}npy is {p50['stock'] / p50['npy']:.1f}× stock, and {p50['npy']:.2f} ms against a target of "
        f"{1 + 1.2 * p50['bare']:.2f}; JSON is {p50['stock'] / p50['JSON']:.1f}× stock and "
        f"{p50['MLflow'] / p50['JSON']:.1f}× MLflow",
        flush=True,
    )


def format_memory(worker):
    return f"worker {worker.memory_info().rss / 1e6:.0f} MB, peak {get_peak_bytes(worker) / 1e6:.0f} MB"


def main(model_directory, sample_counts, temporary_directory):
    model, counts = load_model_and_counts(model_directory, max(sample_counts))
    mlflow_directory = temporary_directory / "mlflow"
    save_mlflow_model(model_directory, mlflow_directory)
    with ExitStack() as stack:
        start, urls = partial(start_server, stack, temporary_directory), {}
        start_time = time.perf_counter()
        urls["oncolatent"], process = start(["oncolatent", "serve", str(model_directory)], "/readyz")
        worker = find_worker_process(psutil.Process(process.pid))
        print(f"Ready in {time.perf_counter() - start_time:.1f} s; {format_memory(worker)}")
        stock_command = ["bentoml", "serve", "stock_service:StockService"]
        urls["stock"], _ = start(stock_command, "/readyz", MODEL_DIRECTORY=str(model_directory))
        mlflow_command = ["mlflow", "models", "serve", "-m", str(mlflow_directory), "--env-manager=local"]
        urls["mlflow"], _ = start([*mlflow_command, "--timeout=600"], "/ping")
        print(f"{'':12}samples{'':10}{'p50 ms':>10}{'p99 ms':>10}{'req/s':>10}{'calls':>8}")
        for sample_count in sample_counts:
            for route in ("embed", "interpolate"):
                compare_variants(urls, model, route, counts[:sample_count])
            print(f"After {sample_count:,} samples: {format_memory(worker)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model_directory", nargs="?", type=lambda text: Path(text).resolve())
    parser.add_argument("--samples", nargs="+", type=int, default=[1, 64, 1_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        main(arguments.model_directory or Path(directory, "model"), arguments.samples, Path(directory))
