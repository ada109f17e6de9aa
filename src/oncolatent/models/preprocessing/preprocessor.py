"""Conversion of an input matrix to a model's genes, units and library size, with missing values imputed."""

import copy
from collections.abc import Callable
from os import PathLike
from typing import Self

import numpy as np

from oncolatent.data.genes.matching import GeneIndex
from oncolatent.errors import InputError, format_names
from oncolatent.models.dense import Arrays
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.gene_alignment import AlignedInput, align_genes
from oncolatent.models.preprocessing.imputer import IMPUTER_SCHEMA
from oncolatent.models.preprocessing.preprocessed_chunks import (
    ParallelMap,
    PreprocessedChunks,
    SampleDiagnostics,
)
from oncolatent.models.preprocessing.unit_conversion import GENE_LENGTHS_KEY, GeneLengthSources, UnitConverter
from oncolatent.models.preprocessing.zero_filling import ZeroFillDetector
from oncolatent.models.serialization import ModelMetadata
from oncolatent.models.training.config import TrainingConfig

OUT_OF_DISTRIBUTION_REASON = (
    "The profile resembles no training sample. Check that the gene names belong to the values, and that the sample "
    "is bulk RNA-seq."
)
_ROUNDED_TPM_REASON = (
    "The values are small integers that depend on gene length as TPM does: rounded TPM or FPKM, or a small 3'-tag or "
    "degraded library. Weakly expressed genes are lost. If the values were rounded, provide the unrounded ones."
)


