"""The words for a split, a branch, a rule and a leaf, shared by text, tables and plots."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, groupby
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from softwood.core.columns import Column
from softwood.core.links import IDENTITY
from softwood.core.tree import LEAF
from softwood.fitted import FittedTree, Observed
from softwood.inspection import formatting as fmt
from softwood.inspection.reach import LabelReach, Paths, Ramp, RangeReach, Reach, ramp_ends
from softwood.propagation.input_noise import WIDTH_IN_DEVIATIONS
from softwood.uncertainty.probabilities import LEAF_CONFIDENCE
from softwood.utils.parameters import check_count

_MIN_RUN = 4
# A long list of many shares keeps one group for whole labels, and one for each quarter below.
_SHARE_BINS = 4
_MAX_NAMED_CLASSES = 4
_MIN_NAMED_PROBABILITY = 0.005
# The fuzzy sets into which a ramp divides a column, by its kind.
_SETS = {"datetime": ("earlier", "later"), "duration": ("shorter", "longer")}


class Wording:
    """Describes one fitted tree.

    `digits` counts significant digits of what a number must resolve: a ramp's width, the spacing
    of the training values around a crisp threshold, or the spread of the leaves.
    """

    def __init__(
        self, fitted: FittedTree, digits: int = 3, lists: "LabelLists | None" = None
    ) -> None:
        check_count("digits", digits, 1)
        self.fitted, self.tree = fitted, fitted.tree
        self.digits, self.lists = int(digits), replace(lists or LabelLists(), digits=digits)
        self.paths = Paths(fitted.tree, fitted.columns)
        leaves = self.tree.leaves
        weights = fitted.row_share[leaves] / len(fitted.grown_roots)
        self.leaf_scales = (weights @ np.abs(fitted.effects[leaves])).tolist()
        # Every rule below a split repeats its numbers.
        self._point = cache(self._write_point)
        self.position_std = np.full(self.tree.n_nodes, np.nan)
        self.position_std[self.tree.splits] = getattr(fitted.estimator, "position_std_", np.nan)

    def column(self, node: int) -> Column:
        return self.fitted.columns[self.tree.column[node]]

    def split(self, node: int) -> str:
        """A split's heading, such as ``age: from low at 8 to high at 15``."""
        name, place = fmt.name(self.column(node).name), self.place(node)
        return f"{name}: {place}" if place else name

    def place(self, node: int) -> str:
        """Where a split divides the reachable numbers; nothing for labels or missingness."""
        reach, noise = self.paths.reach(node), self._noise(node)
        start, end = ramp_ends(self.paths.tree, node)
        if isinstance(reach, LabelReach):
            return noise
        if reach.is_empty or end <= reach.low or start >= reach.high:
            return ""
        if start == end:
            return f"at {self.point(node, start)} {noise}".rstrip()
        low = self._ramp_end(Ramp(node, start, end), max(start, reach.low))
        return f"from {low} to {self._ramp_end(Ramp(node, end, start), min(end, reach.high))}"

    def point(self, node: int, x: float) -> str:
        """A place on a split's column."""
        return self._point(int(self.tree.column[node]), x, self.paths.tree.width[node])

    def branches(self, node: int) -> list[list[str]]:
        """What the left and the right branch take of what reaches a split, in groups by share."""
        reach = self.paths.reach(node).restarted()
        return [self._branch(node, reach, side) or ["never"] for side in (0, 1)]

    def rule(self, node: int, standard_errors: bool = False) -> str:
        """The conditions on the path to a node, merged column by column."""
        path = self.paths.to(node)
        conditions = (self._condition(index, path[index], standard_errors) for index in path)
        return " and ".join(conditions) or "always"

    def outcome(self, node: int) -> list[str]:
        """A node's values or class probabilities; in a sum of trees, its effect."""
        if self.fitted.is_sum:
            return self.effect(self.fitted.effects[node])
        return self.prediction(self.fitted.predictions[node])

    def interval_key(self) -> list[str]:
        """The line that explains `interval`, if leaves show one."""
        if self.fitted.intervals is None or self.fitted.is_sum:
            return []
        return [f"In parentheses: a {LEAF_CONFIDENCE:.0%} interval for the leaf's probability."]

    def interval(self, node: int) -> str:
        """That of the class which a leaf names first; nothing if there is none."""
        intervals = self.fitted.intervals
        if intervals is None or self.fitted.is_sum or self.tree.column[node] != LEAF:
            return ""
        low, high = intervals[self.tree.leaves.searchsorted(node), self._first_class(node)]
        return fmt.percent_range(low, high, self.digits)

    def members(self, node: int, data: Observed | None) -> list[str]:
        """How many rows belong most to a node's leaves, and their means; else its share of rows."""
        if data is None:
            return [f"{fmt.percent(self.fitted.row_share[node], self.digits)} of rows"]
        n_rows = round(data.n_rows[node])
        if n_rows == 0:
            return ["no rows"]
        texts = ["1 row" if n_rows == 1 else f"{n_rows:,} rows"]
        # On a ramp the rows blend several leaves, so their own prediction is the fair check.
        for name, means in (("predicted", data.predicted), ("observed", data.observed)):
            if means is None or np.isnan(means[node]).any():
                continue
            if self.fitted.classes:
                k = self._first_class(node)
                is_named = self.fitted.is_sum and len(self.fitted.classes) > 2
                label = f"{fmt.label(self.fitted.classes[k])} " * is_named
                texts.append(f"{name} {label}{fmt.percent(means[node, k], self.digits)}")
            else:
                texts.append(f"{name} {', '.join(self.prediction(means[node]))}")
        return texts

    def _first_class(self, node: int) -> int:
        ranks = self.fitted.effects if self.fitted.is_sum else self.fitted.predictions
        return 1 if len(self.fitted.classes) == 2 else int(ranks[node].argmax())

    def prediction(self, values: np.ndarray) -> list[str]:
        """A regressor's values, the second of two classes, or the likeliest of more."""
        classes = self.fitted.classes
        if not classes:
            scales = np.array(self.leaf_scales)
            if self.fitted.has_factors:
                scales = np.minimum(scales, 1) * values
            pairs = zip(values.tolist(), scales.tolist(), strict=True)
            return [fmt.number(x, scale, self.digits) for x, scale in pairs]
        named = np.array([1]) if len(classes) == 2 else np.argsort(-values, kind="stable")
        if len(classes) > 2 and self.digits <= 3:
            named = named[:_MAX_NAMED_CLASSES]
            named = named[values[named] >= min(_MIN_NAMED_PROBABILITY, values.max())]
        target = self.fitted.target_name
        return [fmt.probability(classes[k], values[k], target, self.digits) for k in named]

    def effect(self, outputs: np.ndarray) -> list[str]:
        """An addition to the outputs before the link; under the log link, as a factor."""
        return self._outputs(outputs, fmt.factor if self.fitted.has_factors else fmt.signed)

    def notes(self) -> Iterator[str]:
        """What a reader must know about the model as a whole."""
        yield from unit_notes(self.fitted)
        if self.tree.noise and self.tree.width.any():
            yield f"Splits see each row with {self.tree.noise} noise of the ± standard deviation."
        if self.fitted.is_sum:
            yield self._sum_note()
        if self.tree.link != IDENTITY and self._has_blends():
            yield self._blending_note()

    def _sum_note(self) -> str:
        fitted = self.fitted
        if fitted.has_factors:
            baseline = ", ".join(self._outputs(fitted.baseline, fmt.exponential))
            subject = subject_of(fitted, fitted.prediction_unit)
            return f"The {subject} is {baseline} times a factor from each part."
        baseline = ", ".join(self._outputs(fitted.baseline, fmt.number))
        subject = subject_of(fitted, fitted.output_unit)
        limits = ", cut off at 0 and scaled to a total of 1" if fitted.sums_probabilities else ""
        return f"The {subject} is {baseline} plus what each part adds{limits}."

    def _has_blends(self) -> bool:
        """Whether a row can be shared among leaves whose printed values do not simply average."""
        tree = self.tree
        if self.fitted.terms or (self.fitted.is_sum and not self.fitted.has_factors):
            return False
        is_in_card = np.isin(tree.root_of, [*chain(*self.fitted.one_column_roots.values())])
        return not tree.is_crisp and not is_in_card[tree.splits].all()

    def _blending_note(self) -> str:
        if self.fitted.has_factors:
            return "A row that is shared among leaves gets their weighted geometric mean."
        unit = "log-odds" if len(self.fitted.classes) == 2 else "log-probabilities"
        return f"A row that is shared among leaves gets the weighted mean of their {unit}."

    def _outputs(self, outputs: np.ndarray, write: Callable[[float, float, int], str]) -> list[str]:
        """Outputs before the link; with more than two classes, by name and the highest first."""
        pairs = zip(outputs.tolist(), self.leaf_scales, strict=True)
        texts = [write(x, scale, self.digits) for x, scale in pairs]
        if len(self.fitted.classes) <= 2:
            return texts[self.fitted.shown_outputs]
        order = np.argsort(-outputs, kind="stable")
        return [f"{fmt.label(self.fitted.classes[index])} {texts[index]}" for index in order]

    def _noise(self, node: int) -> str:
        """The standard deviation of dual bagging's noise at a split, if there is any."""
        deviation = self.tree.width[node] / WIDTH_IN_DEVIATIONS
        if not self.tree.noise or deviation == 0:
            return ""
        return f"± {fmt.length(self.column(node), deviation, deviation, 2)}"

    def _write_point(self, index: int, x: float, width: float = 0.0) -> str:
        column = self.fitted.columns[index]
        if width:
            return fmt.value(column, x, width, self.digits)
        # A crisp threshold midway between two short decimals is itself short: never round it.
        step = fmt.value_spacing(column, x)
        rounded, longer, longest = (fmt.value(column, x, step, self.digits + n) for n in (0, 3, 7))
        return longer if longer == longest else rounded

    def _branch(self, node: int, reach: Reach, side: int) -> list[str]:
        column, taken = self.column(node), reach.branch(self.paths.tree, node, side)
        missing = _missing_share(column, taken)
        if isinstance(taken, LabelReach):
            return self.lists.groups(column, taken.codes, taken.shares, missing)
        assert isinstance(reach, RangeReach)
        groups = [] if taken.is_empty else [self._numbers(node, reach, taken)]
        if missing:
            groups.append(fmt.share_of("missing", missing, self.digits))
        return [", ".join(groups)] if missing == 1 else groups

    def _numbers(self, node: int, reach: RangeReach, taken: RangeReach) -> str:
        """The numbers that a branch takes, of those that reach its split."""
        if taken.ramps:
            return self._set_name(*taken.ramps)
        if (taken.low, taken.high) == (reach.low, reach.high):
            return "present"
        if taken.low > reach.low:
            return f"> {self.point(node, taken.low)}"
        return f"≤ {self.point(node, taken.high)}"

    def _set_name(self, ramp: Ramp) -> str:
        return _SETS.get(self.column(ramp.node).kind, ("low", "high"))[ramp.full > ramp.empty]

    def _ramp_end(self, ramp: Ramp, x: float) -> str:
        """In a forest or an old model file, the splits above may cut a ramp short of its end."""
        share = "" if x == ramp.full else f"{fmt.percent(ramp.share(x), self.digits)} "
        return f"{share}{self._set_name(ramp)} at {self.point(ramp.node, x)}"

    def _condition(self, index: int, reach: Reach, standard_errors: bool) -> str:
        column = self.fitted.columns[index]
        name, missing = fmt.name(column.name), _missing_share(column, reach)
        if isinstance(reach, LabelReach):
            groups = self.lists.groups(column, reach.codes, reach.shares, missing)
            if not groups:
                return "never"
            if [*reach.shares, missing] in ([1, 0], [1]):
                return f"{name} is {groups[0]}"
            return f"{name} in {{{'; '.join(groups)}}}"
        missing_text = fmt.share_of("missing", missing, self.digits)
        if reach.is_empty:
            if not missing:
                return "never"
            return f"{name} is missing" if missing == 1 else f"{name} in {{{missing_text}}}"
        limits = self._crisp_limits(name, index, reach)
        limits += [f"{name} is {self._fading(ramp, standard_errors)}" for ramp in reach.ramps]
        present = " and ".join(limits) or f"{name} is present"
        return f"({present} or {missing_text})" if missing else present

    def _crisp_limits(self, name: str, index: int, reach: RangeReach) -> list[str]:
        above, up_to = (self._point(index, x) for x in (reach.above, reach.up_to))
        if reach.up_to == np.inf:
            return [] if reach.above == -np.inf else [f"{name} > {above}"]
        return [f"{name} ≤ {up_to}" if reach.above == -np.inf else f"{above} < {name} ≤ {up_to}"]

    def _fading(self, ramp: Ramp, standard_errors: bool) -> str:
        full, empty = (self.point(ramp.node, x) for x in (ramp.full, ramp.empty))
        text = f"{'≥' if ramp.full > ramp.empty else '≤'} {full} fading to {empty}"
        error = self.position_std[ramp.node]
        if standard_errors and np.isfinite(error):
            text += f" [± {fmt.length(self.column(ramp.node), error, error, 2)}]"
        return f"{self._set_name(ramp)} ({text})"


