"""The edits of an additive model. Each returns a copy, as those of a tree do."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from softwood.additive.partitions import Axis
from softwood.additive.shape import Shape, curve_on_all_knots, monotonic_curve, on_knots
from softwood.core.splits import NEW_LABEL
from softwood.core.terms import Partition, Term
from softwood.data.constraints import Interactions, read_monotonic, read_special_codes
from softwood.data.dataset import FitData
from softwood.data.tables import column_index
from softwood.editing.places import encoded
from softwood.fitted import FittedTree, find_additive
from softwood.utils.parallel import one_blas_thread

# A copy of the model and its rows; to the model's new terms, or to what a new fit must keep.
_Edit = Callable[[FittedTree, FitData], list[Term] | Shape]


def drop_term(
    model: Any,
    X: Any,
    y: Any,
    *,
    term: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Any:
    """Take a column, or the map of two, out of an additive model. All else stays as it is.

    Parameters
    ----------
    model : fitted additive model, or a Pipeline or search that ends in one
        It is not changed.
    X, y, sample_weight, groups, offset : as in `fit`
        The training rows, or others with the same columns and classes. They set the intervals.
    term : str, int or a pair of those
        A column, whose curve and maps all go; or the two columns of one map.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, data: FitData) -> list[Term]:
        keys = term if isinstance(term, tuple | list | set) else [term]
        columns = {column_index(key, fitted.columns.names, "term") for key in keys}
        kept = [one for one in _terms(fitted) if not columns <= set(one.columns)]
        if not columns or len(kept) == len(_terms(fitted)):
            raise ValueError(f"The model has no term that reads {term!r}.")
        for name in ("fixed_terms_", "fixed_knots_") if len(columns) == 1 else ():
            setattr(fitted.estimator, name, sorted(set(getattr(fitted.estimator, name)) - columns))
        return kept

    return _edited(model, X, y, sample_weight, groups, offset, edit, "drop_term")


def cap_term(
    model: Any,
    X: Any,
    y: Any,
    *,
    column: str | int,
    min: float | None = None,
    max: float | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Any:
    """Keep a column's curve or bars within bounds. All other terms stay as they are.

    Parameters
    ----------
    model, X, y, sample_weight, groups, offset : as in `drop_term`
    column : str or int
    min, max : float, optional
        As `export_text` prints the curve: factors under a log link, and otherwise what it adds.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, data: FitData) -> list[Term]:
        low = -np.inf if min is None else _read_effect(fitted, min, "min")
        high = np.inf if max is None else _read_effect(fitted, max, "max")
        if low > high or (min is None and max is None):
            raise ValueError(
                f"Pass a `min`, a `max` that is not below it, or both; got {min} and {max}."
            )
        curve = _curve(fitted, data, column)
        knots = curve.partitions[0].knots
        if len(knots):
            # The curve gets a corner wherever it crosses a bound.
            bounds = np.array([[one] for one in (low, high) if np.isfinite(one)])
            excess = curve.values[0, : len(knots)] - bounds
            bound, at = np.nonzero(np.sign(excess[:, :-1]) * np.sign(excess[:, 1:]) < 0)
            share = excess[bound, at] / (excess[bound, at] - excess[bound, at + 1])
            corners = knots[at] + share * np.diff(knots)[at]
            curve = _reweighted(on_knots(curve, np.union1d(knots, corners)), data)
        return _with_curve(fitted, replace(curve, values=curve.values.clip(low, high)))

    return _edited(model, X, y, sample_weight, groups, offset, edit, "cap_term")


def set_term(
    model: Any,
    X: Any,
    y: Any,
    *,
    column: str | int,
    values: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Any:
    """Set some of a column's bars, or a stretch of its curve. All other terms stay as they are.

    Parameters
    ----------
    model, X, y, sample_weight, groups, offset : as in `drop_term`
    column : str or int
    values : dict
        From labels, special codes or None, for a missing value, to their effects, in the units of
        `cap_term`. Numbers, dates and durations are points of the curve, which runs straight from
        each to the next, and keeps its knots outside them.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, data: FitData) -> list[Term]:
        if not isinstance(values, Mapping) or not values:
            raise ValueError(f"`values` must be a dict such as {{'rent': 0.5}}; got {values!r}.")
        curve = _curve(fitted, data, column)
        (old,), described = curve.partitions, fitted.columns[curve.columns[0]]
        x = np.array(
            [np.nan if key is None else encoded(described, [key], "values")[0] for key in values]
        )
        points = x[~np.isnan(x) & ~np.isin(x, old.cases)]
        if len(points):
            knots = np.arange(float(len(described.labels))) if described.labels else old.knots
            is_replaced = (knots >= points.min()) & (knots <= points.max()) & (not described.labels)
            curve = _reweighted(on_knots(curve, np.union1d(knots[~is_replaced], points)), data)
        hats, table = curve.partitions[0].hats(x), curve.values.copy()
        effects = [_read_effect(fitted, one, "values") for one in values.values()]
        table[0, hats.slot + (hats.share == 1)] = effects
        return _with_curve(fitted, replace(curve, values=table))

    return _edited(model, X, y, sample_weight, groups, offset, edit, "set_term")


