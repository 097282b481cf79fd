"""Which of a large table's rows a fit works on.

Half of a subsample is drawn uniformly and half in proportion to each row's squared gradients, with
every output given an equal part, so that it keeps rare classes and rows that the tree gets wrong.
Each row's weight is divided by its chance of being drawn, so sums over the subsample estimate those
over the table, and the criterion sees the error of that estimate as noise.
"""

from dataclasses import dataclass, replace

import numpy as np

from softwood.fuzzy.passes import BlockedPass, ForwardPass
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.tree import WorkingTree

_FIRST_ROWS, _ROWS_PER_LEVEL, _ROWS_PER_LEAF = 2000, 10, 100
# A stalled tree goes on with this many times the rows.
_WIDENING = 4
# A subsample widens up to this many rows x leaves x outputs, or so many rows per leaf if that is
# more. A split that it then misses would remove about a ten-thousandth of the deviance.
_SEARCHED_CELLS, _SEARCHED_ROWS_PER_LEAF = 1 << 21, 500
# The search for new splits takes as much room as this many more leaves.
_SHORT_LIST_LEAVES = 8
# The most rows x leaves x outputs that memory holds at once.
_HELD_CELLS = 1 << 23
# Fewer than this many times the rows are not worth a change of sample.
_CLEARLY_MORE = 1.5


@dataclass(frozen=True)
class Subsampler:
    """Draws from `whole`, each row with a chance in proportion to its `priority`, of mean one."""

    whole: Sample
    priority: np.ndarray

    @classmethod
    def at(cls, tree: WorkingTree, whole: Sample) -> "Subsampler":
        """Favour the rows that a tree gets wrong, and those that a constant does.

        Without the latter, a rare class would drop out as soon as it was fitted.
        """
        priority = whole.weight / whole.weight.mean()
        for output in (BlockedPass(tree, whole).output, whole.null_output):
            gradients, _ = whole.loss.derivatives(output, whole.target, whole.weight)
            for squares in np.square(gradients) / whole.weight:
                priority += squares / (2 * len(gradients) * squares.mean(dtype=np.float64) + 1e-30)
        return cls(whole, priority / priority.mean(dtype=np.float64))

    def draw(self, n_rows: float) -> Sample:
        """About `n_rows`; all of them if few would be left over."""
        whole = self.whole
        if not is_worth_subsampling(whole, n_rows):
            return whole
        chance = np.minimum(self.priority * (n_rows / len(whole)), 1)
        # The rows are in random order, so their places serve as uniform draws.
        rows = np.flatnonzero(np.arange(0.5, len(whole)) < chance * len(whole))
        part, inclusion = whole.take(rows), chance[rows].astype(whole.weight.dtype)
        return replace(part, weight=part.weight / inclusion, inclusion=inclusion, n_drawn=n_rows)


def is_worth_subsampling(whole: Sample, n_rows: float) -> bool:
    return len(whole) > _CLEARLY_MORE * n_rows


def is_worth_widening(sample: Sample, n_rows: float) -> bool:
    return sample.inclusion is not None and n_rows > _CLEARLY_MORE * sample.n_drawn


def first_rows(whole: Sample, max_leaves: int) -> int:
    """How many rows growth starts on. A label shows an effect only if several of its rows meet."""
    max_levels = max((feature.n_levels for feature in whole.inputs.features), default=0)
    affordable = _HELD_CELLS // (max_leaves * len(whole.target))
    return max(_FIRST_ROWS, min(_ROWS_PER_LEVEL * max_levels, affordable))


def rows_wanted(rows: ForwardPass, whole: Sample, is_stalled: bool) -> float:
    """How many rows a tree should go on growing on."""
    # The larger the table, the weaker the splits that it can show.
    wanted: float = rows.tree.topology.n_leaves * max(_ROWS_PER_LEAF, len(whole) // 4000)
    if is_stalled:
        wanted = max(wanted, _WIDENING * rows.sample.n_drawn)
    return min(wanted, max_rows(rows.tree))


def max_rows(tree: WorkingTree) -> int:
    searched = _SEARCHED_CELLS // (tree.values.size + _SHORT_LIST_LEAVES)
    useful = max(searched, _SEARCHED_ROWS_PER_LEAF * len(tree.values))
    return max(min(useful, _HELD_CELLS // tree.values.size), 2 * _FIRST_ROWS)
