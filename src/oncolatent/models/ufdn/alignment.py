"""The UFDN's method that removes another laboratory's per-gene offset."""

import numpy as np
from anndata import AnnData

from oncolatent.data.samples.metadata import get_cohorts, get_statuses
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.errors import InputError
from oncolatent.models.ufdn.base import UfdnBase
from oncolatent.models.ufdn.dataset_offset import estimate_dataset_offset
from oncolatent.models.ufdn.unaligned_predictions import add_unaligned_predictions


class AlignmentMixin(UfdnBase):
    def align(self, data: AnnData, cohort: str) -> AnnData:
        """Subtract a dataset's per-gene offset from all its samples, estimated on anchor samples of one cohort.

        Parameters
        ----------
        data
            Samples × genes.
        cohort
            One of the model's cohorts. The anchors are the samples with this label or, if no sample has a label, all
            samples. Normals are never anchors.

        Returns
        -------
        anndata.AnnData
            The preprocessed expression without the offset, for `embed` and `interpolate`. `obs` gains `coverage`,
            `unusable_reason` and the predictions for the unaligned samples, which `classify` then returns.

        Raises
        ------
        InputError
            If there are fewer than five anchors, or the unaligned anchors do not resemble tumors of `cohort`.
        """
        config = self.config
        (cohort_index,) = self.get_cohort_indices([cohort])
        label_keys = get_cohorts(data.obs).map(get_cohort_key)
        is_in_cohort = (label_keys == get_cohort_key(cohort)) | (label_keys == "").all()
        is_anchor = np.asarray(is_in_cohort & (get_statuses(data.obs, strict=False) != "normal"))
        if is_anchor.sum() < config.offset_min_samples:
            raise InputError(
                f"Alignment requires at least {config.offset_min_samples} tumors of {cohort!r}, and the data has "
                f"{is_anchor.sum()}. Label more samples, or do not align."
            )
        chunks = self.preprocess_chunks(data, "Aligning", config.min_coverage)
        values = chunks.to_array()

        # Centering samples of another tissue on this cohort would replace their signal with the cohort's.
        predictions = self.classify(data)
        is_called = (predictions["cohort"] == self.cohorts[cohort_index]) & (predictions["status"] != "normal")
        is_confirmed = is_anchor & chunks.is_usable & is_called.to_numpy()
        if is_confirmed.sum() < max(config.offset_min_samples, config.offset_min_agreement * is_anchor.sum()):
            raise InputError(
                f"Only {is_confirmed.sum()} of the {is_anchor.sum()} anchor samples are classified as tumors of "
                f"{cohort!r} (minimum {config.offset_min_samples}, and {config.offset_min_agreement:.0%}). Label the "
                "samples of that cohort, or do not align."
            )
        deviations = values[is_confirmed] - self.transport.means[cohort_index]
        # A classifier names the nearest cohort, which can be far away. A platform's offset barely changes the signal.
        direction = self.transport.centered_centroids[cohort_index]
        signal = 1 + deviations.mean(0) @ direction / max(direction @ direction, 1e-9)
        if signal < config.offset_min_signal:
            raise InputError(
                f"The anchor samples have {signal:.0%} of the expression that distinguishes {cohort!r} from the other "
                f"cohorts (minimum {config.offset_min_signal:.0%}), so they may be of another type. Label the samples "
                "of that cohort, or do not align."
            )
        values -= estimate_dataset_offset([deviations]).gene_offsets
        obs = data.obs.assign(coverage=chunks.coverage, unusable_reason=chunks.unusable_reasons.tolist())
        obs = add_unaligned_predictions(obs, predictions, self.metadata)
        return self._build_anndata(np.maximum(values, 0, out=values), obs)
