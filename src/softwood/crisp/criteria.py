"""What a crisp split gains: variance, Poisson deviance, Gini impurity or information.

Within a node, weights are taken as shares of the node's weight and a numeric target is mapped onto
a unit range. Every gain then lies in [0, 0.7], whatever the units, and one cumulative sum can run
through all nodes without a large one drowning a small one.

With P the share left of a cut and S the left sum of share times centred target, the variance
gained is ``S^2 / (P (1 - P))``. The Gini impurity of two classes is twice a variance. Otherwise a
class criterion needs the sum over classes of f(share of the class on one side), with f(p) = p^2 or
p log p. Moving one row across changes one term of it, so the cost is the same for any number of
classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import kl_div

from softwood.crisp.orderings import Segments
from softwood.data.dataset import Dataset

# Below this share, a side's sums are mostly rounding.
_MIN_SHARE = 1e-8
_ROUNDING = 1e-13
# NumPy accumulates integers several times as fast as floats, so residuals are in fixed point.
FIXED_ONE = 2.0**61
_TINY = np.finfo(float).tiny

# From sorted rows, (n_orderings, n_places), to the gain of a cut after each place.
Scan = Callable[[np.ndarray], np.ndarray]
T = TypeVar("T")


class NodeStats(NamedTuple):
    """Statistics of some nodes, each (n_nodes,) but for `value`.

    Attributes
    ----------
    weight, value
    impurity
        In the node's own scale, like its gains; zero in a pure node.
    unit
        The factor from that scale to the weighted loss, in which nodes can be compared.
    rounding
        The greatest rounding error of a gain.
    """

    weight: np.ndarray
    value: np.ndarray  # (n_outputs, n_nodes)
    impurity: np.ndarray
    unit: np.ndarray
    rounding: np.ndarray

    def take(self, nodes: np.ndarray) -> "NodeStats":
        return NodeStats(*(part.take(nodes, axis=-1) for part in self))


class Criterion(ABC):
    """Scores splits in the nodes that it summarised last, or in any selection of them."""

    def __init__(self, data: Dataset) -> None:
        # How many ways there are for the means of two groups of rows to differ.
        self.n_directions = data.n_classes - 1 if data.n_classes else data.target.shape[1]
        self._weight = data.loss_weight()
        self._is_even = bool(self._weight.min() == self._weight.max())
        self._share = np.empty(len(data))
        # Share times centred target, (n_outputs, n_rows). Of classes, only two have them.
        n_residuals = 1 if data.n_classes else self.n_directions
        self._residuals = np.empty((n_residuals, len(data)), dtype=np.int64)

    @abstractmethod
    def summarise(self, rows: np.ndarray, nodes: Segments) -> NodeStats:
        """Describe the nodes, and prepare their rows for the other methods."""

    @abstractmethod
    def scan(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> Scan:
        """A function that scores the cuts of these nodes in any ordering of their rows."""

    @abstractmethod
    def losses(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        """Each row's unweighted loss at its node's value."""

    @abstractmethod
    def group_sums(self, rows: np.ndarray, groups: Segments) -> np.ndarray:
        """Additive statistics of groups of rows, (1 + n_outputs, n_groups); the share is first."""

    @abstractmethod
    def explained(self, sums: np.ndarray, nodes: Segments, impurity: np.ndarray) -> np.ndarray:
        """The part of each node's variance that lies between its groups, without class weights."""

    def purity(self, sums: np.ndarray) -> np.ndarray:
        """A split gains the purity of its two sides, less that of their union."""
        return np.square(sums[1:]).sum(axis=0) / np.maximum(sums[0], _MIN_SHARE)

    def shares(self, rows: np.ndarray) -> np.ndarray:
        """Each row's share of its node's weight."""
        return self._share.take(rows, mode="wrap")

    def left_shares(self, rows: np.ndarray, nodes: Segments) -> np.ndarray:
        """For sorted rows, the share left of a cut after each place."""
        return self.per_cut(nodes, np.asarray)(rows)

    def left_residuals(self, rows: np.ndarray) -> np.ndarray:
        """For sorted rows, positive where the left of a cut has the higher mean."""
        return centred_cumsum(self._residuals[0], rows)

    def per_cut(
        self, nodes: Segments, function: Callable[[np.ndarray], T]
    ) -> Callable[[np.ndarray], T]:
        """From sorted rows to a function of their left shares.

        With even weights all orderings have the same shares, so it is computed only once.
        """
        if not self._is_even:
            return lambda rows: function(nodes.cumsum(self.shares(rows), 1.0))
        passed = np.arange(1, nodes.n_places + 1) - nodes.repeat(nodes.first)
        shared = function(passed / nodes.repeat(nodes.sizes))
        return lambda _: shared

    def _set_shares(self, rows: np.ndarray, nodes: Segments) -> tuple[np.ndarray, np.ndarray]:
        """Each node's weight, and each row's share of it."""
        weight = self._weight.take(rows)
        total = nodes.sum(weight)
        self._share[rows] = share = weight / nodes.repeat(total)
        return total, share

    def _variance_scan(self, nodes: Segments) -> Scan:
        factor = self.per_cut(nodes, lambda left: 1 / balance(left))

        def gains(rows: np.ndarray) -> np.ndarray:
            first, *others = self._residuals
            squares = centred_cumsum(first, rows) ** 2
            for residuals in others:
                squares += centred_cumsum(residuals, rows) ** 2
            return squares * factor(rows)

        return gains


