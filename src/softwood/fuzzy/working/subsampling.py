"""Which of a large table's rows a fit works on.

Half of a subsample is drawn uniformly and half in proportion to each row's squared gradient, with
every output given an equal part, so that it keeps rare classes and rows that the tree gets wrong.
Each row's weight is divided by its chance of being drawn, so sums over the subsample estimate those
over the table, and the criterion sees the error of that estimate as noise.
"""

from dataclasses import dataclass, replace

import numpy as np

from softwood.fuzzy.working.passes import BlockedPass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import WorkingTree


@dataclass(frozen=True)
class Subsampler:
    """Draws from `whole`, each row with a chance in proportion to its `priority`, of mean one."""

    whole: Sample
    priority: np.ndarray

    @classmethod
    def at(cls, tree: WorkingTree, whole: Sample) -> "Subsampler":
        """Favour the rows that a tree gets wrong."""
        loss, output = whole.loss, BlockedPass(tree, whole).output
        priority = whole.weight / whole.weight.mean()
        squares = np.square(loss.derivatives(output, whole.target, whole.weight)[0]) / whole.weight
        for of_output in squares:
            priority += of_output / (len(squares) * of_output.mean(dtype=np.float64) + 1e-30)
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
    return len(whole) > 1.5 * n_rows
