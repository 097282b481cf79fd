"""Growing a crisp tree and choosing its size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from numbers import Integral

import numpy as np
from sklearn.utils import Bunch

from softwood.core.dataset import Dataset
from softwood.core.tree import Tree
from softwood.stages.crisp.growing import GrowthRules, grow_trees
from softwood.stages.crisp.pruning import CrispSequence
from softwood.stages.dealing import with_dealt_folds
from softwood.stages.pruning import FitData, PruningMixin, folds

# Trees grow side by side while their rows together are this few. More would leave the cache.
_MOST_ROWS_TOGETHER = 30_000


class CrispFittingMixin(PruningMixin):
    """Grows and prunes. The host has what `PruningMixin` needs."""

    def _grow_and_prune(self, data: FitData, rules: GrowthRules) -> tuple[Tree, Bunch]:
        """The tree and its pruning path, in the target's units."""
        data, exponent = _within_unit_range(data)
        train = data.train
        if self.pruning == "cv" and data.validation is None and isinstance(self.cv, Integral):
            data = with_dealt_folds(data, self.cv, self.random_state)
            # These folds are the same each time, so their trees can grow ahead, with the main one.
            samples = (data.train.take(rows) for rows, _ in folds(self.cv, self.random_state, data))
            grown = _sequences(chain([train], samples), rules, _MOST_ROWS_TOGETHER // len(train))
            sequence = next(grown)
            chosen, path = self._choose_size(sequence, data, lambda _: next(grown))
        else:
            sequence = next(_sequences([train], rules))
            chosen, path = self._choose_size(
                sequence, data, lambda sample: next(_sequences([sample], rules))
            )
        tree = sequence.tree(chosen)
        with np.errstate(over="ignore"):
            for name in ("train_error", "pruning_error"):
                path[name] = np.ldexp(path[name], 2 * exponent)
        return replace(tree, value=np.ldexp(tree.value, exponent)), path


def _sequences(
    samples: Iterable[Dataset], rules: GrowthRules, n_together: int = 1
) -> Iterator[CrispSequence]:
    samples = iter(samples)
    while batch := list(islice(samples, max(n_together, 1))):
        yield from map(CrispSequence, grow_trees(batch, rules), batch)


def _within_unit_range(data: FitData) -> tuple[FitData, int]:
    """Divide a numeric target by a power of two, which is exact, so that no square overflows."""
    if data.train.n_classes:
        return data, 0
    exponent = int(np.frexp(np.abs(data.train.target).max())[1])

    def scaled(rows: Dataset) -> Dataset:
        return replace(rows, target=np.ldexp(rows.target, -exponent))

    validation = None if data.validation is None else scaled(data.validation)
    return replace(data, train=scaled(data.train), validation=validation), exponent
