"""A forest's members: sums of fuzzy trees on parts of one prepared sample.

Members come in layers. Those of a layer are fitted independently and averaged, which removes
variance. Each later layer is fitted to what the earlier ones leave, which adds the detail that one
member has no room for; where only noise is left, the out-of-bag rows give it little strength.
"""

from dataclasses import dataclass, replace

import numpy as np

from softwood.core.sums import weighted_sum
from softwood.core.tree import Tree
from softwood.data.dataset import Dataset
from softwood.forest.members import MemberSettings
from softwood.fuzzy.fitting import Fitter
from softwood.fuzzy.working.constraints import Constraints
from softwood.fuzzy.working.features import N_KNOTS, Feature
from softwood.fuzzy.working.passes import BlockedPass
from softwood.fuzzy.working.sample import LossFactory, Sample, prepare
from softwood.utils.running import run_all
from softwood.utils.threads import one_blas_thread

_FEWEST_MEMBERS_IN_LAYER = 4
# Fewer distinct rows than this are a table of cases, and no sample from which some can be spared.
_FEWEST_TO_SUBSAMPLE = 8
_KNOT_ROWS = 2000
_FIRST_LEAVES = 12
_STRENGTHS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Layer:
    """All that a worker needs to fit any member of one layer.

    The rows lie at random on a circle, and the members leave out evenly spaced arcs of it, so
    every row is used equally often.
    """

    sample: Sample
    settings: MemberSettings
    most_leaves: int
    n_members: int
    row_share: float
    seed: tuple[int, int]

    def member(self, index: int) -> tuple[Tree, np.ndarray]:
        """A member's tree, and what it adds to the output of every row of the sample."""
        generator = np.random.default_rng([*self.seed, index + 1])
        rows = self.sample.take(np.flatnonzero(self.is_in_bag(index)))
        features = list(rows.inputs.features)
        for place, numbers in enumerate(rows.inputs.numbers):
            features[place] = _with_random_knots(features[place], numbers, generator)
        rows = replace(rows, inputs=replace(rows.inputs, features=features))
        affordable = _FIRST_LEAVES + int(rows.total_weight / self.settings.rows_per_leaf)
        affordable = min(affordable, max(int(rows.total_weight / 3), 2))
        constraints = Constraints(
            min(self.most_leaves, affordable), self.settings.max_trees, min_rows=1
        )
        fitter = Fitter(self.settings.fit, constraints)
        with one_blas_thread():
            fit = fitter.finished(fitter.grown(rows, generator), rows)
            added = BlockedPass(fit.state.tree, replace(self.sample, offset=None)).output
            return fit.frozen(with_baseline=rows.offset is None), added

    def is_in_bag(self, index: int) -> np.ndarray:
        n_rows = len(self.sample)
        turns = np.random.default_rng([*self.seed, 0]).permutation(n_rows)
        along = (turns + index * n_rows // self.n_members) % n_rows
        n_kept = int(self.row_share * n_rows) if n_rows >= _FEWEST_TO_SUBSAMPLE else n_rows
        return along < max(n_kept, 1)

    def out_of_bag(self, outputs: list[np.ndarray]) -> np.ndarray:
        """Each row's mean output over the members that left it out; NaN if none did."""
        unseen = [~self.is_in_bag(index) for index in range(self.n_members)]
        total = sum(output * rows for output, rows in zip(outputs, unseen, strict=True))
        counts = np.sum(unseen, axis=0)
        return total / np.where(counts > 0, counts, np.nan)


class BaggingMixin:
    """Fits a forest. The host has the parameters below."""

    n_estimators: int
    max_leaf_nodes: int
    max_samples: float
    max_features: float
    n_jobs: int | None
    verbose: int

    def _layer_sizes(self, n_layers: int) -> list[int]:
        n_layers = min(n_layers, max(self.n_estimators // _FEWEST_MEMBERS_IN_LAYER, 1))
        return [len(members) for members in np.array_split(range(self.n_estimators), n_layers)]

    def _fit_forest(
        self, train: Dataset, make_loss: LossFactory, layers: tuple[MemberSettings, ...], seed: int
    ) -> tuple[Tree, np.ndarray]:
        """The forest as one sum, and each training row's out-of-bag output."""
        sample, places = prepare(train, make_loss)
        trees, factors, unseen = [], [], np.zeros(sample.target.shape)
        offset = np.zeros_like(sample.target)
        for depth, size in enumerate(self._layer_sizes(len(layers))):
            settings = layers[depth]
            settings = replace(settings, fit=replace(settings.fit, feature_share=self.max_features))
            limits = self.max_leaf_nodes, size, self.max_samples
            layer = Layer(sample, settings, *limits, (seed, depth))
            members = run_all(layer.member, size, self.n_jobs, bool(self.verbose))
            outputs = [added for _, added in members]
            trees += [tree for tree, _ in members]
            added = layer.out_of_bag(outputs)
            strength = _best_strength(sample, unseen, added) if depth else 1.0
            factors += [strength / size] * size
            unseen += strength * added
            offset = offset + strength * np.mean(outputs, axis=0)
            sample = replace(sample, offset=offset)
        decoded = sample.loss.baseline + sample.loss.scale * unseen.T
        return _weighted_sum(trees, factors), np.where(places[:, None] < 0, np.nan, decoded[places])


def _best_strength(sample: Sample, unseen: np.ndarray, added: np.ndarray) -> float:
    """How much of a later layer to add, judged on the rows that its members left out."""
    rows = np.flatnonzero(~np.isnan(unseen[0] + added[0]))
    if not len(rows):
        return 0.5
    held = sample.take(rows)
    deviances = [
        sample.loss.deviance(unseen[:, rows] + strength * added[:, rows], held.target, held.weight)
        for strength in _STRENGTHS
    ]
    # A row's few unseen members are noisier than all together, and so understate the strength.
    return min(1.5 * float(_STRENGTHS[np.argmin(deviances)]) + 0.1, 1.2)


def _with_random_knots(
    feature: Feature, numbers: np.ndarray, generator: np.random.Generator
) -> Feature:
    """Members that try different ramps find different detail."""
    if feature.knots is None or feature.knots[-1] == feature.knots[-2]:
        return feature
    distinct = np.unique(numbers[:_KNOT_ROWS]).astype(np.float64)
    if len(distinct) <= N_KNOTS:
        return feature
    inner = (np.arange(N_KNOTS - 2) + generator.random(N_KNOTS - 2)) / (N_KNOTS - 2)
    levels = 0.005 + 0.99 * np.concatenate([[0], inner, [1]])
    return replace(feature, knots=distinct[(levels * len(distinct)).astype(int)])


def _weighted_sum(trees: list[Tree], factors: list[float]) -> Tree:
    """One sum of trees, with the baseline in its first."""
    forest = weighted_sum(trees, factors)
    value = forest.value - forest.value[forest.root_of]
    value[forest.root_of == 0] += forest.value[forest.roots].sum(axis=0)
    return replace(forest, value=value)
