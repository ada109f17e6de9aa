"""Arguments and options that several commands share. Each declares its released name explicitly."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataPath = Annotated[
    Path, Argument(metavar="DATA", help="An expression file, or a directory of per-sample or 10x files.")
]
ModelLocation = Annotated[
    str, Argument(metavar="MODEL", help="A model directory, or a model URI such as models:/NAME@champion.")
]
WorkspaceDirectory = Annotated[
    Path | None, Option("--workspace", help="The directory that stores runs and models.", show_default="./workspace")
]

Units = Annotated[
    str | None,
    Option(
        "--units",
        help="counts, tpm, fpkm (each also as log2-…), ln-counts, ln-tpm, log2-intensity, relative or copy-number. "
        "Inferred if possible.",
    ),
]
Layer = Annotated[
    str | None,
    Option("--layer", help="The matrix of an AnnData to read: X, raw, or a layer.", show_default="the counts"),
]
GeneAxis = Annotated[
    str | None,
    Option("--genes-in", help="Whether a table has its genes in 'rows' or 'columns'.", show_default="inferred"),
]
IgnoredNames = Annotated[
    list[str] | None,
    Option("--ignore", help="A row, column, worksheet or file to skip, by name or glob. Repeat to add more."),
]
LabelsPath = Annotated[
    Path | None, Option("--labels", help="A table of samples and their cohorts, or a GDC sample sheet.")
]
GeneTablePath = Annotated[
    Path | None, Option("--gene-table", help="An HGNC or NCBI gene table, for other identifiers and previous symbols.")
]
Tx2GenePath = Annotated[
    Path | None, Option("--tx2gene", help="A transcript-to-gene table, for salmon and kallisto output.")
]
CovariatesPath = Annotated[
    Path | None,
    Option("--covariates", help="A table of per-sample covariates, such as purity, to predict from the embedding."),
]
AlignmentCohort = Annotated[
    str | None, Option("--align-to", help="Subtract the dataset's offset, estimated from its tumors of this cohort.")
]
SubsetConditions = Annotated[
    list[str] | None,
    Option(
        "--subset",
        help="Keep the cells that satisfy LABEL=A,B or LABEL!=A,B, or whose LABEL is true. Repeat to add conditions.",
    ),
]
KeepAllBarcodes = Annotated[
    bool, Option("--all-barcodes", help="Keep the empty droplets and dying cells of a 10x matrix.")
]

Preset = Annotated[str, Option("--preset", help="'default', or 'paper' for the published training configuration.")]
Seed = Annotated[int, Option("--seed", help="The random seed. The same seed gives the same model on the same machine.")]
StepCount = Annotated[int | None, Option("--steps", help="The number of training steps. Overrides the preset.")]
BatchColumn = Annotated[
    str | None, Option("--batch", help="The label whose batch effect the VAE removes, such as the tumor or plate.")
]

MirrorUrl = Annotated[str, Option("--mirror", metavar="URL", help="A base URL that replaces the source's default.")]
GdcCohorts = Annotated[
    str, Option("--cohorts", metavar="BRCA,LUAD", help="The GDC cohorts to download.", show_default="all 33")
]
ForceTraining = Annotated[bool, Option("--force", help="Train even if the source files are unchanged.")]
Port = Annotated[int, Option("--port", min=0, max=65535, help="The port to listen on. 0 selects a free port.")]
