"""Pruning: removing the splits that do not pay, say nothing, or have too few rows.

In terms of the splits' increments, removing a *twig*, a split with two leaves, sets one coefficient
d to zero. With S the coefficients' covariance, that raises the objective by ``d**2 / S[t, t]``, and
a rank-one downdate refits the rest (Hassibi and Stork, 1993, "Optimal brain surgeon"). This is
exact for squared error; other losses are solved afresh once the quadratic model has been trusted
far enough. Bounds and leaf gaps are left to the refit of the chosen tree.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from softwood.core.losses import Loss
from softwood.core.tree import Tree
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part
from softwood.fuzzy.criterion import first_use_costs, noise_around, prices
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.passes import right_shares
from softwood.fuzzy.sample import clipped
from softwood.fuzzy.solver import stable_inverses
from softwood.fuzzy.state import Stages, State, own_bounds
from softwood.fuzzy.tree import Splits, WorkingTree
from softwood.propagation.prediction import leaf_memberships
from softwood.utils.blocks import row_blocks

# The quadratic model is trusted until the deviance has risen by this share.
_TRUSTED_RISE = 0.15
# A variance that downdates have cut to this share has lost too many digits.
_MAX_CANCELLATION = 1e-4
# Bounds the condition number, so that downdates keep the covariance positive, and so that no split
# is made up for by huge leaves that nearly cancel.
_JITTER = 20 * float(np.finfo(np.float32).eps)

# A full tree makes room by losing one in so many of its splits.
_THINNING = 6
# Bounds on the leaves have broken a subtree if they multiply its deviance by this much.
_BROKEN_FIT = 2

# A ramp is slid if its node has rows for this many leaves. In a smaller node it is removed.
_ROOM = 4
_BISECTIONS = 20


@dataclass(frozen=True)
class Subtree:
    """The splits that are left, with (n_outputs, n_leaves) coefficients of the contrasts."""

    kept: np.ndarray
    coefficients: np.ndarray
    deviance: float


class Pruner:
    """Removes a tree's twigs one by one, the one that pays least for its cost first.

    Attributes
    ----------
    basis : (n_leaves, n_rows) float
        The output's derivative in each increment, then in each root's value.
    noise : (n_splits,) float
        The dispersion around each split, over the mean.
    costs, usual_costs : (n_splits,) float
        The second are at no more than the mean noise. Lifting reads those, since a split that is
        dear for a few wild rows is no reason to give up what others below it explain.
    """

    def __init__(self, state: State, refits: bool = True) -> None:
        self.state, self.refits = state, refits
        rows, splits, objective = state.rows, state.tree.splits, state.objective
        self.to_leaves = np.linalg.inv(objective.contrasts)
        self.basis = self.to_leaves.T.astype(rows.output.dtype) @ rows.at_leaves
        narrowness = np.zeros(len(splits))
        narrowness[rows.ramps] = objective.narrowness(rows)
        nodes = np.arange(len(splits))
        around = noise_around(rows, state.noise, objective, self.basis[nodes])
        found = prices(rows, state.noise, objective, splits, nodes, around, narrowness)
        self.noise, self.costs = found.noise, np.maximum(found.costs, found.min_gains)
        self.usual_costs = found.costs / np.maximum(found.noise, 1)
        self.first_use = first_use_costs(state.sample, state.settings)
        self.first_use *= np.median(self.noise) if len(splits) else 1

    def subtrees(self) -> Iterator[Subtree]:
        """The whole tree, then each smaller one down to a single leaf."""
        tree, objective = self.state.tree, self.state.objective
        n_splits, (left, right) = len(tree.splits), tree.topology.pairs.T
        is_split = np.arange(n_splits + tree.topology.n_leaves) < n_splits
        kept = is_split[:n_splits]
        uses = np.bincount(tree.splits.feature, minlength=len(self.first_use))
        coefficients = (objective.contrasts @ tree.values).T
        while True:
            coefficients, covariance = self._solved(coefficients, kept)
            subtree = Subtree(kept.copy(), coefficients, self._deviance(coefficients))
            trust = _TRUSTED_RISE * subtree.deviance / objective.dispersion
            min_variances = _MAX_CANCELLATION * _diagonals(covariance)
            while True:
                yield subtree
                twigs = np.flatnonzero(kept & ~is_split[left] & ~is_split[right])
                if not len(twigs):
                    return
                variances = np.maximum(covariance[:, twigs, twigs], 1e-300)
                rises = (np.square(coefficients[:, twigs]) / variances).sum(axis=0)
                is_last_use = uses[tree.splits.feature[twigs]] == 1
                saved = self.costs[twigs] + is_last_use * self.first_use[np.count_nonzero(uses) - 1]
                worst = np.argmin(rises - saved)
                split = twigs[worst]
                column = covariance[:, split] / variances[:, worst, None]
                coefficients = coefficients - column * coefficients[:, split, None]
                covariance = covariance - column[:, :, None] * covariance[:, None, split]
                coefficients[:, split] = covariance[:, split] = covariance[:, :, split] = 0
                kept[split] = False
                uses[tree.splits.feature[split]] -= 1
                trust -= rises[worst]
                has_cancelled = (_diagonals(covariance) < min_variances)[:, :n_splits][
                    :, kept
                ].any()
                if has_cancelled or (trust < 0 and not self.state.sample.loss.is_quadratic):
                    break
                subtree = Subtree(kept.copy(), coefficients, self._deviance(coefficients))

    def criterion(self, subtree: Subtree) -> float:
        objective, kept = self.state.objective, subtree.kept
        squares = np.square(subtree.coefficients).sum(axis=0)
        # The levels' prior is part of what their shares cost.
        penalty = squares[: len(kept)] @ objective.split_ridges
        return float(subtree.deviance / objective.dispersion + penalty + self.cost(subtree))

    def cost(self, subtree: Subtree) -> float:
        n_used = len(set(self.state.tree.splits.feature[subtree.kept].tolist()))
        return float(self.costs @ subtree.kept + self.first_use[:n_used].sum())

    def leaves(self, subtree: Subtree) -> np.ndarray:
        """The value of each leaf of the whole tree; those below a removed split are equal."""
        return self.to_leaves @ subtree.coefficients.T

    def tree(self, subtree: Subtree) -> WorkingTree:
        tree = self.state.tree
        removed = np.flatnonzero(~subtree.kept).tolist()
        successors = {split: tree.topology.children[split][0] for split in removed}
        return tree.with_values(self.leaves(subtree)).contracted(successors)

    def output(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.astype(self.basis.dtype) @ self.basis

    def _deviance(self, coefficients: np.ndarray) -> float:
        sample = self.state.sample
        output = self.output(coefficients)
        return sample.loss.deviance(output, sample.target, sample.weight)

    def _objective(self, coefficients: np.ndarray) -> float:
        objective = self.state.objective
        penalty = (np.square(coefficients) @ objective.contrast_precision).sum()
        return self._deviance(coefficients) / objective.dispersion + penalty

    def _solved(self, coefficients: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A Newton step on the kept splits and the roots, and the covariance that it used."""
        sample, objective, size = self.state.sample, self.state.objective, len(self.basis)
        live = np.append(np.flatnonzero(kept), np.arange(len(kept), size))
        basis, precision = self.basis[live], objective.contrast_precision
        output = self.output(coefficients)
        gradients, hessians = sample.loss.derivatives(output, sample.target, sample.weight)
        weighted = (basis * root for root in np.sqrt(hessians / objective.dispersion))
        hessian = np.array([rows @ rows.T for rows in weighted], dtype=np.float64)
        _diagonals(hessian)[...] += precision[live] + _JITTER * _diagonals(hessian)
        covariance = np.zeros((len(hessian), size, size))
        if not self.refits:
            covariance[:, live, live] = 1 / _diagonals(hessian)
            return coefficients, covariance
        covariance[:, live[:, None], live] = stable_inverses(hessian)
        gradient = gradients @ self.basis.T / objective.dispersion + coefficients * precision
        step, value = -(covariance @ gradient[:, :, None])[:, :, 0], self._objective(coefficients)
        for length in (1, 0.3, 0.1):
            if self._objective(coefficients + length * step) <= value:
                return coefficients + length * step, covariance
        return coefficients, covariance


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("cii->ci", matrices)


