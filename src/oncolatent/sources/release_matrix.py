"""Storage of a downloaded release's matrix, which the next download updates incrementally."""

from pathlib import Path

import anndata
from anndata import AnnData

from oncolatent.data.io.read import read
from oncolatent.errors import InputError


def save_matrix(matrix: AnnData, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Compressed HDF5 chunks have checksums, so disk corruption cannot propagate to the next release.
    with anndata.settings.override(allow_write_nullable_strings=True):
        matrix.write_h5ad(path, compression="gzip", compression_opts=1)


def load_matrix(path: Path) -> AnnData | None:
    """Return the matrix, or None if the file is missing or corrupt and must be downloaded again."""
    try:
        return read(path)
    except InputError:
        return None
