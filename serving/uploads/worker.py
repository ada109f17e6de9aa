"""The process that reads uploads. For each JSON line with a job on stdin, it writes an error or null to stdout."""

import os
import queue
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
from anndata import AnnData
from scipy import sparse
from starlette.exceptions import HTTPException

from oncolatent.data.genes.matching import get_identifier_columns
from oncolatent.data.io.compression import open_decompressed
from oncolatent.data.io.containers.stores import is_zarr_store
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.read import read
from oncolatent.data.io.write import write_h5ad
from oncolatent.data.matrix_checks import MISSING_VALUES_KEY, can_have_missing_values
from oncolatent.data.samples.metadata import get_label_column
from oncolatent.errors import InputError
from oncolatent.models.ufdn.unaligned_predictions import drop_unaligned_predictions
from oncolatent.serving.settings import MIB, Limits
from oncolatent.serving.uploads.multipart import DATA_PART, GENE_TABLE_PART, LABELS_PART, PART_NAMES, TX2GENE_PART
from oncolatent.serving.uploads.reader import RESULT_FILE_NAME
from oncolatent.settings import get_variable_name

# Compressed files may decompress to this multiple of the body limit.
_MAX_DECOMPRESSION_FACTOR = 4


def _convert_upload(directory: Path, options: dict[str, Any], limits: Limits) -> None:
    """Read the files that `save_form_files` wrote to `directory`, and write them there as one h5ad file."""
    paths = {part: sorted(path for path in (directory / part).rglob("*") if path.is_file()) for part in PART_NAMES}
    all_paths = [path for part_paths in paths.values() for path in part_paths]
    _check_decompressed_size(all_paths, _MAX_DECOMPRESSION_FACTOR * limits.max_body_bytes)
    # These parts have the names of the corresponding parameters of `read`.
    tables: dict[str, Any] = {}
    for part in (LABELS_PART, TX2GENE_PART, GENE_TABLE_PART):
        if len(paths[part]) > 1:
            raise InputError(f"The part {part!r} has {len(paths[part])} files. Send one.")
        tables[part] = next(iter(paths[part]), None)
    data = read(_find_data_path(directory / DATA_PART), **options, **tables)
    limits.check_shape(data.n_obs, data.n_vars, data.X.nnz if sparse.issparse(data.X) else None)
    # Only the annotations that the models use are returned to the service.
    alignment_columns = data.obs.columns.difference(drop_unaligned_predictions(data.obs).columns, sort=False)
    obs = data.obs[alignment_columns].assign(cohort=get_label_column(data.obs, "cohort"))
    var = pd.DataFrame(get_identifier_columns(data.var), index=data.var_names)
    if "length" in data.var:
        var["length"] = pd.to_numeric(data.var["length"], errors="coerce").to_numpy(float, na_value=float("nan"))
    uns = {"units": data.uns["units"], MISSING_VALUES_KEY: can_have_missing_values(data)}
    write_h5ad(AnnData(data.X, obs=obs, var=var, uns=uns), directory / RESULT_FILE_NAME)


def _find_data_path(path: Path) -> Path:
    """Return the only file or zarr store under the directory `path`, or else `path`."""
    entry = path
    while entry.is_dir() and len(entries := list(entry.iterdir())) == 1:
        entry = entries[0]
    return entry if entry.is_file() or is_zarr_store(entry) else path


def _check_decompressed_size(paths: list[Path], max_bytes: int) -> None:
    total_bytes = 0
    for path in paths:
        # `read` has the more specific message for a corrupt file.
        with suppress(InputError), wrap_read_errors(path), open_decompressed(path) as stream:
            while total_bytes <= max_bytes and (chunk := stream.read(MIB)):
                total_bytes += len(chunk)
    if total_bytes > max_bytes:
        raise HTTPException(
            413,
            f"The decompressed files exceed the limit of {max_bytes // MIB:,} MiB. Split them into smaller requests.",
        )


def _run_job(directory: Path, options: dict[str, Any], limits: Limits) -> dict[str, object] | None:
    """Convert an upload, and return its error or None."""
    try:
        _convert_upload(directory, options, limits)
    except HTTPException as error:
        return {"status_code": error.status_code, "message": error.detail}
    except InputError as error:
        return {"status_code": 422, "message": _format_client_message(error, directory)}
    # A library failed on the file in a way that `read` does not handle.
    except Exception as error:
        return {"status_code": 422, "message": f"Cannot read the files ({type(error).__name__}). They may be corrupt."}
    return None


def _format_client_message(error: InputError, directory: Path) -> str:
    """Remove the server's paths from a message, and name the variable that sets the service's limit."""
    message = str(error).encode(errors="replace").decode()
    for part in PART_NAMES:
        message = message.replace(f"{directory / part}/", "").replace(str(directory / part), "The upload")
    return message.replace(get_variable_name("max_read_values"), get_variable_name("max_request_values"))


def _receive_jobs(jobs: queue.Queue[bytes]) -> None:
    """Forward the lines of stdin to `jobs`. It closes when the service exits, which also ends a running job."""
    for line in sys.stdin.buffer:
        jobs.put(line)
    os._exit(0)


def main() -> None:
    jobs = queue.Queue[bytes]()
    threading.Thread(target=_receive_jobs, args=[jobs], daemon=True).start()
    while job := orjson.loads(jobs.get()):
        # Archives are extracted inside the upload's directory, so that they are removed with it.
        tempfile.tempdir = job["directory"]
        error = _run_job(Path(job["directory"]), job["options"], Limits(**job["limits"]))
        sys.stdout.buffer.write(orjson.dumps(error) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