class FuzzyPath:
    """A pruner's subtrees, smallest first. Errors are means of ``scorer.error``."""

    def __init__(self, pruner: Pruner, scorer: Loss) -> None:
        """A fold's tree has units of its own, so all are scored by the loss of the whole data."""
        self.pruner, self.scorer, self.sample = pruner, scorer, pruner.state.sample
        self.subtrees = list(pruner.subtrees())[::-1]

    @cached_property
    def n_leaves(self) -> np.ndarray:
        """A tree of a sum has no leaves once it has no splits."""
        topology = self.pruner.state.tree.topology
        kept = np.array([subtree.kept for subtree in self.subtrees])
        roots = [root for root in topology.roots if root < topology.n_splits]
        return np.maximum(kept.sum(axis=1) + kept[:, roots].sum(axis=1), 1)

    @cached_property
    def training_errors(self) -> np.ndarray:
        sample = self.sample
        outputs = (self.pruner.output(subtree.coefficients) for subtree in self.subtrees)
        errors = [sample.loss.error(output, sample.target, sample.weight) for output in outputs]
        return np.array(errors) / sample.total_weight

    def criteria(self) -> np.ndarray:
        """The criterion at each size, in units in which a single leaf has its training error."""
        criteria = np.array([self.pruner.criterion(subtree) for subtree in self.subtrees])
        return criteria * (self.training_errors[0] / (criteria[0] or 1))

    def held_out_errors(
        self, data: FitData, folds: Iterable[tuple[Part, Part]], grow: Callable[[Dataset], Self]
    ) -> np.ndarray | None:
        """The error at each size on the pruning set, or else on the folds; None without any."""
        if data.validation is not None:
            return self.errors(data.validation)
        total, weight = np.zeros(len(self.n_leaves)), 0.0
        for seen, unseen in folds:
            fold, held_out = grow(data.train.part(*seen)), unseen.of(data.train)
            nearest = np.maximum(fold.n_leaves.searchsorted(self.n_leaves, "right") - 1, 0)
            total += fold.errors(held_out)[nearest] * held_out.weight.sum()
            weight += held_out.weight.sum()
        return total / weight if weight else None

    def errors(self, held_out: Dataset) -> np.ndarray:
        weight = held_out.loss_weight()
        leaves = [self._in_scorer_units(self.pruner.leaves(subtree)) for subtree in self.subtrees]
        errors = np.zeros(len(leaves))
        for rows in row_blocks(len(held_out), len(leaves)):
            memberships = leaf_memberships(self._frozen, held_out.values[rows])
            target = self.scorer.encode(held_out.target[rows])
            errors += [self.scorer.error((memberships @ v).T, target, weight[rows]) for v in leaves]
        return errors / weight.sum()

    @cached_property
    def _frozen(self) -> Tree:
        return freeze(self.pruner.state.rows)

    def _in_scorer_units(self, leaves: np.ndarray) -> np.ndarray:
        loss, scorer = self.sample.loss, self.scorer
        scale = np.where(scorer.scale > 0, scorer.scale, 1)
        in_first_tree = self.pruner.state.tree.topology.below[0]
        shift = np.outer(in_first_tree, (loss.baseline - scorer.baseline) / scale)
        return leaves * (loss.scale / scale) + shift


