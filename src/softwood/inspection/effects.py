"""A model as the effects of single columns and of pairs, and how much of it they leave out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from softwood.core.columns import Column
from softwood.core.terms import Partition
from softwood.core.tree import Tree
from softwood.data.dataset import read_weights
from softwood.fitted import FittedTree, find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.dependence import Dependence, OwnEffect, likeliest_pairs
from softwood.inspection.products import MAX_CELLS
from softwood.inspection.reach import fixed_values, knots
from softwood.inspection.rules import Record, effect_record, per_output
from softwood.inspection.shapley import shapley_values
from softwood.propagation import prediction
from softwood.uncertainty.standard_errors import column_norms, output_jacobian
from softwood.utils.blocks import row_blocks, slices
from softwood.utils.parameters import check_count

_MIN_ROWS = 500
_ROWS_FOR_ERRORS = 100
_CURVE_POINTS, _MAP_POINTS = 48, 24
# Of a forest, a curve has the corners of so many splits.
_MAX_KNOTTED_SPLITS = 128
# A far tail has at most these shares of the rows and of the effect's variance.
_TAIL_ROWS, _TAIL_VARIANCE = 0.01, 0.2
# Beyond the last knot an effect is flat. Values this many times further out are not drawn.
_WILD_DISTANCE = 20
_USUAL_PAIRS, _PAIRS_TRIED = 3, 20
# The share of the model's variance that makes a pair strong.
_STRONG_PAIR = 0.01
# Pairs are first ranked roughly, on so many nodes x rows.
_SCREENED_CELLS, _MIN_SCREENED_ROWS = MAX_CELLS // 4, 64

Window = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Axis:
    """The values of a column at which an effect is given.

    Attributes
    ----------
    column : Column
    points : (n_points,) float
        Ascending encoded values; then any special codes, and NaN if the column has missing values.
    shares : (n_points,) float
        The share of the rows that lies nearest to each point.
    values, row_shares : (n_rows,) float
        The column in the user's rows, and each row's share of their weight.
    window : (low, high) or None
        The range of a column of numbers without its far tails; None for labels.
    n_apart : int
        How many of the last points are codes or NaN.
    """

    column: Column
    points: np.ndarray
    shares: np.ndarray
    values: np.ndarray
    row_shares: np.ndarray
    window: Window | None
    n_apart: int


@dataclass(frozen=True, eq=False)
class Effect:
    """What one column or a pair adds to the outputs before the link.

    Attributes
    ----------
    axes : one Axis or two
    values : (*n_points, n_shown_outputs) float
    errors : like `values`, or None
        Standard errors, for one column of a model that has them.
    spread : (n_shown_outputs,) float
        The effect's standard deviation over the rows.
    left_out : float
        The share of the model's variance that this effect and all before it leave out.
    """

    axes: tuple[Axis, ...]
    values: np.ndarray
    errors: np.ndarray | None
    spread: np.ndarray
    left_out: float


def effects_table(
    model: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    max_columns: int | None = None,
    max_pairs: int | None = None,
) -> list[Record]:
    """The numbers of `plot_effects`: one record per point of each effect, ready for a DataFrame.

    A column's effect is the model's partial dependence on it over the rows of `X`, measured from
    the baseline of `export_text` and `explain`. A pair's is what the two do together beyond their
    own effects. In an additive model, the effects are its own curves and maps.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    X : table, as `model.predict` takes it
    sample_weight : array of shape (n_rows,), optional
        Weighs the rows. Pass the weights of a weighted fit.
    max_columns : int, optional
        Keep this many columns, the most important. By default, all that the model reads.
    max_pairs : int, optional
        The most pairs. By default, all maps of an additive model. Any other model gets at most 3,
        and only those with 1 % of its variance.

    Returns
    -------
    list of dict
        ``column`` and its ``value``, which is None for a missing one; for a pair, also
        ``column_2`` and ``value_2``. ``effect`` is what that adds to ``baseline``, before the link;
        the log link also has its ``factor``. ``std`` is its standard error, or None.
        ``importance`` is the effect's standard deviation over the rows. ``left_out`` is the share
        of the model's variance that this effect and all before it leave out.
    """
    fitted = find_tree(model)
    baseline, effects = find_effects(fitted, X, sample_weight, max_columns, max_pairs)
    unknown = np.full(len(baseline), None)
    records = []
    for effect in effects:
        shared = per_output(fitted, "baseline", baseline)
        shared |= per_output(fitted, "importance", effect.spread)
        shared["left_out"] = effect.left_out
        for index in np.ndindex(effect.values.shape[:-1]):
            record: Record = dict.fromkeys(("column", "value", "column_2", "value_2"))
            for suffix, axis, place in zip(("", "_2"), effect.axes, index, strict=False):
                record["column" + suffix] = axis.column.name
                record["value" + suffix] = fmt.native(axis.column, axis.points[place])
            errors = unknown if effect.errors is None else effect.errors[index]
            record |= effect_record(fitted, effect.values[index])
            records.append(record | per_output(fitted, "std", errors) | shared)
    return records


def find_effects(
    fitted: FittedTree, X: Any, sample_weight: Any, max_columns: int | None, max_pairs: int | None
) -> tuple[np.ndarray, list[Effect]]:
    """The baseline of the shown outputs; and the effects of columns by importance, then pairs."""
    check_count("max_columns", max_columns, 1, optional=True)
    check_count("max_pairs", max_pairs, 0, optional=True)
    values = fitted.encode(X)
    weight = read_weights(sample_weight, len(values))
    whole = _Rows(values[weight > 0], weight[weight > 0] / weight.sum())
    rows = whole.sampled(max(MAX_CELLS // fitted.tree.n_nodes, _MIN_ROWS))
    # Centred leaves keep their precision beside a large constant.
    tree = replace(fitted.tree, value=fitted.effects[:, fitted.shown_outputs])
    residuals = prediction.outputs(tree, rows.values)
    residuals -= rows.shares @ residuals
    spread = rows.spread(residuals)

    def variance_share(part: np.ndarray, on: _Rows = rows) -> float:
        # A regressor's outputs may have different units, and logits have one.
        totals = spread if not fitted.classes else np.full(len(spread), spread.max())
        totals = np.where(totals > 0, totals, np.inf)
        total = np.square(spread / totals).sum()
        return float(np.square(on.spread(part) / totals).sum() / (total or 1.0))

    def ranked(found: Iterable[Any]) -> list[Any]:
        return sorted(found, key=lambda dependence: -variance_share(dependence.at_rows))

    terms = {term.columns: term for term in fitted.terms or ()}
    if terms:
        parts = {key: fitted.part(roots) for key, roots in fitted.roots_by_columns.items()}
        own = ranked(
            OwnEffect(replace(part, value=part.value[:, fitted.shown_outputs]), key, *rows)
            for key, part in parts.items()
        )
        singles, pairs = ([one for one in own if len(one.columns) == n] for n in (1, 2))
        levels = np.zeros(len(fitted.columns))
    else:
        max_pairs = _USUAL_PAIRS if max_pairs is None else max_pairs
        used = np.unique(tree.column[tree.splits]).tolist()
        singles = ranked(Dependence(tree, (column,), *rows) for column in used)
        tried = likeliest_pairs(tree, max(_PAIRS_TRIED, max_pairs)) if max_pairs else []
        few = rows.sampled(max(_SCREENED_CELLS // tree.n_nodes, _MIN_SCREENED_ROWS))
        if few is not rows:
            rough = {one: variance_share(Dependence(tree, one, *few).at_rows, few) for one in tried}
            tried = sorted(tried, key=lambda one: -rough[one])[: 2 * max_pairs]
            tried = [one for one in tried if rough[one] >= _STRONG_PAIR / 4]
        pairs = ranked(Dependence(tree, columns, *rows) for columns in tried)
        pairs = [pair for pair in pairs if variance_share(pair.at_rows) >= _STRONG_PAIR]
        # These add up to what the rows' mean output exceeds the baseline by.
        levels = np.tensordot(rows.shares, shapley_values(tree, rows.values, tree.value), 1)

    effects, mean_error = [], _mean_error(fitted, rows)
    for dependence in singles[:max_columns] + pairs[:max_pairs]:
        columns, term = dependence.columns, terms.get(dependence.columns)
        is_single = len(columns) == 1
        partitions = term.partitions if term else (None,) * len(columns)
        axes = tuple(
            _axis(fitted, index, whole, rows, dependence.at_rows, partition, is_single)
            for index, partition in zip(columns, partitions, strict=True)
        )
        grid = np.array(list(product(*(axis.points for axis in axes))))
        residuals = residuals - dependence.at_rows
        at_grid, errors = dependence.at(grid) + (levels[columns[0]] if is_single else 0), None
        if is_single and mean_error is not None:
            errors = _standard_errors(fitted, columns[0], axes[0], rows, mean_error)
        elif term and term.errors is not None:
            errors = (
                term.partitions[0].hats(axes[0].points).of(term.errors).T[:, fitted.shown_outputs]
            )
        effects.append(
            Effect(
                axes,
                values=at_grid.reshape(*(len(axis.points) for axis in axes), -1),
                errors=errors,
                spread=rows.spread(dependence.at_rows),
                left_out=round(variance_share(residuals), 12),
            )
        )
    return fitted.baseline[fitted.shown_outputs], effects


class _Rows(NamedTuple):
    """Encoded rows, and each one's share of their weight."""

    values: np.ndarray
    shares: np.ndarray

    def sampled(self, max_rows: int) -> "_Rows":
        """A systematic sample in proportion to the weights, if there are too many rows."""
        if len(self.values) <= max_rows:
            return self
        order = np.random.default_rng(0).permutation(len(self.values))
        taken = self.shares[order].cumsum().searchsorted(np.arange(0.5, max_rows) / max_rows)
        return _Rows(self.values[order[taken]], np.full(max_rows, 1 / max_rows))

    def spread(self, centred: np.ndarray) -> np.ndarray:
        """The standard deviation of each output of (n_rows, n_outputs)."""
        return column_norms((centred.T * np.sqrt(self.shares))[:, :, None])[:, 0]


