"""Loading of a command's model and data from the values of its options."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import oncolatent

if TYPE_CHECKING:
    from anndata import AnnData

    from oncolatent.models.base import Model
    from oncolatent.models.ufdn.model import UFDN

GeneLengthsPath = Annotated[
    Path | None,
    Option(
        "--gene-lengths",
        help="A gene table or GTF file, to convert between counts and TPM or FPKM.",
        show_default="the model's, DATA's, or the workspace's",
    ),
]


def load_model(model_location: str, workspace_directory: Path | None, gene_lengths_path: Path | None = None) -> Model:
    model = oncolatent.load(model_location, workspace_directory)
    return model.with_gene_lengths(gene_lengths_path) if gene_lengths_path else model


def load_ufdn(model_location: str, workspace_directory: Path | None, gene_lengths_path: Path | None = None) -> UFDN:
    from oncolatent.models.ufdn.model import require_ufdn

    return require_ufdn(load_model(model_location, workspace_directory, gene_lengths_path))


def read_data(
    data_path: Path,
    units: str | None,
    labels_path: Path | None,
    gene_table_path: Path | None,
    tx2gene_path: Path | None,
    layer: str | None,
    gene_axis: str | None,
    ignored_names: list[str] | None,
    keep_all_barcodes: bool = False,
) -> AnnData:
    return oncolatent.read(
        data_path,
        units,
        labels_path,
        gene_table=gene_table_path,
        tx2gene=tx2gene_path,
        all_barcodes=keep_all_barcodes,
        layer=layer,
        genes_in=gene_axis,
        ignore=ignored_names or (),
    )