@dataclass(frozen=True)
class LabelLists:
    """Writes lists of one model's labels.

    Attributes
    ----------
    max_labels : int or None
        About how many labels a branch names before it counts the rest.
    max_characters : int or None
        The most characters of a label.
    digits : int
        Of the shares.
    """

    max_labels: int | None = None
    max_characters: int | None = None
    digits: int = 3

    def groups(
        self, column: Column, codes: np.ndarray, shares: np.ndarray, missing: float = 0.0
    ) -> list[str]:
        """One text per share, the greatest first. `missing` is the share of a missing value."""
        is_long = self.max_labels is not None and len(codes) > self.max_labels
        is_binned = is_long and len(np.unique(shares)) > _SHARE_BINS + 1
        members: dict[str | int, list[int]] = {}
        for index, share in enumerate(shares.tolist()):
            members.setdefault(self._group_key(share, is_binned), []).append(index)
        quota = self._quota([len(group) for group in members.values()])

        names: dict[str, list[str]] = {}
        order: dict[str, float] = {}
        for group in members.values():
            prefix = self._prefix(shares[group].min(), shares[group].max())
            names.setdefault(prefix, []).extend(self.names(column, codes[group], quota))
            order[prefix] = shares[group].max()
        if missing:
            prefix = self._prefix(missing, missing)
            names.setdefault(prefix, []).append("missing")
            order.setdefault(prefix, missing)
        prefixes = sorted(names, key=order.__getitem__, reverse=True)
        return [prefix + ", ".join(names[prefix]) for prefix in prefixes]

    def names(self, column: Column, codes: np.ndarray, quota: int | None = None) -> list[str]:
        """Ascending codes as labels. Beyond `quota`, the rarest are counted and not named."""
        if column.kind == "ordered":
            return self._runs(column, codes)
        # Counting one label takes as much room as naming it.
        if quota is None or len(codes) <= quota + 1 or column.has_order:
            return [self._name(column, code) for code in codes.tolist()]
        frequencies = np.take(column.shares, codes.astype(np.intp))
        commonest = codes[np.argsort(-frequencies, kind="stable")[:quota]]
        names = [self._name(column, code) for code in commonest.tolist()]
        names[-1] += f" and {len(codes) - quota} more"
        return names

    def _group_key(self, share: float, is_binned: bool) -> str | int:
        """Equal for the shares that print together."""
        if is_binned and share < 1:
            return math.ceil(share * _SHARE_BINS)
        return fmt.percent(share, self.digits)

    def _prefix(self, min_share: float, max_share: float) -> str:
        low, high = (fmt.percent(share, self.digits) for share in (min_share, max_share))
        if low == high:
            return fmt.share_of("", min_share, self.digits)
        return f"{low.removesuffix('%')}{fmt.EN_DASH}{high} of "

    def _quota(self, sizes: Sequence[int]) -> int | None:
        """The most names in each group, such that all together keep to `max_labels`."""
        if self.max_labels is None:
            return None
        quota = self.max_labels
        while quota > 1 and sum(min(size, quota) for size in sizes) > self.max_labels:
            quota -= 1
        return quota

    def _runs(self, column: Column, codes: np.ndarray) -> list[str]:
        """Ordered labels, with each long run of neighbours as its two ends."""
        names = []
        for _, neighbours in groupby(enumerate(codes.tolist()), lambda pair: pair[1] - pair[0]):
            run = [self._name(column, code) for _, code in neighbours]
            names += [f"{run[0]} … {run[-1]}"] if len(run) >= _MIN_RUN else run
        return names

    def _name(self, column: Column, code: float) -> str:
        scale = 0.0 if column.labels else fmt.value_spacing(column, 0.0)
        name = fmt.value(column, code, scale, digits=6)
        return fmt.shortened(name, self.max_characters or len(name))


def subject_of(fitted: FittedTree, unit: str, output: Any = None) -> str:
    """A unit with what it measures, such as ``log-odds of death = 1``.

    `output` is a class or an output's index; it is needed only if several are shown.
    """
    parts = [fmt.name(fitted.target_name)] if fitted.target_name else []
    if fitted.classes and len(fitted.output_names) == 1:
        output = fitted.output_names[0]
    if output is not None:
        parts.append(fmt.label(output))
    return f"{unit} of {' = '.join(parts)}" if parts else unit


def unit_notes(fitted: FittedTree) -> Iterator[str]:
    """Which transformers stand between the user's units and the tree's."""
    if fitted.input_transformers:
        steps = ", ".join(map(_step_name, fitted.input_transformers))
        yield f"Columns and their units are those after {steps}."
    if fitted.target_transformers:
        steps = ", ".join(map(_step_name, fitted.target_transformers))
        yield f"Values are in the units of the target after {steps}."


def _step_name(step: Any) -> str:
    function = step.func if isinstance(step, FunctionTransformer) else None
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else type(step).__name__


def _missing_share(column: Column, reach: Reach) -> float:
    """Missing values are mentioned only for a column that had some in training."""
    return reach.missing if column.has_missing else 0.0