class Preprocessor:
    """Applies the preprocessing of a model's training data to other data."""

    def __init__(self, metadata: ModelMetadata, arrays: Arrays, config: TrainingConfig, is_bulk: bool) -> None:
        """With `is_bulk`, each sample is tested for zero-filled genes and for undeclared units."""
        self.genes = GeneIndex(metadata.genes, metadata.gene_identifiers)
        self.imputer = IMPUTER_SCHEMA.unpack(arrays)
        self.zero_fill_detector = ZeroFillDetector(self.imputer, metadata.normalizer, config) if is_bulk else None
        self.parallel_map: ParallelMap = map
        self._metadata = metadata
        self._config = config
        self._normalizer = metadata.normalizer
        self._length_sources = GeneLengthSources(arrays.get(GENE_LENGTHS_KEY))
        self._unit_converter = UnitConverter(metadata.units, self.imputer, config, is_bulk)

    def with_parallel_map(self, parallel_map: ParallelMap) -> Self:
        """Return a shallow copy that processes chunks with `parallel_map`."""
        preprocessor = copy.copy(self)
        preprocessor.parallel_map = parallel_map
        return preprocessor

    def with_gene_lengths(self, path: str | PathLike[str], is_fallback: bool = False) -> Self:
        """Return a shallow copy that has the gene lengths of a gene table or GTF file."""
        preprocessor = copy.copy(self)
        preprocessor._length_sources = self._length_sources.with_file(path, self.genes, is_fallback)
        return preprocessor

    def preprocess(
        self,
        data: ModelInput,
        description: str,
        *,
        min_coverage: float | None = None,
        is_in_distribution: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> PreprocessedChunks:
        """Validate `data` now, and preprocess it lazily. `description` labels the progress bar.

        A sample is unusable if it is empty or has invalid values, if its coverage is below `min_coverage` (by default
        the configuration's), or if `is_in_distribution` is false for its preprocessed values.
        """
        required_coverage = self._config.min_coverage if min_coverage is None else min_coverage
        aligned = align_genes(data, self.genes)
        self.validate_gene_match(aligned, required_coverage)
        conversion = self._unit_converter.plan_conversion(aligned, self._length_sources)
        has_absent_values = aligned.can_have_missing_values or bool((aligned.match.column_indices < 0).any())

        def preprocess_chunk(rows: slice, values: np.ndarray) -> tuple[np.ndarray, SampleDiagnostics]:
            linear = aligned.units.to_linear(values)
            has_undeclared_units, is_rounded = (
                conversion.convert(linear) if conversion else np.zeros((2, len(linear)), bool)
            )
            is_converted = conversion is not None and (conversion.is_declared or bool(has_undeclared_units.any()))
            coverage, reasons = self.screen_samples(linear, has_absent_values or is_converted, required_coverage)
            reasons[is_rounded & (reasons == "")] = _ROUNDED_TPM_REASON
            is_measured = ~np.isnan(linear[(coverage < 1) & (is_in_distribution is not None)])
            normalized = self._impute_and_normalize(linear, coverage, reasons == "", aligned.sample_names[rows])
            if is_in_distribution and (is_usable := reasons == "").any():
                is_accepted = is_usable.copy()
                is_accepted[is_usable] = is_in_distribution(normalized if is_usable.all() else normalized[is_usable])
                # Imputed values always resemble the training samples, so they can hide implausible measured ones.
                for index, row in enumerate(np.flatnonzero(coverage < 1).tolist()):
                    is_accepted[row] &= self._is_correlated_with_mean(normalized[row], is_measured[index])
                is_rejected = is_usable & ~is_accepted
                normalized[is_rejected], reasons[is_rejected] = np.nan, OUT_OF_DISTRIBUTION_REASON
            return normalized, SampleDiagnostics(coverage, reasons, has_undeclared_units)

        return PreprocessedChunks(aligned, preprocess_chunk, self.parallel_map, description)

    def validate_gene_match(self, aligned: AlignedInput, min_coverage: float) -> None:
        """Raise InputError if the input is of another species, or has under `min_coverage` of the model's genes."""
        if aligned.match.is_identity:
            return
        input_species, model_species = aligned.match.species, self.genes.species
        if input_species and model_species and input_species != model_species:
            raise InputError(
                f"These look like {input_species} genes ({format_names(aligned.first_gene_names)}), and the model was "
                f"trained on {model_species} genes. Map them to their orthologs, or train a model on this species."
            )
        is_matched = aligned.match.column_indices >= 0
        if is_matched.mean() < min_coverage:
            remedy = (
                "This model was trained on simulated data, with synthetic gene names. Train a model on real data."
                if self._metadata.simulated
                else "Provide the unfiltered matrix, or train a model on the genes of this data."
            )
            raise InputError(
                f"Only {is_matched.sum():,} of the model's {len(is_matched):,} genes were matched (minimum "
                f"{min_coverage:.0%}). Missing: {format_names(self.genes.names[~is_matched], 3)}. "
                f"The data's first genes are {format_names(aligned.first_gene_names)}. {remedy}"
            )

    def _is_correlated_with_mean(self, profile: np.ndarray, gene_mask: np.ndarray) -> bool:
        values, means = profile[gene_mask], self.imputer.mean[gene_mask]
        return bool(
            values.size
            and values.std() > 0
            and np.corrcoef(values, means)[0, 1] >= self._config.min_measured_correlation
        )

    def screen_samples(
        self, linear: np.ndarray, can_have_nan: bool, min_coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's coverage and why it is unusable, or "". Sets zero-filled genes to NaN in place."""
        gene_count = linear.shape[1]
        coverage = np.ones(len(linear))
        if can_have_nan:
            coverage -= np.count_nonzero(np.isnan(linear), axis=1) / gene_count
        if detector := self.zero_fill_detector:
            is_empty = np.zeros(len(linear), dtype=bool)
            # Row by row, because `np.count_nonzero` is ten times slower along an axis.
            for row, profile in enumerate(linear):
                is_zero = profile == 0
                is_empty[row] = detector.is_empty(profile, is_zero)
                if not is_empty[row] and (filled_fraction := detector.estimate_filled_fraction(profile, is_zero)):
                    coverage[row] = max(coverage[row] - filled_fraction, 0)
                    # Real zeros cannot be distinguished from filled ones, and are imputed near zero anyway.
                    profile[is_zero] = np.nan
        else:
            is_empty = self._normalizer.find_empty_rows(linear)

        reasons = np.full(len(linear), "", dtype=object)
        for row in np.flatnonzero(is_empty | (coverage < min_coverage) | (coverage == 0)).tolist():
            if coverage[row] < min_coverage:
                reasons[row] = (
                    f"The sample has values for {np.floor(100 * coverage[row]):.0f}% of the model's genes (minimum "
                    f"{min_coverage:.0%}). The others are absent, missing or filled with zeros."
                )
            else:
                reasons[row] = (
                    f"The library is empty or too small to normalize: {np.count_nonzero(linear[row] > 0):,} of the "
                    f"model's {gene_count:,} genes are detected."
                )
        return coverage, reasons

    def _impute_and_normalize(
        self, linear: np.ndarray, coverage: np.ndarray, is_usable: np.ndarray, sample_names: np.ndarray
    ) -> np.ndarray:
        """Overwrite `linear` with its preprocessed values, and with NaN in the unusable rows."""
        is_complete, is_incomplete = is_usable & (coverage == 1), is_usable & (coverage < 1)
        if is_complete.all():
            return self._normalizer.normalize(linear, sample_names)
        if is_complete.any():
            linear[is_complete] = self._normalizer.normalize(linear[is_complete], sample_names[is_complete])
        if is_incomplete.any():
            incomplete = linear[is_incomplete]
            linear[is_incomplete] = self.imputer.impute_and_normalize(
                incomplete,
                np.isnan(incomplete),
                self._normalizer,
                sample_names[is_incomplete],
                self._config.imputer_iterations,
            )
        linear[~is_usable] = np.nan
        return linear
