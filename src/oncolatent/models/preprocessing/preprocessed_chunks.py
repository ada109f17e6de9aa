"""The lazily preprocessed form of an input matrix, with the reason for each sample that cannot be used."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncolatent.errors import InputError, format_names
from oncolatent.models.preprocessing.gene_alignment import AlignedInput, LazyChunk
from oncolatent.progress import track_progress

type Chunks = Iterator[tuple[slice, np.ndarray]]
"""Consecutive row slices of a matrix, each with its values."""

type ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map` or `Executor.map`: it may run the calls concurrently, and yields their results in order."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SampleDiagnostics:
    """What preprocessing found in each sample."""

    coverage: np.ndarray
    unusable_reasons: np.ndarray
    has_undeclared_units: np.ndarray


class PreprocessedChunks:
    """A matrix that is preprocessed chunk by chunk, each time that it is iterated.

    The row of an unusable sample is NaN. The properties require one complete iteration.
    """

    def __init__(
        self,
        aligned: AlignedInput,
        preprocess_chunk: Callable[[slice, np.ndarray], tuple[np.ndarray, SampleDiagnostics]],
        parallel_map: ParallelMap,
        description: str,
        is_imputed: bool = True,
    ) -> None:
        """`is_imputed` is whether `preprocess_chunk` imputes missing genes, which is then reported in the log."""
        self._is_imputed = is_imputed
        self.sample_names = aligned.sample_names
        self._aligned = aligned
        self._preprocess_chunk = preprocess_chunk
        self._parallel_map = parallel_map
        self._description = description
        self._diagnostics: SampleDiagnostics | None = None

    def __iter__(self) -> Chunks:
        return self.map_chunks(lambda rows, values: (rows, values))

    @property
    def coverage(self) -> np.ndarray:
        """The fraction of the model's genes that was measured in each sample."""
        return self._get_diagnostics().coverage

    @property
    def unusable_reasons(self) -> np.ndarray:
        """A sentence for each unusable sample, and "" for the others."""
        return self._get_diagnostics().unusable_reasons

    @property
    def is_usable(self) -> np.ndarray:
        return np.asarray(self.unusable_reasons == "")

    @property
    def has_undeclared_units(self) -> np.ndarray:
        """A mask of the samples that were treated as TPM although declared as counts, or the reverse."""
        return self._get_diagnostics().has_undeclared_units

    def map_chunks[Result](self, function: Callable[[slice, np.ndarray], Result]) -> Iterator[Result]:
        """Yield `function(rows, values)` for each chunk, in order. The calls may run on several threads."""

        def process_chunk(chunk: LazyChunk) -> tuple[slice, SampleDiagnostics, Result]:
            rows, load_values = chunk
            values, chunk_diagnostics = self._preprocess_chunk(rows, load_values())
            if invalid_reasons := self._aligned.invalid_reasons:
                reasons = chunk_diagnostics.unusable_reasons
                reasons[:] = [invalid_reasons.get(row, reason) for row, reason in enumerate(reasons, rows.start)]
            return rows, chunk_diagnostics, function(rows, values)

        sample_count = len(self.sample_names)
        diagnostics = SampleDiagnostics(*(np.empty(sample_count, dtype) for dtype in (float, object, bool)))
        with track_progress(self._description) as on_progress:
            for rows, chunk_diagnostics, result in self._parallel_map(process_chunk, self._aligned.iter_chunks()):
                diagnostics.coverage[rows] = chunk_diagnostics.coverage
                diagnostics.unusable_reasons[rows] = chunk_diagnostics.unusable_reasons
                diagnostics.has_undeclared_units[rows] = chunk_diagnostics.has_undeclared_units
                yield result
                on_progress(rows.stop, sample_count)
        if self._diagnostics is None:
            self._diagnostics = diagnostics
            self._log_warnings()

    def to_array(self) -> np.ndarray:
        """Return the whole preprocessed matrix."""
        return concatenate_chunks(self, len(self.sample_names), len(self._aligned.match.column_indices))

    def require_usable(self) -> None:
        """Raise InputError if any sample is unusable."""
        if not self.is_usable.all():
            raise InputError(describe_unusable_samples(self.sample_names, self.unusable_reasons))

    def _get_diagnostics(self) -> SampleDiagnostics:
        if self._diagnostics is None:
            raise RuntimeError("Coverage and reasons are available only after all chunks have been iterated.")
        return self._diagnostics

    def _log_warnings(self) -> None:
        is_usable, sample_count = self.is_usable, len(self.sample_names)
        if not is_usable.all():
            logger.warning(describe_unusable_samples(self.sample_names, self.unusable_reasons))
        if self._is_imputed and (is_imputed := is_usable & (self.coverage < 1)).any():
            # Rounded down, so that an incomplete sample is never reported as 100.00%.
            min_percentage = np.floor(1e4 * self.coverage[is_imputed].min()) / 100
            message = "%d of %d samples lack some of the model's genes (lowest coverage %.2f%%); they were imputed."
            logger.warning(message, is_imputed.sum(), sample_count, min_percentage)
        if (is_overridden := is_usable & self.has_undeclared_units).any():
            units = self._aligned.units
            logger.warning(
                "%d of %d samples are declared as %r, but their values depend on gene length as %s; they were treated "
                "as such: %s.",
                is_overridden.sum(),
                sample_count,
                units.name,
                "TPM, FPKM and 3'-tag counts do" if units.family == "counts" else "counts and CPM do",
                format_names(self.sample_names[is_overridden]),
            )


def describe_unusable_samples(sample_names: np.ndarray, reasons: np.ndarray) -> str:
    """Return a message with the names of the samples whose reason is not "", and the first reason."""
    indices = np.flatnonzero(reasons != "")
    return (
        f"{len(indices):,} of {len(reasons):,} samples cannot be used: {format_names(sample_names[indices])}. "
        f"Sample {sample_names[indices[0]]!r}: {reasons[indices[0]]}"
    )


def find_usable_rows(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of a preprocessed chunk, or of an array derived from one, that are not NaN."""
    return np.asarray(~np.isnan(values[:, 0]))


def concatenate_chunks(chunks: Iterable[tuple[slice, np.ndarray]], sample_count: int, gene_count: int) -> np.ndarray:
    """Copy `(rows, values)` chunks into one float32 matrix, holding one chunk at a time."""
    matrix = np.empty((sample_count, gene_count), dtype=np.float32)
    for rows, values in chunks:
        matrix[rows] = values
    return matrix
