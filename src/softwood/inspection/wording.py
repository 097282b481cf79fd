"""The words for a test, a branch, a rule and a leaf, shared by text, tables and plots."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from softwood.core.columns import Column
from softwood.inspection import formatting as fmt
from softwood.inspection.fitted import FittedTree
from softwood.inspection.reach import LabelReach, Path, Paths, Ramp, RangeReach, Reach, ramp_ends
from softwood.propagation.intervals import WIDTH_IN_DEVIATIONS
from softwood.utils.parameters import check_count

_MOST_NAMED_CLASSES = 4
_MOST_NAMED_UNLISTED = 5
_SHORTEST_RUN = 4


class Wording:
    """Describes one fitted tree.

    `digits` counts significant digits of what a number must resolve: a ramp's width, the gap
    between the training values around a crisp threshold, or the spread of the leaves.
    """

    def __init__(self, fitted: FittedTree, digits: int = 3) -> None:
        check_count("digits", digits, 1)
        self.fitted, self.tree, self.digits = fitted, fitted.tree, int(digits)
        self.paths = Paths(fitted.tree, fitted.columns)
        leaves = self.tree.leaves
        weights = fitted.row_share[leaves] / len(fitted.grown_roots)
        self.leaf_scales = (weights @ np.abs(fitted.effects[leaves])).tolist()
        # Every rule below a test repeats its numbers.
        self._point = cache(self._write_point)
        self.position_std = np.full(self.tree.n_nodes, np.nan)
        self.position_std[self.tree.tests] = getattr(fitted.estimator, "position_std_", np.nan)

    def column(self, node: int) -> Column:
        return self.fitted.columns[self.tree.column[node]]

    def test(self, node: int, path: Path) -> str:
        """A test's heading, such as ``age: from 8 to 15``."""
        name, place = fmt.name(self.column(node).name), self.place(node, path)
        return f"{name}: {place}" if place else name

    def place(self, node: int, path: Path) -> str:
        """Where a test divides the reachable numbers; nothing for labels or missingness."""
        reach, noise = self.paths.reach(node, path), self._noise(node)
        start, end = ramp_ends(self.paths.tree, node)
        if isinstance(reach, LabelReach):
            return noise
        if reach.is_empty or end <= reach.low or start >= reach.high:
            return ""
        if start == end:
            return f"at {self.point(node, start)} {noise}".rstrip()
        start, end = max(start, reach.low), min(end, reach.high)
        return f"from {self.point(node, start)} to {self.point(node, end)}"

    def _noise(self, node: int) -> str:
        """The standard deviation of dual bagging's noise at a test, if there is any."""
        if not (self.tree.noise and (deviation := self.tree.width[node] / WIDTH_IN_DEVIATIONS)):
            return ""
        return f"± {fmt.length(self.column(node), deviation, deviation, 2)}"

    def point(self, node: int, x: float) -> str:
        """A place on a test's column."""
        return self._point(int(self.tree.column[node]), x, self.paths.tree.width[node])

    def branches(self, node: int, path: Path) -> list[list[str]]:
        """What the left and the right branch take of the values that reach a test."""
        column, reach = self.column(node), self.paths.reach(node, path).restarted()
        sides = []
        for side in (0, 1):
            taken = reach.branch(self.paths.tree, node, side)
            values = self._present(node, reach, taken)
            if taken.missing >= 0.5 or not values:
                values += _missing(column, taken)
            sides.append(values or ["never"])
        return sides

    def rule(self, path: Path, standard_errors: bool = False) -> str:
        """The conditions of a path, merged column by column."""
        conditions = (
            self._condition(index, reach, standard_errors) for index, reach in path.items()
        )
        return " and ".join(conditions) or "always"

    def outcome(self, node: int) -> list[str]:
        """A node's values or class probabilities; in a sum of trees, what it adds."""
        if self.fitted.is_sum:
            return self.outputs(self.fitted.effects[node], fmt.signed)
        return self.prediction(self.fitted.predictions[node])

    def prediction(self, values: np.ndarray) -> list[str]:
        """A regressor's outputs, or the likeliest classes with their probabilities."""
        if not self.fitted.classes:
            return self.outputs(values, fmt.number)
        order = np.argsort(-values, kind="stable")[:_MOST_NAMED_CLASSES]
        return [
            f"{fmt.label(self.fitted.classes[index])} {fmt.percent(values[index])}"
            for index in order[values[order] >= min(0.005, values.max())]
        ]

    def outputs(self, values: np.ndarray, write: Any) -> list[str]:
        """Outputs before the link; with more than two classes, by name and the highest first."""
        texts = list(map(write, values, self.leaf_scales, [self.digits] * len(values)))
        if len(self.fitted.classes) <= 2:
            return texts[self.fitted.shown_outputs]
        order = np.argsort(-values, kind="stable")
        return [f"{fmt.label(self.fitted.classes[index])} {texts[index]}" for index in order]

    def notes(self) -> Iterator[str]:
        """What a reader must know about the model as a whole."""
        fitted = self.fitted
        if fitted.transformers:
            steps = ", ".join(type(step).__name__ for step in fitted.transformers)
            yield f"Columns and their units are those after {steps}."
        if self.tree.noise and self.tree.width.any():
            yield f"Tests see each row with {self.tree.noise} noise of the ± standard deviation."
        if fitted.is_sum:
            of_class = f" of {fmt.label(fitted.classes[1])}" if len(fitted.classes) == 2 else ""
            yield (
                f"The {fitted.output_unit}{of_class} is "
                f"{', '.join(self.outputs(fitted.baseline, fmt.number))} "
                f"plus what each of {len(fitted.grown_roots)} trees adds."
            )

    def _write_point(self, index: int, x: float, width: float = 0.0) -> str:
        column = self.fitted.columns[index]
        if width:
            return fmt.value(column, x, width, self.digits)
        # A crisp threshold midway between two short decimals is itself short: never round it.
        gap = _value_gap(column, x)
        rounded, longer, longest = (fmt.value(column, x, gap, self.digits + n) for n in (0, 3, 7))
        return longer if longer == longest else rounded

    def _present(self, node: int, reach: Reach, taken: Reach) -> list[str]:
        """The present values that one branch takes of those that reach its test."""
        if isinstance(taken, LabelReach):
            return self._leading_labels(node, taken)
        assert isinstance(reach, RangeReach)
        if taken.is_empty:
            return []
        if taken.ramps:
            ramp = taken.ramps[0]
            return [self._ramp_end(ramp, self._seen(ramp, reach)).replace("= ", "at ")]
        if (taken.low, taken.high) == (reach.low, reach.high):
            return ["present"]
        if taken.low > reach.low:
            return [f"> {self.point(node, taken.low)}"]
        return [f"≤ {self.point(node, taken.high)}"]

    def _seen(self, ramp: Ramp, reach: RangeReach) -> RangeReach:
        """The reach within the training range, where a ramp that overhangs it is best described."""
        marks = self.column(ramp.node).quantiles or (reach.low, reach.high)
        low, high = np.nextafter([marks[0], marks[-1]], [-np.inf, np.inf]).tolist()
        seen = RangeReach(max(reach.low, low), min(reach.high, high))
        return reach if seen.is_empty or ramp.share(low) == ramp.share(high) else seen

    def _leading_labels(self, node: int, taken: LabelReach) -> list[str]:
        """The labels of which a branch takes the most; the other branch names the rest."""
        column, leading = self.column(node), taken.shares >= 0.5
        if not leading.any():
            labels = self._labels(column, taken.codes, taken.shares)
            if column.kind == "category" and len(labels) > _MOST_NAMED_UNLISTED:
                labels[3:] = ["less of the rest"]
            return labels
        others = []
        if self.tree.tests_categories[node]:
            unlisted = leading & ~np.isin(taken.codes, self.tree.levels(node)[0])
            if unlisted.sum() > _MOST_NAMED_UNLISTED:
                others = [fmt.with_share(f"{unlisted.sum()} others", taken.shares[unlisted][0])]
                leading &= ~unlisted
        return self._labels(column, taken.codes[leading], taken.shares[leading]) + others

    def _labels(self, column: Column, codes: np.ndarray, shares: np.ndarray) -> list[str]:
        """Categories by falling share; ordered labels in their order, with long runs joined."""
        if (visible := shares >= fmt.FAINTEST_SHARE).any():
            codes, shares = codes[visible], shares[visible]
        if column.kind == "category":
            order = np.argsort(-shares, kind="stable")
            codes, shares = codes[order], shares[order]
        scale = 0.0 if column.labels else _value_gap(column, 0.0)
        names = [fmt.value(column, code, scale, self.digits + 3) for code in codes.tolist()]
        texts = []
        for share, group in groupby(zip(shares.tolist(), names, strict=True), lambda pair: pair[0]):
            run = [name for _, name in group]
            if column.kind == "ordered" and len(run) >= _SHORTEST_RUN:
                run = [f"{run[0]} … {run[-1]}"]
            texts += [fmt.with_share(name, share) for name in run]
        return texts

    def _ramp_end(self, ramp: Ramp, reach: RangeReach) -> str:
        """Where a soft branch takes the most that it can of the reachable values."""
        if reach.low < ramp.full < reach.high:
            return f"{'≥' if ramp.full > ramp.empty else '≤'} {self.point(ramp.node, ramp.full)}"
        return f"= {self._ramp_point(ramp, ramp.full, reach)}"

    def _ramp_point(self, ramp: Ramp, x: float, reach: RangeReach) -> str:
        x = min(max(x, reach.low), reach.high)
        return fmt.with_share(self.point(ramp.node, x), ramp.share(x) or 1.0)

    def _condition(self, index: int, reach: Reach, standard_errors: bool) -> str:
        column = self.fitted.columns[index]
        name, missing = fmt.name(column.name), _missing(column, reach)
        if isinstance(reach, LabelReach):
            labels = self._labels(column, reach.codes, reach.shares) + missing
            if len(labels) > 1:
                return f"{name} in {{{', '.join(labels)}}}"
            return f"{name} is {labels[0]}" if labels else "never"
        if reach.is_empty:
            return f"{name} is {fmt.with_share('missing', reach.missing)}" if missing else "never"
        limits = self._crisp_limits(name, index, reach) + [
            f"{name} {self._fading(ramp, reach, standard_errors)}" for ramp in reach.ramps
        ]
        present = " and ".join(limits) or f"{name} is present"
        return f"({present} or {missing[0]})" if missing else present

    def _crisp_limits(self, name: str, index: int, reach: RangeReach) -> list[str]:
        above, up_to = (self._point(index, x) for x in (reach.above, reach.up_to))
        if reach.up_to == np.inf:
            return [] if reach.above == -np.inf else [f"{name} > {above}"]
        return [f"{name} ≤ {up_to}" if reach.above == -np.inf else f"{above} < {name} ≤ {up_to}"]

    def _fading(self, ramp: Ramp, reach: RangeReach, standard_errors: bool) -> str:
        text = (
            f"{self._ramp_end(ramp, reach)} fading to {self._ramp_point(ramp, ramp.empty, reach)}"
        )
        error = self.position_std[ramp.node]
        if standard_errors and np.isfinite(error):
            text += f" [± {fmt.length(self.column(ramp.node), error, error, 2)}]"
        return text


def _missing(column: Column, reach: Reach) -> list[str]:
    """Missing values are mentioned only for a column that had some in training."""
    return (
        [fmt.with_share("missing", reach.missing)] if column.has_missing and reach.missing else []
    )


def _value_gap(column: Column, x: float) -> float:
    """About the distance between neighbouring training values near `x`."""
    distinct = sorted(set(column.quantiles))
    if len(distinct) < 2:
        return 0.0
    upper = min(max(bisect_left(distinct, x), 1), len(distinct) - 1)
    # The narrower neighbour counts too, since one wild value can stretch an outer interval.
    near = distinct[max(upper - 2, 0) : upper + 2]
    narrowest = min(high - low for low, high in pairwise(near))
    return narrowest * (len(distinct) - 1) / max(column.n_distinct - 1, len(distinct) - 1)
