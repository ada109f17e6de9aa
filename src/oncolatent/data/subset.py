"""Selection of cells by conditions on their labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.samples.metadata import get_label_column
from oncolatent.errors import InputError, format_names

_TRUE_VALUES = {"true", "yes", "1"}
_FALSE_VALUES = {"false", "no", "0"}


def subset(data: AnnData, conditions: str | Sequence[str]) -> AnnData:
    """Select the cells that satisfy every condition.

    Parameters
    ----------
    data
        Cells × genes, with labels in `obs`.
    conditions
        One or more of `label=a,b`, `label!=a,b`, and the name of a boolean label. A value that matches no label
        value exactly is matched case-insensitively.

    Returns
    -------
    AnnData
        A copy of the selected cells, or `data` itself if all cells are selected.

    Raises
    ------
    InputError
        If a condition names an unknown label or value, or if no cell satisfies all conditions.
    """
    conditions = [conditions] if isinstance(conditions, str) else list(conditions)
    is_selected = np.ones(data.n_obs, dtype=bool)
    for condition in conditions:
        is_selected &= evaluate_condition(data.obs, condition)
    if not is_selected.any():
        raise InputError(f"No cell satisfies all the subset conditions ({format_names(conditions)}). Remove one.")
    return data if is_selected.all() else data[is_selected].copy()


def evaluate_condition(obs: pd.DataFrame, condition: str) -> np.ndarray:
    """Return a mask of the rows of `obs` that satisfy one condition of `subset`."""
    name, *comparison = (part.strip() for part in re.split("(!?=)", condition, maxsplit=1))
    if name not in obs:
        available = format_names(obs.columns, 20) or "none"
        raise InputError(f"The cells have no {name!r} label. Available labels: {available}.")
    # pandas stores an integer column with missing values as floats, which print as "1.0".
    labels = get_label_column(obs, name).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    values = sorted(set(labels.unique()) - {""})
    if not comparison:
        # Spreadsheets write TRUE and FALSE in uppercase.
        if not {value.lower() for value in values} <= _TRUE_VALUES | _FALSE_VALUES:
            raise InputError(
                f"{name!r} is not a boolean label. Write {name}=VALUE, with one of {format_names(values, 10)}."
            )
        return np.asarray(labels.str.lower().isin(_TRUE_VALUES))

    operator, operand = comparison
    matched_values = []
    for requested in [operand] if operand in values else map(str.strip, operand.split(",")):
        matches = [requested] if requested in values else [v for v in values if v.lower() == requested.lower()]
        if not matches:
            raise InputError(f"No cell has {name} {requested!r}. Available values: {format_names(values, 10)}.")
        matched_values += matches
    return np.asarray(labels.isin(matched_values) != (operator == "!="))
