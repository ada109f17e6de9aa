"""Merging of the tables in a directory, so that no sample is lost and none is counted twice."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import compute_value_range, get_dense_rows, select_samples
from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.io.summary import add_ignored_note, add_note
from oncolatent.data.io.tables.file_names import derive_sample_name, get_file_stem
from oncolatent.data.units import MAX_LOG2_VALUE, has_integer_values
from oncolatent.errors import InputError, format_names

# Names that restart in every plate or library: wells, numbers and cell barcodes.
_LOCAL_NAME_PATTERN = re.compile(r"[A-P]\d\d?|(cell[\W_]?)?\d+|[ACGT]{8,}(\W\d+)?", re.IGNORECASE)
_BATCH_FILE_PATTERN = re.compile(r"GSM\d|plate|batch|pool|chip|patient|donor", re.IGNORECASE)
_COPY_SUFFIX_PATTERN = re.compile(r"[ _-]+(copy( \d+)?|\(\d+\))$", re.IGNORECASE)


@dataclass
class _Table:
    """The samples of one file."""

    path: Path
    obs: pd.DataFrame
    digests: list[bytes]
    """A hash of each sample's values."""


def merge_tables(tables: Iterable[tuple[Path, AnnData]], directory: Path) -> AnnData:
    """Stack the samples of `tables`, the contents of files under `directory`, in the gene order of the first."""
    entries: list[_Table] = []
    # A bytearray grows in place, whereas concatenating the tables would hold the matrix twice.
    value_bytes, sample_count = bytearray(), 0
    for path, data in tables:
        if not entries:
            first = select_samples(data, np.arange(1))
            weighted_length_sums, weight_sums = np.zeros(first.n_vars), np.zeros(first.n_vars)
        else:
            data = _align_genes(data, path, first, entries[0].path)
        sample_count += data.n_obs
        check_matrix_size(sample_count, first.n_vars)
        values = np.ascontiguousarray(get_dense_rows(data, slice(None)))
        value_bytes += values.tobytes()
        entries.append(_Table(path, data.obs.assign(file=path.name), [hashlib.sha256(row).digest() for row in values]))
        if "length" in data.var:
            # Weight by expression, because a length estimate is most precise where the gene has the most reads.
            lengths = data.var["length"].to_numpy()
            weights = np.where(lengths > 0, np.abs(np.nansum(values, axis=0)) + 1e-6, 0)
            weighted_length_sums += weights * np.nan_to_num(lengths)
            weight_sums += weights

    var = first.var.copy()
    if weight_sums.any():
        var["length"] = weighted_length_sums / np.where(weight_sums > 0, weight_sums, np.nan)
    names, is_kept = _assign_sample_names(entries, directory)
    obs = pd.concat([entry.obs for entry in entries]).fillna("").set_axis(pd.Index(names, dtype=object))
    matrix = np.frombuffer(value_bytes, np.float32).reshape(sample_count, first.n_vars)
    return AnnData(matrix if is_kept.all() else matrix[is_kept], obs=obs[is_kept], var=var, uns=dict(first.uns))


def _align_genes(data: AnnData, path: Path, reference: AnnData, reference_path: Path) -> AnnData:
    """Return `data` in the gene order of `reference`, or raise InputError if the two are incompatible."""
    remedy = "Exclude one with --ignore (ignore=)."
    units = {data.uns.get("units"), reference.uns.get("units")}
    # Integers are counts, whether or not the file states so.
    if len(units) > 1 and not (
        units == {None, "counts"}
        and all("units" in table.uns or has_integer_values(table) for table in (data, reference))
    ):
        raise InputError(f"{path.name} and {reference_path.name} have different units. {remedy}")
    is_log, is_reference_log = _is_log_scale(data), _is_log_scale(reference)
    if (
        units == {None}
        and is_log != is_reference_log
        and compute_value_range(reference if is_log else data)[1] > MAX_LOG2_VALUE
    ):
        raise InputError(f"Only one of {path.name} and {reference_path.name} has logarithmic values. {remedy}")
    genes, reference_genes = data.var_names, reference.var_names
    if genes.equals(reference_genes):
        return data
    if len(genes) == len(reference_genes) and genes.is_unique and set(genes) == set(reference_genes):
        return data[:, reference_genes]
    raise InputError(
        f"{path.name} ({len(genes):,} genes) and {reference_path.name} ({len(reference_genes):,}) list different "
        f"genes. One is truncated, or they were quantified with different annotations. {remedy}"
    )


