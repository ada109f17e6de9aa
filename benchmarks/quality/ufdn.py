"""The quality metrics of docs/ufdn.md and docs/classification.md, on the pipeline's split of a labeled bulk matrix.

    python -m benchmarks.quality.ufdn DATA [STUDY ...]

The matrix needs the cohorts SKCM and GBM. Without a STUDY, all run, which takes about half an hour on two cores.
"""

import logging
import sys
import time
from functools import cache
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import oncolatent
from oncolatent.analysis.evaluation.translation_metrics import METRIC_NAMES
from oncolatent.analysis.evaluation.ufdn import evaluate_ufdn
from oncolatent.data.simulation import simulate_bulk
from oncolatent.data.split import split_by_patient
from oncolatent.data.units import Units
from oncolatent.models.ufdn.config import create_ufdn_config
from oncolatent.models.ufdn.training import train as ufdn_training

PAPER_STEP_COUNT = 1_500
NEIGHBOR_COUNT = 20


def split_train_test(data):
    is_train = (split_by_patient(data) == "train").to_numpy()
    return data[is_train].copy(), data[~is_train].copy()


@cache
def load_splits():
    return split_train_test(oncolatent.read(sys.argv[1]))


@cache
def train_default_model():
    return oncolatent.train_ufdn(load_splits()[0])


def train_classifier(data):
    """Train the default classifier with one step of the network, on which it does not depend."""

    def create_config(preset, sample_count, cohort_count, _):
        return create_ufdn_config(preset, sample_count, cohort_count).model_copy(update={"steps": 1})

    with patch.object(ufdn_training, "create_ufdn_config", create_config):
        return oncolatent.train_ufdn(data)


def replace_counts(data, counts):
    return AnnData(np.float32(counts), obs=data.obs, var=data.var, uns={"units": "counts"})


def get_linear_values(data):
    return Units(data.uns["units"]).to_linear(data.X.astype(float))


def build_arrival_scorer(model, train):
    """Return a function that computes the fraction of profiles' nearest training samples that are of a cohort."""
    neighbor_search = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(model.preprocess(train))
    labels = train.obs["cohort"].to_numpy()
    return lambda values, cohort: (labels[neighbor_search.kneighbors(values)[1]] == cohort).mean()


def build_metric_table(model, train, test):
    metrics = evaluate_ufdn(model, train, test).metrics
    rows = {
        prefix or "ufdn": {name: metrics[prefix + name] for name in METRIC_NAMES}
        for prefix in ("", "decoder/", "shift/", "rotation/")
    }
    model_metric_names = ("cohort_accuracy", "unknown_share", "calibration_error", "reconstruction", "leak")
    rows["ufdn"] |= {name: metrics[name] for name in model_metric_names}
    return pd.DataFrame(rows).T


def evaluate_default_preset():
    """Evaluate the default preset, and an ablation whose translations take nothing from the network."""

    def create_ablated_config(*arguments):
        return create_ufdn_config(*arguments).model_copy(update={"transport_residual_fraction": 1.0})

    train, test = load_splits()
    with patch.object(ufdn_training, "create_ufdn_config", create_ablated_config):
        ablated_model = oncolatent.train_ufdn(train, steps=1)
    ablation = build_metric_table(ablated_model, train, test).loc[["ufdn"], list(METRIC_NAMES)]
    table = build_metric_table(train_default_model(), train, test)
    return pd.concat([table, ablation.rename({"ufdn": "without the network"})])


def evaluate_paper_preset():
    train, test = load_splits()
    return build_metric_table(oncolatent.train_ufdn(train, preset="paper", steps=PAPER_STEP_COUNT), train, test)


def evaluate_prior_samples():
    model, rows = train_default_model(), {}
    score_arrival = build_arrival_scorer(model, load_splits()[0])
    for cohort, real_sds in zip(model.cohorts, model.transport.parameters.standard_deviations, strict=True):
        generated = model.sample(50, cohort)
        rows[cohort] = {
            "classified": (model.classify(generated)["cohort"] == cohort).mean(),
            "arrival": score_arrival(generated.X, cohort),
            "spread": np.linalg.norm(generated.X.std(0)) / np.linalg.norm(real_sds),
        }
    return pd.DataFrame(rows).T.agg(["mean", "min"])


def evaluate_ood_detection():
    """Return the fraction of each type of corrupted profile that is classified as unknown."""
    model, test, rng = train_default_model(), load_splits()[1], np.random.default_rng(0)
    counts = get_linear_values(test)
    log_counts = np.log2(counts + 1)
    cases = {
        "shuffled genes": rng.permuted(counts, axis=1),
        "noise": np.exp2(rng.uniform(0, 14, counts.shape)),
        "each gene from another sample": rng.permuted(counts, axis=0),
        "mean profile and noise": np.exp2(log_counts.mean(0) + rng.normal(size=log_counts.shape)),
        "1,000 reads": rng.poisson(1_000 * counts / counts.sum(1, keepdims=True)),
    }
    return pd.Series(
        {
            name: (model.classify(replace_counts(test, values))["cohort"] == "unknown").mean()
            for name, values in cases.items()
        }
    )


def evaluate_novelty_detection():
    """Classify the tumors of each cohort with a model that was trained without it."""
    (train, test), rows = load_splits(), {}
    test = test[test.obs["status"] == "tumor"].copy()
    for cohort in train.obs["cohort"].cat.categories:
        predictions = train_classifier(train[train.obs["cohort"] != cohort].copy()).classify(test)
        is_novel = test.obs["cohort"] == cohort
        rows[cohort] = {
            "unknown": (predictions["cohort"] == "unknown")[is_novel].mean(),
            "atypicality AUROC": roc_auc_score(is_novel, predictions["atypicality"]),
        }
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.agg(["mean", "min"])])


def evaluate_dataset_sizes():
    train, test = load_splits()
    tumors = train[train.obs["status"] == "tumor"]
    subsample = tumors.obs.sample(frac=1, random_state=0).groupby("cohort", observed=True).head(11).index[:150]
    gliomas = tumors[tumors.obs["cohort"] == "GBM"]
    cases = {
        "2 cohorts": lambda: [data[data.obs["cohort"].isin(["SKCM", "GBM"])].copy() for data in (train, test)],
        "150 samples, no normals": lambda: (train[subsample].copy(), test[test.obs["status"] == "tumor"].copy()),
        "5 GBM samples": lambda: (
            anndata.concat([train[train.obs["cohort"] != "GBM"], gliomas[:5]], uns_merge="first"),
            test,
        ),
        "simulated, 33 cohorts, 10,000 samples": lambda: split_train_test(simulate_bulk(33, 372, 20_000)),
    }
    tables = {}
    for name, build_splits in cases.items():
        case_train, case_test = build_splits()
        start = time.perf_counter()
        model = oncolatent.train_ufdn(case_train)
        seconds = time.perf_counter() - start
        table = build_metric_table(model, case_train, case_test).loc[["ufdn", "shift/"]]
        tables[name] = table.assign(samples=case_train.n_obs, seconds=seconds)
    return pd.concat(tables)


STUDIES = {
    "default": evaluate_default_preset,
    "prior": evaluate_prior_samples,
    "nonsense": evaluate_ood_detection,
    "left_out": evaluate_novelty_detection,
    "sizes": evaluate_dataset_sizes,
    "paper": evaluate_paper_preset,
}


if __name__ == "__main__":
    logging.disable()
    for study_name in sys.argv[2:] or STUDIES:
        print(f"\n{study_name}\n{STUDIES[study_name]().round(3).to_string()}", flush=True)
