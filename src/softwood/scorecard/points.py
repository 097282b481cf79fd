"""A score in points, each column's part in it, and the columns that cost a row most."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from softwood.additive.trees import tree_of
from softwood.core.links import IDENTITY, LOGISTIC
from softwood.core.tree import Tree
from softwood.fitted import FittedTree, find_additive
from softwood.inspection import formatting as fmt
from softwood.inspection.rules import Record
from softwood.propagation.dense import soft_outputs
from softwood.utils.parameters import check_count


@dataclass(frozen=True)
class PointScale:
    """Turns the log-odds of an additive model of two classes into a score. Higher is safer.

    ``score = base_score + points_to_double * log2(odds against the event / odds)``

    Parameters
    ----------
    base_score : float, default=600
    odds : float, default=50
        The odds against the event at `base_score`: 50 stands for 50 to 1.
    points_to_double : float, default=20
        The points that double those odds.
    event : class, optional
        The bad outcome. By default, the second of `classes_`.
    """

    base_score: float = 600
    odds: float = 50
    points_to_double: float = 20
    event: Any = None

    def __post_init__(self) -> None:
        for name, least in (("base_score", -math.inf), ("odds", 0), ("points_to_double", 0)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not least < float(value) < math.inf:
                wanted = "a positive number" if least == 0 else "a number"
                raise ValueError(f"`{name}` must be {wanted}; got {value!r}.")

    def score(self, model: Any, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's score, not rounded. `offset` is as in the model's `fit`."""
        fitted = find_additive(model, "PointScale.score")
        start, slope = self.line(fitted)
        outputs = fitted.outputs(fitted.encode(X), fitted.offset(X, offset))
        return start + slope * outputs[:, 0]

    def line(self, fitted: FittedTree) -> tuple[float, float]:
        """The score at even odds, and the points for each unit of the model's log-odds."""
        if fitted.tree.link != LOGISTIC:
            raise ValueError("Points need a classifier of two classes, with criterion='log_loss'.")
        if self.event is not None and self.event not in fitted.classes:
            raise ValueError(f"`event` must be one of {fitted.classes}; got {self.event!r}.")
        per_unit = self.points_to_double / math.log(2)
        is_first = self.event is not None and self.event == fitted.classes[0]
        return self.base_score - per_unit * math.log(self.odds), per_unit if is_first else -per_unit


def reason_codes(
    model: Any, X: Any, *, n_reasons: int = 4, scale: PointScale | None = None
) -> list[list[Record]]:
    """For each row, the columns that cost it most beside the average training row.

    A column's part is its curve, plus half of each of its maps.

    Parameters
    ----------
    model : fitted additive model with one output, or a Pipeline or search that ends in one
    X : table, as `model.predict` takes it
    n_reasons : int, default=4
        The most reasons for a row. A column that costs it nothing is none.
    scale : PointScale, optional
        With it, a cost is the points lost. Without, it is what the column adds to the output before
        the link, such as the log-odds of the second class or the logarithm of a rate.

    Returns
    -------
    list of list of dict
        For each row, the greatest cost first: the ``column``, the row's ``value`` in it, which is
        None if it is missing or a new label, and the ``cost``.
    """
    check_count("n_reasons", n_reasons, 1)
    fitted = find_additive(model, "reason_codes")
    trees = _trees_by_column(fitted, 1 if scale is None else -scale.line(fitted)[1])
    values = fitted.encode(X)
    costs = np.zeros(values.shape)
    for index, tree in trees.items():
        costs[:, index] = soft_outputs(tree, values)[:, 0]
    # What rounding leaves of an effect of zero is no reason.
    least = 1e-9 * max((np.abs(tree.value).max() for tree in trees.values()), default=0)

    def reason(row: int, index: int) -> Record:
        column, cell = fitted.columns[index], values[row, index]
        value = fmt.native(column, cell) if np.isfinite(cell) else None
        return {"column": column.name, "value": value, "cost": float(costs[row, index])}

    worst = np.argsort(-costs, axis=1, kind="stable")[:, :n_reasons].tolist()
    return [
        [reason(row, index) for index in indices if costs[row, index] > least]
        for row, indices in enumerate(worst)
    ]


def column_trees(fitted: FittedTree, points: PointScale | bool) -> dict[str, Tree]:
    """Each column's part in points or, for True, in the output, under its name in SQL."""
    fitted = find_additive(fitted.estimator, "points")
    word, factor = "effect", 1.0
    if isinstance(points, PointScale):
        word, factor = "points", points.line(fitted)[1]
    trees = _trees_by_column(fitted, factor)
    return {f"{word}({fitted.columns[index].name})": tree for index, tree in trees.items()}


def _trees_by_column(fitted: FittedTree, factor: float) -> dict[int, Tree]:
    if fitted.tree.value.shape[1] > 1:
        raise ValueError(
            "Only a model with one output before the link has one part for each column."
        )
    terms = [
        replace(one, values=one.values * factor / len(one.columns)) for one in fitted.terms or ()
    ]
    return {
        index: tree_of(
            np.zeros(1), [one for one in terms if index in one.columns], fitted.columns, IDENTITY, 1
        )
        for index in sorted({index for term in terms for index in term.columns})
    }