def _is_log_scale(data: AnnData) -> bool:
    return compute_value_range(data)[1] <= MAX_LOG2_VALUE and not has_integer_values(data)


def _assign_sample_names(entries: list[_Table], directory: Path) -> tuple[list[str], np.ndarray]:
    """Return a name for every sample of `entries`, and a mask that excludes the copies of a sample."""
    owners = [entry for entry in entries for _ in entry.digests]
    digests = [digest for entry in entries for digest in entry.digests]
    names = [name for entry in entries for name in entry.obs.index]
    # A header that several single-sample files share, such as "value", names none of them.
    name_counts = Counter(name for name, owner in zip(names, owners, strict=True) if len(owner.digests) == 1)
    is_directory_per_sample = len({entry.path.name for entry in entries}) == 1
    for index, owner in enumerate(owners):
        if len(owner.digests) == 1 and name_counts[names[index]] > 1:
            relative_directory = "_".join(owner.path.parent.relative_to(directory).parts)
            names[index] = (is_directory_per_sample and relative_directory) or derive_sample_name(owner.path)

    first_indices: dict[tuple[str, bytes], int] = {}
    for index in sorted(range(len(names)), key=lambda index: len(names[index])):
        first_indices.setdefault((_COPY_SUFFIX_PATTERN.sub("", names[index]), digests[index]), index)
    is_kept = np.isin(np.arange(len(names)), list(first_indices.values()))
    add_ignored_note("repeated sample", [names[index] for index in np.flatnonzero(~is_kept)])

    indices_by_name, indices_by_digest = defaultdict(list), defaultdict(list)
    for index in np.flatnonzero(is_kept).tolist():
        indices_by_name[names[index]].append(index)
        indices_by_digest[digests[index]].append(index)
    for indices in indices_by_digest.values():
        if len({owners[index].path for index in indices}) > 1:
            add_note(f"{format_names(names[index] for index in indices)} have identical values")
            break
    shared_names = {
        name: [owners[index] for index in indices] for name, indices in indices_by_name.items() if len(indices) > 1
    }
    if shared_names:
        for name, name_owners in shared_names.items():
            _check_samples_differ(name, name_owners, directory)
        add_note("prefixed the sample names with their files' names")
        prefixes = _derive_prefixes([entry.path.relative_to(directory) for entry in entries])
        prefixes_by_path = dict(zip((entry.path for entry in entries), prefixes, strict=True))
        names = [f"{prefixes_by_path[owner.path]}_{name}" for name, owner in zip(names, owners, strict=True)]
    return names, is_kept


def _check_samples_differ(name: str, owners: list[_Table], directory: Path) -> None:
    """Raise InputError unless the samples called `name` in the tables `owners` are evidently different ones."""
    paths = [owner.path.relative_to(directory).as_posix() for owner in owners]
    is_multi_sample = all(len(owner.digests) > 1 for owner in owners)
    is_numbered_series = len({re.sub(r"\d+", "0", path) for path in paths}) == 1 and not re.search(
        r"(?i)(?<![a-z])(v|version|lane|l)[\W_]?\d", paths[0]
    )
    is_batches = all(map(_BATCH_FILE_PATTERN.search, paths)) or bool(_LOCAL_NAME_PATTERN.fullmatch(name))
    stems = {(owner.path.parent, get_file_stem(owner.path)) for owner in owners}
    if not (is_multi_sample and len(stems) == len(owners) and (is_numbered_series or is_batches)):
        raise InputError(
            f"The sample {name!r} occurs more than once, with different values ({format_names(paths, 3)}). Exclude "
            "all but one file with --ignore (ignore=), or rename the samples if they are different ones."
        )


def _derive_prefixes(relative_paths: list[Path]) -> list[str]:
    """Return the stems of `relative_paths`, with their directories if the stems are not distinct."""
    stems = [get_file_stem(path) for path in relative_paths]
    if len(set(stems)) == len(stems):
        return stems
    return ["_".join([*path.parent.parts, stem]) for path, stem in zip(relative_paths, stems, strict=True)]
