"""The UFDN's methods that generate expression from latent vectors."""

from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.samples.metadata import STATUSES
from oncolatent.errors import InputError, format_names
from oncolatent.models.base import validate_latent_vectors
from oncolatent.models.preprocessing.preprocessed_chunks import concatenate_chunks
from oncolatent.models.ufdn.atlas import MIN_GROUP_SIZE, AggregateAtlas, aggregate_atlas
from oncolatent.models.ufdn.base import UfdnBase
from oncolatent.models.ufdn.cohort_index import Cohorts

_EXAMPLE_SAMPLE_COUNT = 8


class GenerationMixin(UfdnBase):
    def decode(self, latent: pd.DataFrame | np.ndarray, cohorts: Cohorts) -> AnnData:
        """Decode latent vectors to expression.

        Parameters
        ----------
        latent
            Samples × `latent_dim`.
        cohorts
            The cohort to decode in, or a mapping from cohorts to weights that sum to 1.

        Returns
        -------
        anndata.AnnData
            The expression, with `obs["target"]`.

        Raises
        ------
        InputError
            If `latent` has the wrong shape or non-finite values, or `cohorts` is invalid.
        """
        code = self._cohort_index.build_code(cohorts)
        vectors, sample_names = validate_latent_vectors(latent, self.latent_dim)
        shape = len(vectors), len(self.genes)
        chunks = ((rows, self.network.generate(vectors[rows], code)) for rows in iter_row_slices(*shape))
        obs = pd.DataFrame({"target": self._cohort_index.format_code(code)}, index=sample_names)
        return self._build_anndata(concatenate_chunks(chunks, *shape), obs)

    def sample(self, count: int, cohorts: Cohorts, seed: int = 0, status: str = "tumor") -> AnnData:
        """Generate tumors or normal tissue of a cohort. They lack the measurement noise of real profiles.

        Parameters
        ----------
        count
            The number of profiles.
        cohorts
            As in `decode`.
        seed
            Seeds the latent vectors.
        status
            "tumor" or "normal".

        Returns
        -------
        anndata.AnnData
            The expression, with `obs["status"]`, and with `uns["simulated"]` set.

        Raises
        ------
        InputError
            If `count` is below 1 or exceeds the matrix size limit, `seed` is negative, `cohorts` is invalid, or the
            model was trained on too few samples of this cohort and status.
        """
        if count < 1 or seed < 0:
            raise InputError(f"The count must be at least 1 and the seed at least 0, not {count} and {seed}.")
        check_matrix_size(count, len(self.genes))
        code = self._cohort_index.build_code(cohorts)
        score_mean, score_sds = self._get_score_distribution(code, status)
        rng = np.random.default_rng(seed)
        values = np.empty((count, len(self.genes)), dtype=np.float32)
        for rows in iter_row_slices(*values.shape):
            pending_rows = np.arange(rows.start, rows.stop)
            for scale in np.linspace(1, 0, self.config.sample_max_draws, endpoint=False).tolist():
                latent = self._draw_latent(len(pending_rows), score_mean, score_sds, scale, rng)
                values[pending_rows] = generated = self.network.generate(latent, code)
                predicted = self.classifier.predict(generated)["status"]
                pending_rows = pending_rows[predicted.isin(STATUSES) & (predicted != status)]
                if not pending_rows.size:
                    break
        names = [f"sample{index + 1}" for index in range(count)]
        obs = pd.DataFrame({"target": self._cohort_index.format_code(code), "status": status}, index=names)
        samples = self._build_anndata(values, obs)
        samples.uns["simulated"] = True
        return samples

    def _generate_example_values(self, cohort: str | None) -> np.ndarray:
        cohorts = self.cohorts if cohort is None else [cohort] * _EXAMPLE_SAMPLE_COUNT
        examples = []
        for seed, (name, index) in enumerate(zip(cohorts, self.get_cohort_indices(cohorts), strict=True)):
            status = "normal" if self._find_group(index, "tumor") is None else "tumor"
            examples.append(self.sample(1, name, seed, status).X)
        return np.concatenate(examples)

    @cached_property
    def _groups(self) -> AggregateAtlas:
        """Aggregates, even if the model stores samples, so that no generated profile derives from one patient."""
        return aggregate_atlas(self.atlas)

    def _find_group(self, cohort_index: int, status: str) -> int | None:
        """Return the row of `_groups` for this cohort and status. Samples of unknown status stand in for tumors."""
        groups = self._groups
        for status_index in (STATUSES.index(status), *([-1] if status == "tumor" else [])):
            rows = np.flatnonzero((groups.cohort_indices == cohort_index) & (groups.status_indices == status_index))
            if rows.size:
                return int(rows[0])
        return None

    def _get_score_distribution(self, code: np.ndarray, status: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the SDs of the atlas scores of `status`, averaged over the cohorts of `code`."""
        if status not in STATUSES:
            raise InputError(f"The status must be 'tumor' or 'normal', not {status!r}.")
        group_rows = [self._find_group(index, status) for index in range(len(self.cohorts))]
        cohort_indices = np.flatnonzero(code).tolist()
        if absent := [self.cohorts[index] for index in cohort_indices if group_rows[index] is None]:
            present = [name for name, row in zip(self.cohorts, group_rows, strict=True) if row is not None]
            raise InputError(
                f"The model was trained on fewer than {MIN_GROUP_SIZE} samples of {format_names(absent)} with the "
                f"status {status!r}. It can generate this status for {format_names(present, 50) or 'no cohort'}."
            )
        rows, weights = np.array([group_rows[index] for index in cohort_indices]), code[cohort_indices]
        return weights @ self._groups.scores[rows], weights @ self._groups.standard_deviations[rows]

    def _draw_latent(
        self, count: int, score_mean: np.ndarray, score_sds: np.ndarray, scale: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Encode profiles with Gaussian atlas scores, and add latent noise. `scale` multiplies both deviations."""
        imputer = self.preprocessor.imputer
        scores = score_mean + scale * score_sds * rng.standard_normal((count, len(score_mean)), dtype=np.float32)
        latent = self.network.encode(imputer.mean + scores @ imputer.projection.weight.T)
        noise = rng.standard_normal(latent.shape, dtype=np.float32)
        return np.asarray(latent + scale * self.config.sample_noise_sd * noise)
