"""A whole fit of a forest: the mean of members that are each fitted on a bag of the rows.

A member is a sum of fuzzy trees, whose leaves are fitted jointly, plus boosted crisp trees. The
first finds smooth effects with few parameters, but costs rows x leaves**2. The second is cheap per
leaf, and adds as much detail as the rows that the members left out confirm.
"""

from dataclasses import dataclass, replace

import numpy as np

from softwood.core.tree import Tree, weighted_sum
from softwood.data.dataset import FitData
from softwood.forest.bins import Codes
from softwood.forest.boosting import Booster, freeze_round
from softwood.fuzzy.constraints import MAX_LEAVES, Constraints
from softwood.fuzzy.features import N_KNOTS, Feature
from softwood.fuzzy.fit import Fitter
from softwood.fuzzy.passes import BlockedPass
from softwood.fuzzy.sample import LossFactory, Sample, prepare
from softwood.fuzzy.settings import CLASSIFICATION_MEMBER, REGRESSION_MEMBER, Settings
from softwood.utils.parallel import one_blas_thread, run_all
from softwood.utils.parameters import read_share

# Boosting needs rows to stop on, however large the members' bags are.
_MAX_BOOSTED_SHARE = 0.9

# Fewer independent units than this are a list of cases, and none can be spared.
_MIN_UNITS = 8

# A sum has room for this many leaves, and one more for each so many observations.
_FIRST_LEAVES, _ROWS_PER_LEAF = 12, 14
# Beyond this, boosting adds detail more cheaply.
_USUAL_MAX_LEAVES = 48
_KNOT_ROWS = 2000


class ForestFittingMixin:
    """Fits a forest. The host has the parameters below."""

    n_estimators: int
    max_leaf_nodes: int | None
    max_rounds: int
    max_samples: float
    max_features: float
    n_jobs: int | None
    verbose: int

    def _fit_forest(
        self, data: FitData, make_loss: LossFactory, monotonic: np.ndarray, seed: int
    ) -> tuple[Tree, np.ndarray]:
        """The forest as one sum, and each training row's out-of-bag output or NaN."""
        train, n_members = data.train, self.n_estimators
        sample, places = prepare(train, make_loss)
        bags = draw_bags(sample, n_members, self.max_samples, seed)
        settings = CLASSIFICATION_MEMBER if train.n_classes else REGRESSION_MEMBER
        share = read_share("max_features", self.max_features, len(train.columns))
        settings = replace(settings, feature_share=share)
        smooth = SmoothFitter(sample, bags, settings, self.max_leaf_nodes, monotonic, seed)
        fitted = run_all(smooth.fit, n_members, self.n_jobs, bool(self.verbose))
        codes = Codes.of(train.values, sample.rows, train.columns)
        booster = Booster(
            sample,
            codes,
            draw_bags(sample, n_members, min(self.max_samples, _MAX_BOOSTED_SHARE), seed),
            monotonic[codes.column],
            share,
            self.max_leaf_nodes,
            np.random.default_rng([seed, 3]),
        )
        with one_blas_thread():
            boosted = booster.fit(
                np.stack([output for _, output in fitted], axis=1), self.max_rounds
            )
        crisp = [freeze_round(one, codes, sample) for one in boosted.rounds]
        factors = np.repeat([boosted.strength, 1], [n_members, len(crisp)]) / n_members
        forest = weighted_sum([tree for tree, _ in fitted] + crisp, factors)
        loss = sample.loss
        shift = loss.balancing_shift(boosted.outputs.mean(axis=1), sample.target, sample.weight)
        constant = (1 - boosted.strength) * (loss.baseline + loss.scale * sample.best_constant)
        constant += loss.scale * shift
        unseen = loss.baseline + loss.scale * (out_of_bag(boosted.outputs, bags).T + shift)
        unseen = np.where(places[:, None] < 0, np.nan, unseen[places])
        return _with_one_baseline(forest, constant), unseen


def _with_one_baseline(forest: Tree, constant: np.ndarray) -> Tree:
    """Move the mean of every tree into the first, and add a constant there."""
    value = forest.value - forest.value[forest.root_of]
    value[forest.root_of == 0] += forest.value[forest.roots].sum(axis=0) + constant
    return replace(forest, value=value)


