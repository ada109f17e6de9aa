"""A data release: unmodified copies of one training run's input files, in a directory that DVC can version."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oncolatent.data.io import tenx
from oncolatent.data.io.containers.stores import is_zarr_store
from oncolatent.data.io.per_sample_files import list_files
from oncolatent.data.io.read import read, read_covariates
from oncolatent.data.io.write import write_result
from oncolatent.data.simulation import simulate_bulk, simulate_cells
from oncolatent.errors import InputError

ROLES = ("bulk", "cells", "labels", "gene-table", "tx2gene", "covariates", "source")
"""The subdirectories that a release can have. Each contains one file, or several that are read as one input.

`source` records the origin of a downloaded release.
"""

_METADATA_FILE_NAME = "release.json"


class ReleaseMetadata(BaseModel):
    """The content of release.json. The field names are its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    units: str | None = None
    cell_units: str | None = None
    simulated: bool = False
    # Omitted when unset, so that the digests of existing releases stay valid.
    layer: str | None = Field(default=None, exclude_if=lambda name: name is None)
    cell_layer: str | None = Field(default=None, exclude_if=lambda name: name is None)
    genes_in: str | None = Field(default=None, exclude_if=lambda axis: axis is None)
    ignore: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)


# Pipeline steps exchange only h5ad files, so the bulk matrix carries the covariates, which then follow their samples
# through validation and splitting. The covariate NAME is the obs column "covariate: NAME". The prefix distinguishes
# covariates from the matrix's own labels, and only the next two functions depend on it.
_COVARIATE_PREFIX = "covariate: "


def attach_covariates(data: AnnData, covariates: pd.DataFrame) -> None:
    """Store each column NAME of `covariates`, which is indexed by sample, as `data.obs["covariate: NAME"]`."""
    data.obs = data.obs.join(covariates.add_prefix(_COVARIATE_PREFIX))


def extract_covariates(*matrices: AnnData) -> pd.DataFrame | None:
    """Return the covariates that `attach_covariates` stored, for the samples of all `matrices`, or None."""
    table = pd.concat([data.obs.filter(regex=f"^{_COVARIATE_PREFIX}").astype(object) for data in matrices])
    return table.rename(columns=lambda name: name.removeprefix(_COVARIATE_PREFIX)) if table.shape[1] else None


def map_sources_to_roles(
    data: str, cells: str, labels: str, gene_table: str, tx2gene: str, covariates: str
) -> dict[str, str]:
    """Return the pipeline's input paths, keyed by their roles in a release."""
    return {
        "bulk": data,
        "cells": cells,
        "labels": labels,
        "gene-table": gene_table,
        "tx2gene": tx2gene,
        "covariates": covariates,
    }


def is_release(directory: Path) -> bool:
    """Return whether `directory` has the layout of a release."""
    return (directory / "bulk").is_dir()


def write_simulated_release(directory: Path) -> None:
    """Write the simulated release. It is integer text, so that its bytes are identical on every machine."""
    bulk = simulate_bulk()
    write_result(bulk, directory / "bulk" / "simulated_counts.tsv")
    write_result(bulk.obs, directory / "labels" / "simulated_cohorts.tsv")
    write_result(simulate_cells(), directory / "cells" / "simulated_cells.tsv")
    _write_metadata(directory, ReleaseMetadata(units="counts", cell_units="counts", simulated=True))


