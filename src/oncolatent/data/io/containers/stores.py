"""Opening of HDF5 files and zarr stores, whose arrays can declare any size, codec or location."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from oncolatent.data.io.limits import STRING_BYTES, check_expanded_size
from oncolatent.errors import InputError, format_names

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

_ZARR_GROUP_FILE_NAMES = ("zarr.json", ".zgroup")
# zarr applies any codec that an array names, and one of them loads pickles.
_ALLOWED_CODECS = {
    *("blosc", "zstd", "gzip", "zlib", "lz4", "bz2", "lzma", "crc32c", "shuffle", "delta"),
    *("bytes", "transpose", "sharding_indexed", "vlen-utf8", "vlen-bytes"),
}
_MAX_DEPTH = 32
_MAX_NODE_COUNT = 100_000

type Node = Any
"""An array or a group of h5py or zarr."""


def is_zarr_store(path: Path) -> bool:
    return any((path / name).is_file() for name in _ZARR_GROUP_FILE_NAMES)


def list_root_keys(path: Path) -> set[str]:
    """Return the top-level names of an HDF5 file, without following its links."""
    with h5py.File(path) as file:
        return set(file)


@contextmanager
def open_store(path: Path) -> Iterator[Node]:
    """Yield the root group of an HDF5 file or a zarr directory, after checking that all of it is safe to read."""
    if path.is_dir():
        import zarr

        files = [file for file in path.rglob("*") if file.is_file()]
        for file in files:
            if file.name in ("zarr.json", ".zarray"):
                _check_codecs(file)
        # Consolidated metadata could differ from the metadata that was checked.
        root = zarr.open_group(path, mode="r", use_consolidated=False)
        check_expanded_size(measure_node(root), sum(file.stat().st_size for file in files))
        yield root
    else:
        with h5py.File(path) as hdf5_file:
            _reject_external_references(hdf5_file)
            check_expanded_size(measure_node(hdf5_file), path.stat().st_size)
            yield hdf5_file


def is_array(node: Node) -> bool:
    return hasattr(node, "dtype")


def measure_node(root: Node) -> int:
    """Return the approximate bytes of memory that reading all arrays under `root` takes."""
    byte_count, node_count = 0, 0
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        node_count += 1
        # HDF5 links can form cycles.
        if depth > _MAX_DEPTH or node_count > _MAX_NODE_COUNT:
            raise InputError(f"The file exceeds the limit of {_MAX_NODE_COUNT:,} arrays or {_MAX_DEPTH} nested groups.")
        if not is_array(node):
            pending += [(node[key], depth + 1) for key in node]
        elif getattr(node, "shape", None) is not None:
            item_size = node.dtype.itemsize + STRING_BYTES * (node.dtype.kind in "OSUT")
            # A chunk is decompressed whole, even if it is larger than its array.
            byte_count += item_size * max(math.prod(node.shape), math.prod(node.chunks or ()))
    return byte_count


def _check_codecs(metadata_path: Path) -> None:
    def check_object(fields: dict[str, Any]) -> dict[str, Any]:
        for key in ("codecs", "index_codecs", "filters", "compressor"):
            entries = fields.get(key) or []
            for entry in entries if isinstance(entries, list) else [entries]:
                names = {str(entry[name]) for name in ("id", "name") if name in entry} if type(entry) is dict else {""}
                if unsupported := {name.removeprefix("numcodecs.") for name in names} - _ALLOWED_CODECS:
                    raise InputError(
                        f"The array {metadata_path.parent.name!r} has the unsupported codec "
                        f"{format_names(unsupported)}. Save the data as h5ad."
                    )
        return fields

    json.loads(metadata_path.read_bytes(), object_hook=check_object)


def _reject_external_references(file: h5py.File) -> None:
    """Raise InputError if `file` takes content from other files. For an upload, those would be the server's."""

    def get_name_if_external(name: str, link: object) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return None if isinstance(link, h5py.SoftLink) else name
        item = file[name]
        return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None

    try:
        external_name = file.visititems_links(get_name_if_external)
    except (RuntimeError, SystemError) as error:
        raise OSError(error) from error
    if external_name:
        raise InputError(f"{external_name!r} refers to another file. Save a copy with all of its data.")
