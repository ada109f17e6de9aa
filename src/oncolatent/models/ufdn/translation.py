"""The UFDN's methods that encode samples and decode them in their own or another cohort."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from anndata import AnnData

from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks
from oncolatent.models.ufdn.base import UfdnBase
from oncolatent.models.ufdn.cohort_index import Cohorts
from oncolatent.models.ufdn.interpolation import (
    InterpolationPath,
    iter_interpolations,
    sum_gene_changes,
    validate_path_options,
)
from oncolatent.models.ufdn.source_cohorts import SourceCohorts, resolve_source_cohorts
from oncolatent.models.ufdn.unaligned_predictions import drop_unaligned_predictions


class TranslationMixin(UfdnBase):
    def reconstruct(self, data: AnnData) -> AnnData:
        """Encode each sample and decode it in its labeled, or else most probable, cohort, without the residual.

        Parameters
        ----------
        data
            Samples × genes, optionally with `obs["cohort"]`.

        Returns
        -------
        anndata.AnnData
            The decoded expression. `obs` gains `source`, `coverage` and `unusable_reason`.

        Raises
        ------
        InputError
            If a cohort label is not one of the model's cohorts.
        """
        chunks = self.preprocess_chunks(data, "Reconstructing")
        sources = resolve_source_cohorts(self, data, self._cohort_index.get_label_indices(data), "candidate_1")
        reconstructed = np.full((data.n_obs, len(self.genes)), np.nan, dtype=np.float32)
        for rows, chunk in chunks:
            usable_rows, values, source_indices = sources.select_usable(rows, chunk)
            source_codes = self.network.cohort_codes[source_indices]
            reconstructed[usable_rows] = self.network.generate(self.network.encode(values), source_codes)
        names, reasons = sources.describe_samples(chunks)
        obs = drop_unaligned_predictions(data.obs)
        obs = obs.assign(source=names, coverage=chunks.coverage, unusable_reason=reasons)
        return self._build_anndata(reconstructed, obs)

    def interpolate(
        self, data: AnnData, to: Cohorts, source: str | None = None, fraction: float = 1.0, residual: bool = True
    ) -> AnnData:
        """Interpolate samples from their cohort toward another cohort or a mixture.

        Parameters
        ----------
        data
            Samples × genes.
        to
            The target cohort, or a mapping from cohorts to weights that sum to 1.
        source
            The source cohort of all samples. Defaults to each sample's label, or else its predicted cohort.
        fraction
            From 0 (the source) to 1 (the target).
        residual
            Whether to add the transported reconstruction residual, with which fraction 0 returns the sample itself.

        Returns
        -------
        anndata.AnnData
            The interpolated expression. `obs` loses `cohort` and gains `coverage`, `source`, `target`, `fraction` and
            `unusable_reason`. A sample is unusable, and its row NaN, if it cannot be embedded, or if it has neither a
            label nor a `source` and is classified as "unknown".

        Raises
        ------
        InputError
            If an argument is invalid.
        """
        path = self.journey(data, to, [fraction], source, residual)
        target = self._cohort_index.format_code(self._cohort_index.build_code(to))
        # The cohort label no longer describes these profiles, and a later call would use it as their source.
        obs = data.obs.drop(columns="cohort", errors="ignore")
        obs = drop_unaligned_predictions(obs) if fraction else obs
        obs = obs.assign(coverage=path.coverage, source=path.sources, target=target, fraction=float(fraction))
        return self._build_anndata(path.values[0], obs.assign(unusable_reason=path.unusable_reasons))

    def journey(
        self,
        data: ModelInput,
        to: Cohorts,
        fractions: Sequence[float],
        source: str | None = None,
        residual: bool = True,
        genes: Sequence[str] | None = None,
        top: int | None = None,
    ) -> InterpolationPath:
        """Interpolate samples at several fractions, optionally on a subset of the genes.

        Parameters
        ----------
        data, to, source, residual
            As in `interpolate`.
        fractions
            Each from 0 to 1, in any order.
        genes
            The genes to return, by any identifier that the model has. Defaults to all.
        top
            Instead of `genes`: return this many genes with the largest mean absolute change at the largest fraction.

        Returns
        -------
        InterpolationPath
            Its `values` are fractions × samples × genes.

        Raises
        ------
        InputError
            As in `interpolate`, or if a gene is unknown, or both `genes` and `top` are given.
        """
        validate_path_options(fractions, genes, top)
        target_code = self._cohort_index.build_code(to)
        fractions = [float(fraction) for fraction in fractions]
        gene_indices = None if genes is None else self.genes.find_indices(genes)
        chunks = self.preprocess_chunks(data, "Interpolating", self.config.min_coverage)
        if source is None:
            label_indices = self._cohort_index.get_label_indices(data)
        else:
            label_indices = self.get_cohort_indices([source]).repeat(len(data))
        sources = resolve_source_cohorts(self, data, label_indices, "cohort")

        mean_changes = None
        if top is not None:
            # Two passes over the samples need less memory than every gene at every fraction.
            absolute_changes, changes = self._average_changes(chunks, sources, target_code, max(fractions), residual)
            gene_indices = np.argsort(-absolute_changes, kind="stable")[:top]
            mean_changes = changes[gene_indices].astype(np.float32)
        gene_names = self.genes.name_tuple if gene_indices is None else self.genes.names[gene_indices].tolist()
        result = np.empty((len(fractions), len(data), len(gene_names)), dtype=np.float32)

        def write_chunk(rows: slice, chunk: np.ndarray) -> None:
            usable_rows, values, source_indices = sources.select_usable(rows, chunk)
            if len(values) < len(chunk):
                result[:, rows] = np.nan
            interpolations = self._iter_interpolations(values, source_indices, target_code, fractions, residual)
            for fraction_index, profiles in enumerate(interpolations):
                result[fraction_index, usable_rows] = profiles if gene_indices is None else profiles[:, gene_indices]

        list(chunks.map_chunks(write_chunk))
        names, reasons = sources.describe_samples(chunks)
        sample_names = chunks.sample_names.tolist()
        return InterpolationPath(result, gene_names, sample_names, names, chunks.coverage, mean_changes, reasons)

    def translate(
        self,
        values: np.ndarray,
        source_indices: np.ndarray,
        target_code: np.ndarray,
        fraction: float = 1.0,
        residual: bool = True,
    ) -> np.ndarray:
        """Interpolate preprocessed `values`, without validation. `target_code` has one weight per cohort."""
        return next(self._iter_interpolations(values, source_indices, target_code, [fraction], residual))

    def _average_changes(
        self,
        chunks: PreprocessedChunks,
        sources: SourceCohorts,
        target_code: np.ndarray,
        fraction: float,
        residual: bool,
    ) -> np.ndarray:
        """Return (absolute change, signed change) × genes, each averaged over the usable samples."""

        def sum_chunk_changes(rows: slice, chunk: np.ndarray) -> tuple[int, np.ndarray]:
            _, values, source_indices = sources.select_usable(rows, chunk)
            translated = self.translate(values, source_indices, target_code, fraction, residual)
            return len(values), sum_gene_changes(values, translated)

        sample_counts, sums = zip(*chunks.map_chunks(sum_chunk_changes), strict=True)
        return np.asarray(reduce(np.add, sums) / max(sum(sample_counts), 1))

    def _iter_interpolations(
        self,
        values: np.ndarray,
        source_indices: np.ndarray,
        target_code: np.ndarray,
        fractions: Sequence[float],
        residual: bool,
    ) -> Iterator[np.ndarray]:
        transport = self.transport if residual else None
        return iter_interpolations(self.network, transport, values, source_indices, target_code, fractions)
