"""Time every feature through each interface and against its baseline, and check the results against the targets.

Size 1 is 10,433 samples × 20,501 genes in 33 cohorts, and 5,000 cells. Size 10 needs 22 GB of memory and 65 GB of disk
under TMPDIR, and skips the baselines that take minutes. The exit code is 1 if a target is missed.
"""

import argparse
import importlib.util
import secrets
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.suite.inputs import SAMPLE_COUNT, SOURCE_COHORT, TARGET_COHORT, Inputs
from benchmarks.suite.runner import time_command, time_job, time_pipeline
from benchmarks.suite.targets import ROUTES, check_targets

INTERPOLATION_OPTIONS = ("--from", SOURCE_COHORT, "--to", TARGET_COHORT)


def benchmark_reading(inputs, size):
    time_job(inputs, "write_table")
    yield "read a TSV", "Python", time_job(inputs, "read")
    if size <= 1:
        yield "read a TSV", "pandas", time_job(inputs, "read_with_pandas")
    inputs.table.unlink()


def benchmark_validation(inputs, size):
    yield "validate", "Python", time_job(inputs, "validate")
    yield "validate", "CLI", time_command("validate", inputs.bulk, "--out", inputs.output_directory / "validation.html")
    yield "validate", "an expectation for each gene", time_job(inputs, "validate_each_column")


def benchmark_ufdn(inputs, size):
    yield "train ufdn", "Python", time_job(inputs, "train_ufdn")
    yield "train ufdn", "CLI", time_command("train", "ufdn", inputs.bulk, "--out", inputs.ufdn)
    if size <= 1:
        reference_step = time_job(inputs, "paper_step", "plain")
        yield "train ufdn", "plain PyTorch, 50,000 steps", {"seconds": 50_000 * reference_step["seconds"]}
        yield "a paper step", "Python", time_job(inputs, "paper_step", "oncolatent")
        yield "a paper step", "plain PyTorch", reference_step


def benchmark_vae(inputs, size):
    yield "train vae", "Python", time_job(inputs, "train_vae", "default")
    yield "train vae", "CLI", time_command("train", "vae", inputs.cells, "--out", inputs.vae)
    for baseline in ("scVI", "Dhaka") if size <= 1 else ():
        if baseline == "Dhaka" or importlib.util.find_spec("scvi"):
            yield "train vae", baseline, time_job(inputs, "train_vae", baseline)
        else:
            print("scvi-tools is not installed, so scVI is skipped.", file=sys.stderr)


def benchmark_inference(inputs, size):
    cases = [(route, route, "bulk") for route in ROUTES] + [("embed cells", "embed", "cells")]
    cases += [(f"{route} one sample", route, "one_sample") for route in ROUTES if size <= 1]
    for feature, route, input_name in cases:
        model, options = (
            inputs.vae if input_name == "cells" else inputs.ufdn,
            INTERPOLATION_OPTIONS if route == "interpolate" else (),
        )
        yield feature, "Python", time_job(inputs, "infer", route, input_name)
        yield feature, "bare", time_job(inputs, "bare", route, input_name)
        yield (
            feature,
            "CLI",
            time_command(
                route, model, getattr(inputs, input_name), *options, "--out", inputs.output_directory / "out.h5ad"
            ),
        )
        yield feature, "HTTP", time_job(inputs, "over_http", route, input_name)
    sample_count = round(size * SAMPLE_COUNT)
    yield "sample", "Python", time_job(inputs, "sample", sample_count)
    yield (
        "sample",
        "CLI",
        time_command(
            "sample",
            inputs.ufdn,
            *INTERPOLATION_OPTIONS[2:],
            "--count",
            sample_count,
            "--out",
            inputs.output_directory / "out.h5ad",
        ),
    )
    if size <= 1:
        yield "--help", "CLI", time_command("--help")


