"""The arguments of `read`, as the reader of each format receives them."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

from oncolatent.data.io.compression import read_signature
from oncolatent.data.units import Units

PathArgument = str | PathLike[str]


@dataclass(frozen=True)
class ReadRequest:
    """A file or directory to read, and the caller's options."""

    path: Path
    """An archive has been extracted, and a compressed binary file decompressed. A text file may be compressed."""
    files: list[Path]
    """The files under `path` if it is a directory, otherwise empty."""
    units: Units | None = None
    """The units that the caller declared."""
    tx2gene: PathArgument | None = None
    all_barcodes: bool = False
    layer: str | None = None
    genes_in: str | None = None
    """The axis of a table that the caller declared to be the genes: "rows" or "columns"."""
    ignore: tuple[str, ...] = ()
    """Names or glob patterns of the rows, columns, worksheets and files that are not data."""
    original_path: Path | None = None
    """The path that the caller gave, before extraction or decompression."""

    @cached_property
    def signature(self) -> bytes:
        """The leading decompressed bytes of the file, or none for a directory."""
        return b"" if self.path.is_dir() else read_signature(self.path)
