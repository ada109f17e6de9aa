"""The predictions that aligned data carries in `obs`.

Alignment moves every sample toward a cohort that the user named, so its values are no evidence of that cohort.
"""

import hashlib
from typing import TypeGuard

import pandas as pd
from anndata import AnnData

from oncolatent.errors import InputError
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.serialization import ModelMetadata

_PREFIX = "unaligned_"
_MODEL_COLUMN = "aligned_by_model"


def is_aligned(data: ModelInput) -> TypeGuard[AnnData]:
    """Return whether `data` contains samples from `UFDN.align`."""
    return isinstance(data, AnnData) and _MODEL_COLUMN in data.obs


def add_unaligned_predictions(obs: pd.DataFrame, predictions: pd.DataFrame, metadata: ModelMetadata) -> pd.DataFrame:
    """Return `obs` with `predictions` and the digest of the model that made them."""
    columns = {f"{_PREFIX}{name}": column.to_numpy() for name, column in predictions.items()}
    return obs.assign(**columns, **{_MODEL_COLUMN: _compute_model_digest(metadata)})


def get_unaligned_predictions(data: AnnData, metadata: ModelMetadata) -> pd.DataFrame:
    """Return the predictions in aligned `data`, or raise InputError unless this model aligned every sample."""
    names = _list_prediction_columns(data.obs)
    if not names or (data.obs[_MODEL_COLUMN].astype(object) != _compute_model_digest(metadata)).any():
        raise InputError(
            "The data contains samples that were aligned to a cohort, and not all by this model. Alignment biases the "
            "prediction toward that cohort: use the unaligned data."
        )
    predictions = data.obs[names].rename(columns=lambda name: name.removeprefix(_PREFIX))
    # An h5ad file stores strings as categories.
    return predictions.astype(dict.fromkeys(predictions.select_dtypes("category"), str))


def drop_unaligned_predictions(obs: pd.DataFrame) -> pd.DataFrame:
    """Return `obs` without the columns of `add_unaligned_predictions`."""
    return obs.drop(columns=[_MODEL_COLUMN, *_list_prediction_columns(obs)]) if _MODEL_COLUMN in obs else obs


def _list_prediction_columns(obs: pd.DataFrame) -> list[str]:
    return [name for name in obs.columns if str(name).startswith(_PREFIX)]


def _compute_model_digest(metadata: ModelMetadata) -> str:
    identity = metadata.model_dump_json(include={"oncolatent_version", "seed", "configuration", "data_digest"})
    return f"model-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
