"""Bringing an estimator from a file of an earlier format up to date.

This happens before the estimator is built, so it may meet a damaged file. `load` reports what it
raises as damage, and validates its result like any other model.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.core.columns import OTHER_LABEL, Column, Columns
from softwood.uncertainty.noise import gaussian_noise

FORMAT_VERSION = 3

# By class: the parameters that format 1 lacks and whose defaults would not describe its fit.
_PARAMETERS_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "FuzzyForestClassifier": {"max_rounds": 0},
    "FuzzyForestRegressor": {"max_rounds": 0},
    "FuzzyTreeClassifier": {"min_samples_leaf": 1},
    "FuzzyTreeRegressor": {"min_samples_leaf": 1},
}


def migrate(version: int, name: str, parameters: dict[str, Any], state: dict[str, Any]) -> None:
    """Rewrite, in place, the parameters and fitted attributes of an estimator of class `name`."""
    if version < 2:
        parameters.update(_PARAMETERS_ADDED_IN_2.get(name, {}))
        if name == "FuzzyTreeRegressor" and state:
            _convert_uncertainty(state)
        if "columns_" in state:
            state["columns_"] = Columns(tuple(map(_pad_other_label, state["columns_"])))


def _pad_other_label(column: Column) -> Column:
    """In format 1, `OTHER_LABEL` was a label like any. Padded, it still matches only itself."""
    if not column.has_other:
        return column
    return replace(column, labels=(*column.labels[:-1], f"{OTHER_LABEL} "))


def _convert_uncertainty(state: dict[str, Any]) -> None:
    """Give a fuzzy regression tree a noise model, and a covariance in the target's units.

    Format 1 holds a float32 covariance root whose leaves are in units of the noise, and one
    standard deviation of the noise for all rows.
    """
    n_leaves, noise_std = len(state["tree_"].leaves), state["noise_std_"]
    root = state["covariance_root_"].astype(np.float64)
    root[:, :, :n_leaves] *= noise_std[:, None, None]
    root[noise_std == 0] = 0
    state["covariance_root_"] = root
    state["noise_model_"] = Bunch(
        outputs=[gaussian_noise(std, np.array([-np.inf, np.inf])) for std in noise_std],
        by_exposure=[],
        tested=np.empty(0, dtype=np.intp),
    )
