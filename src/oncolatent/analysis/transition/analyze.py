"""The transition analysis of the UFDN paper, with a mean-shift baseline and real target tumors for comparison."""

import logging
from dataclasses import dataclass
from numbers import Integral

import pandas as pd
from anndata import AnnData

from oncolatent.analysis.transition.differential_genes import (
    FOLD_CHANGE_COLUMNS,
    PATH_FRACTIONS,
    PATH_SETS,
    REAL_SET,
    SHIFT_SET,
    build_gene_table,
)
from oncolatent.analysis.transition.enrichment import compute_enrichment
from oncolatent.analysis.transition.gene_sets import (
    Annotation,
    AnnotationPaths,
    UnmatchedAnnotationError,
    read_annotation,
)
from oncolatent.analysis.transition.metagenes import Metagenes, find_metagenes
from oncolatent.analysis.transition.sample_selection import TumorSelection, resolve_labels, select_tumors
from oncolatent.data.genes.annotation import get_symbols
from oncolatent.errors import InputError
from oncolatent.models.ufdn.model import UFDN

MIN_TUMOR_COUNT = 3
MIN_DIFFERENTIAL_GENES = 10
MAX_RANK = 200

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TransitionAnalysis:
    """The result of `analyze_transition`."""

    source: str
    target: str
    source_tumors: TumorSelection
    target_tumors: TumorSelection
    """Real tumors of the target cohort. May be empty."""
    expression: dict[str, pd.DataFrame]
    """Samples × the model's genes, by set name."""
    genes: pd.DataFrame
    """The tested genes: differential genes first, then by decreasing absolute median change."""
    metagenes: Metagenes | None
    """None if fewer than MIN_DIFFERENTIAL_GENES genes are differential."""
    terms: pd.DataFrame | None
    """The enrichment tests of each dominant metagene. None without metagenes or annotation."""
    annotation_files: list[str]
    seed: int


def analyze_transition(
    model: UFDN,
    data: AnnData,
    source: str,
    target: str,
    *,
    reference: AnnData | None = None,
    annotation: AnnotationPaths | None = None,
    rank: int | None = None,
    held_out: bool = False,
    seed: int = 0,
) -> TransitionAnalysis:
    """Translate tumors from one cohort to another, and find the genes, metagenes and terms that change.

    Parameters
    ----------
    model
        A trained UFDN.
    data
        Samples × genes. Missing cohort and status labels are predicted by the model.
    source
        The cohort whose tumors in `data` are translated.
    target
        The cohort that they are translated to.
    reference
        Real tumors of `target` for comparison. By default, those in `data` are used, if there are any.
    annotation
        Annotation files, or directories of them: OBO with gene2go or GAF, GMT, and optionally a gene table.
    rank
        The number of metagenes, from 1 to 200. By default, the elbow of the error curve.
    held_out
        Whether to exclude the patients that the model was trained on.
    seed
        The random seed of the matrix factorization.

    Returns
    -------
    TransitionAnalysis
        The tested genes (`genes`), the metagenes (`metagenes`) and their enriched terms (`terms`).

    Raises
    ------
    InputError
        If a cohort is unknown, `rank` or `seed` is out of range, `data` has fewer than three tumors of `source`,
        `reference` has no tumor of `target`, or the annotation cannot be read.
    """
    source, target = (model.cohorts[index] for index in model.get_cohort_indices([source, target]))
    if rank is not None and not (isinstance(rank, Integral) and 1 <= rank <= MAX_RANK):
        raise InputError(f"The rank must be an integer from 1 to {MAX_RANK}, got {rank}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a non-negative integer, got {seed}.")
    labels = resolve_labels(model, data)
    source_tumors = select_tumors(model, data, labels, source, held_out)
    _check_tumor_count(source_tumors, MIN_TUMOR_COUNT, source, labels, "data")
    if reference is None:
        target_tumors = select_tumors(model, data, labels, target, held_out)
    else:
        reference_labels = resolve_labels(model, reference)
        target_tumors = select_tumors(model, reference, reference_labels, target, held_out)
        _check_tumor_count(target_tumors, 1, target, reference_labels, "reference")
    gene_annotation = _load_annotation(model, annotation)

    expression = _compute_expression_sets(model, source_tumors, target_tumors, source, target)
    genes = build_gene_table(expression, source_tumors.measured_gene_mask, target_tumors.measured_gene_mask)
    symbols = get_symbols(gene_annotation.genes)
    genes.insert(0, "symbol", symbols)
    differential_genes = genes.index[genes["differential"]]
    metagenes = terms = None
    if len(differential_genes) >= MIN_DIFFERENTIAL_GENES:
        metagenes = _factorize_expression(expression, differential_genes, rank, seed)
        if gene_annotation.collections:
            terms = _build_term_table(gene_annotation, metagenes, genes, symbols)
    return TransitionAnalysis(
        source=source,
        target=target,
        source_tumors=source_tumors,
        target_tumors=target_tumors,
        expression=expression,
        genes=genes,
        metagenes=metagenes,
        terms=terms,
        annotation_files=gene_annotation.file_names,
        seed=seed,
    )