def _window(x: np.ndarray, effect: np.ndarray) -> Window:
    """The range of a column without its far tails. `effect` is (n_rows, n_outputs)."""
    present = np.isfinite(x)
    x, sizes = x[present], np.abs(effect[present]).max(axis=1)
    if not sizes.any():
        return -np.inf, np.inf
    variances = np.square(sizes / sizes.max())
    ends = [
        np.quantile(x, [share, 1 - share], weights=weights, method="inverted_cdf")
        for share, weights in ((_TAIL_ROWS, None), (_TAIL_VARIANCE, variances))
    ]
    low, high = float(np.min(ends)), float(np.max(ends))
    margin = high / 8 - low / 8 or np.inf
    return low - margin, high + margin


def _bends(tree: Tree, index: int) -> np.ndarray:
    """Where the main splits on a column bend its effect."""
    splits = np.flatnonzero(tree.column == index)
    main_splits = splits[np.argsort(-tree.gain[splits], kind="stable")[:_MAX_KNOTTED_SPLITS]]
    return np.array(list(knots(tree, main_splits)))


def _axis(
    fitted: FittedTree,
    index: int,
    whole: _Rows,
    rows: _Rows,
    effect: np.ndarray,
    partition: Partition | None,
    is_curve: bool,
) -> Axis:
    """`effect` is that on the sampled `rows`. Only an additive model has a `partition`."""
    column, x = fitted.columns[index], whole.values[:, index]
    codes = partition.cases if partition and len(partition.knots) else np.zeros(0)
    is_plain = np.isfinite(x) & ~np.isin(x, codes)
    points, window = None if len(codes) else fixed_values(column), None
    if points is None and column.n_distinct == 1:
        points = np.array(column.quantiles[:1])
    elif points is None:
        sampled = rows.values[:, index]
        limits = _window(np.where(np.isin(sampled, codes), np.nan, sampled), effect)
        bends = partition.knots if partition else _bends(fitted.tree, index)
        points, window = _number_points(
            column, x[is_plain], limits, bends, is_curve, is_curve or bool(partition)
        )
        points = np.setdiff1d(points, codes) if len(points) > len(codes) else points
    nearest = np.searchsorted(points[:-1] / 2 + points[1:] / 2, x[is_plain])
    shares = np.bincount(nearest, whole.shares[is_plain], len(points))
    apart = {code: whole.shares @ (x == code) for code in codes.tolist()}
    if (missing := whole.shares @ np.isnan(x)) or column.has_missing:
        apart[np.nan] = missing
    points, shares = np.append(points, list(apart)), np.append(shares, list(apart.values()))
    return Axis(column, points, shares, x, whole.shares, window, len(apart))


