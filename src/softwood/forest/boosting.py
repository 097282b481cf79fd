"""Boosting: crisp trees that add the detail which a forest's fuzzy trees leave.

In each round every member gets one tree, fitted to that member's gradients on its own bag by one
shortened Newton step. The rows that the members left out tell when to stop.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.core.losses import Loss
from softwood.core.tree import LEAF, Tree
from softwood.forest.bins import MISSING, Codes
from softwood.forest.growing import NO_SPLIT, CompleteTrees, LevelwiseGrower
from softwood.fuzzy.sample import Sample
from softwood.utils.blocks import CACHE_CELLS

# High, because the mean over the members smooths out each one's steps.
_LEARNING_RATE = 0.3
# Each leaf is shrunk as if it had this many more observations, all without a gradient.
_RIDGE_ROWS = 20
# The longest Newton step, in the loss's units: a rare class has next to no curvature.
_MAX_STEP = 4.0
# Monotonic trees cannot take back a slope that is too steep, so under a constraint boosting also
# tries to start from this share of what the fuzzy trees add to a constant.
_MONOTONIC_STRENGTH = 0.75

# A round must lower the held-out deviance by this share of one observation's.
_ROUND_COST = 0.3
# The mean of the members goes on improving for this many times as long as each of them does.
_OVERRUN = 1.25
# The search ends this many rounds after that.
_PATIENCE = 5
# The most splits, and splits x outputs, which keep a forest quick to predict, explain and export.
_MAX_SPLITS, _MAX_VALUES = 40_000, 100_000

_MIN_DEPTH, _MAX_DEPTH = 3, 8
_MIN_BINS, _MAX_BINS = 16, 128
# Of a wide table, the most features that a round reads, and that one depth may split.
_MAX_DRAWN, _MAX_OFFERED = 48, 16
# A feature is offered in proportion to its recent gains beyond the chi-square that a search finds
# in noise. Each round keeps this share of them.
_CHANCE_GAIN, _MEMORY = 10.0, 0.9
# Several outputs choose their splits by this many random projections of their gradients (Iosipoi
# and Vakhrushev, 2022, "SketchBoost").
_N_PROJECTIONS = 2


@dataclass(frozen=True)
class BoostingRound:
    """One tree for each member.

    Attributes
    ----------
    features : (n_drawn,) int
        The features of `Codes` that the round drew, which `trees` numbers from zero.
    bins : (n_drawn, max codes + 1) uint8
        The bin of each of their codes.
    trees : CompleteTrees
    values : (n_outputs, n_leaves) float
    weights : (n_leaves,) float
    """

    features: np.ndarray
    bins: np.ndarray
    trees: CompleteTrees
    values: np.ndarray
    weights: np.ndarray

    def evidence(self, n_features: int) -> np.ndarray:
        """What each feature gained beyond chance, in the mean tree."""
        split_on = self.features[np.concatenate(self.trees.features)]
        excess = np.maximum(np.concatenate(self.trees.gains) - _CHANCE_GAIN, 0)
        return np.bincount(split_on, excess, n_features) / len(self.trees.gains[0])


@dataclass(frozen=True)
class Boosted:
    """The members' outputs after some rounds, which began with their fuzzy trees at a strength."""

    strength: float
    rounds: list[BoostingRound]
    outputs: np.ndarray


