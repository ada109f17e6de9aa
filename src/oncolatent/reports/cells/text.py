"""The summary and methods text of the single-cell report."""

from oncolatent.analysis.cells.analyze import MAX_TREND_CELLS, CellAnalysis
from oncolatent.analysis.cells.trajectory import BRANCHING, CHAIN
from oncolatent.data.io.tenx import format_exclusion_counts

# A larger ratio of detected genes between two clusters triggers a warning about sequencing depth.
_MAX_DETECTED_GENE_RATIO = 3


def summarize_findings(result: CellAnalysis) -> list[str]:
    """Return statements on the clusters, the trajectory and the signatures."""
    statements = [*_describe_clusters(result), *_describe_trajectory(result)]
    if result.signature_summary is not None and (correlations := result.signature_summary["embedding"].dropna()).size:
        statements.append(
            f"The signature best predicted from the embedding is {correlations.index[0]!r} "
            f"(Spearman {correlations.iloc[0]:.2f})."
        )
    return statements


def describe_analysis(result: CellAnalysis) -> str:
    """Return the analysis-specific part of the Methods paragraph."""
    if result.rule == "density":
        clustering = "the peaks of a Gaussian kernel density estimate"
    else:
        clustering = "a Gaussian mixture with tied covariance, with the number of components chosen by a penalized BIC"
    if result.clones:
        trajectory = "Clones were connected by the minimum spanning tree of their median profiles."
    else:
        trajectory = "Pseudotime is the distance from the root along a nearest-neighbor graph of the embedding."
    text = (
        f"The model embedded {len(result.cells):,} cells, which were clustered by {clustering}. {trajectory} Markers "
        "were identified by Welch's t-test, and by Spearman correlation with the embedding's first principal component "
        f"in up to {MAX_TREND_CELLS:,} cells, each at a Bonferroni-corrected p below 0.05."
    )
    if result.signature_scores is not None:
        text += " A signature's score is the mean of its genes minus the mean of expression-matched control genes."
    return text


def _describe_clusters(result: CellAnalysis) -> list[str]:
    cell_count, cluster_count = len(result.cells), len(result.clusters)
    noun = "clone" if result.clones else "cluster"
    if cluster_count == 1:
        statements = [f"{cell_count:,} cells form 1 {noun}."]
    else:
        method = "density minima" if result.rule == "density" else "a Gaussian mixture, which also splits a continuum"
        statements = [f"{cell_count:,} cells form {cluster_count} {noun}s, separated by {method}."]
    if exclusion_counts := result.data.uns.get("set_aside"):
        statements.append(f"Excluded while reading the data: {format_exclusion_counts(exclusion_counts)}.")
    if cluster_count > 1 and len(result.agreement):
        label, ari = result.agreement.index[0], result.agreement["ari"].iloc[0]
        statements.append(f"The best-matching label is {label!r}, with an adjusted Rand index of {ari:.2f}.")
    gene_counts = result.clusters.get("detected_genes")
    if gene_counts is not None and gene_counts.max() > _MAX_DETECTED_GENE_RATIO * gene_counts.min():
        statements.append(
            f"Cluster {gene_counts.idxmin()} has {gene_counts.min():,.0f} detected genes per cell and cluster "
            f"{gene_counts.idxmax()} has {gene_counts.max():,.0f}. Check whether sequencing depth separates them."
        )
    return statements


def _describe_trajectory(result: CellAnalysis) -> list[str]:
    parents = result.trajectory.parents
    if result.clones and len(parents) == 1:
        return []
    ordered_count = int(result.cells["pseudotime"].notna().sum())
    if result.clones:
        subject = "The clones"
    else:
        subject = f"The {ordered_count:,} cells of the {'root' if result.root else 'largest'} population"
    leaf_count = len(parents.keys() - set(parents.values()))
    shape_descriptions = {
        CHAIN: "form a linear trajectory",
        BRANCHING: f"form a branching trajectory with {leaf_count} endpoints",
    }
    unstructured_description = "are unstructured: no trajectory describes them, and pseudotime is barely informative"
    statements = [f"{subject} {shape_descriptions.get(result.trajectory.shape, unstructured_description)}."]
    if result.root:
        statements.append(f"Pseudotime starts at {result.root!r}.")
    elif result.clones:
        statements.append("Pseudotime starts at the clone nearest to diploid.")
    else:
        statements.append("Pseudotime starts at an arbitrary endpoint; use --root to choose the start.")
    if other_count := len(result.cells) - ordered_count:
        statements.append(f"The other {other_count:,} cells are in disconnected populations and have no pseudotime.")
    return statements