def set_knots(
    model: Any,
    X: Any,
    y: Any,
    *,
    column: str | int,
    knots: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Any:
    """Fit a column's curve and the baseline again, with corners only at the given knots.

    Parameters
    ----------
    model, X, y, sample_weight, groups, offset : as in `drop_term`
    column : str or int
    knots : list of numbers, dates, durations or ordered labels
        At least two. The curve is flat beyond the first and the last.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, data: FitData) -> Shape:
        index, estimator = column_index(column, fitted.columns.names, "column"), fitted.estimator
        described = fitted.columns[index]
        if described.kind == "category":
            raise ValueError(f"Column {described.name!r} has labels in no order, and so no knots.")
        places = np.unique(encoded(described, knots, "knots"))
        partition = replace(_blank_partition(fitted, index), knots=places)
        x = _known_values(fitted, data, index)
        if (
            len(places) < 2
            or np.isin(places, partition.cases).any()
            or np.count_nonzero(Axis.on(partition, x, data.train.weight).weights[: len(places)]) < 2
        ):
            raise ValueError(
                f"`knots` must be at least two values among those of column {described.name!r}, "
                f"and no special codes; got {knots!r}."
            )
        estimator.fixed_terms_ = sorted(set(estimator.fixed_terms_) - {index})
        estimator.fixed_knots_ = sorted({*estimator.fixed_knots_, index})
        held = [term for term in _terms(fitted) if term.columns != (index,)]
        return Shape(held, {index}, Interactions(1), {index: places})

    return _edited(model, X, y, sample_weight, groups, offset, edit, "set_knots")


def refit_terms(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> Any:
    """`refit` for an additive model. A map stays if the curve of either column was edited."""

    def edit(fitted: FittedTree, data: FitData) -> Shape:
        fixed, knotted = set(fitted.estimator.fixed_terms_), set(fitted.estimator.fixed_knots_)
        held, pairs, knots = [], [np.zeros(len(fitted.columns), dtype=bool)], {}
        for term in _terms(fitted):
            if set(term.columns) & (fixed if len(term.columns) == 1 else fixed | knotted):
                held.append(term)
            elif len(term.columns) == 2:
                pairs.append(np.isin(np.arange(len(fitted.columns)), term.columns))
            elif term.columns[0] in knotted:
                knots[term.columns[0]] = term.partitions[0].knots
        columns = {column for term in _terms(fitted) for column in term.columns} - fixed
        return Shape(held, columns, Interactions(2, np.array(pairs)), knots)

    return _edited(model, X, y, sample_weight, groups, offset, edit, "refit")


def _edited(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any, edit: _Edit, name: str
) -> Any:
    if find_additive(model, name).estimator.has_offset_ and offset is None:
        raise ValueError(f"The model was fitted with an `offset`. Pass it to `{name}` too.")
    model = deepcopy(model)
    fitted = find_additive(model, name)
    estimator = fitted.estimator
    for attribute in ("fixed_terms_", "fixed_knots_"):
        vars(estimator).setdefault(attribute, [])
    with one_blas_thread():
        X, y = fitted.transform_inputs(X), fitted.transform_target(y)
        data = estimator._read_more_data(X, y, sample_weight, groups, offset)
        outcome = edit(fitted, data)
        if isinstance(outcome, Shape):
            for index in {column for term in _terms(fitted) for column in term.columns}:
                _known_values(fitted, data, index)
            estimator._fit(data, sample_weight, outcome)
        else:
            estimator._take_terms(
                estimator.intercept_, outcome, fitted.tree.link, data, sample_weight
            )
    _check_monotonic(fitted)
    return model


def _check_monotonic(fitted: FittedTree) -> None:
    estimator, terms = fitted.estimator, _terms(fitted)
    directions = read_monotonic(estimator.monotonic_cst, estimator.columns_, 1)
    for index in sorted({one for term in terms for one in term.columns if directions[one]}):
        found = curve_on_all_knots(terms, index)
        ordered = monotonic_curve(terms, index, directions[index])
        scale = max(np.abs(term.values).max() for term in terms if index in term.columns)
        if np.abs(ordered.values - found.values).max() > 1e-9 * scale:
            has_maps = any(len(term.columns) == 2 and index in term.columns for term in terms)
            raise ValueError(
                f"After this edit, column {fitted.columns[index].name!r} would break "
                f"`monotonic_cst`{', alone or with one of its maps' * has_maps}. To allow it, "
                "change that with `set_params` first."
            )


def _terms(fitted: FittedTree) -> list[Term]:
    return list(fitted.terms or ())


def _curve(fitted: FittedTree, data: FitData, column: str | int) -> Term:
    """A column's curve, or one of zeros if it has none."""
    index = column_index(column, fitted.columns.names, "column")
    if fitted.tree.value.shape[1] > 1:
        raise ValueError(
            "A curve can be set by hand only in a model with one output before the link."
        )
    for term in _terms(fitted):
        if term.columns == (index,):
            return term
    partition = _blank_partition(fitted, index)
    return _reweighted(Term((partition,), np.zeros((1, len(partition))), np.zeros(0)), data)


def _blank_partition(fitted: FittedTree, index: int) -> Partition:
    column, none = fitted.columns[index], np.zeros(0)
    if column.kind == "category":
        return Partition(index, none, np.arange(float(len(column.labels))))
    estimator = fitted.estimator
    codes = read_special_codes(estimator.special_codes, estimator.columns_).get(index, none)
    plain = np.setdiff1d(column.quantiles, codes)
    return Partition(index, np.unique(plain[[0, -1]]) if len(plain) else np.zeros(1), codes)


def _reweighted(curve: Term, data: FitData) -> Term:
    x = data.train.values[:, curve.columns[0]]
    is_known = x != NEW_LABEL
    axis = Axis.on(curve.partitions[0], x[is_known], data.train.loss_weight()[is_known])
    return replace(curve, weights=axis.weights)


def _with_curve(fitted: FittedTree, curve: Term) -> list[Term]:
    """The model's terms, with a curve that is set by hand in place of its column's."""
    estimator, index, terms = fitted.estimator, curve.columns[0], _terms(fitted)
    if not len(curve.partitions[0].knots) and not np.ptp(curve.values):
        raise ValueError(
            f"Every label of column {fitted.columns[index].name!r} would have the same effect. "
            "Use `drop_term` to take it out."
        )
    estimator.fixed_terms_ = sorted({*estimator.fixed_terms_, index})
    curve = replace(curve, errors=None)
    if all(term.columns != curve.columns for term in terms):
        terms.insert(sum(len(term.columns) == 1 for term in terms), curve)
    return [curve if term.columns == curve.columns else term for term in terms]


def _known_values(fitted: FittedTree, data: FitData, index: int) -> np.ndarray:
    x = data.train.values[:, index]
    if (x == NEW_LABEL).any():
        raise ValueError(
            f"Column {fitted.columns[index].name!r} holds a label that the model does not know, in "
            f"row {np.flatnonzero(data.kept)[np.nanargmin(x)]}. Leave such rows out, or call `fit`."
        )
    return x


def _read_effect(fitted: FittedTree, given: Any, parameter: str) -> float:
    least = 0 if fitted.has_factors else -np.inf
    if not isinstance(given, Real) or not least < float(given) < np.inf:
        wanted = (
            "positive factors, as the model has a log link" if fitted.has_factors else "numbers"
        )
        raise ValueError(f"`{parameter}` takes {wanted}; got {given!r}.")
    return float(np.log(float(given)) if fitted.has_factors else given)
