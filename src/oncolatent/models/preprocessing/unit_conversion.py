"""Conversion between counts and TPM, for which a model needs gene lengths from one of four sources."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from os import PathLike

import numpy as np

from oncolatent.data.genes.lengths import describe_invalid_lengths, match_gene_lengths, read_gene_lengths
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.errors import InputError
from oncolatent.models.preprocessing.gene_alignment import AlignedInput
from oncolatent.models.preprocessing.imputer import Imputer
from oncolatent.models.preprocessing.length_bias import LengthBiasEstimator
from oncolatent.models.training.config import TrainingConfig

GENE_LENGTHS_KEY = "gene_lengths"
"""The key of the stored gene lengths, in kilobases. NaN marks an unknown length."""
BASES_PER_KILOBASE = 1_000

_CONVERTIBLE_FAMILIES = {"counts", "tpm"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GeneLengthSources:
    """The lengths of a model's genes, in kilobases."""

    preferred: np.ndarray | None
    """From a file that the user gave, or else from the model."""
    load_fallback: Callable[[], np.ndarray | None] = lambda: None
    """Returns the lengths for an input without any of its own."""

    def with_file(self, path: str | PathLike[str], genes: GeneIndex, is_fallback: bool) -> "GeneLengthSources":
        """Add a gene table or GTF file. A fallback is read on first use, and ignored if it is unusable."""

        def load_lengths() -> np.ndarray:
            lengths = match_gene_lengths(genes, read_gene_lengths(path))
            if reason := describe_invalid_lengths(lengths):
                raise InputError(f"{path}: cannot use these lengths for the model's genes, because {reason}.")
            return lengths / BASES_PER_KILOBASE

        @cache
        def load_fallback() -> np.ndarray | None:
            try:
                return load_lengths()
            except InputError as error:
                logger.info("Ignoring the workspace's gene lengths. %s", error)
                return None

        if is_fallback:
            return GeneLengthSources(self.preferred, load_fallback)
        return GeneLengthSources(load_lengths(), self.load_fallback)

    def select_lengths(self, aligned: AlignedInput, is_bulk: bool) -> np.ndarray | None:
        """Return the preferred lengths, else those of the input, else the fallback."""
        # Counts of UMIs do not depend on gene length, so cells are converted only with lengths that were asked for.
        if self.preferred is not None or not is_bulk:
            return self.preferred
        if aligned.gene_lengths is not None and not _describe_invalid_input_lengths(aligned):
            return aligned.gene_lengths / BASES_PER_KILOBASE
        return self.load_fallback()


