"""Hard links between the copies of a model in a workspace: the registry's, the run's bento and its local copy."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from oncolatent.atomic_write import write_atomically
from oncolatent.models.serialization import METADATA_FILE_NAME, WEIGHTS_FILE_NAME


def find_duplicate_model_files(directories: Iterable[Path]) -> dict[Path, Path]:
    """Map each model file under `directories` to an earlier file with the same content that it is not linked to."""
    originals_by_size: dict[tuple[int, int], list[Path]] = defaultdict(list)
    duplicates = {}
    for directory in directories:
        for weights_path in sorted(directory.rglob(WEIGHTS_FILE_NAME)):
            for path in filter(Path.is_file, (weights_path, weights_path.with_name(METADATA_FILE_NAME))):
                status = path.stat()
                originals = originals_by_size[status.st_dev, status.st_size]
                if any(path.samefile(original) for original in originals):
                    continue
                if original := next((other for other in originals if filecmp.cmp(path, other, shallow=False)), None):
                    duplicates[path] = original
                else:
                    originals.append(path)
    return duplicates


def link_duplicates(duplicates: dict[Path, Path]) -> None:
    """Replace each key by a hard link to its value. This is safe because a model's files are never written in place."""
    for path, original in duplicates.items():
        # A file system without hard links keeps the copy.
        with suppress(OSError), write_atomically(path) as temporary_path:
            temporary_path.hardlink_to(original)