def draw_bags(sample: Sample, n_members: int, share: float, seed: int) -> np.ndarray:
    """The part of each row's observations that each member gets, as (n_members, n_rows).

    Units lie at random on a circle, and the members leave out evenly spaced arcs of it, so every
    unit is used about equally often. A unit is one of the user's groups, or else a row. A row that
    holds several observations is split among the bags.
    """
    # A seed of zeros would repeat the shuffle in `prepare`, and so leave out rows that are alike.
    generator = np.random.default_rng([seed, 1])
    units = _units(sample)
    n_units = units.max() + 1
    if n_units < _MIN_UNITS:
        bags = np.ones((n_members, len(sample)))
    else:
        starts = np.arange(n_members) * n_units // n_members
        along = (generator.permutation(n_units) + starts[:, None]) % n_units
        bags = (along < max(int(share * n_units + 1e-9), 1))[:, units].astype(float)
    if sample.groups is None and sample.n_observations >= _MIN_UNITS:
        repeated = np.flatnonzero(sample.counts > 1)
        counts = np.rint(sample.counts[repeated]).astype(np.int64)
        others = generator.binomial(counts - 1, share, (n_members, len(repeated)))
        bags[:, repeated] = (bags[:, repeated] + others) / counts
    return bags.astype(sample.weight.dtype)


def out_of_bag(outputs: np.ndarray, bags: np.ndarray) -> np.ndarray:
    """Each row's mean output over the members that left it out; NaN if none did.

    `outputs` is (n_outputs, n_members, n_rows), and the result (n_outputs, n_rows).
    """
    left_out = 1 - bags
    total = left_out.sum(axis=0)
    return np.einsum("kmn,mn->kn", outputs, left_out) / np.where(total > 0, total, np.nan)


def _units(sample: Sample) -> np.ndarray:
    """Each row's unit, numbered in the order of the rows so that groups' names do not matter."""
    if sample.groups is None:
        return np.arange(len(sample))
    _, first, units = np.unique(sample.groups, return_index=True, return_inverse=True)
    return first.argsort().argsort()[units]


@dataclass(frozen=True)
class SmoothFitter:
    """All that a worker needs to fit the sum of any member."""

    sample: Sample
    bags: np.ndarray
    settings: Settings
    max_leaves: int | None
    monotonic: np.ndarray
    seed: int

    def fit(self, member: int) -> tuple[Tree, np.ndarray]:
        """A member's sum, and its (n_outputs, n_rows) output on the whole sample."""
        generator = np.random.default_rng([self.seed, 2, member])
        rows = _with_random_knots(self._bag(member), generator)
        affordable = min(_FIRST_LEAVES + rows.n_observations // _ROWS_PER_LEAF, rows.n_observations)
        n_leaves = min(self.max_leaves or _USUAL_MAX_LEAVES, int(affordable))
        constraints = Constraints(n_leaves, MAX_LEAVES, min_rows=1, monotonic=self.monotonic)
        fitter = Fitter(self.settings, constraints)
        with one_blas_thread():
            fit = fitter.finish(fitter.grow(rows, generator), rows)
            return fit.frozen(), BlockedPass(fit.state.tree, self.sample).output

    def _bag(self, member: int) -> Sample:
        kept = np.flatnonzero(self.bags[member])
        rows, parts = self.sample.take(kept), self.bags[member, kept]
        return replace(rows, weight=rows.weight * parts, counts=rows.counts * parts)


def _with_random_knots(sample: Sample, generator: np.random.Generator) -> Sample:
    """Members that try different ramps make different errors."""
    features = list(sample.inputs.features)
    for index, numbers in enumerate(sample.inputs.numbers):
        features[index] = _with_knots_among(features[index], numbers[:_KNOT_ROWS], generator)
    return replace(sample, inputs=replace(sample.inputs, features=features))


def _with_knots_among(
    feature: Feature, numbers: np.ndarray, generator: np.random.Generator
) -> Feature:
    distinct = np.unique(numbers).astype(np.float64)
    if len(distinct) <= N_KNOTS:
        return feature
    inner = (np.arange(N_KNOTS - 2) + generator.random(N_KNOTS - 2)) / (N_KNOTS - 2)
    levels = 0.005 + 0.99 * np.concatenate([[0], inner, [1]])
    return replace(feature, knots=distinct[(levels * len(distinct)).astype(int)])
