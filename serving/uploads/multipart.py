"""Saving the files of a multipart form.

This runs on a worker thread. FastAPI would parse the form on the event loop, where it would delay other requests.
"""

import os
import shutil
from pathlib import Path, PurePosixPath

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File
from starlette.exceptions import HTTPException

from oncolatent.errors import InputError, format_names
from oncolatent.serving.settings import MIB

PART_NAMES = DATA_PART, LABELS_PART, TX2GENE_PART, GENE_TABLE_PART = ("file", "labels", "tx2gene", "gene_table")

_MAX_FILES = 5_000
_MAX_PATH_DEPTH = 10
_USAGE = f"Send multipart/form-data with files as {format_names(PART_NAMES)}, and the options in the query."


def save_form_files(content_type: str, body: memoryview, output_directory: Path) -> None:
    """Write each file of the form to `output_directory/PART_NAME/FILE_NAME`."""
    file_count = 0

    def reject_field(field: Field) -> None:
        raise InputError(f"The form field {_decode_name(field.field_name)[:50]!r} is not a file. {_USAGE}")

    def save_next_file(file: File) -> None:
        nonlocal file_count
        file_count += 1
        if file_count > _MAX_FILES:
            raise InputError(f"The upload exceeds the limit of {_MAX_FILES:,} files. Split it into smaller requests.")
        _save_file(file, output_directory)

    if not content_type.lower().startswith("multipart/form-data"):
        raise HTTPException(415, _USAGE)
    try:
        # The parser buffers a large file on disk, by default in the system's temporary directory.
        config = {"UPLOAD_DIR": os.fsencode(output_directory)}
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, reject_field, save_next_file, config)
        for start in range(0, len(body), MIB):
            parser.write(bytes(body[start : start + MIB]))
        parser.finalize()
    except FormParserError:
        raise InputError(f"The form is malformed. {_USAGE}") from None
    # Without the closing boundary, the parser silently omits the last file.
    has_closing_boundary = bytes(body[-64:]).rstrip().endswith(b"--")
    if not has_closing_boundary or not (output_directory / DATA_PART).is_dir():
        raise InputError(f"The form is truncated, or has no part named {DATA_PART!r}. {_USAGE}")


def _save_file(file: File, output_directory: Path) -> None:
    part_name, file_name = _decode_name(file.field_name), _decode_name(file.file_name)
    if part_name not in PART_NAMES:
        raise InputError(f"Unknown part {part_name!r}. {_USAGE}")
    relative_path = PurePosixPath(file_name)
    leaves_directory = relative_path.is_absolute() or ".." in relative_path.parts
    if leaves_directory or not 0 < len(relative_path.parts) <= _MAX_PATH_DEPTH or "\0" in file_name:
        raise InputError(
            f"Invalid file name {file_name!r}. Use a relative path of up to {_MAX_PATH_DEPTH} parts, without '..'."
        )
    path = output_directory / part_name / relative_path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        output_file = path.open("xb")
    except OSError:
        raise InputError(f"The file name {file_name!r} is too long or duplicated. Rename the file.") from None
    with output_file:
        file.file_object.seek(0)
        shutil.copyfileobj(file.file_object, output_file)


def _decode_name(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