class Variance(Criterion):
    """Squared error, summed over the outputs. The target must lie within [-1, 1]."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self._target = np.ascontiguousarray(data.target.T)

    def summarise(self, rows: np.ndarray, nodes: Segments) -> NodeStats:
        weight, share = self._set_shares(rows, nodes)
        target = self._target.take(rows, axis=1)
        low = nodes.min(target)
        target -= nodes.repeat(low)
        span = nodes.max(target).sum(axis=0)
        target /= nodes.repeat(np.maximum(span, _TINY))
        mean = nodes.sum(target * share)
        target -= nodes.repeat(mean)
        residuals = target * share
        for kept, residual in zip(self._residuals, residuals, strict=True):
            kept[rows] = residual * FIXED_ONE
        impurity = nodes.sum(target * residuals).sum(axis=0)
        rounding = np.full(len(nodes), _ROUNDING)
        return NodeStats(weight, low + span * mean, impurity, weight * span * span, rounding)

    def scan(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> Scan:
        return self._variance_scan(nodes)

    def losses(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        return np.square(self._target.take(rows, axis=1) - nodes.repeat(stats.value)).sum(axis=0)

    def group_sums(self, rows: np.ndarray, groups: Segments) -> np.ndarray:
        residuals = groups.sum(self._residuals.take(rows, axis=1)) / FIXED_ONE
        return np.vstack([groups.sum(self.shares(rows)), residuals])

    def explained(self, sums: np.ndarray, nodes: Segments, impurity: np.ndarray) -> np.ndarray:
        return nodes.sum(self.purity(sums)) / impurity


class Poisson(Variance):
    """Half the Poisson deviance, summed over the outputs. The target must lie within [0, 1].

    A side with share P and sum Y of share times target has the purity ``Y log(Y / P)``. The
    impurity is Pearson's approximation to the deviance, the variance over twice the mean.
    """

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        # Each row's share, and then its share times each output.
        self._amounts = np.empty((1 + len(self._target), len(data)))

    def summarise(self, rows: np.ndarray, nodes: Segments) -> NodeStats:
        stats = super().summarise(rows, nodes)
        target = self._target.take(rows, axis=1)
        peak = np.maximum(nodes.max(target).sum(axis=0), _TINY)
        self._amounts[0, rows] = share = self.shares(rows)
        self._amounts[1:, rows] = share * target / nodes.repeat(peak)
        variance = stats.impurity * stats.unit / stats.weight
        impurity = variance / np.maximum(2 * stats.value.sum(axis=0) * peak, _TINY)
        return stats._replace(impurity=impurity, unit=stats.weight * peak)

    def scan(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> Scan:
        def amounts(rows: np.ndarray) -> np.ndarray:
            # Sums in fixed point are exactly zero on a side without a positive target.
            return (self._amounts.take(rows, axis=1) * FIXED_ONE).astype(np.int64)

        def purity(sums: np.ndarray) -> np.ndarray:
            return self.purity(sums / FIXED_ONE)

        totals = nodes.sum(amounts(rows[None]))
        whole, before = nodes.repeat(totals), nodes.repeat(purity(totals))

        def gains(rows: np.ndarray) -> np.ndarray:
            left = nodes.cumsum(amounts(rows), totals)
            return purity(left) + purity(whole - left) - before

        return gains

    def losses(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        mean = np.maximum(nodes.repeat(stats.value), _TINY)
        return kl_div(self._target.take(rows, axis=1), mean).sum(axis=0)

    def group_sums(self, rows: np.ndarray, groups: Segments) -> np.ndarray:
        return groups.sum(self._amounts.take(rows, axis=1))

    def purity(self, sums: np.ndarray) -> np.ndarray:
        means = np.maximum(sums[1:], _TINY) / np.maximum(sums[0], _MIN_SHARE)
        return (sums[1:] * np.log(means)).sum(axis=0)

    def explained(self, sums: np.ndarray, nodes: Segments, impurity: np.ndarray) -> np.ndarray:
        totals = nodes.sum(sums)
        between = nodes.sum(super().purity(sums)) - super().purity(totals)
        return between / np.maximum(2 * totals[1:].sum(axis=0) * impurity, _TINY)


class ClassCriterion(Criterion):
    """A criterion whose node values are class probabilities."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        # NumPy sorts small integers stably in linear time.
        self._labels = data.target.astype(np.min_scalar_type(data.n_classes))
        self._n_classes = data.n_classes
        self._class_weight = data.class_weight

    def summarise(self, rows: np.ndarray, nodes: Segments) -> NodeStats:
        weight, share = self._set_shares(rows, nodes)
        sums = self._class_sums(rows, nodes, self._weight)
        value = sums / sums.sum(axis=0)
        if self._n_classes == 2:
            # With this factor, the variance of the residuals is the Gini impurity.
            centred = (self._labels.take(rows) - nodes.repeat(value[1])) * np.sqrt(2)
            self._residuals[0][rows] = centred * share * FIXED_ONE
        return NodeStats(weight, value, self._impurity(value), weight, self._rounding(share, nodes))

    def group_sums(self, rows: np.ndarray, groups: Segments) -> np.ndarray:
        sums = self._class_sums(rows, groups, self._share)
        return np.concatenate([sums.sum(axis=0, keepdims=True), sums])

    def explained(self, sums: np.ndarray, nodes: Segments, impurity: np.ndarray) -> np.ndarray:
        counts = sums[1:]
        if self._class_weight is not None:
            counts = counts / np.where(self._class_weight > 0, self._class_weight, 1)[:, None]
        totals = nodes.sum(counts)
        within, overall = (
            np.square(part).sum(axis=0) / np.maximum(part.sum(axis=0), _TINY)
            for part in (counts, totals)
        )
        return (nodes.sum(within) - overall) / np.maximum(totals.sum(axis=0) - overall, _TINY)

    @abstractmethod
    def _impurity(self, value: np.ndarray) -> np.ndarray: ...

    def _own_probabilities(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        """The probability that each row's node gives to the row's class."""
        return stats.value[self._labels.take(rows), nodes.index()]

    def _rounding(self, share: np.ndarray, nodes: Segments) -> np.ndarray:
        if self._is_even:
            return np.full(len(nodes), _ROUNDING)
        # Running terms lose digits where one side is a single light row.
        return _ROUNDING + 1e-14 / np.maximum(nodes.min(share), _MIN_SHARE)

    def _cells(self, rows: np.ndarray, segments: Segments) -> np.ndarray:
        """Each row's flat index in an (n_classes, n_segments) array."""
        return self._labels.take(rows) * np.intp(len(segments)) + segments.index()

    def _class_sums(self, rows: np.ndarray, segments: Segments, weight: np.ndarray) -> np.ndarray:
        cells = self._cells(rows, segments)
        sums = np.bincount(cells, weight.take(rows), self._n_classes * len(segments))
        return sums.reshape(self._n_classes, len(segments))

    def _running_terms(
        self,
        rows: np.ndarray,
        nodes: Segments,
        value: np.ndarray,
        change: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        totals: np.ndarray | float,
    ) -> Scan:
        """Sum, along each node, what each row changes as it crosses from right to left.

        `change` takes the share of the row, that of its class on the left once it has crossed, and
        that of its class in the node. `totals` is what it sums to in each node.
        """
        # Sorted by class, then node, then value, every ordering has the same segments.
        sizes = np.bincount(self._cells(rows, nodes))
        classes, in_node = Segments(sizes[sizes > 0]), value.take(sizes.nonzero()[0])

        def by_class(rows: np.ndarray) -> np.ndarray:
            order = self._labels.take(rows, mode="wrap").argsort(axis=-1, kind="stable")
            return order + np.arange(0, rows.size, nodes.n_places)[:, None]

        def changes(rows: np.ndarray) -> np.ndarray:
            share = self.shares(rows)
            return change(share, classes.cumsum(share.copy(), in_node), classes.repeat(in_node))

        shared = changes(rows.take(by_class(rows))) if self._is_even else None

        def terms(rows: np.ndarray) -> np.ndarray:
            order, steps = by_class(rows), np.empty(rows.shape, np.result_type(totals))
            steps.ravel()[order] = changes(rows.take(order)) if shared is None else shared
            return nodes.cumsum(steps, totals)

        return terms


class Gini(ClassCriterion):
    """The summed variance of the classes' indicators."""

    def _impurity(self, value: np.ndarray) -> np.ndarray:
        return (value * (1 - value)).sum(axis=0)

    def losses(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        return 2 - 2 * self._own_probabilities(rows, nodes, stats) - nodes.repeat(stats.impurity)

    def scan(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> Scan:
        if self._n_classes == 2:
            return self._variance_scan(nodes)
        squares = 1 - stats.impurity

        def change(share: np.ndarray, left: np.ndarray, total: np.ndarray) -> np.ndarray:
            # One complex number holds both sides, which saves a scatter and a sum.
            return share * ((2 * left - share) + 1j * (2 * (left - total) - share))

        terms = self._running_terms(rows, nodes, stats.value, change, squares * (1 - 1j))
        sides = self.per_cut(nodes, lambda left: 1 / np.maximum([left, 1 - left], _MIN_SHARE))
        before = nodes.repeat(squares)

        def gains(rows: np.ndarray) -> np.ndarray:
            running, (per_left, per_right) = terms(rows), sides(rows)
            return running.real * per_left + (running.imag + before) * per_right - before

        return gains


class Entropy(ClassCriterion):
    """The information that a split gives about the class."""

    def _impurity(self, value: np.ndarray) -> np.ndarray:
        return -_p_log_p(value).sum(axis=0)

    def losses(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> np.ndarray:
        return -np.log(np.maximum(self._own_probabilities(rows, nodes, stats), _TINY))

    def purity(self, sums: np.ndarray) -> np.ndarray:
        return _p_log_p(sums[1:]).sum(axis=0) - _p_log_p(sums[0])

    def scan(self, rows: np.ndarray, nodes: Segments, stats: NodeStats) -> Scan:
        def change(share: np.ndarray, left: np.ndarray, total: np.ndarray) -> np.ndarray:
            return _both_sides(left, total) - _both_sides(left - share, total)

        terms = self._running_terms(rows, nodes, stats.value, change, 0.0)
        sides = self.per_cut(nodes, lambda left: _both_sides(left, 1.0))
        return lambda rows: terms(rows) - sides(rows)


CRITERIA: dict[str, Callable[[Dataset], Criterion]] = {
    "squared_error": Variance,
    "poisson": Poisson,
    "gini": Gini,
    "entropy": Entropy,
    "log_loss": Entropy,
}


def balance(left_share: np.ndarray) -> np.ndarray:
    """``P (1 - P)``, kept away from zero."""
    return np.maximum(left_share * (1 - left_share), _MIN_SHARE)


def centred_cumsum(fixed_point: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Running sums along sorted rows, of numbers that sum to zero in each node and so restart."""
    steps = fixed_point.take(rows, mode="wrap")
    return steps.cumsum(axis=-1, out=steps) * FIXED_ONE**-1


def _p_log_p(share: np.ndarray) -> np.ndarray:
    # A share that should be zero may be off by a rounding, which a huge logarithm would magnify.
    return share * np.log(np.maximum(share, 1e-16))


def _both_sides(left: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    return _p_log_p(left) + _p_log_p(total - left)
