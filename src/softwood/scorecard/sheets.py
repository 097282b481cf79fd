"""The sheets that a committee signs: whole points, or factors against a base level."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from softwood.core.splits import NEW_LABEL
from softwood.core.terms import Term, outputs_of, table_sums
from softwood.data.dataset import read_weights
from softwood.data.tables import column_index
from softwood.editing.places import encoded
from softwood.fitted import FittedTree, find_additive
from softwood.inspection import formatting as fmt
from softwood.inspection.maps import with_every_label
from softwood.inspection.rules import Record, read_target
from softwood.scorecard.points import PointScale


def points_table(
    model: Any,
    X: Any,
    y: Any,
    *,
    scale: PointScale | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> list[Record]:
    """A scorecard in whole points, one record per line, ready for a DataFrame.

    A row's score is the first line's points plus those that it reads off each term, linearly
    between two lines of numbers. Each is rounded by at most half a point. With t terms, the sum is
    therefore within ``(t + 1) / 2`` points of `PointScale.score`.

    Parameters
    ----------
    model : fitted additive model of two classes, or a Pipeline or search that ends in one
    X, y, sample_weight, offset : as in `fit`
        Rows to set beside each line.
    scale : PointScale, optional
        By default, 600 points at odds of 50 to 1 against the second class, and 20 to double them.

    Returns
    -------
    list of dict
        ``column`` and ``value``, which is None for a missing one; for a map, also ``column_2`` and
        ``value_2``. All four are None in the first line, which is for every row. ``kind`` is
        "base", "curve" if a value of the line is a knot to interpolate from, or else "label". Then
        ``points``; the ``rows`` of the line and their ``exposure``, or summed weight, where a row
        between two lines is shared between them; and the ``observed`` and the ``fitted`` rate of
        the event among those.
    """
    fitted = find_additive(model, "points_table")
    start, slope = (scale or PointScale()).line(fitted)
    rows = _Rows(fitted, X, y, sample_weight, offset, output=int(slope < 0))
    tables = [slope * term.values[0] for term in rows.terms]
    base = start + slope * fitted.baseline[0]
    return list(rows.records("points", round(base), [np.rint(one).astype(int) for one in tables]))


def relativities_table(
    model: Any,
    X: Any,
    y: Any,
    *,
    base: Mapping[Any, Any] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> list[Record]:
    """A tariff as factors against a base level, one record per line, ready for a DataFrame.

    A row's prediction is the first line's rate times the factor that it reads off each term, and
    times the exponential of any offset. Between two lines of numbers, the factor's logarithm is
    linear. Nothing is rounded.

    Parameters
    ----------
    model : fitted additive model with a log link, or a Pipeline or search that ends in one
    X, y, sample_weight, offset : as in `fit`
        Rows to set beside each line.
    base : dict, optional
        For some columns, by name or index, the value whose factor is 1. Any other column takes the
        line that has the most exposure.

    Returns
    -------
    list of dict
        As in `points_table`, with a ``factor`` in place of the points, and the ``observed`` and the
        ``fitted`` mean of the target. The first line's factor is the prediction at the base level.
    """
    fitted = find_additive(model, "relativities_table")
    if not fitted.has_factors or fitted.tree.value.shape[1] > 1:
        raise ValueError("Relativities need one output and a log link, as criterion='poisson' has.")
    if not isinstance(base, Mapping | None):
        raise ValueError(f"`base` must be a dict such as {{'region': 'north'}}; got {base!r}.")
    rows = _Rows(fitted, X, y, sample_weight, offset, output=0)
    levels: dict[int, np.ndarray] = {}
    for key, value in (base or {}).items():
        index = column_index(key, fitted.columns.names, "base")
        column = fitted.columns[index]
        levels[index] = np.array([np.nan]) if value is None else encoded(column, [value], "base")
    for term in rows.terms:
        exposure = rows.sums(term)[1]
        for side, partition in enumerate(term.partitions):
            of_slots = np.moveaxis(exposure, side, 0).reshape(len(partition), -1).sum(axis=1)
            levels.setdefault(partition.column, partition.points[[of_slots.argmax()]])
    at_base = [outputs_of([term], levels).item() for term in rows.terms]
    tables = [np.exp(term.values[0] - one) for term, one in zip(rows.terms, at_base, strict=True)]
    return list(rows.records("factor", float(np.exp(fitted.baseline[0] + sum(at_base))), tables))


class _Rows:
    """A model's terms, and what some rows say of each of their lines."""

    def __init__(
        self, fitted: FittedTree, X: Any, y: Any, sample_weight: Any, offset: Any, output: int
    ) -> None:
        self.columns, self.values = fitted.columns, fitted.encode(X)
        self.terms = [with_every_label(term, fitted.columns) for term in fitted.terms or ()]
        n_rows = len(self.values)
        # The check scales weights, but an exposure keeps its units.
        weight = read_weights(sample_weight, n_rows)
        if sample_weight is not None:
            weight = np.broadcast_to(np.asarray(sample_weight, dtype=np.float64), n_rows)
        predicted = fitted.predict(fitted.outputs(self.values, fitted.offset(X, offset)))
        means = read_target(fitted, y, n_rows)[:, output], predicted[:, output]
        self.per_row = np.array([weight > 0, weight, *(weight * one for one in means)])

    def sums(self, term: Term) -> np.ndarray:
        """Those of the rows, weights, targets and predictions. A new label has no line."""
        is_known = (self.values[:, term.columns] != NEW_LABEL).all(axis=1)
        hats = [one.hats(self.values[is_known, one.column]) for one in term.partitions]
        return table_sums(self.per_row[:, is_known], hats, term.weights.shape)

    def records(self, key: str, base: float, tables: list[np.ndarray]) -> Iterator[Record]:
        blank = dict.fromkeys(("column", "value", "column_2", "value_2"))
        yield blank | {"kind": "base", key: base} | _summary(self.per_row.sum(axis=1).tolist())
        for term, table in zip(self.terms, tables, strict=True):
            sums = self.sums(term)
            for index in np.ndindex(table.shape):
                record: Record = blank | {"kind": "label"}
                for side, (partition, slot) in enumerate(zip(term.partitions, index, strict=True)):
                    column, suffix = self.columns[partition.column], "_2" * side
                    record["column" + suffix] = column.name
                    record["value" + suffix] = fmt.native(column, partition.points[slot])
                    has_labels = column.labels or column.kind == "boolean"
                    if slot < len(partition.knots) and not has_labels:
                        record["kind"] = "curve"
                yield record | {key: table[index].item()} | _summary(sums[:, *index].tolist())


def _summary(sums: list[float]) -> Record:
    n_rows, exposure, *totals = sums
    is_empty = n_rows < 1e-9
    observed, fitted = (None if is_empty else total / exposure for total in totals)
    return {
        "rows": n_rows * (not is_empty),
        "exposure": exposure * (not is_empty),
        "observed": observed,
        "fitted": fitted,
    }
