"""Reproduce the figures in docs/vae.md and docs/cells.md.

    python -m benchmarks.quality.vae DIRECTORY [STUDY ...] [--jobs N]

DIRECTORY contains the real datasets that vae_datasets.py names, and signatures.gmt. scVI (scvi-tools) and MAGIC
(magic-impute) are included if they are installed. By default all studies run, for over an hour on two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import hypergeom
from sklearn.metrics import adjusted_rand_score

import oncolatent
from benchmarks.quality.vae_baselines import METHODS, embed_with_paper_preset, embed_with_vae
from benchmarks.quality.vae_datasets import load_real_tasks, simulate_atlas, simulate_paper_task
from oncolatent.data.io.gmt import read_gmt
from oncolatent.data.io.write import write_h5ad

SEEDS = range(3)


def run_trial(task, method, seed):
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        latent = method(task.data, task.batch, seed)
        seconds = time.perf_counter() - start
        return {"quality": np.nan if latent is None else task.score_embedding(latent), "seconds": seconds}


def run_trials(trials, job_count):
    """Run `trials`, which maps (row, column, seed) to a task and a method, and average over the seeds."""
    calls, results = (delayed(run_trial)(task, method, key[2]) for key, (task, method) in trials.items()), []
    for key, result in zip(trials, Parallel(job_count, batch_size=1, return_as="generator")(calls), strict=True):
        print(*key, *(f"{value:.3f}" for value in result.values()), sep="\t", file=sys.stderr, flush=True)
        results.append(result)
    return pd.DataFrame(results, pd.MultiIndex.from_tuples(trials)).groupby(level=[0, 1], sort=False).mean()


def compare_methods(directory, job_count):
    tasks = {"simulation": simulate_paper_task(), **load_real_tasks(directory)}
    trials = {
        (method_name, task_name, seed): (tasks[task_name], METHODS[method_name])
        for method_name in METHODS
        for task_name in tasks
        for seed in SEEDS
    }
    return run_trials(trials, job_count)["quality"].unstack()


def compare_clustering_rules(directory, job_count):
    """Compare the two clustering rules on the default preset's embeddings."""
    tasks, rows = {"simulation": simulate_paper_task(), **load_real_tasks(directory)}, {}
    for name, task in tasks.items():
        for seed in SEEDS if task.label_column else ():
            latent, true_labels = embed_with_vae(task.data, task.batch, seed), task.data.obs[task.label_column]
            rows[name, seed] = {
                rule: adjusted_rand_score(true_labels, oncolatent.cluster(latent, rule)) for rule in ("auto", "mixture")
            }
    return pd.DataFrame(rows).T.groupby(level=0, sort=False).mean().T


def compare_layer_counts(directory, job_count):
    task = simulate_paper_task()
    return run_trials(
        {
            ("layers", layer_count, seed): (task, partial(embed_with_paper_preset, layers=layer_count))
            for layer_count in (1, 3, 5)
            for seed in SEEDS
        },
        job_count,
    )


def compare_paper_variants(directory, job_count):
    """Score the paper's variants: signature genes, two dimensions and a ReLU output. Its preset runs with one seed."""
    tasks, gene_sets = load_real_tasks(directory), read_gmt(directory / "signatures.gmt")
    signature = list(gene_sets["tirosh2016_oligo_lineage_265"])
    lineage, relative = tasks["lineage"], partial(embed_with_paper_preset, relative=True)
    trials = {
        ("lineage", "signature genes", seed): (lineage, partial(embed_with_vae, genes=signature)) for seed in SEEDS
    }
    trials["lineage", "paper, relative, signature genes", 0] = lineage, partial(relative, genes=signature)
    for output in ("sigmoid", "relu"):
        trials["lineage", f"paper, relative, {output}", 0] = lineage, partial(relative, output=output)
    for name in ("lineage", "stemness", "MITF, AXL"):
        trials |= {
            (name, "two dimensions", seed): (tasks[name], partial(embed_with_vae, latent_dim=2)) for seed in SEEDS
        }
    return run_trials(trials, job_count)


def compare_dropout_rates(directory, job_count):
    task, rates = load_real_tasks(directory)["lineage"], (0, 0.2, 0.3, 0.5)
    trials = {
        (method_name, rate, seed): (task.apply_dropout(rate, seed), METHODS[method_name])
        for method_name in METHODS
        for rate in rates
        for seed in SEEDS
    }
    return run_trials(trials, job_count)["quality"].unstack()


