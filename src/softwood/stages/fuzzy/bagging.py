"""A forest's members: sums of fuzzy trees on parts of one prepared sample, and their mean."""

from dataclasses import dataclass, replace

import numpy as np

from softwood.core import prediction
from softwood.core.columns import Columns
from softwood.core.dataset import Dataset
from softwood.core.losses import Loss
from softwood.core.threads import one_blas_thread
from softwood.core.tree import LEAF, Tree
from softwood.stages.fuzzy.fitting import FuzzyFittingMixin
from softwood.stages.fuzzy.freezing import freeze
from softwood.stages.fuzzy.sample import Sample, prepare
from softwood.stages.fuzzy.settings import Settings

# Fewer distinct rows than this are a table of cases, and no sample from which some can be spared.
_FEWEST_TO_SUBSAMPLE = 8


@dataclass(frozen=True)
class Member(FuzzyFittingMixin):
    """The stages as a forest uses them. Averaging does the work of pruning."""

    max_leaf_nodes: int
    max_trees = None
    split_score = "global"
    pruning = "criterion"
    refit = backfit = True
    verbose = 0

    def fit(
        self, sample: Sample, settings: Settings, columns: Columns, generator: np.random.Generator
    ) -> Tree:
        best, last = self._grown(sample, settings, generator)
        fit = self._finished(last if settings.prune_last else best, sample)
        return freeze(fit.flow, fit.prior, columns)


@dataclass(frozen=True)
class Bagging:
    """All that a worker needs to fit any member.

    Members leave out evenly spaced arcs of a circle on which the rows lie at random, so every row
    is used equally often.

    Attributes
    ----------
    places : (n_training_rows,) int
        The row of `sample` that stands for each training row.
    turns : (len(sample),) float
        Where each row lies on the circle, from 0 to 1.
    """

    sample: Sample
    places: np.ndarray
    turns: np.ndarray
    columns: Columns
    settings: Settings
    n_members: int
    most_leaves: int
    row_share: float
    seed: int

    @classmethod
    def of(
        cls,
        train: Dataset,
        loss: Loss,
        settings: Settings,
        *,
        n_members: int,
        most_leaves: int,
        row_share: float,
        feature_share: float,
        seed: int,
    ) -> "Bagging":
        sample, places = prepare(train, loss)
        turns = np.random.default_rng(seed).permutation(len(sample)) / len(sample)
        settings = replace(settings, feature_share=feature_share)
        row_share = row_share if len(sample) >= _FEWEST_TO_SUBSAMPLE else 1
        return cls(
            sample, places, turns, train.columns, settings, n_members, most_leaves, row_share, seed
        )

    def member(self, index: int) -> Tree:
        rows = self.sample.take(np.flatnonzero(self._is_in_bag(index)))
        generator = np.random.default_rng([self.seed, index])
        with one_blas_thread():
            return Member(self.most_leaves).fit(rows, self.settings, self.columns, generator)

    def out_of_bag(self, members: list[Tree], values: np.ndarray) -> np.ndarray:
        """Each training row's mean output over the members that left it out; NaN if none did."""
        totals, counts = np.zeros((len(values), members[0].value.shape[1])), np.zeros(len(values))
        for index, member in enumerate(members):
            unseen = ~np.append(self._is_in_bag(index), False)[self.places]
            if unseen.any():
                totals[unseen] += prediction.outputs(member, values[unseen])
                counts += unseen
        return totals / np.where(counts > 0, counts, np.nan)[:, None]

    def _is_in_bag(self, index: int) -> np.ndarray:
        along = (self.turns + index / self.n_members + 1e-12) % 1
        return along <= max(self.row_share, along.min())


def mean_of_trees(trees: list[Tree]) -> Tree:
    """One sum of trees whose output is the mean of theirs, with the baseline in its first tree."""

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    starts = np.cumsum([0] + [tree.n_nodes for tree in trees[:-1]])
    children = [
        np.where(tree.children == LEAF, LEAF, tree.children + start)
        for tree, start in zip(trees, starts, strict=True)
    ]
    n_listed = np.concatenate([[0], *(np.diff(tree.level_offsets) for tree in trees)])
    values = [tree.value / len(trees) for tree in trees]
    baseline = sum(value[tree.roots[0]] for tree, value in zip(trees, values, strict=True))
    for tree, value in zip(trees, values, strict=True):
        value[tree.root_of == tree.roots[0]] -= value[tree.roots[0]].copy()
    values[0][trees[0].root_of == trees[0].roots[0]] += baseline
    same = ("column", "position", "width", "missing_share", "level_codes", "level_shares")
    return replace(
        trees[0],
        children=np.concatenate(children),
        level_offsets=n_listed.cumsum(),
        value=np.concatenate(values),
        **{name: joined(name) for name in (*same, "weight", "gain")},  # type: ignore[arg-type]
    )
