"""The MLflow wrapper of a model directory. MLflow stores this file with each model, and executes it on loading.

A stored copy may run in a process that has imported a later oncolatent, so it uses the public interface only.
"""

from typing import Any

import pandas as pd
from anndata import AnnData
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import oncolatent

DEFAULT_PARAMS: dict[str, Any] = {
    "method": "embed",
    "units": "",
    "to": "",
    "source": "",
    "fraction": 1.0,
    "gene_count": 20,
}

_METHODS = ("embed", "classify", "explain_predictions", "interpolate", "cohort_names")
_REASON_COLUMN = "unusable_reason"


class ModelWrapper(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = oncolatent.load(context.artifacts["model"])
        # A setting of the operator instead of a parameter, with which a client could read the server's files.
        if gene_lengths_path := (context.model_config or {}).get("gene_lengths"):
            self.model = self.model.with_gene_lengths(gene_lengths_path)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Apply the model's method `params["method"]` to `model_input` (samples × genes)."""
        options = DEFAULT_PARAMS | (params or {})
        method_name = options["method"]
        if method_name not in _METHODS:
            raise oncolatent.InputError(f"Unknown method {method_name!r}. Choose one of {', '.join(_METHODS)}.")
        if (method := getattr(self.model, method_name, None)) is None:
            raise oncolatent.InputError(
                f"A {type(self.model).__name__} has no method {method_name!r}. Load a UFDN, or choose 'embed'."
            )
        if method_name == "cohort_names":
            return pd.DataFrame(method.items(), columns=["cohort", "cohort_name"])
        data = AnnData(model_input.rename(index=str, columns=str), uns={"units": options["units"] or None})
        if method_name == "explain_predictions":
            return method(data, int(options["gene_count"]))
        if method_name == "classify":
            return method(data)
        if method_name == "interpolate":
            result = method(data, options["to"], options["source"] or None, options["fraction"])
            return _append_reasons(result.to_df(), result.obs[_REASON_COLUMN].tolist())
        latent = method(data)
        return _append_reasons(latent, [latent.attrs["unusable_reasons"].get(name, "") for name in latent.index])


def _append_reasons(table: pd.DataFrame, reasons: list[str]) -> pd.DataFrame:
    return table.assign(**{_REASON_COLUMN: reasons}) if any(reasons) else table


set_model(ModelWrapper())
