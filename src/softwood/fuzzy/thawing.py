"""Fitting a finished `Tree` again, with the shape that it has.

Each split becomes a feature of its own. A split that may not move is read as its rows' shares.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softwood.core.splits import right_shares
from softwood.core.tree import Tree, ordered_pairs
from softwood.data.dataset import Dataset
from softwood.fuzzy.backfitting import with_snapped_ramps
from softwood.fuzzy.covariance import covariances
from softwood.fuzzy.features import TWO_KNOTS, Feature, FeatureKind, Inputs, features_of
from softwood.fuzzy.fit import Fitter
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.growing import with_adapted_loss
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.pruning import with_filled_sides
from softwood.fuzzy.sample import LossFactory, Sample, prepare
from softwood.fuzzy.state import State
from softwood.fuzzy.subsampling import Subsampler, max_rows
from softwood.fuzzy.tree import Splits, Topology, WorkingTree, renumbered

# The objective depends on the node weights and on the noise, so it is made anew a few times.
_N_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Thawed:
    """A tree with the rows to fit it to. `fixed` lists the splits that a user has set."""

    tree: Tree
    fixed: np.ndarray
    fitter: Fitter
    train: Dataset
    make_loss: LossFactory

    def with_moved_ramps(self) -> Tree:
        """Backfit every ramp that is not fixed, within the room that the others leave it."""
        tree, nodes = self.tree, self._numbering[1]
        state, _ = self._state(self.fitter, may_clip=True)
        ramps = nodes[state.rows.ramps]
        if not len(ramps):
            return tree
        room = _room(tree, ramps)
        features = [state.sample.inputs.features[index] for index in state.rows.ramps]
        low, high = (room - [one.centre for one in features]) / [one.scale for one in features]
        for _ in range(_N_ROUNDS):
            state = with_adapted_loss(state.on(state.tree))
            own, now = state.objective, state.tree.splits[state.rows.ramps]
            floor = np.minimum(np.maximum(own.low, low), now.start)
            ceiling = np.maximum(np.minimum(own.high, high), now.start + now.width)
            state = replace(state, objective=replace(own, low=floor, high=ceiling))
            state = self.fitter.backfit(state, self.fitter.settings.final_steps)
        state = with_snapped_ramps(state)
        state = state.on(with_filled_sides(state.on(state.tree)), draws_back=False)
        moved, at = freeze(state.rows), state.rows.ramps
        start, end = (moved.position[at] + moved.width[at] * np.array([[-0.5], [0.5]])).clip(*room)
        missing_share = tree.missing_share.copy()
        missing_share[ramps] = moved.missing_share[at]
        return replace(tree.with_ramps(ramps, start, end), missing_share=missing_share)

    def with_fitted_leaves(self) -> tuple[Tree, np.ndarray, np.ndarray]:
        """The tree with all splits as they are, and what `covariances` gives for it."""
        tree, (_, splits, leaves) = self.tree, self._numbering
        # Bounds that would move a ramp are off.
        settings = replace(self.fitter.settings, is_read=False, max_overlap=1.0)
        fitter = replace(self.fitter, settings=settings)
        state, whole = self._state(fitter, may_clip=False)
        for _ in range(_N_ROUNDS):
            state = with_adapted_loss(state.on(fitter.refit(state.rows, state.objective).tree))
        fit = fitter.refit_on_all_rows(state, whole, False, np.isin(splits, self.fixed))
        fit = fit.balanced(whole) if fitter.refits else fit
        fitted, order = fit.frozen(), np.append(splits, leaves).argsort()
        position_std, root = covariances(fit, fitted)
        by_split = splits.argsort()
        of_splits = len(leaves) + np.append(by_split, len(splits) + by_split)
        parameters = np.append(leaves.argsort(), of_splits)[: root.shape[2]]
        arrays = {name: getattr(fitted, name)[order] for name in ("value", "weight", "gain")}
        return replace(tree, **arrays), position_std[by_split], root[:, :, parameters]

    @cached_property
    def _numbering(self) -> tuple[Topology, np.ndarray, np.ndarray]:
        """The working tree's shape, and the nodes that its splits and its leaves stand for."""
        tree = self.tree
        children = dict(zip(tree.splits.tolist(), tree.children[tree.splits].tolist(), strict=True))
        topology, splits, leaves = renumbered(children, tree.roots.tolist())
        return topology, np.array(splits, dtype=np.intp), np.array(leaves)

    def _state(self, fitter: Fitter, may_clip: bool) -> tuple[State, Sample]:
        tree, (topology, nodes, leaves) = self.tree, self._numbering
        splits = Splits.on(np.arange(len(nodes)))
        splits.missing_share[:] = tree.missing_share[nodes]

        def read_inputs(data: Dataset, rows: np.ndarray, counts: np.ndarray, dtype: type) -> Inputs:
            inputs = Inputs([], np.empty((len(nodes), len(rows)), dtype), {})
            for index, node in enumerate(nodes.tolist()):
                x = data.values[rows, tree.column[node]]
                feature = self._feature(node, x, counts, may_clip)
                inputs.features.append(feature)
                if feature.kind is not FeatureKind.NUMBER:
                    inputs.numbers[index] = right_shares(tree, np.full(len(x), node), x)
                    continue
                inputs.numbers[index] = feature.numbers(x)
                splits.start[index] = (tree.start[node] - feature.centre) / feature.scale
                splits.width[index] = tree.width[node] / feature.scale
                if feature.n_levels:
                    inputs.levels[index] = feature.levels(x)
            return inputs

        whole, _ = prepare(self.train, self.make_loss, read_inputs)
        loss, is_first = whole.loss, tree.root_of[leaves] == tree.roots[0]
        values = tree.value[leaves, -len(loss.scale) :] - np.outer(is_first, loss.baseline)
        working = WorkingTree(topology, splits, (values / loss.scale).clip(loss.lower, loss.upper))
        sample = Subsampler.at(working, whole).draw(max_rows(working))
        return State.of(ForwardPass(working, sample), fitter.settings, fitter.constraints), whole

    def _feature(self, node: int, x: np.ndarray, counts: np.ndarray, may_clip: bool) -> Feature:
        """A number for a free ramp that these rows can hold; otherwise the split's shares."""
        tree, column = self.tree, int(self.tree.column[node])
        if tree.width[node] > 0 and node not in self.fixed and not np.isinf(x).any():
            for feature in features_of(column, x, counts, n_labels=0):
                low, high = feature.extremes
                is_within = low <= tree.start[node] and tree.end[node] <= high
                if feature.kind is FeatureKind.NUMBER and (may_clip or is_within):
                    return feature
        kind = FeatureKind.MISSING if tree.position[node] == np.inf else FeatureKind.BINARY
        return Feature(column, kind, knots=TWO_KNOTS)


def _room(tree: Tree, ramps: np.ndarray) -> np.ndarray:
    """The (2, n_ramps) bounds within which all `ramps` can move at once and keep their order."""
    room = np.tile([[-np.inf], [np.inf]], tree.n_nodes)
    for lower, higher in ordered_pairs(tree):
        ends = [tree.end[lower]] * (higher in ramps) + [tree.start[higher]] * (lower in ramps)
        if ends:
            room[1, lower] = min(room[1, lower], np.mean(ends))
            room[0, higher] = max(room[0, higher], np.mean(ends))
    # Ramps that overlap already, as in an old model file, may stay where they are.
    return np.array([np.minimum(room[0], tree.start), np.maximum(room[1], tree.end)])[:, ramps]
