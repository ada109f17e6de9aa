"""The manifest of a source: its list of files, whose digest identifies a release."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

MANIFEST_PATH = "source/manifest.json"
"""Relative to the release directory."""


class FileEntry(BaseModel):
    """One file of a manifest. The field names are keys in manifest.json and inputs of the digest."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: str
    """The MD5 checksum or, if the server provides none, the ETag or Last-Modified header."""
    size: int | None
    id: str = ""
    sample: str = ""
    cohort: str = ""


class Manifest(BaseModel):
    """The contents of manifest.json. The field names and aliases are its keys and inputs of the digest."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)

    source: str
    title: str
    """A display name with the GDC's release number. The digest excludes it, as most releases change no TCGA file."""
    files: list[FileEntry]
    user_files: list[FileEntry] = Field(default=[], validation_alias="own_files", serialization_alias="own_files")
    """The local files that a run adds to the files of the source."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude={"title"}).encode()).hexdigest()[:32]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=1, exclude_defaults=True) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Manifest:
        return cls.model_validate_json(path.read_bytes())


def read_file_entries(manifest_path: Path) -> list[FileEntry]:
    """Return the files of a saved manifest. A missing or corrupt manifest has none, which forces a new download."""
    try:
        return Manifest.load(manifest_path).files
    except FileNotFoundError, ValidationError:
        return []


def describe_local_files(named_paths: Iterable[tuple[str, Path]]) -> list[FileEntry]:
    """Return an entry with the MD5 checksum and size of each `(name, path)`."""
    entries = []
    for name, path in named_paths:
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        entries.append(FileEntry(name=name, version=md5, size=path.stat().st_size))
    return entries
