"""The commands `train ufdn`, `train vae` and `strip`, which write one model without MLflow, DVC or Kubeflow."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import oncolatent
from oncolatent.cli import options
from oncolatent.cli.inputs import read_data
from oncolatent.errors import InputError

if TYPE_CHECKING:
    from oncolatent.models.base import Model

app = typer.Typer(help="Train one model and save it to a directory.", no_args_is_help=True, rich_markup_mode=None)

ModelDirectory = Annotated[Path, Option("--out", help="The model directory to write.")]
Device = Annotated[str, Option("--device", help="'cpu', 'cuda', or 'auto' to use a CUDA GPU if one is available.")]
CheckpointPath = Annotated[
    Path | None, Option("--checkpoint", help="A checkpoint file, saved every minute. Training resumes from it.")
]


@app.command("ufdn")
def train_ufdn(
    data_path: options.DataPath,
    model_directory: ModelDirectory,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    step_count: options.StepCount = None,
    device: Device = "auto",
    checkpoint_path: CheckpointPath = None,
    store_samples: Annotated[
        bool,
        Option("--store-samples", help="Keep the names and coordinates of non-public training samples in the model."),
    ] = False,
) -> None:
    """Train the cross-cancer UFDN on bulk samples with cohort labels."""
    _validate_options(model_directory, preset, step_count, seed)
    samples = read_data(data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names)
    model = oncolatent.train_ufdn(
        samples, seed, preset, steps=step_count, device=device, checkpoint=checkpoint_path, store_samples=store_samples
    )
    _save_model(model, model_directory)


@app.command("vae")
def train_vae(
    data_path: options.DataPath,
    model_directory: ModelDirectory,
    batch_column: options.BatchColumn = None,
    latent_dim: Annotated[int, Option("--latent-dim", help="The number of latent dimensions.")] = 3,
    subset_conditions: options.SubsetConditions = None,
    gene_count: Annotated[
        int | None, Option("--genes", help="The number of genes to select.", show_default="from the preset")
    ] = None,
    selection_criterion: Annotated[
        str | None,
        Option("--selection", help="Rank genes by variance, mean, cv or entropy.", show_default="from the preset"),
    ] = None,
    gene_list_path: Annotated[
        Path | None, Option("--gene-list", help="Train on these genes instead: a GMT file, or one gene per line.")
    ] = None,
    gene_set_names: Annotated[
        list[str] | None, Option("--gene-set", help="Use only this set of the GMT file. Repeat for several sets.")
    ] = None,
    center_cells: Annotated[bool, Option("--relative", help="Paper preset: subtract each cell's mean.")] = False,
    layer_count: Annotated[int | None, Option("--layers", help="Paper preset: 1, 3 or 5 hidden layers.")] = None,
    output_activation: Annotated[
        str | None, Option("--output", help="Paper preset: the output activation, 'sigmoid' or 'relu'.")
    ] = None,
    noise_sd: Annotated[
        float, Option("--noise-sd", help="The standard deviation of the noise used to sample the latent.")
    ] = 1.0,
    restart_count: Annotated[
        int | None, Option("--restarts", help="Train this many times, and keep the best model.")
    ] = None,
    keep_all_barcodes: options.KeepAllBarcodes = False,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    step_count: options.StepCount = None,
    device: Device = "auto",
    checkpoint_path: CheckpointPath = None,
) -> None:
    """Train the VAE on single cells."""
    from oncolatent.data.io.gmt import read_gene_list

    _validate_options(model_directory, preset, step_count, seed)
    if gene_list_path and gene_count is not None:
        raise InputError("--genes and --gene-list are mutually exclusive. Specify only one.")
    if gene_set_names and not gene_list_path:
        raise InputError("--gene-set requires --gene-list.")
    genes = read_gene_list(gene_list_path, gene_set_names or ()) if gene_list_path else gene_count
    cells = read_data(
        data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names, keep_all_barcodes
    )
    model = oncolatent.train_vae(
        oncolatent.subset(cells, subset_conditions or ()),
        seed,
        preset,
        batch_column,
        latent_dim,
        genes=genes,
        selection=selection_criterion,
        relative=center_cells,
        layers=layer_count,
        output=output_activation,
        noise_sd=noise_sd,
        restarts=restart_count,
        steps=step_count,
        device=device,
        checkpoint=checkpoint_path,
    )
    _save_model(model, model_directory)


def strip_model(
    model_location: options.ModelLocation,
    model_directory: ModelDirectory,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Write a copy of a model without its training samples' names and coordinates."""
    _save_model(oncolatent.load(model_location, workspace_directory).strip_samples(), model_directory)


def _validate_options(model_directory: Path, preset: str, step_count: int | None, seed: int) -> None:
    """Raise InputError before reading or training, so that an unusable `--out` does not discard a trained model."""
    from oncolatent.models.serialization import check_output_directory
    from oncolatent.models.training.config import validate_training_options

    validate_training_options(preset, step_count, seed)
    check_output_directory(model_directory)


def _save_model(model: Model, model_directory: Path) -> None:
    model.save(model_directory)
    typer.echo(f"Saved {model_directory}: {str(model).strip('<>')}.", err=True)
