"""Reader for single-cell matrices in 10x Genomics' layouts (Matrix Market or HDF5), of one or several samples."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from oncolatent.data.io.compression import COMPRESSION_SUFFIX_PATTERN, read_signature, unpack_file
from oncolatent.data.io.containers.matrix_market import (
    MATRIX_MARKET_SIGNATURE,
    find_sidecar_files,
    has_matrix_market_name,
    read_matrix_market,
)
from oncolatent.data.io.containers.stores import open_store
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.io.request import ReadRequest
from oncolatent.data.io.summary import add_ignored_note, add_note
from oncolatent.data.samples.cell_calling import DYING_CELLS, EMPTY_DROPLETS, classify_barcodes
from oncolatent.data.units import has_integer_values
from oncolatent.errors import InputError, format_names

__all__ = ["find_matrices", "find_sidecar_files", "format_exclusion_counts", "is_matrix_market", "read_samples"]

# Cell Ranger, kallisto, CellBender and STARsolo write these too, which are not matrices of gene counts.
_OTHER_OUTPUT_PATTERN = re.compile(
    r"molecule_info|probe_bc|analysis\.|abundance\.|_posterior\.|^UniqueAndMult|^(spliced|unspliced|ambiguous)\.mtx"
)
_OTHER_OUTPUT_DIRECTORIES = {"SJ", "Velocyto"}
# The parts of a path other than the sample name. Cell Ranger 2 adds a directory for the genome.
_PATH_BOILERPLATE_PATTERN = re.compile(
    r"((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces(_h5|_mex)?(/[^/]+(?=/))?)|(count_)?matrix(?=\.mtx)"
    r"|(_filtered)?\.(mtx|h5|hdf5)$|Solo\.out/"
    r"|(?<![^/])(outs|per_sample_outs|count|(DGE_|counts_)?(un)?filtered|raw|Gene|GeneFull\w*)/)"
)
_FILTERED_PATTERN = re.compile(r"(?<!un)filtered")
_GENE_FEATURE_TYPE = "Gene Expression"
_MIN_SHARED_GENE_FRACTION = 0.8
# Barcodes recur between samples, but their totals then do not correlate.
_MIN_COMPARED_BARCODES = 20
_MAX_TOTAL_CORRELATION = 0.9

# Released names: the `uns` key of the exclusion counts, and two of its keys.
_EXCLUSIONS_KEY = "set_aside"
_OTHER_FEATURES = "other_features"
_UNSHARED_GENES = "unshared_genes"
_CHOICE_REMEDY = "Pass the path of one, or exclude the other with --ignore (ignore=)."


def is_matrix_market(path: Path) -> bool:
    return has_matrix_market_name(path) or (path.is_file() and read_signature(path).startswith(MATRIX_MARKET_SIGNATURE))


def find_matrices(files: list[Path]) -> list[Path]:
    """Return the files that are count matrices, judging by their names."""
    return [
        path
        for path in files
        if re.search(r"(?i)\.(mtx|h5|hdf5)$", COMPRESSION_SUFFIX_PATTERN.sub("", path.name))
        and not _OTHER_OUTPUT_PATTERN.search(path.name)
        and path.parent.parent.name not in _OTHER_OUTPUT_DIRECTORIES
    ]


def read_samples(request: ReadRequest) -> AnnData:
    """Read one matrix per sample, drop the barcodes that are not cells, and concatenate the samples.

    `uns["set_aside"]` counts what was excluded. With several samples, the sample name is stored in `obs["sample"]`
    and prefixed to each barcode.
    """
    is_directory = request.path.is_dir()
    paths = _select_matrix_per_sample(request) if is_directory else {request.path.name: request.path}
    samples = {}
    exclusion_counts = Counter[str]()
    nonzero_count, has_counts = 0, True
    for sample_name, path in paths.items():
        if is_directory:
            with wrap_read_errors(path, str(path.relative_to(request.path))), unpack_file(path) as unpacked_path:
                data, other_feature_count = _read_sample(unpacked_path)
        else:
            data, other_feature_count = _read_sample(path)
        exclusion_counts[_OTHER_FEATURES] = max(exclusion_counts[_OTHER_FEATURES], other_feature_count)
        has_counts &= 0 in data.shape or has_integer_values(data)
        # The totals of normalized values do not show which droplets are empty.
        can_call_cells = has_counts or (request.units is not None and request.units.name == "counts")
        if can_call_cells and not request.all_barcodes and data.n_obs:
            reasons = classify_barcodes(data)
            exclusion_counts.update({name: int((reasons == name).sum()) for name in (EMPTY_DROPLETS, DYING_CELLS)})
            is_cell = reasons == ""
            if not is_cell.any():
                raise InputError(f"Every barcode of {sample_name!r} is an empty droplet or a dying cell.")
            if not is_cell.all():
                data = data[is_cell].copy()
        nonzero_count += data.X.nnz
        check_matrix_size(data.n_obs, data.n_vars, nonzero_count)
        samples[sample_name] = data

    _reject_repeated_cells(samples)
    merged = _concatenate_samples(samples) if len(samples) > 1 else data
    all_genes = set().union(*(sample.var_names for sample in samples.values()))
    exclusion_counts[_UNSHARED_GENES] = len(all_genes) - merged.n_vars
    positive_counts = dict(+exclusion_counts)
    merged.uns = {_EXCLUSIONS_KEY: positive_counts} | ({"units": "counts"} if has_counts else {})
    if positive_counts:
        add_note(f"excluded {format_exclusion_counts(positive_counts)}")
    return merged


def format_exclusion_counts(counts: Mapping[str, int]) -> str:
    """Format `uns["set_aside"]` as a phrase such as "12 empty droplets, 3 dying cells"."""
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())


def _read_sample(path: Path) -> tuple[AnnData, int]:
    """Return the gene expression features of one matrix, and the count of the other features that were dropped."""
    matrix, cells, features = read_matrix_market(path) if is_matrix_market(path) else _read_hdf5(path)
    var = pd.DataFrame(index=pd.Index(features.iloc[:, 0].to_numpy(), dtype=object))
    if features.shape[1] > 1:
        var["symbol"] = features.iloc[:, 1].to_numpy()
    if features.shape[1] > 2:
        is_gene = (features.iloc[:, 2] == _GENE_FEATURE_TYPE).to_numpy()
        # Under a header, the third column may hold something other than the feature types.
        if not is_gene.all() and (is_gene.any() or features.columns[2] == 2):
            matrix, var = matrix[:, is_gene], var[is_gene]
    label_names = [name for name in cells.columns[1:] if isinstance(name, str) and name]
    obs = cells[label_names].set_axis(pd.Index(cells.iloc[:, 0].to_numpy(), dtype=object))
    return AnnData(matrix, obs=obs, var=var), len(features) - len(var)


def _read_hdf5(path: Path) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.DataFrame]:
    with open_store(path) as file:
        groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
        if len(groups) != 1:
            raise InputError(
                f"Expected one 10x matrix in the HDF5 file, but found {len(groups)}. Convert the file to h5ad."
            )
        (group,) = groups
        feature_count, cell_count = group["shape"][:]
        check_matrix_size(feature_count, cell_count, group["data"].size)
        csr_arrays = (group["data"].astype(np.float32)[:], group["indices"][:], group["indptr"][:])
        matrix = sparse.csr_matrix(csr_arrays, shape=(cell_count, feature_count))
        matrix.check_format()
        feature_keys = (
            ("features/id", "features/name", "features/feature_type")
            if "features" in group
            else ("genes", "gene_names")
        )
        cells, features = (
            pd.DataFrame({index: group[key].asstr("utf-8")[:] for index, key in enumerate(keys)})
            for keys in (["barcodes"], feature_keys)
        )
    return matrix, cells, features


def _select_matrix_per_sample(request: ReadRequest) -> dict[str, Path]:
    """Return one matrix for each sample name. Prefer filtered to raw, then HDF5 to Matrix Market."""
    all_paths = [path.relative_to(request.path) for path in find_matrices(request.files)]
    has_per_sample_output = any("per_sample_outs" in path.parts for path in all_paths)
    candidates_by_sample = defaultdict(list)
    for path in all_paths:
        is_ignored = any(fnmatchcase(part, name) for part in (path.as_posix(), *path.parts) for name in request.ignore)
        # The raw matrix of a multiplexed run duplicates the cells of all its samples.
        if is_ignored or (has_per_sample_output and "per_sample_outs" not in path.parts and "multi" in path.parts):
            continue
        name_parts = _PATH_BOILERPLATE_PATTERN.sub("/", COMPRESSION_SUFFIX_PATTERN.sub("", path.as_posix())).split("/")
        distinct_parts = dict.fromkeys(filter(None, (part.strip("_.- ") for part in name_parts)))
        sample_name = "_".join(distinct_parts) or request.path.resolve().name
        rank = (not _FILTERED_PATTERN.search(path.as_posix()), has_matrix_market_name(path))
        candidates_by_sample[sample_name].append((rank, path))
    if not candidates_by_sample:
        raise InputError("--ignore (ignore=) excludes every matrix in the directory.")

    selected = {}
    for sample_name, candidates in sorted(candidates_by_sample.items()):
        best_rank = min(rank for rank, _ in candidates)
        best_paths = sorted(path for rank, path in candidates if rank == best_rank)
        if len(best_paths) > 1:
            raise InputError(f"{sample_name!r} has several matrices ({format_names(best_paths)}). {_CHOICE_REMEDY}")
        selected[sample_name] = best_paths[0]
    add_ignored_note("file", [path for path in all_paths if path not in selected.values()])
    return {sample_name: request.path / path for sample_name, path in selected.items()}


def _reject_repeated_cells(samples: dict[str, AnnData]) -> None:
    """Raise InputError if two of `samples` count the same cells, as a matrix and its corrected copy do."""
    log_totals = {
        name: pd.Series(np.log1p(np.abs(data.X.sum(1).A1)), data.obs_names)[~data.obs_names.duplicated()]
        for name, data in samples.items()
        if len(samples) > 1
    }
    for (first_name, first), (second_name, second) in combinations(log_totals.items(), 2):
        shared = first.index.intersection(second.index)
        if (
            len(shared) >= max(_MIN_COMPARED_BARCODES, min(len(first), len(second)) / 2)
            and first[shared].corr(second[shared]) > _MAX_TOTAL_CORRELATION
        ):
            raise InputError(
                f"{first_name!r} and {second_name!r} count the same cells: {len(shared):,} barcodes have "
                f"proportional totals in both. {_CHOICE_REMEDY}"
            )


def _concatenate_samples(samples: dict[str, AnnData]) -> AnnData:
    """Concatenate `samples` on their shared genes, after prefixing their barcodes with the sample names in place."""
    first_genes = next(iter(samples.values())).var_names
    shared_count = np.logical_and.reduce([first_genes.isin(data.var_names) for data in samples.values()]).sum()
    for sample_name, data in samples.items():
        if shared_count < _MIN_SHARED_GENE_FRACTION * data.n_vars:
            raise InputError(
                f"Only {shared_count:,} of the {data.n_vars:,} genes of {sample_name!r} are in every sample (minimum "
                f"{_MIN_SHARED_GENE_FRACTION:.0%}), so the samples were counted against different references. "
                "Count them against one reference, or read them separately."
            )
        if not data.var_names.is_unique and not data.var_names.equals(first_genes):
            raise InputError(
                f"Cannot align the genes of {sample_name!r}: it has duplicate gene names, and its gene list differs "
                "from that of the first sample. Read it separately."
            )
        data.obs_names = [f"{sample_name}_{barcode}" for barcode in data.obs_names]
    return anndata.concat(samples, label="sample", merge="first")
