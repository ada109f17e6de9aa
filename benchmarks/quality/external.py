"""The measurements of docs/classification.md: a UFDN on other laboratories' studies, beside two baselines.

    python -m benchmarks.quality.external MODEL TRAINING_DATA HELD_OUT STUDY_DIRECTORY [MEASUREMENT ...]

MODEL was trained on TRAINING_DATA, and HELD_OUT has other patients of its cohorts. STUDY_DIRECTORY has an h5ad file for
each study, with `cohort` and `status` in `obs`.
"""

import itertools
import logging
import sys
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import oncolatent
from oncolatent.analysis.evaluation.ufdn import compute_calibration_error
from oncolatent.data.units import Units
from oncolatent.models.preprocessing.gene_alignment import align_genes

# These share an organ or a lineage with a TCGA cohort, so they count as neither known nor unseen.
AMBIGUOUS_DIAGNOSES = {"KIRC", "UCEC", "LGG", "LUSC", "NSCLC", "BL", "FL", "HL", "NPC", "MDS", "MPN"}
BASELINES = {
    "logistic": LogisticRegression(max_iter=300),
    "forest": RandomForestClassifier(100, max_depth=15, random_state=0, n_jobs=-1),
}


@cache
def load_model():
    return oncolatent.load(sys.argv[1])


@cache
def load_studies():
    return {path.stem: anndata.read_h5ad(path) for path in sorted(Path(sys.argv[4]).glob("*.h5ad"))}


def predict_studies(model):
    """Return the labels of all studies, beside the columns of `classify`."""
    tables = [
        model.classify(data).assign(
            study=name,
            label=data.obs["cohort"].astype(str).str.removeprefix("other:").replace("COAD", "READ"),
            true_status=data.obs["status"].astype(str),
        )
        for name, data in load_studies().items()
    ]
    table = pd.concat(tables, ignore_index=True)
    is_tumor = table["true_status"] == "tumor"
    return table.assign(
        is_known=is_tumor & table["label"].isin(model.cohorts),
        is_unseen=is_tumor & ~table["label"].isin({*model.cohorts, *AMBIGUOUS_DIAGNOSES}),
    )


def rank_genes(data):
    """Return each gene's percentile within its sample, and NaN where it is unmeasured."""
    values = np.vstack([load_chunk() for _, load_chunk in align_genes(data, load_model().genes).iter_chunks()])
    return pd.DataFrame(values).rank(axis=1, pct=True).to_numpy(np.float32)


def predict_baselines():
    """Return each baseline's label and probability for all studies. An unmeasured gene gets its mean rank."""
    train = anndata.read_h5ad(sys.argv[2])
    train_ranks, study_ranks = rank_genes(train), np.vstack([rank_genes(data) for data in load_studies().values()])
    mean_ranks, columns = train_ranks.mean(0), {}
    for name, classifier in BASELINES.items():
        classifier.fit(train_ranks - mean_ranks, train.obs["cohort"].astype(str))
        probabilities = classifier.predict_proba(np.nan_to_num(study_ranks - mean_ranks))
        columns |= {name: classifier.classes_[probabilities.argmax(1)], f"{name}_probability": probabilities.max(1)}
    return pd.DataFrame(columns)


def score_calls(table, first_candidates, is_called):
    known, unseen = table["is_known"], table["is_unseen"]
    is_correct = first_candidates == table["label"]
    return pd.Series(
        {
            "first": is_correct[known].mean(),
            "correct": (is_called & is_correct)[known].mean(),
            "wrong": (is_called & ~is_correct)[known].mean(),
            "rejected": (~is_called)[unseen].mean(),
        }
    )


def evaluate_studies():
    """Score each study. A baseline abstains on its least probable calls, as often as the UFDN does on known types."""
    table = predict_studies(load_model()).join(predict_baselines())
    calls = {"ufdn": (table["candidate_1"], table["cohort"] != "unknown")}
    abstention_rate = (table["cohort"] == "unknown")[table["is_known"]].mean()
    for name in BASELINES:
        probabilities = table[f"{name}_probability"]
        threshold = probabilities[table["is_known"]].quantile(abstention_rate)
        calls[name] = table[name], probabilities >= threshold
    rows = {}
    for study, subset in [*table.groupby("study"), ("all", table)]:
        scores = {name: score_calls(subset, *(column[subset.index] for column in call)) for name, call in calls.items()}
        rows[study] = pd.concat({"count": subset[["is_known", "is_unseen"]].sum(), **scores})
    return pd.DataFrame(rows).T


