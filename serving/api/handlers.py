"""The library calls behind the routes. A handler takes validated options and returns the fields of its response."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.analysis.reference_atlas import find_training_neighbors
from oncolatent.analysis.usability import require_usable_sample
from oncolatent.data.matrix_checks import MISSING_VALUES_KEY
from oncolatent.errors import InputError
from oncolatent.models.base import Model, append_reason_column
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.ufdn.interpolation import InterpolationPath
from oncolatent.models.ufdn.model import UFDN, require_ufdn
from oncolatent.serving.api import request_schemas
from oncolatent.serving.model_store import LoadedModel, ModelStore
from oncolatent.serving.settings import Limits

_MAX_EXPLANATION_ROWS = 400_000
_DESCRIBED_METADATA = {
    "kind",
    "units",
    "cohorts",
    "simulated",
    "preset",
    "oncolatent_version",
    "data_digest",
    "metrics",
}


@dataclass(frozen=True)
class RequestContext:
    model_store: ModelStore
    limits: Limits
    loaded_model: LoadedModel
    model: Model
    """The model of `loaded_model`, set up to process this request's chunks in parallel."""
    data: ModelInput = field(repr=False)
    """None for the routes that take no samples."""

    def check_output_size(self, profile_count: int, gene_count: int = 0) -> None:
        """Apply the limits to the profiles to be computed, since a small request can ask for a large result."""
        self.limits.check_shape(profile_count, max(gene_count, len(self.model.genes)))


@dataclass(frozen=True)
class HandlerResult:
    fields: dict[str, Any]
    """The result as JSON."""
    build_table: Callable[[], AnnData | pd.DataFrame] | None = None
    """Returns the result for a file download."""
    array: np.ndarray | None = None
    """The result for a `.npy` response."""


