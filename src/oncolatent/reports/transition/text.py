"""The summary and methods text of the transition report."""

import numpy as np
import pandas as pd

from oncolatent.analysis.differential.lrt import SIGNIFICANCE_LEVEL
from oncolatent.analysis.transition.analyze import MIN_DIFFERENTIAL_GENES, TransitionAnalysis
from oncolatent.analysis.transition.differential_genes import PATH_SETS, REAL_SET, SHIFT_SET, compute_agreement
from oncolatent.analysis.transition.enrichment import MIN_TERM_GENES
from oncolatent.analysis.transition.metagenes import Metagenes
from oncolatent.analysis.transition.sample_selection import TumorSelection
from oncolatent.errors import format_names

NO_ANNOTATION_MESSAGE = (
    "No terms were tested, because no annotation is available for these genes. Run `oncolatent fetch annotation`, or "
    "pass --annotation an OBO file with gene2go or GAF, or a GMT file."
)
# With fewer tumors, the Wilcoxon test cannot reach the Bonferroni threshold for thousands of genes.
_MIN_WILCOXON_TUMORS = 30
_EXAMPLE_GENE_COUNT = 5


def get_set_labels(result: TransitionAnalysis) -> dict[str, str]:
    """Map the key of each set of samples to its display name."""
    labels = {name: f"{name} {result.target}" for name in PATH_SETS}
    return labels | {PATH_SETS[0]: result.source, SHIFT_SET: "mean shift", REAL_SET: f"real {result.target}"}


def get_endpoint_metagene(metagenes: Metagenes) -> str:
    """Return the name of the dominant metagene at the end of the path."""
    return str(metagenes.dominant["metagene"][PATH_SETS[-1]])