def evaluate_calibration():
    held_out = anndata.read_h5ad(sys.argv[3])
    table = predict_studies(load_model())
    cases = {
        "held out": load_model().classify(held_out).assign(label=held_out.obs["cohort"].astype(str)),
        "known types": table[table["is_known"]],
        "known and unseen types": table[table["is_known"] | table["is_unseen"]],
    }
    rows = {}
    for name, subset in cases.items():
        probabilities, is_correct = subset["candidate_1_probability"], subset["candidate_1"] == subset["label"]
        accuracies = is_correct.groupby(pd.cut(probabilities, [0, 0.5, 0.9, 1]).astype(str)).mean()
        rows[name] = {"error": compute_calibration_error(probabilities, is_correct), **accuracies}
    return pd.DataFrame(rows).T


def evaluate_left_out_studies():
    """Score each study with the rejection constants that are best on the other studies."""
    model, candidates = load_model(), []
    for weight, min_probability in itertools.product((35, 50, 70, 100), (0.5, 0.7, 0.9)):
        overrides = {"unexpected_gene_weight": weight, "min_call_probability": min_probability}
        configuration = model.metadata.configuration | {"classifier": model.config.classifier.model_dump() | overrides}
        metadata = model.metadata.model_copy(update={"configuration": configuration})
        candidates.append(predict_studies(oncolatent.UFDN(metadata, model.arrays)))

    def score_table(table):
        return score_calls(table, table["candidate_1"], table["cohort"] != "unknown")

    def select_rows(study):
        # Known types are about twice as common as unseen ones, so this maximizes the number of right answers.
        best = max(candidates, key=lambda table: score_table(table[table["study"] != study]) @ [0, 2, 0, 1])
        return best[best["study"] == study]

    return score_table(pd.concat(map(select_rows, load_studies())))


def evaluate_gene_coverage():
    """Classify held-out samples on random genes, and on the genes that are most expressed."""
    model, held_out, rows = load_model(), anndata.read_h5ad(sys.argv[3]), {}
    held_out = held_out[:, model.genes.names]
    orders = {"random": np.random.default_rng(0).permutation(held_out.n_vars), "top": np.argsort(-held_out.X.mean(0))}
    for coverage, (name, order) in itertools.product((1, 0.7, 0.45, 0.401), orders.items()):
        predictions = model.classify(held_out[:, order[: int(coverage * len(order))]].copy())
        rows[coverage, name] = {
            "first": (predictions["candidate_1"] == held_out.obs["cohort"]).mean(),
            "correct": (predictions["cohort"] == held_out.obs["cohort"]).mean(),
            "probability": predictions["candidate_1_probability"].mean(),
        }
    return pd.DataFrame(rows).T


def evaluate_host_mixtures():
    """Classify held-out tumors of other organs, mixed with held-out normal liver."""
    model, held_out, rows = load_model(), anndata.read_h5ad(sys.argv[3]), {}
    linear = Units(held_out.uns["units"]).to_linear(held_out.X.astype(np.float32))
    is_liver, is_tumor = held_out.obs["cohort"].isin(["CHOL", "LIHC"]), held_out.obs["status"] == "tumor"
    tumors, livers = linear[is_tumor & ~is_liver], linear[is_liver & ~is_tumor]
    obs = held_out.obs[is_tumor & ~is_liver]
    for fraction in (0, 0.1, 0.3, 0.6, 0.9):
        mixed = (1 - fraction) * tumors + fraction * livers[np.arange(len(tumors)) % len(livers)]
        predictions = model.classify(AnnData(mixed, obs, held_out.var, uns={"units": "counts"}))
        has_liver = predictions["host_tissue"] == "liver"
        rows[fraction] = {
            "correct": (predictions["cohort"] == obs["cohort"]).mean(),
            "unknown": (predictions["cohort"] == "unknown").mean(),
            "liver": has_liver.mean(),
            "fraction": predictions["host_fraction"][has_liver].median(),
        }
    return pd.DataFrame(rows).T


MEASUREMENTS = {
    "studies": evaluate_studies,
    "calibration": evaluate_calibration,
    "left_out_studies": evaluate_left_out_studies,
    "coverage": evaluate_gene_coverage,
    "hosts": evaluate_host_mixtures,
}


if __name__ == "__main__":
    logging.disable()
    for measurement_name in sys.argv[5:] or MEASUREMENTS:
        print(f"\n{measurement_name}\n{MEASUREMENTS[measurement_name]().round(3).to_string()}", flush=True)
