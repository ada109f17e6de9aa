"""Compare the transition analysis with edgeR and scikit-learn, and print its findings.

docs/transition.md has the figures.

    python -m benchmarks.quality.transition differential COUNTS    needs Rscript with edgeR (Debian: r-bioc-edger)
    python -m benchmarks.quality.transition factorisation MODEL DATA
    python -m benchmarks.quality.transition biology MODEL DATA

COUNTS has raw counts of SKCM, GBM and LUAD, and DATA has cohort labels. Reading files is not timed.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF

import oncolatent
from oncolatent.analysis.differential.lrt import SIGNIFICANCE_LEVEL, differential_expression
from oncolatent.analysis.transition.analyze import analyze_transition
from oncolatent.analysis.transition.differential_genes import PATH_SETS, REAL_SET, SHIFT_SET, compute_agreement
from oncolatent.analysis.transition.metagenes import find_metagenes
from oncolatent.analysis.transition.nmf import fit_activations, fit_basis
from oncolatent.analysis.transition.sample_selection import resolve_labels, select_tumors

EDGER_SCRIPT = """
suppressMessages(library(edgeR))
arguments <- commandArgs(TRUE)
counts <- as.matrix(read.delim(arguments[1], row.names = 1))
design <- model.matrix(~ I(seq_len(ncol(counts)) > as.integer(arguments[2])))
seconds <- system.time({
  y <- DGEList(counts)
  y <- calcNormFactors(y[rowSums(cpm(y) > 1) >= 2, , keep.lib.sizes = FALSE])
  y <- estimateGLMTagwiseDisp(estimateGLMTrendedDisp(estimateGLMCommonDisp(y, design), design), design)
  result <- glmLRT(glmFit(y, design))$table
})
result <- cbind(result, wall = seconds[["elapsed"]], processor = sum(seconds[1:2]))
write.table(result, stdout(), sep = "\\t", quote = FALSE)
"""
MELANOCYTE_MARKERS = ["MITF", "TYR", "TYRP1", "DCT", "PMEL", "MLANA", "SOX10", "PAX3", "SLC45A2", "TRPM1"]
GLIAL_MARKERS = ["GFAP", "AQP4", "OLIG1", "OLIG2", "SOX2", "SLC1A3", "PTPRZ1", "FABP7", "ALDH1L1", "S100B"]


def time_call(function, *arguments):
    start, cpu_start = time.perf_counter(), time.process_time()
    return function(*arguments), np.array([time.perf_counter() - start, time.process_time() - cpu_start])


def format_timings(seconds, baseline_seconds):
    (wall, cpu), (baseline_wall, baseline_cpu) = seconds, baseline_seconds
    return f"{wall:.2f} s against {baseline_wall:.2f} s ({cpu:.2f} against {baseline_cpu:.2f} s of CPU time)"


def run_edger(data, reference_count):
    with tempfile.TemporaryDirectory() as directory:
        data.to_df().T.to_csv(counts := Path(directory, "counts.tsv"), sep="\t")
        (script := Path(directory, "edger.R")).write_text(EDGER_SCRIPT)
        with subprocess.Popen(["Rscript", script, counts, str(reference_count)], stdout=subprocess.PIPE) as process:
            return pd.read_csv(process.stdout, sep="\t")


def build_contrast(data, reference, other):
    selected = data[np.concatenate([reference, other])].copy()
    selected.obs["group"] = ["reference"] * len(reference) + ["other"] * len(other)
    return selected, "group", "reference", "other"


def compare_with_edger(counts):
    data, rng = oncolatent.read(counts), np.random.default_rng(0)
    rows = data.obs.groupby(["cohort", "status"], observed=True).indices
    skcm, gbm = rows["SKCM", "tumor"], rows["GBM", "tumor"]
    contrasts = {
        "SKCM, GBM": (skcm, gbm),
        "ten of each": (skcm[:10], gbm[:10]),
        "three of each": (skcm[:3], gbm[:3]),
        "LUAD normal, tumor": (rows["LUAD", "normal"], rows["LUAD", "tumor"]),
        "permuted": np.array_split(rng.permutation([*skcm, *gbm]), 2),
    }
    for name, groups in contrasts.items():
        arguments = build_contrast(data, *groups)
        (table, seconds), edger_table = (
            time_call(differential_expression, *arguments),
            run_edger(arguments[0], len(groups[0])),
        )
        significant, lrt_significant, expected = (
            p < SIGNIFICANCE_LEVEL / len(p) for p in (table["p_value"], table["lrt_p_value"], edger_table["PValue"])
        )
        print(
            f"{name}: {len(table):,} genes, same as edgeR's: {table.index.equals(edger_table.index)}; "
            f"r {table['log2_fold_change'].corr(edger_table['logFC']):.6f}; "
            f"{significant.sum():,} against {expected.sum():,}; "
            f"Jaccard {(significant & expected).sum() / (significant | expected).sum():.3f}, "
            f"without the rank-sum test {(lrt_significant & expected).sum() / (lrt_significant | expected).sum():.3f}; "
            f"{format_timings(seconds, edger_table[['wall', 'processor']].to_numpy()[0])}"
        )
    for size in (len(skcm), 10, 3):
        pool = [*skcm[:size], *gbm[:size]]
        splits = [np.array_split(rng.permutation(pool), 2) for _ in range(20)]
        # With three samples per group, one permutation in ten is the true labeling.
        splits = [split for split in splits if 0 < np.isin(split[0], skcm).sum() < size]
        tables = [differential_expression(*build_contrast(data, *split)) for split in splits]
        for column in ("p_value", "lrt_p_value"):
            gene_counts = [(table[column] < SIGNIFICANCE_LEVEL / len(table)).sum() for table in tables]
            print(
                f"{len(gene_counts)} permutations, {size} per group, {column}: "
                f"median {np.median(gene_counts)}, maximum {max(gene_counts)}"
            )


def analyze_held_out_transition(model, data):
    model, data = oncolatent.load(model), oncolatent.read(data)
    return model, data, analyze_transition(model, data, "SKCM", "GBM", held_out=True)


def compare_with_sklearn_nmf(model, data):
    result = analyze_held_out_transition(model, data)[2]
    values = np.vstack([result.expression[name][result.metagenes.weights.index] for name in PATH_SETS])
    values = np.ascontiguousarray(values - values.min(0))
    print(values.shape, values.dtype)
    for rank in (5, result.metagenes.weights.shape[1], 30, 60):
        basis, seconds = time_call(fit_basis, values, rank)
        activations, activation_seconds = time_call(fit_activations, values, basis)
        with warnings.catch_warnings(action="ignore"):
            reference_nmf, reference_seconds = time_call(NMF(rank, random_state=0).fit, values)
        errors = [np.linalg.norm(values - activations @ basis), reference_nmf.reconstruction_err_] / np.linalg.norm(
            values
        )
        print(
            f"rank {rank}: error {errors[0]:.5f} against {errors[1]:.5f}; "
            f"{format_timings(seconds + activation_seconds, reference_seconds)}"
        )


def print_biological_findings(model, data):
    model, data, result = analyze_held_out_transition(model, data)
    print(compute_agreement(result.genes).T, result.metagenes.dominant.to_string(), sep="\n")
    print(
        result.genes.reindex(MELANOCYTE_MARKERS + GLIAL_MARKERS)
        .filter(regex="^differential|fold_change")
        .round(1)
        .to_string()
    )
    labels, genes = resolve_labels(model, data), result.metagenes.weights.index
    other_sets = {name: result.expression[name][genes] for name in (REAL_SET, SHIFT_SET)}
    # Negative controls: that real GBM shares the metagene is informative only if other cancers do not.
    for cohort in sorted(set(model.cohorts) - {"SKCM", "GBM"}):
        if len(tumors := select_tumors(model, data, labels, cohort, held_out=True)):
            other_sets[cohort] = pd.DataFrame(model.preprocess(tumors.data), columns=model.genes.names)[genes]
    path_sets = {name: result.expression[name][genes] for name in PATH_SETS}
    for rank, seed in ((rank, seed) for rank in (None, 60) for seed in range(5)):
        metagenes = find_metagenes(path_sets, other_sets, rank, seed)
        endpoint = metagenes.dominant.loc[PATH_SETS[-1]]
        sets_with_same_metagene = [
            name for name in other_sets if metagenes.dominant["metagene"][name] == endpoint["metagene"]
        ]
        similarity = metagenes.dominant["likeness_to_end"]
        max_other_similarity = similarity.drop([*PATH_SETS, REAL_SET, SHIFT_SET]).max()
        print(
            f"rank {metagenes.weights.shape[1]}, seed {seed}: share {endpoint['share']:.2f}, "
            f"{' '.join(metagenes.weights[endpoint['metagene']].nlargest(5).index)}; "
            f"also dominant in {sets_with_same_metagene}; "
            f"similarity of real GBM {similarity[REAL_SET]:.2f}, of other cancers up to {max_other_similarity:.2f}"
        )


if __name__ == "__main__":
    {
        "differential": compare_with_edger,
        "factorisation": compare_with_sklearn_nmf,
        "biology": print_biological_findings,
    }[sys.argv[1]](*sys.argv[2:])