@dataclass(frozen=True)
class Booster:
    """Boosts all members of a forest. Their outputs are (n_outputs, n_members, n_rows).

    Attributes
    ----------
    bags : (n_members, n_rows) float
        As `draw_bags` gives them.
    directions : (n_features,) int
        1 or -1 where the output may only rise or only fall.
    feature_share : float
        Of the features, how many each depth of a tree may split.
    max_leaves : int or None
        In one tree.
    """

    sample: Sample
    codes: Codes
    bags: np.ndarray
    directions: np.ndarray
    feature_share: float
    max_leaves: int | None
    generator: np.random.Generator

    def fit(self, smooth: np.ndarray, max_rounds: int) -> Boosted:
        """Add the rounds that are worth keeping to the outputs of the members' fuzzy trees."""
        if not max_rounds or self.bags.min() == 1 or not len(self.codes) or self.max_leaves == 1:
            return Boosted(1.0, [], smooth)
        loss = self.sample.loss.adapted(*self._held_out(smooth))
        strengths = (1.0, _MONOTONIC_STRENGTH) if self.directions.any() else (1.0,)
        tried = [self._boosted(smooth, strength, loss, max_rounds) for strength in strengths]
        return min(tried, key=lambda boosted: loss.deviance(*self._held_out(boosted.outputs)))

    def _boosted(self, smooth: np.ndarray, strength: float, loss: Loss, max_rounds: int) -> Boosted:
        start = strength * smooth + (1 - strength) * self.sample.null_output[:, None]
        least = loss.deviance(*self._held_out(start))
        outputs, kept_outputs = start.copy(), start
        rounds: list[BoostingRound] = []
        evidence = np.zeros(len(self.codes))
        n_best = n_kept = n_splits = 0
        while len(rounds) < min(max_rounds, _OVERRUN * n_best + _PATIENCE):
            rounds.append(self._next_round(outputs, loss, evidence + _CHANCE_GAIN / len(evidence)))
            evidence = _MEMORY * evidence + rounds[-1].evidence(len(evidence))
            n_splits += rounds[-1].trees.n_splits
            if n_splits > min(_MAX_SPLITS, _MAX_VALUES / len(outputs)):
                break
            cost = _ROUND_COST * len(rounds) / self.sample.n_observations
            deviance = loss.deviance(*self._held_out(outputs)) * (1 + cost)
            if deviance < least:
                least, n_best = deviance, len(rounds)
            else:
                # The favoured features may be spent, so all get an even chance again.
                evidence[:] = 0
            if len(rounds) <= _OVERRUN * n_best:
                n_kept, kept_outputs = len(rounds), outputs.copy()
        return Boosted(strength, rounds[:n_kept], kept_outputs)

    def _held_out(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs, targets and weights of the observations that each member left out."""
        places, target, weight = self._left_out
        return outputs.reshape(len(outputs), -1).take(places, axis=1), target, weight

    @cached_property
    def _left_out(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = np.flatnonzero(self.bags < 1)
        rows = places % len(self.sample)
        weight = self.sample.weight[rows] * (1 - self.bags.take(places))
        return places, self.sample.target.take(rows, axis=1), weight

    def _next_round(self, outputs: np.ndarray, loss: Loss, priority: np.ndarray) -> BoostingRound:
        """Grow a tree for each member, and add it to `outputs`."""
        n_members, n_rows = self.bags.shape
        n_drawn = min(len(priority), _MAX_DRAWN)
        chances = priority / priority.sum()
        features = self.generator.choice(len(priority), n_drawn, replace=False, p=chances)
        n_bins = int(np.clip(np.sqrt(n_rows), _MIN_BINS, _MAX_BINS))
        bins = self.codes.draw_bins(features, n_bins, self.generator)
        grower = LevelwiseGrower(
            self.codes.binned(features, bins),
            n_bins,
            self._draw_offered(priority[features]),
            self.directions[features],
        )
        # Small tables grow the members' trees together, to save calls.
        batch = max(CACHE_CELLS // (grower.offered.shape[1] * n_rows), 1)
        trees, values, weights = zip(
            *(
                self._step(outputs, slice(first, first + batch), grower, loss)
                for first in range(0, n_members, batch)
            ),
            strict=True,
        )
        joined = CompleteTrees.joined(trees)
        return BoostingRound(features, bins, joined, np.hstack(values), np.hstack(weights))

    def _draw_offered(self, priority: np.ndarray) -> np.ndarray:
        """The features that each depth may split. Trees are a split deeper for 8 times the rows."""
        depth = min(_MIN_DEPTH + int(np.log2(len(self.sample)) / 3), _MAX_DEPTH)
        if self.max_leaves:
            depth = min(depth, int(np.log2(self.max_leaves)))
        n_offered = min(int(np.ceil(self.feature_share * len(priority) - 1e-9)), _MAX_OFFERED)
        # With replacement, so that a feature with all the evidence often has a depth to itself.
        return self.generator.choice(len(priority), (depth, n_offered), p=priority / priority.sum())

    def _step(
        self, outputs: np.ndarray, members: slice, grower: LevelwiseGrower, loss: Loss
    ) -> tuple[CompleteTrees, np.ndarray, np.ndarray]:
        """Add a tree to some members' outputs. Returns the trees, leaf values and leaf weights."""
        bags = self.bags[members]
        weight = (bags * self.sample.weight).ravel()
        gradients, hessians = loss.derivatives(
            outputs[:, members].reshape(len(outputs), -1),
            np.tile(self.sample.target, len(bags)),
            weight,
        )
        pooled = hessians.mean(axis=0).reshape(bags.shape)
        ridge = _RIDGE_ROWS * float(pooled.sum() / weight.sum())
        sketch = self._sketch(gradients).reshape(-1, *bags.shape)
        trees, leaves = grower.grow(sketch, pooled, ridge)
        steps = -leaves.sums(gradients) / (leaves.sums(hessians) + ridge)
        values = _LEARNING_RATE * steps.clip(leaves.lower, leaves.upper).clip(-_MAX_STEP, _MAX_STEP)
        outputs[:, members] += values.astype(outputs.dtype).take(leaves.of_rows, axis=1)
        return trees, values, leaves.sums(weight[None])[0]

    def _sketch(self, gradients: np.ndarray) -> np.ndarray:
        if len(gradients) <= _N_PROJECTIONS:
            return gradients
        projections = self.generator.standard_normal((_N_PROJECTIONS, len(gradients)))
        return projections.astype(gradients.dtype) @ gradients


def freeze_round(fitted: BoostingRound, codes: Codes, sample: Sample) -> Tree:
    """The sum of a round's trees, without the nodes that do not split or that no row reaches."""
    n_trees = len(fitted.trees.thresholds[0])
    thresholds = np.concatenate(fitted.trees.thresholds)
    weight, value = _node_means(fitted)
    # In the complete trees, with one depth after another, node i has these two children.
    children = n_trees + np.arange(2 * len(thresholds)).reshape(-1, 2)
    is_split = thresholds != NO_SPLIT
    stands_for = np.arange(len(weight))
    for _ in fitted.trees.thresholds:
        stands_for[: len(is_split)][~is_split] = stands_for[children[~is_split, 0]]
    splits = np.flatnonzero(is_split)
    leaves = len(is_split) + np.flatnonzero(fitted.weights > 0)
    kept = np.concatenate([splits, leaves])
    pairs = kept.searchsorted(stands_for[children[splits]])
    weight, value = weight[kept], value[kept]

    left, right = pairs.T
    training_share = weight[right] / weight[: len(splits)]
    root_weight = fitted.weights.sum() / n_trees
    spread = np.square(value[right] - value[left]).sum(axis=1)
    gain = spread * training_share * weight[left] / root_weight

    drawn = np.concatenate(fitted.trees.features)[splits]
    feature = fitted.features[drawn]
    goes_right = fitted.bins[drawn] > thresholds[splits, None]
    is_code = np.arange(1, goes_right.shape[1]) <= codes.n_codes[feature, None]
    last_left = np.count_nonzero(is_code & ~goes_right[:, 1:], axis=1)
    is_category = codes.is_category[feature]
    listed = is_code & is_category[:, None]
    listing, code = listed.nonzero()
    missing_share = np.where(codes.has_missing[feature], goes_right[:, MISSING], training_share)

    def with_leaves(of_splits: np.ndarray, fill: int = 0) -> np.ndarray:
        of_leaves = np.full((len(leaves), *of_splits.shape[1:]), fill, of_splits.dtype)
        return np.concatenate([of_splits, of_leaves])

    return Tree(
        children=with_leaves(pairs, LEAF),
        column=with_leaves(codes.column[feature], LEAF),
        position=with_leaves(np.where(is_category, 0, codes.cuts[feature, last_left])),
        width=np.zeros(len(kept)),
        missing_share=with_leaves(missing_share),
        level_offsets=np.append(0, with_leaves(listed.sum(axis=1)).cumsum()),
        level_codes=codes.cuts[feature[listing], code + 1].astype(np.intp),
        level_shares=goes_right[:, 1:][listed].astype(float),
        value=value * sample.loss.scale,
        weight=weight * (sample.data.weight.sum() / root_weight),
        gain=with_leaves(gain),
        link=sample.loss.link,
    )


def _node_means(fitted: BoostingRound) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the (n_nodes, n_outputs) mean value of each node of the complete trees."""
    weights, values = [fitted.weights], [fitted.values.T]
    for _ in fitted.trees.thresholds:
        weight, value = weights[0], values[0]
        total = weight[::2] + weight[1::2]
        share = weight[1::2] / np.where(total > 0, total, 1)
        weights.insert(0, total)
        values.insert(0, value[::2] + share[:, None] * (value[1::2] - value[::2]))
    return np.concatenate(weights), np.concatenate(values)
