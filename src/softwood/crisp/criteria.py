"""What a crisp test gains: variance, Gini impurity or information.

Within a node, weights are taken as shares of the node's weight and a numeric target is mapped onto
a unit range. Every gain then lies in [0, 0.7], whatever the units, and one cumulative sum can run
through all nodes without a large one drowning a small one.

With P the share left of a cut and S the left sum of share times centred target, the variance
gained is ``S^2 / (P (1 - P))``. The Gini impurity of two classes is twice a variance. Otherwise a
class criterion needs the sum over classes of f(share of the class on one side), with f(p) = p^2 or
p log p. Moving one row across changes one term of it, so the cost is the same for any number of
classes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softwood.crisp.levels import Runs
from softwood.data.dataset import Dataset

# Below this share, a side's sums are mostly rounding.
_LEAST_SHARE = 1e-8
_ROUNDING = 1e-13
# NumPy accumulates integers seven times as fast as floats, so residuals are multiples of 1 / _ONE.
_ONE = 2.0**61
_TINY = np.finfo(float).tiny

# From rows in the order of some lines, (n_lines, n_places), to the gain of a cut after each place.
Scan = Callable[[np.ndarray], np.ndarray]


class Summary(NamedTuple):
    """Some nodes. `impurity` is zero if one is pure; `unit` makes gains comparable between them.

    `rounding` is how far off a node's gains may be, even if its impurity is tiny.
    """

    weight: np.ndarray
    value: np.ndarray  # (n_outputs, n_nodes)
    impurity: np.ndarray
    unit: np.ndarray
    rounding: np.ndarray

    def take(self, nodes: np.ndarray) -> "Summary":
        return Summary(*(part.take(nodes, axis=-1) for part in self))


class Criterion:
    """Scores tests in the nodes that it summarised last, or in any selection of them."""

    def __init__(self, data: Dataset) -> None:
        # How many ways there are for the means of two groups of rows to differ.
        self.n_directions = data.n_classes - 1 if data.n_classes else data.target.shape[1]
        self._weight = data.loss_weight()
        self._is_even = bool(self._weight.min() == self._weight.max())
        self._share = np.empty(len(data))

    def summarise(self, rows: np.ndarray, nodes: Runs) -> Summary:
        raise NotImplementedError

    def scan(self, nodes: Runs, summary: Summary) -> Scan:
        raise NotImplementedError

    def group_sums(self, rows: np.ndarray, groups: Runs) -> np.ndarray:
        """Additive statistics of groups of rows, (1 + n_outputs, n_groups); the share is first."""
        raise NotImplementedError

    def purity(self, sums: np.ndarray) -> np.ndarray:
        """A test gains the purity of its two sides, less that of their union."""
        return np.square(sums[1:]).sum(axis=0) / np.maximum(sums[0], _LEAST_SHARE)

    def explained(self, sums: np.ndarray, nodes: Runs, impurity: np.ndarray) -> np.ndarray:
        """The part of each node's variance that lies between its groups, without class weights."""
        raise NotImplementedError

    def left_shares(self, nodes: Runs) -> Callable[[np.ndarray], np.ndarray]:
        """From rows in the order of some lines to the share left of a cut after each place."""
        if not self._is_even:
            return lambda rows: nodes.accumulate(self._share.take(rows, mode="wrap"), 1.0)
        passed = np.arange(1, nodes.n_places + 1) - nodes.spread(nodes.first)
        shares = passed / nodes.spread(nodes.sizes)
        return lambda _: shares

    def _set_shares(self, rows: np.ndarray, nodes: Runs) -> tuple[np.ndarray, np.ndarray]:
        """Each node's weight, and each row's share of it."""
        if self._is_even:
            total, share = nodes.sizes * self._weight[0], nodes.spread(1 / nodes.sizes)
        else:
            share = self._weight.take(rows)
            total = nodes.sum(share)
            share /= nodes.spread(total)
        self._share[rows] = share
        return total, share

    def _per_cut(
        self, nodes: Runs, function: Callable[[np.ndarray], np.ndarray]
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A function of the left shares, worked out only once if all lines have the same."""
        left_shares = self.left_shares(nodes)
        if not self._is_even:
            return lambda rows: function(left_shares(rows))
        shared = function(left_shares(nodes.first))
        return lambda _: shared

    def _variance_scan(self, nodes: Runs, residuals: np.ndarray) -> Scan:
        """`residuals` is (n_outputs, n_rows), in fixed point."""
        factor = self._per_cut(
            nodes, lambda left: _ONE**-2 / np.maximum(left - left * left, _LEAST_SHARE)
        )

        def squared_sums(residual: np.ndarray, rows: np.ndarray) -> np.ndarray:
            steps = residual.take(rows, mode="wrap")
            # A node's residuals sum to zero, so the sums restart by themselves.
            sums = steps.cumsum(axis=-1, out=steps).astype(np.float64)
            return np.square(sums, out=sums)

        def gains(rows: np.ndarray) -> np.ndarray:
            result = squared_sums(residuals[0], rows)
            for residual in residuals[1:]:
                result += squared_sums(residual, rows)
            result *= factor(rows)
            return result

        return gains


class Variance(Criterion):
    """Squared error, summed over the outputs. The target must lie within [-1, 1]."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self._target = np.ascontiguousarray(data.target.T)
        self._residuals = np.empty(self._target.shape, dtype=np.int64)

    def summarise(self, rows: np.ndarray, nodes: Runs) -> Summary:
        weight, share = self._set_shares(rows, nodes)
        target = self._target.take(rows, axis=1)
        low = nodes.min(target)
        target -= nodes.spread(low)
        span = nodes.max(target).sum(axis=0)
        target /= nodes.spread(np.maximum(span, _TINY))
        mean = nodes.sum(target * share)
        target -= nodes.spread(mean)
        residuals = target * share
        for kept, residual in zip(self._residuals, residuals, strict=True):
            kept[rows] = (residual * _ONE).astype(np.int64)
        impurity = nodes.sum(target * residuals).sum(axis=0)
        return Summary(
            weight,
            low + span * mean,
            impurity,
            weight * span * span,
            np.full(len(nodes), _ROUNDING),
        )

    def scan(self, nodes: Runs, summary: Summary) -> Scan:
        return self._variance_scan(nodes, self._residuals)

    def group_sums(self, rows: np.ndarray, groups: Runs) -> np.ndarray:
        sums = np.empty((1 + len(self._residuals), len(groups)))
        if self._is_even:
            sums[0] = self._share.take(rows.take(groups.first)) * groups.sizes
        else:
            sums[0] = groups.sum(self._share.take(rows))
        running = self._residuals.take(rows, axis=1).cumsum(axis=1).take(groups.last, axis=1)
        running[:, 1:] -= running[:, :-1]
        sums[1:] = running / _ONE
        return sums

    def explained(self, sums: np.ndarray, nodes: Runs, impurity: np.ndarray) -> np.ndarray:
        return nodes.sum(self.purity(sums)) / impurity


class ClassCriterion(Criterion):
    """A criterion whose node values are class probabilities."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        # NumPy sorts small integers stably in linear time.
        self._labels = data.target.astype(np.min_scalar_type(data.n_classes))
        self._n_classes = data.n_classes
        self._class_weight = data.class_weight

    def summarise(self, rows: np.ndarray, nodes: Runs) -> Summary:
        weight, share = self._set_shares(rows, nodes)
        sums = self._class_sums(rows, nodes, self._weight)
        value = sums / sums.sum(axis=0)
        return Summary(weight, value, self._impurity(value), weight, self._rounding(share, nodes))

    def group_sums(self, rows: np.ndarray, groups: Runs) -> np.ndarray:
        sums = self._class_sums(rows, groups, self._share)
        return np.concatenate([sums.sum(axis=0, keepdims=True), sums])

    def explained(self, sums: np.ndarray, nodes: Runs, impurity: np.ndarray) -> np.ndarray:
        counts = sums[1:]
        if self._class_weight is not None:
            counts = counts / np.where(self._class_weight > 0, self._class_weight, 1)[:, None]
        totals = nodes.sum(counts)
        within, overall = (
            np.square(part).sum(axis=0) / np.maximum(part.sum(axis=0), _TINY)
            for part in (counts, totals)
        )
        return (nodes.sum(within) - overall) / np.maximum(totals.sum(axis=0) - overall, _TINY)

    def _impurity(self, value: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _rounding(self, share: np.ndarray, nodes: Runs) -> np.ndarray:
        if self._is_even:
            return np.full(len(nodes), _ROUNDING)
        # Running terms lose digits where one side is a single light row.
        return _ROUNDING + 1e-14 / np.maximum(nodes.min(share), _LEAST_SHARE)

    def _class_sums(self, rows: np.ndarray, runs: Runs, weight: np.ndarray) -> np.ndarray:
        cells = self._labels.take(rows) * np.intp(len(runs)) + runs.index()
        sums = np.bincount(cells, weight.take(rows), self._n_classes * len(runs))
        return sums.reshape(self._n_classes, len(runs))

    def _running_terms(
        self,
        nodes: Runs,
        value: np.ndarray,
        change: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        totals: np.ndarray | float,
    ) -> Scan:
        """Sum, along each node, what each row changes as it crosses from right to left.

        `change` takes the share of the row, that of its class on the left once it has crossed, and
        that of its class in the node. `totals` is what it sums to in each node.
        """
        prepared: list[np.ndarray] = []
        classes: list[tuple[Runs, np.ndarray]] = []

        def terms(rows: np.ndarray) -> np.ndarray:
            labels = self._labels.take(rows, mode="wrap")
            # By class, then node, then value: the same runs in every line.
            order = labels.argsort(axis=-1, kind="stable")
            if not classes:
                cells = (labels[0] * np.intp(len(nodes)) + nodes.index()).take(order[0])
                runs = Runs.of_equal(cells)
                classes.append((runs, value.take(cells.take(runs.first))))
            runs, in_node = classes[0]
            order += np.arange(0, order.size, order.shape[1])[:, None]
            if not (prepared and self._is_even):
                share = self._share.take(rows.take(order[:1] if self._is_even else order))
                crossed = runs.accumulate(share.copy(), in_node)
                prepared[:] = [change(share, crossed, runs.spread(in_node))]
            steps = np.empty(order.shape, prepared[0].dtype)
            steps.ravel()[order] = prepared[0]
            return nodes.accumulate(steps, totals)

        return terms


class Gini(ClassCriterion):
    def _impurity(self, value: np.ndarray) -> np.ndarray:
        return (value * (1 - value)).sum(axis=0)

    def scan(self, nodes: Runs, summary: Summary) -> Scan:
        squares = 1 - summary.impurity

        def change(share: np.ndarray, left: np.ndarray, total: np.ndarray) -> np.ndarray:
            # The two sides travel as one complex number, through one scatter and one sum.
            return share * ((2 * left - share) + 1j * (2 * (left - total) - share))

        terms = self._running_terms(nodes, summary.value, change, squares * (1 - 1j))
        sides = self._per_cut(
            nodes, lambda left: 1 / np.maximum(np.array([left, 1 - left]), _LEAST_SHARE)
        )
        before = nodes.spread(squares)

        def gains(rows: np.ndarray) -> np.ndarray:
            running, (per_left, per_right) = terms(rows), sides(rows)
            return running.real * per_left + (running.imag + before) * per_right - before

        return gains


class TwoClassGini(Gini):
    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self._residuals = np.empty((1, len(data)), dtype=np.int64)

    def summarise(self, rows: np.ndarray, nodes: Runs) -> Summary:
        summary = super().summarise(rows, nodes)
        centred = self._labels.take(rows) - nodes.spread(summary.value[1])
        self._residuals[0][rows] = centred * self._share.take(rows) * (np.sqrt(2) * _ONE)
        return summary

    def scan(self, nodes: Runs, summary: Summary) -> Scan:
        return self._variance_scan(nodes, self._residuals)


class Entropy(ClassCriterion):
    def _impurity(self, value: np.ndarray) -> np.ndarray:
        return -_p_log_p(value).sum(axis=0)

    def purity(self, sums: np.ndarray) -> np.ndarray:
        return _p_log_p(sums[1:]).sum(axis=0) - _p_log_p(sums[0])

    def scan(self, nodes: Runs, summary: Summary) -> Scan:
        def change(share: np.ndarray, left: np.ndarray, total: np.ndarray) -> np.ndarray:
            return _both_sides(left, total) - _both_sides(left - share, total)

        terms = self._running_terms(nodes, summary.value, change, 0.0)
        sides = self._per_cut(nodes, lambda left: _both_sides(left, 1.0))
        return lambda rows: terms(rows) - sides(rows)


def make_criterion(name: str, data: Dataset) -> Criterion:
    if not data.n_classes:
        return Variance(data)
    if name == "gini":
        return TwoClassGini(data) if data.n_classes == 2 else Gini(data)
    return Entropy(data)


def _p_log_p(share: np.ndarray) -> np.ndarray:
    # A share that should be zero may be off by a rounding, which a huge logarithm would magnify.
    return share * np.log(np.maximum(share, 1e-16))


def _both_sides(left: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    return _p_log_p(left) + _p_log_p(total - left)
