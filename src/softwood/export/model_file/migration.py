"""Bringing an estimator from a file of an earlier format up to date.

A step edits the record in place, before the estimator is built. It may meet a damaged file: `load`
reports what it raises as damage, and validates its result like any other model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from softwood.core.columns import OTHER_LABEL, Columns
from softwood.uncertainty.noise import gaussian_noise


@dataclass(frozen=True)
class EstimatorRecord:
    """An estimator as a file describes it. `attributes` is empty if it is not fitted."""

    class_name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


# By class: the parameters that format 1 lacks and whose defaults would not describe its fit.
_PARAMETERS_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "FuzzyForestClassifier": {"max_rounds": 0},
    "FuzzyForestRegressor": {"max_rounds": 0},
    "FuzzyTreeClassifier": {"min_samples_leaf": 1},
    "FuzzyTreeRegressor": {"min_samples_leaf": 1},
}


def _add_parameters(record: EstimatorRecord) -> None:
    record.parameters.update(_PARAMETERS_ADDED_IN_2.get(record.class_name, {}))


def _convert_uncertainty(record: EstimatorRecord) -> None:
    if record.class_name == "FuzzyTreeRegressor" and record.attributes:
        upgrade_format_1(record.attributes)


def _pad_other_label(record: EstimatorRecord) -> None:
    """In format 1, `OTHER_LABEL` was a label like any. Padded, it still matches only itself."""
    if "columns_" not in record.attributes:
        return
    columns = list(record.attributes["columns_"])
    for index, column in enumerate(columns):
        if column.has_other:
            columns[index] = replace(column, labels=(*column.labels[:-1], f"{OTHER_LABEL} "))
    record.attributes["columns_"] = Columns(tuple(columns))


# The steps that lead from each version to the next, in order.
_STEPS: dict[int, list[Callable[[EstimatorRecord], None]]] = {
    1: [_add_parameters, _convert_uncertainty, _pad_other_label],
}
FORMAT_VERSION = max(_STEPS) + 1


def migrate(record: EstimatorRecord, version: int) -> None:
    """Rewrite a record of the given version in the current format."""
    for earlier in range(version, FORMAT_VERSION):
        for step in _STEPS[earlier]:
            step(record)


def upgrade_format_1(state: dict[str, Any]) -> None:
    """Rewrite the checked attributes of a fuzzy regression tree in place.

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
