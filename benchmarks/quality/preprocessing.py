"""The measurements of docs/preprocessing.md: coverage limits, and the detection of undeclared units.

    python -m benchmarks.quality.preprocessing MODEL LENGTHS HELD_OUT STUDY_DIRECTORY [coverage | units ...]

MODEL is a UFDN of counts, LENGTHS a gene table or GTF file, and HELD_OUT labeled counts of patients that the model
was not trained on, with the cohort SKCM. STUDY_DIRECTORY has an h5ad file for each study from another laboratory.
"""

import logging
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist

import oncolatent
from oncolatent.analysis.evaluation.translation_metrics import correlate_rows
from oncolatent.data.genes.lengths import match_gene_lengths, read_gene_lengths
from oncolatent.data.units import Units

COVERAGES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4)
MAX_STUDY_COVERAGE = 0.9
"""The gene list of a study with a lower coverage is applied to the held-out samples."""


def load_model_without_limits(model_directory, lengths_path):
    model = oncolatent.load(model_directory)
    configuration = model.metadata.configuration | {"min_coverage": 0, "embedding_min_coverage": 0}
    metadata = model.metadata.model_copy(update={"configuration": configuration})
    return oncolatent.UFDN(metadata, model.arrays).with_gene_lengths(lengths_path)


def iter_studies(directory):
    for path in sorted(Path(directory).glob("*.h5ad")):
        if Units((data := anndata.read_h5ad(path)).uns["units"]).is_abundance:
            yield path.stem, data


def compute_relative_error(actual, expected):
    """Return the root mean square error of the finite rows, as a fraction of the standard deviation of `expected`."""
    return float(np.sqrt(np.nanmean(np.square(actual - expected)) / np.nanvar(expected, axis=0).mean()))


def iter_gene_subsets(model, values, is_melanoma, study_directory):
    gene_orders = {
        "random": np.random.default_rng(0).permutation(len(model.genes)),
        # A study filters on its own samples, so it lacks the genes that are silent in its tissue.
        "most expressed in melanoma": np.argsort(-values[is_melanoma].mean(0)),
        "most expressed in all": np.argsort(-values.mean(0)),
    }
    for name, order in gene_orders.items():
        for coverage in COVERAGES:
            yield (name, coverage), order[: int(coverage * len(order))]
    for name, data in iter_studies(study_directory):
        if (is_matched := model.genes.match(data.var).column_indices >= 0).mean() < MAX_STUDY_COVERAGE:
            yield (name, round(is_matched.mean(), 2)), np.flatnonzero(is_matched)


def evaluate_coverage(model, _, held_out, study_directory):
    """Compare the results on subsets of the genes with those on all genes."""
    values, rows = model.preprocess(held_out), {}
    data = AnnData(values, held_out.obs[["cohort"]], model.genes.table[[]], {"units": model.preprocessed_units})
    is_melanoma = (held_out.obs["cohort"] == "SKCM").to_numpy()
    latent = model.encode(values)
    translated = model.interpolate(data[is_melanoma].copy(), "GBM").X
    for key, gene_indices in iter_gene_subsets(model, values, is_melanoma, study_directory):
        subset = data[:, gene_indices].copy()
        subset_latent = model.embed(subset).to_numpy()
        subset_translated = model.interpolate(subset[is_melanoma].copy(), "GBM").X
        permuted = subset[:100].copy()
        permuted.var_names = np.random.default_rng(0).permutation(permuted.var_names)
        deviations = (subset_translated - np.nanmean(subset_translated, 0), translated - translated.mean(0))
        rows[key] = {
            "embedding error": compute_relative_error(subset_latent, latent),
            "nearest is itself": (cdist(subset_latent, latent).argmin(1) == np.arange(len(latent))).mean(),
            "interpolation r": np.nanmean(correlate_rows(*deviations)),
            "unusable": np.isnan(subset_latent[:, 0]).mean(),
            "permuted accepted": model.embed(permuted).notna().all(axis=1).mean(),
        }
    return pd.DataFrame(rows).T


def measure_overrides(model, data, linear, units):
    """Return the fraction of the samples that are not treated as `units`, and the embedding."""
    chunks = model.preprocessor.preprocess(AnnData(np.float32(linear), var=data.var, uns={"units": units}), "")
    latent = model.encode_chunks(chunks)
    return chunks.has_undeclared_units.mean(), latent


def evaluate_unit_detection(model, lengths_path, held_out, study_directory):
    """Declare each study's values in their published units and in the others."""
    rng, rows = np.random.default_rng(0), {}
    for name, data in [("held out", held_out), *iter_studies(study_directory)]:
        units = Units(data.uns["units"])
        linear = units.to_linear(np.array(data.X, dtype=float))
        per_million = 1e6 * linear / linear.sum(1, keepdims=True)
        if units.family == "counts":
            cases = {"false alarm": (linear, "counts"), "false alarm, CPM": (per_million, "counts")}
            cases["false alarm, 1M reads"] = np.random.default_rng(0).poisson(per_million), "counts"
            # Counts have a total that the reader already rejects as TPM.
            cases |= {
                "hit, CPM as TPM": (per_million, "tpm"),
                "hit, counts as FPKM": (linear + 1e-3 * (linear > 0), "fpkm"),
            }
        else:
            cases = {"false alarm": (linear, "fpkm"), "hit, as counts": (linear, "counts")}
            cases |= {
                "hit, rounded": (linear.round(), "counts"),
                "hit, 3'-tag": (rng.poisson(5 * per_million), "counts"),
            }
        rows[name] = {"samples": data.n_obs}
        rows[name] |= {case: measure_overrides(model, data, *arguments)[0] for case, arguments in cases.items()}

    lengths = match_gene_lengths(model.genes, read_gene_lengths(lengths_path))
    values, has_length = model.preprocess(held_out), ~np.isnan(lengths)
    data = AnnData(values, var=model.genes.table[[]])[:, has_length]
    tpm = (np.exp2(data.X) - 1) / lengths[has_length]
    tpm *= 1e6 / tpm.sum(1, keepdims=True)
    for case, linear in {"hit, as counts": tpm, "hit, rounded": tpm.round()}.items():
        hit_fraction, latent = measure_overrides(model, data, linear, "counts")
        error = compute_relative_error(latent, model.encode(values))
        rows[f"held out as TPM ({case})"] = {case: hit_fraction, "embedding error": error}
    return pd.DataFrame(rows).T


STUDIES = {"coverage": evaluate_coverage, "units": evaluate_unit_detection}


def main():
    logging.disable()
    model_directory, lengths_path, held_out_path, study_directory, *study_names = sys.argv[1:]
    model, held_out = load_model_without_limits(model_directory, lengths_path), anndata.read_h5ad(held_out_path)
    for name in study_names or STUDIES:
        table = STUDIES[name](model, lengths_path, held_out, study_directory)
        print(f"\n{name}\n{table.round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