class PruningMixin(Stages):
    """Removes splits. Without `prunes`, only those that have too few rows go."""

    def path(self, state: State, scorer: Loss) -> FuzzyPath:
        """The nested subtrees of a grown tree."""
        return FuzzyPath(Pruner(self.remove_useless_splits(state), self.refits), scorer)

    def prune(self, state: State) -> State:
        """The subtree with the least criterion."""
        pruner = Pruner(state, self.refits)
        return state.on(pruner.tree(min(pruner.subtrees(), key=pruner.criterion)))

    def prune_within_bounds(self, path: FuzzyPath, chosen: int) -> tuple[State, int]:
        """The chosen subtree, backfitted; or a larger one, if its leaves left their bounds."""
        pruner, last = path.pruner, len(path.subtrees) - 1
        grown = pruner.state
        while chosen < last:
            subtree = path.subtrees[chosen]
            state = self.backfit(grown.on(pruner.tree(subtree)), 1)
            rise = (state.rows.deviance - grown.rows.deviance) / grown.objective.dispersion
            saved = pruner.cost(path.subtrees[last]) - pruner.cost(subtree)
            if rise <= saved or state.rows.deviance < _BROKEN_FIT * subtree.deviance:
                return state, chosen
            chosen = (chosen + last + 1) // 2
        return self.backfit(grown, 1), last

    def thin(self, state: State) -> State:
        """Make room in a full tree, for better splits than its weakest."""
        pruner = Pruner(state, self.refits)
        *_, subtree = islice(pruner.subtrees(), 2 + len(state.tree.splits) // _THINNING)
        return state.on(pruner.tree(subtree))

    def lift(self, state: State) -> State:
        """Remove inner splits while that lowers the criterion, once the tree is backfitted."""
        while lift := best_lift(state, Pruner(state, self.refits).usual_costs):
            tree, saved = lift
            lifted = self.backfit(state.on(tree), 2)
            if (lifted.rows.deviance - state.rows.deviance) / state.objective.dispersion > saved:
                break
            state = lifted
        return state

    def remove_useless_splits(self, state: State) -> State:
        """The tree of the result is within the bounds that its own memberships set."""
        tree = with_filled_sides(state.on(state.tree))
        while True:
            # A ramp that has just slid over others must stay there.
            state = state.on(tree, draws_back=False)
            smaller = without_useless_splits(state, keeps_weak_splits=not self.prunes)
            if smaller is None and state.tree.has_splits_of(tree):
                return state
            tree = smaller or state.tree


def best_lift(state: State, costs: np.ndarray) -> tuple[WorkingTree, float] | None:
    """The lift that seems to lower the criterion most, and the `costs` of the splits that it saves.

    Keeping only a split's left subtree changes the output by minus its slope times its share. The
    rise in the objective is that of this change, less what the other leaves can make up.
    """
    rows, topology, objective = state.rows, state.tree.topology, state.objective
    inner = np.flatnonzero(~topology.is_twig)
    if not len(inner):
        return None
    shares = rows.shares[inner]
    rises = np.zeros(2 * len(inner))
    hessian = rows.leaf_equations.leaf_hessian + objective.precision * objective.dispersion
    all_slopes = (slopes[inner] for block in rows.slopes() for slopes in block.in_shares)
    by_output = zip(all_slopes, *rows.derivatives, strict=True)
    for output, (slopes, gradients, hessians) in enumerate(by_output):
        changes = np.concatenate([-slopes * shares, slopes * (1 - shares)])
        weighted = changes * hessians
        overlap = (rows.at_leaves @ weighted.T).astype(float)
        # The leaves below the split change their meaning, and may not make up for it.
        overlap *= np.tile(~topology.below[inner].T, 2)
        made_up = np.vecdot(overlap.T, np.linalg.solve(hessian[output], overlap).T)
        own = np.vecdot(changes, weighted)
        rises += own - np.minimum(made_up, own) + 2 * changes @ gradients
    successors, dropped = topology.pairs[inner].T.ravel(), topology.pairs[inner, ::-1].T.ravel()
    splits = np.tile(inner, 2)
    is_dropped = (topology.below[: topology.n_splits] <= topology.below[dropped, None]).all(axis=2)
    saved = is_dropped @ costs + costs[splits]
    profits = np.where(
        successors < topology.n_splits, saved - rises / objective.dispersion / 2, -np.inf
    )
    best = profits.argmax()
    if profits[best] <= 0:
        return None
    return state.tree.contracted({int(splits[best]): int(successors[best])}), float(saved[best])


def without_useless_splits(state: State, keeps_weak_splits: bool) -> WorkingTree | None:
    """None if there are none. A split yields its place to its larger side."""
    rows, tree, topology = state.rows, state.tree, state.tree.topology
    sizes = (rows.memberships @ state.sample.sizes)[topology.pairs]
    is_useless = sizes.min(axis=1) < state.min_leaf_rows
    is_useless[rows.ramps[state.lacks_room]] = True
    if state.settings.is_read:
        is_useless |= _lacks_whole_label(state)
    # Removing a split gives those below it more rows, so they are judged again afterwards.
    is_useless &= ~(topology.above[: topology.n_splits] & is_useless).any(axis=1)
    if state.settings.min_chi_square and not keeps_weak_splits:
        # Shrinking may have left two leaves within a standard error of each other.
        chi_squares = state.objective.chi_squares(rows)
        is_useless |= topology.is_twig & (chi_squares < state.settings.min_chi_square)
    if not is_useless.any():
        return None
    larger = topology.pairs[np.arange(len(sizes)), sizes.argmax(axis=1)]
    # A twig's two leaves merge into their mean.
    values = tree.values.copy()
    for twig in np.flatnonzero(is_useless & topology.is_twig):
        leaves = topology.pairs[twig] - topology.n_splits
        values[leaves] = np.average(
            values[leaves], axis=0, weights=rows.leaf_weights[leaves] + 1e-30
        )
    successors = {split: int(larger[split]) for split in np.flatnonzero(is_useless).tolist()}
    return tree.with_values(values).contracted(successors)


def _lacks_whole_label(state: State) -> np.ndarray:
    """Whether each split of labels has a side that none of those in its node takes wholly."""
    rows, inputs = state.rows, state.sample.inputs
    lacks = np.zeros(len(state.tree.splits), dtype=bool)
    for split, feature in enumerate(state.tree.splits.feature.tolist()):
        if feature in inputs.levels and not inputs.has_ramp[feature]:
            is_present = inputs.levels[feature] < inputs.features[feature].n_levels - 1
            shares = rows.shares[split, is_present & (rows.memberships[split] > 1e-6)]
            lacks[split] = shares.min(initial=1) > 0 or shares.max(initial=0) < 1
    return lacks


def with_filled_sides(state: State) -> WorkingTree:
    """Slide each ramp that backfitting has pushed too far, until its short side has enough rows."""
    rows, tree, ramps = state.rows, state.tree, state.rows.ramps
    sizes = (rows.memberships @ state.sample.sizes)[tree.topology.pairs[ramps]]
    wanted = state.min_leaf_rows + 0.01
    is_short = (sizes.min(axis=1) < state.min_leaf_rows) & (sizes.sum(axis=1) > _ROOM * wanted)
    is_short &= ~state.lacks_room
    if not is_short.any():
        return tree
    at, is_right = ramps[is_short], sizes[is_short].argmin(axis=1) == 1
    splits, weights = tree.splits[at], rows.memberships[at] * state.sample.sizes
    low, high = (bound[is_short] for bound in own_bounds(rows, state.settings)[:2])

    def slid(shift: np.ndarray) -> Splits:
        start = splits.start + shift
        start, width = clipped(start, start + splits.width, low, high)
        return replace(splits, start=start, width=width)

    short, enough = np.zeros(len(at)), np.where(is_right, low - high, high - low)
    for _ in range(_BISECTIONS):
        middle = (short + enough) / 2
        right = np.vecdot(right_shares(state.sample.inputs, slid(middle), rows.read[at]), weights)
        is_enough = np.where(is_right, right, weights.sum(axis=1) - right) >= wanted
        short, enough = np.where(is_enough, short, middle), np.where(is_enough, middle, enough)
    start, width = tree.splits.start.copy(), tree.splits.width.copy()
    filled = slid(enough)
    start[at], width[at] = filled.start, filled.width
    return tree.with_splits(start=start, width=width)
