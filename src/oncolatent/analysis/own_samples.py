"""Analysis of a user's dataset with a UFDN: each sample's origin, and its position among the training samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.analysis.covariates import score_covariates
from oncolatent.analysis.reference_atlas import build_neighbor_table, compute_training_map, find_map_anchors
from oncolatent.data.samples.metadata import get_cohorts
from oncolatent.errors import InputError
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.models.ufdn.dataset_offset import estimate_dataset_offset
from oncolatent.models.ufdn.model import UFDN

OUTLIER_ATYPICALITY = 99.0
"""The minimum atypicality at which a sample is reported as an outlier."""
MIN_SHIFTED_OFFSET = 0.4
"""The minimum dataset offset, in log2 units, at which a dataset is reported as shifted."""


@dataclass(frozen=True)
class SampleAnalysis:
    """The result of `analyze_samples`. A sample is mapped if it can be embedded and its cohort is not "unknown"."""

    predictions: pd.DataFrame
    """The columns of `UFDN.classify`; for mapped samples `atypicality_in_dataset` (without the dataset offset), `map_x`
    and `map_y`; and `unusable_reason`, which says why a sample cannot be embedded."""
    explanations: pd.DataFrame
    """The result of `UFDN.explain_predictions`."""
    min_offset_samples: int
    """The number of mapped samples that the estimate of `offset` requires."""
    aligned_to: str | None
    no_map_reason: str = ""
    """Why no sample is mapped, in which case the remaining fields are None."""
    neighbors: pd.DataFrame | None = None
    """The nearest training samples of each mapped sample."""
    training_map: pd.DataFrame | None = None
    offset: float | None = None
    """The root mean square, in log2 units, of the dataset offset. None if there are too few samples to estimate it."""
    covariates: pd.DataFrame | None = None
    """The cross-validated R² of each covariate in each cohort."""


def analyze_samples(
    model: UFDN, data: AnnData, covariates: pd.DataFrame | None = None, align_to: str | None = None
) -> SampleAnalysis:
    """Classify samples and explain each call. If they can be embedded, also map them and estimate their offset.

    Parameters
    ----------
    model
        A trained UFDN.
    data
        Samples × genes.
    covariates
        Covariates to predict from the embedding, indexed by sample name.
    align_to
        A cohort of the model. If given, `data` is aligned to it with `UFDN.align` after it has been classified.

    Returns
    -------
    SampleAnalysis
        The predictions and their explanations; the neighbors, map coordinates, dataset offset and covariate scores.

    Raises
    ------
    InputError
        If the model cannot classify `data`, or cannot align it to the cohort `align_to`.
    """
    predictions = model.classify(data).assign(atypicality_in_dataset=np.nan, map_x=np.nan, map_y=np.nan)
    result = SampleAnalysis(predictions, model.explain_predictions(data), model.config.offset_min_samples, align_to)
    embedded_data = model.align(data, align_to) if align_to else data
    try:
        # The chunks are recomputed in each pass, because storing the preprocessed matrix would double the memory use.
        chunks = model.preprocess_chunks(embedded_data, "Mapping samples")
        pca_scores = np.vstack([model.preprocessor.imputer.projection(values) for _, values in chunks])
    except InputError as error:
        # Classification accepts more units and fewer genes than the embedding does.
        predictions["unusable_reason"] = "The dataset cannot be embedded."
        return replace(result, no_map_reason=str(error))
    predictions["unusable_reason"] = chunks.unusable_reasons
    is_mapped = chunks.is_usable & (predictions["cohort"] != UNKNOWN).to_numpy()
    if not is_mapped.any():
        reason = "No sample has both a predicted cohort and an embedding."
        return replace(result, no_map_reason=reason if chunks.is_usable.any() else chunks.unusable_reasons[0])

    offset_rms, gene_offsets = _estimate_offset(model, chunks, is_mapped)
    atypicality = predictions["atypicality"].to_numpy()[is_mapped]
    if align_to or (offset_rms or 0) >= MIN_SHIFTED_OFFSET:
        # A dataset offset makes every sample atypical. Samples that remain atypical without it are individual outliers.
        corrected_chunks = (np.maximum(values - gene_offsets, 0) for values in _iter_rows(chunks, is_mapped))
        atypicality = pd.concat(map(model.classifier.predict, corrected_chunks))["atypicality"].to_numpy()
    predictions.loc[is_mapped, "atypicality_in_dataset"] = atypicality

    training_map = compute_training_map(model)
    anchor_coordinates = training_map[["x", "y"]].to_numpy()[find_map_anchors(model, pca_scores[is_mapped])]
    # The median stays among the neighbors, whereas the mean could fall between two cohorts.
    predictions.loc[is_mapped, ["map_x", "map_y"]] = np.median(anchor_coordinates, axis=1)

    covariate_scores = None
    if covariates is not None:
        cohort_labels = get_cohorts(data.obs)
        cohorts = cohort_labels.where(cohort_labels != "", predictions["cohort"])
        tumor_names = data.obs_names[is_mapped & (predictions["status"] != "normal").to_numpy()]
        latent = pd.DataFrame(model.encode_chunks(chunks), data.obs_names)
        covariate_scores = score_covariates(latent, cohorts, covariates.reindex(tumor_names))

    neighbors = build_neighbor_table(model, pca_scores[is_mapped], data.obs_names[is_mapped])
    return replace(
        result, neighbors=neighbors, training_map=training_map, offset=offset_rms, covariates=covariate_scores
    )


def _iter_rows(chunks: PreprocessedChunks, row_mask: np.ndarray) -> Iterator[np.ndarray]:
    return (values[row_mask[rows]] for rows, values in chunks if row_mask[rows].any())


def _estimate_offset(model: UFDN, chunks: PreprocessedChunks, is_mapped: np.ndarray) -> tuple[float | None, np.ndarray]:
    """Return the root mean square and the per-gene values of the dataset offset; None and 0 from too few samples."""
    if is_mapped.sum() < model.config.offset_min_samples:
        return None, np.zeros(len(model.genes), np.float32)
    detector = model.classifier.ood_detector
    offset = estimate_dataset_offset(
        values - detector.get_nearest_centroids(values) for values in _iter_rows(chunks, is_mapped)
    )
    return offset.rms, offset.gene_offsets