def compare_speed(directory, job_count):
    """Time training and embedding serially, excluding imports."""
    tasks = {
        name: task
        for name, task in load_real_tasks(directory).items()
        if name in ("cell types", "lineage", "cell lines")
    }
    methods = {"default": embed_with_vae, "scVI": METHODS["scVI"]}
    import scvi  # noqa: F401

    embed_with_vae(tasks["lineage"].data, None, 0, steps=1)
    return run_trials(
        {
            (method_name, task_name, 0): (tasks[task_name], methods[method_name])
            for task_name in tasks
            for method_name in methods
        },
        1,
    ).unstack()


def write_atlas(cell_count, path):
    write_h5ad(simulate_atlas(cell_count).data, path)


def measure_scaling(directory, job_count, cell_count=500_000):
    """Time the command line on `cell_count` cells, including file input and output."""
    rows = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        data, model = Path(temporary_directory, "cells.h5ad"), Path(temporary_directory, "vae")
        # In a separate process, because the commands inherit this process's peak memory.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_atlas, cell_count, data).result()
        for name, arguments in {
            "train vae": [data, "--out", model],
            "embed": [model, data, "--out", Path(temporary_directory, "latent.csv")],
            "analyze cells": [model, data, "--out", Path(temporary_directory, "report")],
        }.items():
            start = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-m", "oncolatent", *name.split(), *arguments])
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            rows[name] = {"seconds": time.perf_counter() - start, "peak GB": usage.ru_maxrss * 1024 / 1e9}
    return pd.DataFrame(rows).T


def print_biological_findings(directory, job_count):
    """Print the results that correspond to the paper's Figures 3 and 5 to 9."""
    tasks, gene_sets = load_real_tasks(directory), read_gmt(directory / "signatures.gmt")

    def analyze_task(name, seed, **options):
        data = tasks[name].data
        return oncolatent.analyze_cells(oncolatent.train_vae(data, seed, batch=tasks[name].batch), data, **options)

    def format_overlap(result, genes, signature):
        signature_genes = result.data.var_names.intersection(gene_sets[signature])
        overlap_count = len(signature_genes.intersection(genes))
        null_distribution = hypergeom(result.data.n_vars, len(signature_genes), len(genes))
        expected, p_value = null_distribution.mean(), null_distribution.sf(overlap_count - 1)
        return f"{overlap_count} of {len(genes)} in {signature} ({expected:.1f} by chance, p {p_value:.0e})"

    for seed in SEEDS:
        result = analyze_task("cell types", seed)
        print(f"seed {seed}\n", pd.crosstab(result.cells["cluster"], result.data.obs["cell_type"]))
        result = analyze_task("lineage", seed, signatures=gene_sets, root="tirosh2016_oligo_Stemness")
        print(
            result.trajectory.shape,
            result.data.obs.groupby(result.cells["branch"])["lineage_score"].agg(["size", "mean"]),
        )
        for _, markers in result.branch_markers.groupby(result.branch_markers["difference"] > 0):
            print(
                *(format_overlap(result, markers.index, f"tirosh2016_oligo_{lineage}") for lineage in ("OC", "AC")),
                sep="; ",
            )
        for name, names in (
            ("stemness", ["patel2014_gbm_stemness"]),
            ("MITF, AXL", ["tirosh2016_melanoma_MITF", "tirosh2016_melanoma_AXL"]),
        ):
            result = analyze_task(name, seed, signatures=gene_sets)
            trends = result.trend_markers.index
            print(
                name,
                result.clusters["cells"].tolist(),
                result.trajectory.shape,
                len(trends),
                [*trends[:5], *trends[-5:]],
            )
            print(result.signature_summary.loc[names, "embedding"].round(2).to_dict())
        result = analyze_task("breast clones", seed)
        print(pd.crosstab(result.cells["cluster"], result.data.obs["derived_clone"]))


if __name__ == "__main__":
    studies = {
        "quality": compare_methods,
        "rules": compare_clustering_rules,
        "depth": compare_layer_counts,
        "variants": compare_paper_variants,
        "dropout": compare_dropout_rates,
        "speed": compare_speed,
        "scale": measure_scaling,
        "biology": print_biological_findings,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    print("Methods:", ", ".join(METHODS))
    for name in arguments.studies or studies:
        print(f"\n{name}", flush=True)
        if (table := studies[name](arguments.directory, arguments.jobs)) is not None:
            print(table.to_string(float_format="{:.2f}".format), flush=True)
