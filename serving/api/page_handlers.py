"""The handlers that only the web page uses: the training map, uploaded samples on it, and one interpolation path."""

from dataclasses import replace
from typing import Any

import numpy as np

from oncolatent.analysis.reference_atlas import build_neighbor_table, find_map_anchors
from oncolatent.analysis.usability import require_usable_sample
from oncolatent.errors import InputError
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.ufdn.model import UFDN, require_ufdn
from oncolatent.serving.api import request_schemas
from oncolatent.serving.api.handlers import HandlerResult, RequestContext, group_by_sample
from oncolatent.serving.codecs.responses import Base64Rows

_MAX_EXPLORED_SAMPLES = 2_000


def get_training_map(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    return HandlerResult(context.loaded_model.get_training_map().to_dict("list"))


def explore_samples(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    model, data = require_ufdn(context.model), context.data
    replace(context.limits, max_samples=min(context.limits.max_samples, _MAX_EXPLORED_SAMPLES)).check_shape(len(data))
    predictions = model.classify(data)
    fields = {"samples": predictions.index.tolist(), **predictions.to_dict("list"), "units": model.preprocessed_units}
    return HandlerResult(fields | _locate_samples(model, data))


def _locate_samples(model: UFDN, data: ModelInput) -> dict[str, Any]:
    """Return the fields that require an embedding. They are empty for a sample that can only be classified."""
    anchors: list[list[int]] = [[]] * len(data)
    neighbor_names: list[list[str]] = [[]] * len(data)
    try:
        # The page interpolates these imputed profiles, so the limit of interpolation applies here.
        chunks = model.preprocess_chunks(data, "Exploring", model.config.min_coverage)
        values, reasons = chunks.to_array(), chunks.unusable_reasons.tolist()
    except InputError as error:
        values, reasons = np.empty((len(data), 0), np.float32), [str(error)] * len(data)
    if usable_rows := [row for row, reason in enumerate(reasons) if not reason]:
        pca_scores = model.preprocessor.imputer.projection(values)[usable_rows]
        neighbors = build_neighbor_table(model, pca_scores, data.obs_names[usable_rows])
        labels = neighbors["neighbour"] + (" (" + neighbors["cohort"] + ")" if model.stores_samples else "")
        label_rows, anchor_rows = group_by_sample(labels, len(usable_rows)), find_map_anchors(model, pca_scores)
        for row, label_row, anchor_row in zip(usable_rows, label_rows, anchor_rows, strict=True):
            neighbor_names[row], anchors[row] = label_row, anchor_row.tolist()
    return {
        "anchors": anchors,
        "neighbours": neighbor_names,
        "profiles": Base64Rows(values),
        "unusable_reason": reasons,
    }


def compute_interpolation_path(context: RequestContext, options: request_schemas.PathOptions) -> HandlerResult:
    model = require_ufdn(context.model)
    context.check_output_size(options.steps + 1)
    if len(context.data) != 1:
        raise InputError(f"This route requires exactly one sample, but the request has {len(context.data):,}.")
    fractions = np.arange(options.steps + 1) / options.steps
    path = model.journey(context.data, options.to, fractions.tolist(), options.source)
    require_usable_sample(path.samples, path.unusable_reasons)
    profiles = path.values[:, 0]
    change = profiles[-1] - profiles[0]
    top_gene_indices = np.argsort(-np.abs(change), kind="stable")[: options.top]
    pca_scores = model.preprocessor.imputer.projection(profiles)
    direction = pca_scores[-1] - pca_scores[0]
    return HandlerResult(
        {
            "fractions": fractions,
            "source": path.sources[0],
            **model.classifier.predict(profiles)[["cohort", "cohort_name", "cohort_probability"]].to_dict("list"),
            "progress": (pca_scores - pca_scores[0]) @ direction / max(direction @ direction, 1e-6),
            "anchors": find_map_anchors(model, pca_scores[[0, -1]]),
            "genes": model.genes.names[top_gene_indices].tolist(),
            "change": change[top_gene_indices],
            "values": np.ascontiguousarray(profiles[:, top_gene_indices]),
        }
    )
