"""The sections of the transition report on genes, metagenes and enriched terms."""

from functools import partial

import pandas as pd

from oncolatent.analysis.transition.analyze import TransitionAnalysis
from oncolatent.analysis.transition.differential_genes import FOLD_CHANGE_COLUMNS, PATH_SETS, compute_agreement
from oncolatent.analysis.transition.metagenes import Metagenes
from oncolatent.reports.html import Section
from oncolatent.reports.transition import figures
from oncolatent.reports.transition.text import (
    NO_ANNOTATION_MESSAGE,
    get_endpoint_metagene,
    get_set_labels,
    split_by_direction,
)

_MAX_LISTED_GENES = 50
_MAX_PLOTTED_GENES = 8
_GENES_PER_METAGENE = 4
_MAX_LISTED_TERMS = 15
_MAX_TERMS_PER_OTHER_METAGENE = 3

_FOLD_CHANGE_HEADERS = dict(zip(FOLD_CHANGE_COLUMNS, ("log2 FC", "shift FC", "real FC"), strict=True))
_GENE_HEADERS = {
    "symbol": "gene",
    "median_change": "median change",
    **_FOLD_CHANGE_HEADERS,
    "real_p_value": "real p-value",
}
_TERM_HEADERS = {
    "name": "name",
    "genes": "genes",
    "distance": "D",
    "adjusted_p_value": "adj. p",
    **_FOLD_CHANGE_HEADERS,
}
_AGREEMENT_LABELS = {
    "differential_genes": "differential genes",
    "correlation_with_UFDN": "correlation of the fold changes with the UFDN's",
    "correlation_with_real": "correlation of the fold changes with the real ones",
    "slope_on_real": "regression slope of the fold changes on the real ones",
    "mean_log2_correlation_with_real": "correlation of the changes in mean log2 expression with the real ones",
    "same_direction_in_real": "fraction of the differential genes that change in the same direction in real tumors",
    "also_differential_in_real": "fraction that are also significant in real tumors",
}


def build_result_sections(result: TransitionAnalysis) -> list[Section]:
    """Return the sections between the summary and the methods."""
    sections = _build_gene_sections(result)
    if result.metagenes is not None:
        sections += _build_metagene_sections(result, result.metagenes)
        sections += _build_term_sections(result, result.metagenes)
    return sections


def _build_gene_sections(result: TransitionAnalysis) -> list[Section]:
    genes, set_labels = result.genes, get_set_labels(result)
    volcano_section = Section(
        "Differential genes",
        f"The {set_labels[PATH_SETS[-1]]} set is compared with the tumors that it was generated from. Testing a tumor "
        "against its own transform inflates significance, so the p-values are only a filter and not evidence. Genes "
        "are ranked by the magnitude of their median log2 change. Each fold change (FC) is listed with those of a "
        "simple mean shift and of real tumors. genes.tsv lists all genes.",
        figures={"volcano": partial(figures.plot_volcano, genes)},
    )
    if not genes["differential"].any():
        return [volcano_section]

    upregulated, downregulated = split_by_direction(genes)
    table_sections = [
        Section(title, table=table.filter(_GENE_HEADERS).rename(columns=_GENE_HEADERS).head(_MAX_LISTED_GENES))
        for title, table in (("Most upregulated genes", upregulated), ("Most downregulated genes", downregulated))
        if len(table)
    ]
    plotted_symbols = pd.concat([table["symbol"].head(_MAX_PLOTTED_GENES) for table in (upregulated, downregulated)])
    path_section = Section(
        "Genes along the interpolation path",
        "Medians and quartiles across tumors, for the most upregulated and downregulated genes.",
        figures={"path": partial(figures.plot_genes_along_path, plotted_symbols, result.expression, set_labels)},
    )
    agreement = compute_agreement(genes).astype(object).T.rename(index=_AGREEMENT_LABELS)
    comparison_section = Section(
        "Comparison with a mean shift and with real tumors",
        "The mean shift adds the difference between the two cohorts' training means to every tumor, so a result that "
        f"it reproduces does not require the network. All fold changes are relative to the same {result.source} "
        "tumors, which inflates their correlations.",
        agreement.reset_index(names="measure"),
        {"fold_changes": partial(figures.plot_fold_changes, genes, set_labels)},
    )
    return [volcano_section, *table_sections, path_section, comparison_section]


def _build_metagene_sections(result: TransitionAnalysis, metagenes: Metagenes) -> list[Section]:
    set_labels, symbols = get_set_labels(result), result.genes["symbol"]
    dominant = metagenes.dominant.drop(columns="leads_in").rename(index=set_labels).reset_index()
    top_genes = [
        ", ".join(symbols[metagenes.weights[name].nlargest(_GENES_PER_METAGENE).index]) for name in dominant["metagene"]
    ]
    rank_origin = "was specified by the user" if metagenes.rank_was_given else "is the elbow of the error curve"
    return [
        Section(
            "Metagenes",
            "Metagenes are groups of co-varying differential genes, learned from the five sets along the path and "
            f"numbered from its start to its end. Their number (the rank) {rank_origin}. A set's dominant metagene has "
            "the highest mean activation in that set; if the runner-up is close, another seed or rank may swap them. "
            "Likeness to end is more stable: it is the correlation between all of a set's mean activations and those "
            "at the end of the path.",
            dominant.assign(highest_weights=top_genes),
            {"ranks": partial(figures.plot_rank_and_activations, metagenes)},
        ),
        Section(
            "Metagenes in each tumor",
            "Sets outside the path were not used to learn the metagenes. They are fitted to the fixed metagenes.",
            figures={"metagenes": partial(figures.plot_activation_heatmaps, metagenes, set_labels)},
        ),
    ]


def _build_term_sections(result: TransitionAnalysis, metagenes: Metagenes) -> list[Section]:
    if result.terms is None:
        return [Section("Terms", NO_ANNOTATION_MESSAGE)]
    endpoint_metagene, endpoint_label = get_endpoint_metagene(metagenes), get_set_labels(result)[PATH_SETS[-1]]
    enriched_terms = result.terms[result.terms["enriched"]]
    endpoint_terms = enriched_terms[enriched_terms.index == endpoint_metagene]
    other_terms = enriched_terms[enriched_terms.index != endpoint_metagene]
    sections = [
        Section(
            f"Terms of {endpoint_metagene}",
            f"{len(endpoint_terms):,} terms have high weights in the dominant metagene of the {endpoint_label} set. "
            "Correlation between genes makes these p-values too small as well, so significant terms are ranked by the "
            "lower confidence bound of their Kolmogorov-Smirnov distance, D. The fold changes are means over a term's "
            "differential genes. terms.tsv lists all tested terms.",
        )
    ]
    for collection, terms in endpoint_terms.groupby("collection", sort=False):
        table = _format_term_table(terms.head(_MAX_LISTED_TERMS))
        sections.append(Section(f"{endpoint_metagene}: {collection}", table=table))
    if len(other_terms):
        top_terms = other_terms.groupby(["metagene", "collection"], sort=False).head(_MAX_TERMS_PER_OTHER_METAGENE)
        table = _format_term_table(top_terms).reset_index()
        sections.append(Section("Terms of the other dominant metagenes", table=table))
    return sections


def _format_term_table(terms: pd.DataFrame) -> pd.DataFrame:
    table = terms.filter(_TERM_HEADERS).rename(columns=_TERM_HEADERS)
    return table.assign(highest_weights=terms["leading_genes"], term=terms["term"])
