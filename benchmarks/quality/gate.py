"""The gate's verdicts on better, equal and worse UFDNs: python -m benchmarks.quality.gate DATA"""

import argparse

import numpy as np
import pandas as pd

import oncolatent
from oncolatent.analysis.evaluation.comparison import compare_models
from oncolatent.data.split import select_gate_samples, select_split, split_by_patient
from oncolatent.lifecycle.promotion.policy import assess_comparison, choose_verdict


def train_variants(train):
    """Yield the name and the model of each variant of the default training."""
    cohort_mask = train.obs["cohort"].isin(sorted(train.obs["cohort"].unique())[::2]).to_numpy()
    gene_mask = np.random.default_rng(0).random(train.n_vars) < 0.7
    yield "another seed", oncolatent.train_ufdn(train, seed=1)
    yield "300 steps", oncolatent.train_ufdn(train, steps=300)
    yield "half the samples", oncolatent.train_ufdn(train[::2].copy())
    yield "half the cohorts", oncolatent.train_ufdn(train[cohort_mask].copy())
    yield "70% of the genes", oncolatent.train_ufdn(train[:, gene_mask].copy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="Bulk samples with cohort labels.")
    data = oncolatent.read(parser.parse_args().data)
    splits = split_by_patient(data)
    train, held_out = select_split(data, splits, "train"), select_gate_samples(data, splits)
    default_model = oncolatent.train_ufdn(train)
    for name, variant in train_variants(train):
        pairs = {"challenger": (variant, default_model), "champion": (default_model, variant)}
        for role, (challenger, champion) in pairs.items():
            comparison = compare_models(challenger, champion, train, held_out)
            assessment = assess_comparison(comparison)
            verdict, _ = choose_verdict(assessment, champion_version="1")
            print(f"\n{name} as {role}, on {comparison.sample_count} samples: {verdict}")
            print(pd.DataFrame(assessment.metrics).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