def embed_samples(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    model = context.model
    chunks = model.preprocess_chunks(context.data, "Embedding")
    latent = model.encode_chunks(chunks)
    sample_names, reasons = chunks.sample_names.tolist(), chunks.unusable_reasons.tolist()
    require_usable_sample(sample_names, reasons)
    fields = {
        "samples": sample_names,
        "latent": latent,
        "coverage": float(chunks.coverage[chunks.is_usable].min()),
        "unusable_reason": reasons,
    }
    return HandlerResult(fields, lambda: append_reason_column(model.build_latent_table(latent, chunks)), latent)


def cluster_samples(context: RequestContext, options: request_schemas.ModelOptions) -> HandlerResult:
    # It imports scikit-learn, which would slow the start of every worker.
    from oncolatent.analysis.cells.clustering import cluster

    embedding = embed_samples(context, options)
    build_latent_table = embedding.build_table
    assert build_latent_table
    is_usable = np.array(embedding.fields["unusable_reason"], dtype=object) == ""
    labels = np.full(len(is_usable), None)
    labels[is_usable] = cluster(embedding.fields["latent"][is_usable]).tolist()
    column = labels.astype(int) if is_usable.all() else pd.array(labels, dtype="Int64")
    fields = embedding.fields | {"cluster": labels.tolist()}
    return HandlerResult(fields, lambda: build_latent_table().assign(cluster=column))


def classify_samples(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    predictions = require_ufdn(context.model).classify(context.data)
    return HandlerResult({"samples": predictions.index.tolist(), **predictions.to_dict("list")}, lambda: predictions)


def explain_predictions(context: RequestContext, options: request_schemas.ExplanationOptions) -> HandlerResult:
    if (row_count := 2 * options.gene_count * len(context.data)) > _MAX_EXPLANATION_ROWS:
        raise InputError(
            f"The explanation would have {row_count:,} rows (maximum {_MAX_EXPLANATION_ROWS:,}). "
            "Lower 'gene_count', or split the request."
        )
    table = require_ufdn(context.model).explain_predictions(context.data, options.gene_count)
    return HandlerResult({name: table[name].tolist() for name in table}, lambda: table.set_index("sample"))


def find_neighbors(context: RequestContext, options: request_schemas.NeighborOptions) -> HandlerResult:
    sample_count = len(context.data)
    context.limits.check_shape(sample_count * options.count)
    table = find_training_neighbors(require_ufdn(context.model), context.data, options.count)
    sample_names = context.data.obs_names.tolist()
    columns = {name: group_by_sample(table[name], sample_count) for name in table.columns.drop("rank")}
    reasons = [row[0] for row in columns.pop("unusable_reason", [[""]] * sample_count)]
    require_usable_sample(sample_names, reasons)
    return HandlerResult({"samples": sample_names, **columns, "unusable_reason": reasons}, lambda: table)


def interpolate_samples(context: RequestContext, options: request_schemas.InterpolationOptions) -> HandlerResult:
    if options.fractions is not None and options.fraction != 1:
        raise InputError("Specify 'fraction' or 'fractions', not both.")
    model = require_ufdn(context.model)
    fractions = [options.fraction] if options.fractions is None else options.fractions
    context.check_output_size(len(context.data) * len(fractions), len(options.only or ()))
    top = options.top if isinstance(options, request_schemas.RankedInterpolationOptions) else None
    path = model.journey(context.data, options.to, fractions, options.source, options.residual, options.only, top)
    require_usable_sample(path.samples, path.unusable_reasons)
    values = path.values[0] if options.fractions is None else path.values
    fields = {
        "samples": path.samples,
        "genes": path.genes,
        "values": values,
        "units": model.preprocessed_units,
        "source": path.sources,
        "coverage": path.coverage,
        "unusable_reason": path.unusable_reasons,
    }
    if top:
        fields["change"] = path.change
    return HandlerResult(fields, lambda: _stack_fractions(model, path, fractions), values)


def decode_latent(context: RequestContext, options: request_schemas.DecodeOptions) -> HandlerResult:
    model, label = context.model, context.loaded_model.label
    context.check_output_size(len(options.latent))
    if model.is_conditional and options.to is None:
        raise InputError(f"{label} requires 'to', the cohort to decode into.")
    if not model.is_conditional and options.to is not None:
        raise InputError(f"{label} has no cohorts. Remove 'to'.")
    latent: Any = options.latent
    # A vector far from the training distribution can overflow, which is rejected below.
    with np.errstate(over="ignore", invalid="ignore"):
        decoded = model.decode(latent, options.to or {}) if model.is_conditional else model.decode(latent)
    if not np.isfinite(decoded.X).all():
        raise InputError("The latent vectors are too far from the training distribution: their output is not finite.")
    return _build_expression_result(decoded)


def generate_examples(context: RequestContext, options: request_schemas.ExampleOptions) -> HandlerResult:
    return _build_expression_result(context.model.generate_examples(options.cohort))


def list_genes(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    return HandlerResult({"genes": context.model.genes.name_tuple})


def list_models(context: RequestContext, _: request_schemas.ModelOptions) -> HandlerResult:
    current_models, limits = context.model_store.current_models, context.limits
    descriptions = [
        _describe_model(loaded) | {"is_current": loaded in current_models}
        for loaded in context.model_store.loaded_models
    ]
    limit_fields = {
        "body_mib": limits.max_body_mib,
        "samples": limits.max_samples,
        "values": limits.max_values,
        "requests": limits.max_concurrent_requests,
        "seconds": limits.timeout_seconds,
    }
    return HandlerResult({"models": descriptions, "limits": limit_fields})


def group_by_sample(column: pd.Series, sample_count: int) -> list[list[Any]]:
    """Split a column of a neighbor table into one list for each sample."""
    rows: list[list[Any]] = column.to_numpy().reshape(sample_count, -1).tolist()
    return rows


def _build_expression_result(data: AnnData) -> HandlerResult:
    fields = {
        "samples": data.obs_names.tolist(),
        "genes": data.var_names.tolist(),
        "values": np.ascontiguousarray(data.X),
        "units": data.uns["units"],
    }
    return HandlerResult(fields, lambda: data)


def _stack_fractions(model: UFDN, path: InterpolationPath, fractions: Sequence[float]) -> AnnData:
    """Return one row for each fraction and sample. With several fractions, the rows are named like `SAMPLE@0.5`."""
    columns = {"source": path.sources, "coverage": path.coverage, "unusable_reason": path.unusable_reasons}
    sample_table = pd.DataFrame(columns, index=path.samples)
    obs = pd.concat([sample_table.assign(fraction=fraction) for fraction in fractions])
    if len(fractions) > 1:
        obs.index = [f"{sample}@{fraction:g}" for sample, fraction in obs["fraction"].items()]
    uns = {"units": model.preprocessed_units, "simulated": model.metadata.simulated}
    if any(path.unusable_reasons):
        uns[MISSING_VALUES_KEY] = True
    return AnnData(path.values.reshape(len(obs), -1), obs=obs, var=model.genes.table.loc[list(path.genes)], uns=uns)


def _describe_model(loaded: LoadedModel) -> dict[str, Any]:
    model, ufdn = loaded.model, loaded.ufdn
    return {
        "model": loaded.label,
        **model.metadata.model_dump(include=_DESCRIBED_METADATA),
        "genes": len(model.genes),
        "latent_dim": model.latent_dim,
        "training_samples": model.metadata.sample_count,
        "reply_units": model.preprocessed_units,
        "cohort_names": ufdn.cohort_names if ufdn else {},
        "host_tissues": ufdn.host_tissues if ufdn else [],
        "stores_samples": model.stores_samples,
    }
