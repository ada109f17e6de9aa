"""The Python calls that the suite times, and their baselines. Each job runs in a separate process:

    python -m benchmarks.suite.jobs DIRECTORY JOB [ARGUMENT ...]

A job prints its seconds, and any quality score, as JSON. Imports and reading the input are not timed.
"""

import importlib
import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import oncolatent
from benchmarks.suite.inputs import GENE_COUNT, SOURCE_COHORT, TARGET_COHORT, Inputs, write_inputs, write_table
from oncolatent.data.chunks import get_dense_rows, iter_chunks

INTERPOLATION_OPTIONS = {"to": TARGET_COHORT, "source": SOURCE_COHORT}
_SAMPLES_PER_REQUEST = 1_000


def time_repeatedly(job, *arguments, seconds=5, **options):
    """Return the result of `job`, and the median time of the calls that start within `seconds`."""
    times = []
    while not times or (sum(times) < seconds and len(times) < 200):
        # Release the previous result, which would count toward this call's peak memory.
        result, start = None, time.perf_counter()
        result = job(*arguments, **options)
        times.append(time.perf_counter() - start)
    return result, {"seconds": float(np.median(times))}


time_once = partial(time_repeatedly, seconds=0)


def time_write_inputs(inputs, size, seed):
    return time_once(write_inputs, inputs, float(size), int(seed))[1]


def time_write_table(inputs):
    return time_once(write_table, inputs)[1]


def time_read(inputs):
    return time_once(oncolatent.read, inputs.table, "counts")[1]


def time_read_with_pandas(inputs):
    import pandas as pd

    return time_once(pd.read_csv, inputs.table, sep="\t", index_col=0)[1]


def time_validate(inputs):
    from oncolatent.data.validation.runner import validate_data

    return time_repeatedly(validate_data, oncolatent.read(inputs.bulk))[1]