def split_by_direction(genes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the upregulated and the downregulated differential genes."""
    differential_genes = genes[genes["differential"]]
    is_upregulated = differential_genes["log2_fold_change"] > 0
    return differential_genes[is_upregulated], differential_genes[~is_upregulated]


def summarize_findings(result: TransitionAnalysis) -> list[str]:
    """Return one statement each on the samples, genes, baselines, metagenes and terms, where there is a result."""
    statements = (
        _describe_samples(result),
        _describe_genes(result),
        _describe_agreement(result),
        _describe_metagenes(result),
        _describe_terms(result),
    )
    return [statement for statement in statements if statement]


def describe_analysis(result: TransitionAnalysis) -> str:
    """Return the analysis-specific part of the Methods paragraph."""
    text = (
        f"{len(result.source_tumors):,} {result.source} tumors were interpolated {', '.join(PATH_SETS[1:])} of the way "
        f"to {result.target}, each with its residual. The two endpoints were compared on genes above one count per "
        "million in at least two samples. The first test was a negative binomial likelihood-ratio test with TMM "
        "normalization and dispersions shrunk toward their trend, as in edgeR, confirmed by a rank-sum test. The "
        f"second was the Wilcoxon signed-rank test. Each used a Bonferroni-corrected level of {SIGNIFICANCE_LEVEL}; a "
        "gene also passed the second test if no tumor changed in the opposite direction. The mean shift baseline adds "
        "the difference between the two cohorts' mean log2 values in the training data."
    )
    if result.metagenes is not None:
        text += (
            " The log2 values of the differential genes, minus each gene's minimum along the path, were factorized "
            f"into {result.metagenes.weights.shape[1]} non-negative metagenes shared by the five sets (seed "
            f"{result.seed}). The other sets were fitted to these metagenes by non-negative least squares."
        )
    if result.terms is not None:
        text += (
            f" Terms with at least {MIN_TERM_GENES} differential genes ({', '.join(result.annotation_files)}) were "
            "tested for high weights by a one-sided Kolmogorov-Smirnov test, with Benjamini-Hochberg correction within "
            "each metagene and collection."
        )
    return text


def _describe_samples(result: TransitionAnalysis) -> str:
    source_tumors, target_tumors = result.source_tumors, result.target_tumors
    text = f"{_describe_selection(source_tumors, result.source)} were interpolated to {result.target}"
    if len(target_tumors):
        text += f", and compared with {_describe_selection(target_tumors, f'real {result.target}')}."
    else:
        text += f". No real {result.target} tumors are available for comparison. Provide some with --reference."
    if source_tumors.excluded_count:
        text += (
            f" Another {source_tumors.excluded_count:,} samples lack a cohort or status label, and were excluded "
            f"because the model does not classify them as {result.source} tumors."
        )
    if unusable_reasons := source_tumors.unusable_reasons | target_tumors.unusable_reasons:
        text += f" Excluded as unusable (`embed` gives the reasons): {format_names(unusable_reasons)}."
    if source_tumors.trained_on_count is None:
        text += " The model does not list its training samples; any among these tumors make the results optimistic."
    elif source_tumors.trained_on_count or target_tumors.trained_on_count:
        text += " Tumors from the training set make the results optimistic; --held-out excludes them."
    if len(source_tumors) < _MIN_WILCOXON_TUMORS:
        text += (
            " With so few tumors, a gene passes the paired filter only if no tumor changes in the opposite direction."
        )
    return text


def _describe_selection(tumors: TumorSelection, cohort_label: str) -> str:
    counts = {"selected by the model's prediction": tumors.predicted_count, "seen in training": tumors.trained_on_count}
    details = ", ".join(f"{count:,} {description}" for description, count in counts.items() if count)
    noun = "tumors" if len(tumors) > 1 else "tumor"
    return f"{len(tumors):,} {cohort_label} {noun}" + (f" ({details})" if details else "")


def _describe_genes(result: TransitionAnalysis) -> str:
    upregulated, downregulated = split_by_direction(result.genes)
    if not (differential_count := len(upregulated) + len(downregulated)):
        return f"None of the {len(result.genes):,} tested genes is differential."
    directions = " and ".join(
        f"{len(genes):,} {direction}{_format_top_names(genes['symbol'].head(_EXAMPLE_GENE_COUNT))}"
        for direction, genes in (("upregulated", upregulated), ("downregulated", downregulated))
    )
    return f"{differential_count:,} of {len(result.genes):,} tested genes are differential: {directions}."


def _describe_agreement(result: TransitionAnalysis) -> str:
    ufdn, shift = (row for _, row in compute_agreement(result.genes).iterrows())
    if np.isnan(shift["correlation_with_UFDN"]):
        return ""
    text = f"The fold changes have a correlation of {shift['correlation_with_UFDN']:.2f} with those of a mean shift"
    if np.isnan(ufdn.get("correlation_with_real", np.nan)):
        return f"{text}."
    return (
        f"{text}, and of {ufdn['correlation_with_real']:.2f} with those of real {result.target} versus real "
        f"{result.source} (mean shift: {shift['correlation_with_real']:.2f}). The changes in mean log2 expression have "
        f"a correlation of {ufdn['mean_log2_correlation_with_real']:.2f} with the real ones (mean shift: "
        f"{shift['mean_log2_correlation_with_real']:.2f})."
    )


def _describe_metagenes(result: TransitionAnalysis) -> str:
    if result.metagenes is None:
        return f"Metagenes and terms were not computed: they require {MIN_DIFFERENTIAL_GENES} differential genes."
    set_labels, dominant_by_set = get_set_labels(result), result.metagenes.dominant["metagene"]
    endpoint_metagene = get_endpoint_metagene(result.metagenes)
    rank = result.metagenes.weights.shape[1]
    clauses = [f"At rank {rank}, metagene {endpoint_metagene} dominates the {set_labels[PATH_SETS[-1]]} set"]
    for set_name in (REAL_SET, SHIFT_SET):
        if set_name in dominant_by_set:
            metagene = dominant_by_set[set_name]
            description = "the same one" if metagene == endpoint_metagene else f"a different one ({metagene})"
            clauses.append(f"the {set_labels[set_name]} set has {description}")
    return f"{'; '.join(clauses)}."


def _describe_terms(result: TransitionAnalysis) -> str:
    if result.metagenes is None:
        return ""
    if result.terms is None:
        return NO_ANNOTATION_MESSAGE
    endpoint_metagene = get_endpoint_metagene(result.metagenes)
    terms = result.terms[result.terms.index == endpoint_metagene]
    if terms.empty:
        return f"No term has at least {MIN_TERM_GENES} differential genes, so none was tested."
    enriched_terms = terms[terms["enriched"]]
    top_names = _format_top_names(enriched_terms.groupby("collection", sort=False).head(1)["name"], separator="; ")
    return f"{len(enriched_terms):,} of {len(terms):,} terms are enriched in {endpoint_metagene}{top_names}."


def _format_top_names(names: pd.Series, separator: str = ", ") -> str:
    return f" (top: {separator.join(names)})" if len(names) else ""