def assemble_release(
    directory: Path,
    sources: Mapping[str, str],
    units: str = "",
    cell_units: str = "",
    layer: str = "",
    cell_layer: str = "",
    genes_in: str = "",
    ignore: tuple[str, ...] = (),
) -> dict[str, AnnData]:
    """Copy `sources` (paths by role) into a release at `directory`, and return its "bulk" and "cells" matrices.

    The bulk source may itself be a release, whose roles the other sources override. If all sources are empty, the
    release is simulated.
    """
    paths = {role: Path(source) for role, source in sources.items() if source}
    if not paths:
        write_simulated_release(directory)
        return read_release(directory)
    if "bulk" not in paths:
        raise InputError("A run requires bulk data (--data). To train on cells alone, use `oncolatent train vae`.")

    metadata = ReleaseMetadata()
    if is_release(base_release := paths["bulk"]):
        metadata = _read_metadata(base_release)
        if metadata.simulated and len(paths) > 1:
            raise InputError(f"{base_release} is a simulated release, which cannot be combined with other data.")
        if "cells" in paths:
            metadata = metadata.model_copy(update={"cell_units": None, "cell_layer": None})
        paths = _find_role_paths(base_release) | {role: path for role, path in paths.items() if role != "bulk"}
    options = {
        "units": units,
        "cell_units": cell_units,
        "layer": layer,
        "cell_layer": cell_layer,
        "genes_in": genes_in,
        "ignore": ignore,
    }
    metadata = metadata.model_copy(update={name: value for name, value in options.items() if value})
    # Read before copying, so that an error message names the user's file rather than its copy.
    matrices = _read_matrices(paths, metadata)
    for relative_path, source_file in list_release_files(paths).items():
        destination = directory / relative_path
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_file, destination)
    if metadata != ReleaseMetadata():
        _write_metadata(directory, metadata)
    return matrices


def read_release(directory: Path) -> dict[str, AnnData]:
    """Return the "bulk" and "cells" matrices of the release in `directory`."""
    return _read_matrices(_find_role_paths(directory), _read_metadata(directory))


def list_release_files(paths: Mapping[str, Path]) -> dict[str, Path]:
    """Return the files of `paths` (sources by role), keyed by their relative paths in a release."""
    return {
        f"{role}/{file.relative_to(path).as_posix() if path.is_dir() else file.name}": file
        for role, path in paths.items()
        for file in _list_source_files(path)
    }


def _list_source_files(source: Path) -> list[Path]:
    if is_zarr_store(source):
        # Version 2 keeps its metadata in hidden files.
        return sorted(path for path in source.rglob("*") if path.is_file())
    if source.is_dir():
        return list_files(source)
    if not source.exists():
        raise InputError(f"{source}: no such file or directory.")
    return [source, *tenx.find_sidecar_files(source)] if tenx.is_matrix_market(source) else [source]


def _find_role_paths(directory: Path) -> dict[str, Path]:
    """Return the path to read for each role of a release: its only file, or else its subdirectory."""
    files_by_role = {role: list_files(directory / role) for role in ROLES if (directory / role).is_dir()}
    return {role: files[0] if len(files) == 1 else directory / role for role, files in files_by_role.items()}


def _read_matrices(paths: Mapping[str, Path], metadata: ReleaseMetadata) -> dict[str, AnnData]:
    gene_options: dict[str, Any] = {"gene_table": paths.get("gene-table"), "tx2gene": paths.get("tx2gene")}
    bulk = read(
        paths["bulk"],
        metadata.units,
        paths.get("labels"),
        layer=metadata.layer,
        genes_in=metadata.genes_in,
        ignore=metadata.ignore,
        **gene_options,
    )
    if "covariates" in paths:
        attach_covariates(bulk, read_covariates(paths["covariates"], bulk))
    matrices = {"bulk": bulk}
    if "cells" in paths:
        matrices["cells"] = read(paths["cells"], metadata.cell_units, layer=metadata.cell_layer)
    for data in matrices.values():
        data.uns["simulated"] = metadata.simulated or bool(data.uns.get("simulated", False))
    return matrices


def _read_metadata(directory: Path) -> ReleaseMetadata:
    path = directory / _METADATA_FILE_NAME
    try:
        return ReleaseMetadata.model_validate_json(path.read_bytes()) if path.exists() else ReleaseMetadata()
    except ValidationError as error:
        raise InputError(
            f"{path} must be JSON with only the keys {', '.join(ReleaseMetadata.model_fields)}."
        ) from error


def _write_metadata(directory: Path, metadata: ReleaseMetadata) -> None:
    (directory / _METADATA_FILE_NAME).write_bytes(metadata.model_dump_json(indent=1).encode() + b"\n")