def _number_points(
    column: Column,
    present: np.ndarray,
    limits: Window,
    bends: np.ndarray,
    is_curve: bool,
    is_exact: bool,
) -> tuple[np.ndarray, Window]:
    """Points that show an effect, with its bends if it `is_exact`, and the window of most."""
    distinct = np.unique(present)
    if len(distinct) < 2:  # the rows show no range, so take that of training
        distinct, limits = np.unique(column.quantiles), (-np.inf, np.inf)
    x_min, x_max = distinct[[0, -1]].tolist()
    bends = bends[(bends >= x_min) & (bends <= x_max)]
    low, high = _without_wild_codes(
        max(limits[0], x_min), min(limits[1], x_max), distinct, bends.tolist()
    )
    inside = distinct[(distinct >= low) & (distinct <= high)]
    if len(distinct) <= _MAP_POINTS and len(inside) > 1:
        return np.union1d(distinct, bends) if is_exact else distinct, (inside[0], inside[-1])

    fractions = np.linspace(0, 1, _CURVE_POINTS if is_curve else _MAP_POINTS)
    points = low * (1 - fractions) + high * fractions
    if is_exact:
        points = np.concatenate([points, bends, [x_min, x_max]])
    return np.unique(points), (low, high)


def _without_wild_codes(
    low: float, high: float, distinct: np.ndarray, bends: list[float]
) -> Window:
    """A window that ends before any code such as 999999999, however many rows have it."""
    first, last = min(bends, default=low), max(bends, default=high)
    if low < last < high:
        tame = distinct[distinct <= last + _WILD_DISTANCE * (last - low)]
        high = min(high, max(float(tame[-1]), last + (last - low) / 8))
    if low < first < high:
        tame = distinct[distinct >= first - _WILD_DISTANCE * (high - first)]
        low = max(low, min(float(tame[0]), first - (high - first) / 8))
    return low, high


