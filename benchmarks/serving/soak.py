"""Run 64 clients against the service for five minutes. Fail on an unexpected status code or on memory growth.

python -m benchmarks.serving.soak [MODEL_DIRECTORY]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.serving.client import (
    Connection,
    build_request,
    encode_json,
    encode_npy,
    find_worker_process,
    load_model_and_counts,
)
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

CLIENT_COUNT = 64
DURATION_MINUTES = 5
MAX_MEMORY_RATIO = 1.05


def build_workload(genes, counts):
    """Return requests with their expected status codes. They use more gene orders than the service caches."""
    rng, valid_requests = np.random.default_rng(0), []
    for sample_count in (1, 1, 1, 4, 16):
        values = counts[:sample_count]
        for path in ("/npy/embed?units=counts", "/npy/interpolate?units=counts&to=SIM2"):
            valid_requests.append(build_request(path, encode_npy(values)))
        for path, options in (("/embed", {}), ("/classify", {}), ("/interpolate", {"to": "SIM2", "top": 20})):
            body = encode_json(genes=genes, values=values, units="counts", **options)
            valid_requests.append(build_request(path, body))
    for _ in range(10):
        order = rng.permutation(len(genes))
        body = encode_json(genes=[genes[index] for index in order], values=counts[:1, order].copy(), units="counts")
        valid_requests.append(build_request("/neighbours", body))
    invalid_requests = [
        build_request("/npy/embed?units=counts", encode_npy(-counts[:1])),
        build_request("/embed", b'{"values": [[1], [2, 3]]}'),
    ]
    return [(message, 200) for message in 4 * valid_requests] + [(message, 422) for message in 4 * invalid_requests]


def run_client(url, workload, deadline, seed):
    rng, outcomes = random.Random(seed), Counter()
    with Connection(url) as connection:
        while time.monotonic() < deadline:
            message, expected_status_code = rng.choice(workload)
            status_code = connection.send_request(message)
            outcomes["expected" if status_code == expected_status_code else status_code] += 1
    return outcomes


def sample_memory_mb(process, seconds):
    """Return the resident memory of `process` after each of `seconds` seconds."""
    samples = []
    for _ in range(seconds):
        time.sleep(1)
        samples.append(process.memory_info().rss / 1e6)
    return samples


def run_soak_test(model_directory, temporary_directory):
    """Return whether the test passed."""
    model, counts = load_model_and_counts(model_directory, 16)
    workload = build_workload(model.metadata.genes, counts)
    with (
        (temporary_directory / "log").open("wb") as log_file,
        run_service([str(model_directory)], Workspace.from_path(temporary_directory), output=log_file) as service,
        ThreadPoolExecutor(CLIENT_COUNT) as pool,
    ):
        worker = find_worker_process(psutil.Process(service.process.pid))
        deadline, medians_mb = time.monotonic() + 60 * DURATION_MINUTES, []
        futures = [pool.submit(run_client, service.url, workload, deadline, seed) for seed in range(CLIENT_COUNT)]
        for minute in range(1, DURATION_MINUTES + 1):
            memory_mb = sample_memory_mb(worker, 60)
            medians_mb.append(np.median(memory_mb))
            print(f"Minute {minute}: median {medians_mb[-1]:.0f} MB, maximum {max(memory_mb):.0f} MB", flush=True)
        outcomes = sum((future.result() for future in futures), Counter())
    print(dict(outcomes))
    return outcomes.keys() == {"expected"} and medians_mb[-1] <= MAX_MEMORY_RATIO * medians_mb[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not run_soak_test(Path(sys.argv[1] if sys.argv[1:] else f"{directory}/model"), Path(directory)))