def _check_tumor_count(
    tumors: TumorSelection, min_count: int, cohort: str, labels: pd.DataFrame, input_name: str
) -> None:
    if len(tumors) >= min_count:
        return
    cohort_sizes = labels.loc[labels["status"] != "normal", "cohort"].value_counts()
    largest_cohorts = ", ".join(f"{size:,} {name}" for name, size in cohort_sizes.head(10).items()) or "none"
    tumor_count = len(tumors) + len(tumors.unusable_reasons)
    exclusion_note = "; the model was trained on the others" if cohort_sizes.get(cohort, 0) > tumor_count else ""
    if tumors.unusable_reasons:
        sample_name, reason = next(iter(tumors.unusable_reasons.items()))
        exclusion_note += (
            f"; {len(tumors.unusable_reasons):,} are unusable, such as {sample_name!r}: {reason.rstrip('.')}"
        )
    raise InputError(
        f"The {input_name} has {len(tumors)} usable tumors of cohort {cohort!r} (minimum {min_count}){exclusion_note}. "
        f"Its largest labeled or predicted cohorts are: {largest_cohorts}. "
        "If these are wrong, provide labels (--labels, or labels=)."
    )


def _load_annotation(model: UFDN, paths: AnnotationPaths | None) -> Annotation:
    empty_annotation = Annotation([], [], model.genes)
    try:
        return read_annotation(paths, model.genes) if paths else empty_annotation
    except UnmatchedAnnotationError:
        # No annotation contains the demo's simulated genes, but its workspace may have annotation files.
        if model.metadata.simulated:
            return empty_annotation
        raise


def _compute_expression_sets(
    model: UFDN, source_tumors: TumorSelection, target_tumors: TumorSelection, source: str, target: str
) -> dict[str, pd.DataFrame]:
    """Return samples × genes for each of PATH_SETS, for REAL_SET if there are target tumors, and for SHIFT_SET."""
    # With the residual, fraction 0 is the tumor itself, so the reconstruction error does not count as a change.
    start = model.interpolate(source_tumors.data, target, source, 0.0)
    sets = {}
    for name, fraction in zip(PATH_SETS, PATH_FRACTIONS, strict=True):
        values = model.interpolate(start, target, source, fraction).X if fraction else start.X
        sets[name] = pd.DataFrame(values, start.obs_names, model.genes.names)
    if len(target_tumors):
        real = target_tumors.data
        sets[REAL_SET] = pd.DataFrame(model.preprocess(real), real.obs_names, model.genes.names)
    source_mean, target_mean = (model.transport.means[model.cohorts.index(cohort)] for cohort in (source, target))
    sets[SHIFT_SET] = (sets[PATH_SETS[0]] + (target_mean - source_mean)).clip(lower=0)
    return sets


def _factorize_expression(
    expression: dict[str, pd.DataFrame], differential_genes: pd.Index, rank: int | None, seed: int
) -> Metagenes:
    gene_count, tumor_count = len(differential_genes), len(expression[PATH_SETS[0]])
    profile_count = len(PATH_SETS) * tumor_count
    if rank and rank > (max_rank := min(gene_count, profile_count)):
        raise InputError(
            f"Rank {rank} is too high for {profile_count:,} profiles of {gene_count:,} differential genes "
            f"(maximum {max_rank}). Specify a lower rank, or omit it."
        )
    logger.info("Factorizing %s differential genes of %s tumors.", f"{gene_count:,}", f"{tumor_count:,}")
    path_sets = {name: expression[name][differential_genes] for name in PATH_SETS}
    other_sets = {name: table[differential_genes] for name, table in expression.items() if name not in PATH_SETS}
    return find_metagenes(path_sets, other_sets, rank, seed)


def _build_term_table(
    annotation: Annotation, metagenes: Metagenes, genes: pd.DataFrame, symbols: pd.Series
) -> pd.DataFrame:
    """Test the terms of every collection for each metagene that is dominant in at least one set."""
    fold_changes = genes.filter(FOLD_CHANGE_COLUMNS).reindex(symbols.index)
    tables = []
    for metagene, dominated_sets in metagenes.dominant.groupby("metagene", sort=False):
        weights = metagenes.weights[metagene].reindex(symbols.index).set_axis(symbols)
        table = pd.concat(
            [compute_enrichment(collection, weights, fold_changes) for collection in annotation.collections]
        )
        table.insert(0, "dominant_in", ", ".join(dominated_sets.index))
        tables.append(table.set_axis(pd.Index([metagene] * len(table), name="metagene")))
    return pd.concat(tables)