@dataclass(frozen=True)
class UnitConversion:
    """The conversion of one input's samples to a model's units."""

    factors: np.ndarray
    """For each gene, from the other family of units to the model's."""
    is_declared: bool
    """Whether the input's declared units need the conversion."""
    estimator: LengthBiasEstimator | None
    is_counts_model: bool
    config: TrainingConfig

    def convert(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert `linear` (samples × genes) in place.

        Returns masks of the samples that are in undeclared units, and of those that rounding has made unusable.
        """
        needs_conversion, is_rounded = self._detect_other_units(linear), np.zeros(len(linear), dtype=bool)
        if self.estimator and self.is_counts_model and (self.config.rejects_rounded_tpm or not self.is_declared):
            for row in np.flatnonzero(needs_conversion).tolist():
                is_rounded[row] = self._is_coarsely_rounded(linear[row])
        if needs_conversion.any():
            # Zero is zero in all units, so a gene of unknown length is missing only where it is expressed.
            np.multiply(linear, self.factors, out=linear, where=(linear != 0) & needs_conversion[:, None])
        return needs_conversion != self.is_declared, is_rounded

    def _is_coarsely_rounded(self, profile: np.ndarray) -> bool:
        """Return whether `profile` is integer TPM with many small values. Half a TPM stands for tens of reads."""
        config, measured = self.config, profile[~np.isnan(profile)]
        is_coarse = np.count_nonzero(measured >= config.rounded_tpm_min_value) < config.min_coverage * len(measured)
        is_tpm_scale = measured.sum() <= config.length_bias_max_tpm_total
        return bool(is_coarse and is_tpm_scale and (measured == measured.round()).all())

    def _detect_other_units(self, linear: np.ndarray) -> np.ndarray:
        """Return a mask of the samples that are not in the model's units. A close call follows the declaration."""
        config = self.config
        if self.estimator is None:
            return np.full(len(linear), self.is_declared)
        slopes, margin = self.estimator.estimate_slopes(linear), self.estimator.standard_error
        if self.is_counts_model:
            has_count_total = np.sum(linear, axis=1, where=linear > 0) > config.length_bias_max_tpm_total
            evidence, boundaries = -slopes, np.where(has_count_total, *config.length_bias_boundaries[::-1])
        else:
            # Two quantifiers' TPM can differ by half of the slope, because they define a gene's length differently.
            evidence, boundaries, margin = slopes, np.array(0.5), margin + config.length_bias_tpm_model_margin
        return np.asarray(evidence > (boundaries - margin if self.is_declared else boundaries + margin))


class UnitConverter:
    """Plans the conversion of each input to the units `model_units`."""

    def __init__(self, model_units: str, imputer: Imputer, config: TrainingConfig, is_bulk: bool) -> None:
        self._model_units, self._imputer, self._config = model_units, imputer, config
        self._is_bulk = is_bulk
        # A service receives the same few gene lists repeatedly.
        self._fit_estimator_cached = lru_cache(maxsize=8)(self._fit_estimator)

    def plan_conversion(self, aligned: AlignedInput, sources: GeneLengthSources) -> UnitConversion | None:
        """Return the conversion, or None if no sample can need one. Raise InputError if it is impossible."""
        units, model_units = aligned.units, self._model_units
        is_declared = units.family != model_units
        is_convertible = {units.family, model_units} <= _CONVERTIBLE_FAMILIES
        kilobases = sources.select_lengths(aligned, self._is_bulk) if is_convertible else None
        if kilobases is None:
            if is_declared:
                raise InputError(self._describe_impossible_conversion(aligned, is_convertible))
            return None
        estimator = None
        if self._is_bulk:
            matched_lengths = np.where(aligned.match.column_indices >= 0, kilobases, np.nan)
            estimator = self._fit_estimator_cached(matched_lengths.astype(np.float32).tobytes())
        is_counts_model = model_units == "counts"
        factors = kilobases if is_counts_model else 1 / kilobases
        return UnitConversion(factors, is_declared, estimator, is_counts_model, self._config)

    def _fit_estimator(self, kilobase_bytes: bytes) -> LengthBiasEstimator | None:
        return LengthBiasEstimator.fit(self._imputer, np.frombuffer(kilobase_bytes, np.float32), self._config)

    def _describe_impossible_conversion(self, aligned: AlignedInput, is_convertible: bool) -> str:
        mismatch = f"The data is in {aligned.units.name!r}, but the model was trained on {self._model_units!r}"
        warning = "Declaring other units for the same values would give a wrong result."
        if aligned.units.is_intensity:
            return (
                f"{mismatch}. Microarray intensities can be classified, but not embedded or interpolated: each probe "
                f"has its own affinity, so no conversion to read counts exists. {warning}"
            )
        if not is_convertible:
            return f"{mismatch}, and no conversion exists. Train a model on these units. {warning}"
        if not self._is_bulk:
            return (
                f"{mismatch} and has no gene lengths for the conversion. If the counts are of reads, not UMIs, provide "
                f"a gene table or GTF file (--gene-lengths, or model.with_gene_lengths). {warning}"
            )
        input_problem = _describe_invalid_input_lengths(aligned)
        return (
            f"{mismatch} and has no gene lengths for the conversion. "
            + (f"The data's var['length'] is unusable, because {input_problem}. " if input_problem else "")
            + "Provide a gene table or GTF file (--gene-lengths, or model.with_gene_lengths), or run "
            f"`oncolatent fetch annotation`. {warning}"
        )


def _describe_invalid_input_lengths(aligned: AlignedInput) -> str:
    lengths = aligned.gene_lengths
    return "" if lengths is None else describe_invalid_lengths(lengths[aligned.match.column_indices >= 0])
