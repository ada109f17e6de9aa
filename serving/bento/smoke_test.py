"""Checking that a bento starts and returns the same results as the library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from anndata import AnnData

from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.bento.build import find_bento_models
from oncolatent.serving.launcher import run_service
from oncolatent.serving.model_store import LoadedModel
from oncolatent.settings import read_settings


def check_bento(bento_directory: Path, examples: Mapping[str, AnnData]) -> None:
    """Raise OncolatentError unless the bento matches the library on `examples`, which has samples for each kind."""
    token = read_settings().service_token.get_secret_value()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    loaded_models = [LoadedModel(label, directory) for label, directory in find_bento_models(bento_directory).items()]
    if not loaded_models:
        raise OncolatentError(f"The bento {bento_directory} contains no model.")
    with (
        run_service([str(bento_directory)], Workspace.from_path()) as service,
        httpx.Client(base_url=service.url, headers=headers, timeout=120, trust_env=False) as client,
    ):
        for loaded in loaded_models:
            _check_model(client, loaded, examples[loaded.model.metadata.kind][:2].copy())


def _check_model(client: httpx.Client, loaded: LoadedModel, samples: AnnData) -> None:
    model, units = loaded.model, loaded.model.preprocessed_units
    # Preprocessed first, because JSON cannot represent a missing value.
    data = AnnData(model.preprocess(samples), var=model.genes.table, uns={"units": units})
    body = {"genes": model.metadata.genes, "values": data.X.tolist(), "units": units, "model": loaded.label}
    _check_response(client, "/embed", body, "latent", model.embed(data))
    if ufdn := loaded.ufdn:
        source, target = ufdn.cohorts[:2]
        _check_response(client, "/classify", body, "cohort", ufdn.classify(data)["cohort"])
        interpolation_body = body | {"to": target, "source": source}
        _check_response(client, "/interpolate", interpolation_body, "values", ufdn.interpolate(data, target, source).X)


def _check_response(client: httpx.Client, path: str, body: dict[str, Any], field: str, expected: Any) -> None:
    response = client.post(path, json=body)
    if not response.is_success:
        raise OncolatentError(f"The bento returned status {response.status_code} for {path}: {response.text[:500]}")
    actual = np.array(response.json()[field])
    if actual.dtype.kind == "U":
        is_equal = np.array_equal(actual, expected)
    else:
        # The null values of an unusable sample become NaN.
        is_equal = np.allclose(actual.astype(float), expected, atol=1e-4, equal_nan=True)
    if not is_equal:
        raise OncolatentError(f"The bento's {field!r} from {path} differs from the library's for {body['model']}.")