def benchmark_analyses(inputs, size):
    yield "cluster", "Python", time_job(inputs, "cluster", "oncolatent")
    yield "cluster", "HDBSCAN", time_job(inputs, "cluster", "HDBSCAN")
    yield "differential expression", "Python", time_job(inputs, "differential", "oncolatent")
    if size <= 1 and shutil.which("Rscript"):
        yield "differential expression", "edgeR", {"seconds": time_job(inputs, "differential", "edgeR")["seconds"]}
    elif size <= 1:
        print("R is not installed, so edgeR is skipped.", file=sys.stderr)
    bulk = (inputs.ufdn, inputs.bulk)
    for subject, arguments in {
        "samples": bulk,
        "transition": (*bulk, *INTERPOLATION_OPTIONS),
        "cells": (inputs.vae, inputs.cells),
    }.items():
        yield f"analyze {subject}", "Python", time_job(inputs, "analyze", subject)
        yield (
            f"analyze {subject}",
            "CLI",
            time_command("analyze", subject, *arguments, "--out", inputs.output_directory / subject),
        )


def benchmark_pipeline(inputs, size):
    total, steps = time_pipeline(
        "--data", inputs.bulk, "--cells", inputs.cells, "--workspace", inputs.output_directory / "workspace"
    )
    yield from ((f"step: {name}", "pipeline", measurement) for name, measurement in steps.items())
    training_seconds = sum(measurement["seconds"] for name, measurement in steps.items() if name.startswith("Training"))
    yield "the pipeline", "pipeline", total
    yield "the pipeline, without training", "pipeline", {"seconds": total["seconds"] - training_seconds}


GROUPS = {
    "reading": benchmark_reading,
    "validation": benchmark_validation,
    "ufdn": benchmark_ufdn,
    "vae": benchmark_vae,
    "inference": benchmark_inference,
    "analyses": benchmark_analyses,
    "whole_pipeline": benchmark_pipeline,
}


def run_groups(directory, size, groups, seed):
    inputs = Inputs(directory)
    input_builders = {
        inputs.cells: partial(time_job, inputs, "write_inputs", size, seed),
        inputs.ufdn: partial(time_command, "train", "ufdn", inputs.bulk, "--out", inputs.ufdn),
        inputs.vae: partial(time_command, "train", "vae", inputs.cells, "--out", inputs.vae),
    }
    for name in groups:
        for path in input_builders if name in ("inference", "analyses") else [inputs.cells]:
            if not path.exists():
                input_builders[path]()
        inputs.output_directory.mkdir(parents=True, exist_ok=True)
        yield from GROUPS[name](inputs, size)
        shutil.rmtree(inputs.output_directory)


def main(temporary_directory):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="the seed of the inputs (default: random)"
    )
    parser.add_argument(
        "--folder",
        dest="directory",
        type=Path,
        default=temporary_directory,
        help="keep the inputs and models here for reuse",
    )
    options, results = parser.parse_args(), {}
    print(f"Seed {options.seed}\n{'size':>4}  {'':46}{'':30}{'seconds':>12}{'peak GB':>9}{'ARI':>6}", flush=True)
    for size in options.sizes:
        directory = options.directory / f"seed-{options.seed}-size-{size:g}"
        for feature, interface, measurement in run_groups(directory, size, options.only, options.seed):
            results[size, feature, interface] = measurement
            peak = f"{measurement['bytes'] / 1e9:9.2f}" if "bytes" in measurement else ""
            quality = f"{measurement['quality']:6.2f}" if "quality" in measurement else ""
            print(f"{size:4g}  {feature:46}{interface:30}{measurement['seconds']:12.4f}{peak}{quality}", flush=True)
        if options.directory == temporary_directory:
            shutil.rmtree(directory)
    checks = list(check_targets(results))
    for description, value, target, is_met in checks:
        print(f"{'met' if is_met else 'MISSED':8}{value:9.2f}  {target:14}{description}")
    return not all(is_met for *_, is_met in checks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        sys.exit(main(Path(directory_name)))