def time_validate_each_column(inputs, column_count=100):
    """Time one expectation per gene on `column_count` genes, and extrapolate to all genes."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    table, context = oncolatent.read(inputs.bulk)[:, :column_count].to_df(), gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    expectations = [gx.expectations.ExpectColumnValuesToBeBetween(column=gene, min_value=0) for gene in table]
    batch = context.data_sources.pandas_default.read_dataframe(table)
    return {
        "seconds": time_once(batch.validate, gx.ExpectationSuite("genes", expectations))[1]["seconds"]
        * GENE_COUNT
        / column_count
    }


def time_train_ufdn(inputs):
    importlib.import_module("torch._dynamo")
    model, measurement = time_repeatedly(oncolatent.train_ufdn, oncolatent.read(inputs.bulk))
    model.save(inputs.ufdn)
    return measurement


def time_paper_step(inputs, implementation):
    import torch

    from benchmarks.speed import gpu_training

    measure = gpu_training.time_optimized_step if implementation == "oncolatent" else gpu_training.time_reference_step
    return {"seconds": measure(torch.rand(2_000, GENE_COUNT), 40)}


def time_train_vae(inputs, method):
    """Time training and embedding. The quality is the ARI of `oncolatent.cluster` against the true cell types."""
    from benchmarks.quality.vae_baselines import METHODS, embed_with_vae
    from benchmarks.quality.vae_datasets import Task

    importlib.import_module("scvi" if method == "scVI" else "torch._dynamo")
    data = oncolatent.read(inputs.cells)
    embed = partial(embed_with_vae, preset="paper") if method == "Dhaka" else METHODS[method]
    latent, measurement = time_repeatedly(embed, data, None, 0)
    return measurement | {"quality": Task(data, "group").score_embedding(latent)}


def _load_model_and_data(inputs, input_name):
    return oncolatent.load(inputs.vae if input_name == "cells" else inputs.ufdn), oncolatent.read(
        getattr(inputs, input_name)
    )


def time_infer(inputs, route, input_name):
    model, data = _load_model_and_data(inputs, input_name)
    return time_repeatedly(getattr(model, route), data, **(INTERPOLATION_OPTIONS if route == "interpolate" else {}))[1]


def time_bare(inputs, route, input_name):
    """Time a lower bound: gene selection, library size normalization and the large matrix products, unvalidated."""
    model, data = _load_model_and_data(inputs, input_name)
    arrays, gene_match = model.arrays, model.genes.match(data.var)
    columns, input_weights = gene_match.column_indices, arrays["encoder.0.weight"]
    if route == "classify":
        columns, input_weights = columns[arrays["panel.markers"].astype(int)], arrays["ensemble.0.weight"]

    def compute_products():
        interpolated = np.empty((data.n_obs, len(input_weights)), np.float32)
        for rows, chunk in iter_chunks(data, columns):
            hidden = model.metadata.normalizer.normalize(chunk, []) @ input_weights
            if route == "interpolate":
                # Decode in the source and the target cohort, then project on the components and centroids, and back.
                hidden @ arrays["generator.1.weight"]
                decoded = np.matmul(hidden, arrays["generator.1.weight"], out=interpolated[rows])
                for basis in (arrays["transport.axes"][0], arrays["transport.means"]):
                    (decoded @ basis.T) @ basis

    return time_repeatedly(compute_products)[1]


def time_over_http(inputs, route, input_name):
    """Time requests of up to 1,000 samples, binary where the route supports it. Client-side encoding is not timed."""
    import psutil

    from benchmarks.serving.client import Connection, build_request, encode_json, encode_npy, find_worker_process
    from benchmarks.suite.runner import get_peak_bytes
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.serving.launcher import run_service

    model, data = _load_model_and_data(inputs, input_name)
    columns, total_seconds = model.genes.match(data.var).column_indices, 0
    query = "".join(f"&{name}={value}" for name, value in INTERPOLATION_OPTIONS.items() if route == "interpolate")
    directory = inputs.vae if input_name == "cells" else inputs.ufdn
    with run_service([str(directory)], Workspace.from_path(inputs.output_directory)) as service:
        for start in range(0, data.n_obs, _SAMPLES_PER_REQUEST):
            values = get_dense_rows(data, slice(start, start + _SAMPLES_PER_REQUEST)).take(columns, axis=1)
            if route == "classify":
                message = build_request(
                    "/classify", encode_json(genes=model.metadata.genes, values=values, units="counts")
                )
            else:
                message = build_request(f"/npy/{route}?units=counts{query}", encode_npy(values))
            with Connection(service.url) as connection:
                status, measurement = (time_repeatedly if data.n_obs == 1 else time_once)(
                    connection.send_request, message
                )
            assert status == 200
            total_seconds += measurement["seconds"]
        return {
            "seconds": total_seconds,
            "bytes": get_peak_bytes(find_worker_process(psutil.Process(service.process.pid))),
        }


def time_sample(inputs, sample_count):
    return time_repeatedly(oncolatent.load(inputs.ufdn).sample, int(sample_count), TARGET_COHORT)[1]


def time_cluster(inputs, method):
    from sklearn.cluster import HDBSCAN
    from sklearn.metrics import adjusted_rand_score

    data = oncolatent.read(inputs.cells)
    latent = oncolatent.load(inputs.vae).embed(data)
    labels, measurement = time_repeatedly(
        oncolatent.cluster if method == "oncolatent" else HDBSCAN(10, copy=True).fit_predict, latent
    )
    return measurement | {"quality": adjusted_rand_score(data.obs["group"], labels)}


def time_differential(inputs, method):
    from benchmarks.quality.transition import build_contrast, run_edger

    data = oncolatent.read(inputs.bulk)
    groups = [np.flatnonzero(data.obs["cohort"] == cohort) for cohort in (SOURCE_COHORT, TARGET_COHORT)]
    if method == "oncolatent":
        return time_repeatedly(oncolatent.differential_expression, data, "cohort", SOURCE_COHORT, TARGET_COHORT)[1]
    return {"seconds": run_edger(build_contrast(data, *groups)[0], len(groups[0]))["wall"].iloc[0]}


def time_analyze(inputs, subject):
    """Time the analysis without its report files, which the command line writes."""
    from oncolatent.analysis.own_samples import analyze_samples

    jobs = {
        "samples": analyze_samples,
        "transition": partial(oncolatent.analyze_transition, source=SOURCE_COHORT, target=TARGET_COHORT),
        "cells": oncolatent.analyze_cells,
    }
    return time_repeatedly(jobs[subject], *_load_model_and_data(inputs, "cells" if subject == "cells" else "bulk"))[1]


if __name__ == "__main__":
    directory, job_name, *arguments = sys.argv[1:]
    print("\n" + json.dumps(globals()[f"time_{job_name}"](Inputs(Path(directory)), *arguments)))