def _standard_errors(
    fitted: FittedTree, index: int, axis: Axis, rows: _Rows, mean_error: np.ndarray
) -> np.ndarray:
    """Those of a column's effect at each point, by the delta method."""
    root = fitted.estimator.covariance_root_
    values, row_shares = rows.sampled(_ROWS_FOR_ERRORS)
    n_outputs, n_parameters = root.shape[0], root.shape[2]
    size = max(MAX_CELLS // (len(values) * n_outputs * n_parameters), 1)
    blocks = []
    for block in slices(len(axis.points), size):
        points = axis.points[block]
        changed = np.tile(values, (len(points), 1))
        changed[:, index] = points.repeat(len(values))
        jacobian = output_jacobian(fitted.tree, changed)[:, :n_parameters]
        blocks.append(jacobian.reshape(n_outputs, n_parameters, len(points), -1) @ row_shares)
    jacobian = np.concatenate(blocks, axis=2)
    jacobian -= (jacobian @ axis.shares)[:, :, None] / (axis.shares.sum() or 1.0)
    errors = column_norms(root @ jacobian).T

    # The covariance takes the share of a label or of a missing value as known, though its own rows
    # chose it. So its error is at least that of their mean less the mean of all rows.
    shares = np.where(np.isnan(axis.points), axis.shares, 0.0)
    if axis.column.kind == "category":
        shares[: len(axis.column.shares)] = axis.column.shares
    odds = np.divide(1 - shares, shares, out=np.zeros_like(shares), where=shares > 0)
    return np.maximum(errors, np.sqrt(odds)[:, None] * mean_error)[:, fitted.shown_outputs]


def _mean_error(fitted: FittedTree, rows: _Rows) -> np.ndarray | None:
    """The standard error of each output's mean over the rows; None without a covariance."""
    root = getattr(fitted.estimator, "covariance_root_", None)
    if root is None:
        return None
    total = np.zeros(root.shape[::2])
    for block in row_blocks(len(rows.values), total.size):
        jacobian = output_jacobian(fitted.tree, rows.values[block])[:, : root.shape[2]]
        total += jacobian @ rows.shares[block]
    return column_norms(root @ total[:, :, None])[:, 0]
