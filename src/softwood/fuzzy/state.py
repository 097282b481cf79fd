"""What the stages of a fit share: their options, and the tree that they hand to each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from softwood.fuzzy.bounds import ramp_bounds, room_above_others, with_ramps_drawn_back
from softwood.fuzzy.constraints import Constraints, LeafOrder
from softwood.fuzzy.criterion import Sandwich, null_dispersion
from softwood.fuzzy.freezing import node_means
from softwood.fuzzy.objective import Objective, cores_of, gap_weights
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import Sample, clipped
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.shares import with_limited_shares
from softwood.fuzzy.solver import Rows
from softwood.fuzzy.tree import WorkingTree


@dataclass(frozen=True, eq=False)
class State:
    """A working tree on some rows.

    Attributes
    ----------
    null_dispersion : float
        That of the best constant on these rows.
    lacks_room : (n_ramps,) bool
        Whether the ramp's node had too few rows to hold it, when the objective was made.
    """

    rows: ForwardPass
    objective: Objective
    constraints: Constraints
    noise: Sandwich
    null_dispersion: float
    lacks_room: np.ndarray

    @classmethod
    def of(
        cls,
        rows: ForwardPass,
        settings: Settings,
        constraints: Constraints,
        null: float | None = None,
        draws_back: bool = True,
    ) -> "State":
        """Bring a tree within its bounds, and make the objective at its node weights.

        Without `draws_back`, the lower of two ramps that overlap always gives way.
        """
        tree, sample = rows.tree, rows.sample
        null = null or null_dispersion(sample)
        order = LeafOrder.of(tree, constraints.directions(sample))
        values = tree.values.clip(sample.loss.lower, sample.loss.upper)
        rows = rows.moved_to(tree.with_values(order.restored(values) if order else values))
        rows = with_limited_shares(rows, settings.max_overlap)
        rows = with_ramps_drawn_back(rows) if settings.is_read and draws_back else rows
        low, high, lacks_room = own_bounds(rows, settings)
        rows = _within(rows, low, high)
        if settings.is_read:
            low, high = _clear_of_ramps_below(rows, low, high)
        weights, means = node_means(tree.topology, rows.leaf_weights)
        gaps = None
        if settings.gap_penalty and len(tree.splits):
            rows.cores = cores_of(rows)
            gaps = settings.gap_penalty * gap_weights(rows, weights[len(tree.splits) :])
        left, right = tree.topology.pairs.T
        increments, noise = means[right] - means[left], Sandwich.of(rows, null)
        objective = Objective(
            settings=settings,
            dispersion=noise.dispersion,
            split_ridges=tree.splits.level_ridge,
            contrasts=np.concatenate([increments, means[tree.topology.roots]]),
            mean_shares=weights[right] / weights[: len(tree.splits)],
            low=low,
            high=high,
            gap_weights=gaps,
            order=order,
        )
        return cls(rows, objective, constraints, noise, null, lacks_room)

    @property
    def tree(self) -> WorkingTree:
        return self.rows.tree

    @property
    def sample(self) -> Sample:
        return self.rows.sample

    @property
    def settings(self) -> Settings:
        return self.objective.settings

    @property
    def min_leaf_rows(self) -> float:
        return self.constraints.min_leaf_rows(self.sample)

    def on(
        self, tree: WorkingTree, sample: Sample | None = None, draws_back: bool = True
    ) -> "State":
        """The state of another tree, or on other rows."""
        null = None if sample else self.null_dispersion
        is_alike = sample is None and tree.splits is self.tree.splits
        rows = self.rows.moved_to(tree) if is_alike else ForwardPass(tree, sample or self.sample)
        return State.of(rows, self.settings, self.constraints, null, draws_back)

    def on_subsample(self, sample: Sample) -> "State":
        """The same tree on other rows, under the loss as it has adapted so far."""
        return self.on(self.tree, replace(sample, loss=self.sample.loss))

    def moved_to(self, rows: ForwardPass) -> "State":
        """The state after a descent, with the dispersion that is now left."""
        noise = Sandwich.of(rows, self.null_dispersion)
        objective = replace(self.objective.with_ridges_of(rows), dispersion=noise.dispersion)
        return replace(self, rows=rows, objective=objective, noise=noise)


@dataclass(frozen=True)
class Stages(ABC):
    """The base of the four stages' mixins: a fit's options, and what one stage asks of another.

    `report` is told of the state after each round of growing.
    """

    settings: Settings
    constraints: Constraints
    refits: bool = True
    backfits: bool = True
    prunes: bool = True
    scores_locally: bool = False
    report: Callable[[State], None] | None = None

    @abstractmethod
    def refit(self, rows: Rows, objective: Objective) -> Rows: ...

    @abstractmethod
    def backfit(self, state: State, n_steps: int) -> State: ...

    @abstractmethod
    def prune(self, state: State) -> State: ...

    @abstractmethod
    def thin(self, state: State) -> State: ...


def own_bounds(rows: ForwardPass, settings: Settings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those that ignore the ramps below. One without room stays put, until pruning removes it."""
    tree, nodes = rows.tree, rows.ramps
    ramps = tree.splits[nodes]
    low, high = ramp_bounds(tree, nodes, ramps, rows.sample, rows.memberships[nodes], settings)
    lacks_room = high <= low
    start, end = ramps.start, ramps.start + ramps.width
    return np.where(lacks_room, start, low), np.where(lacks_room, end, high), lacks_room


def _clear_of_ramps_below(
    rows: ForwardPass, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ramps, splits = rows.ramps, rows.tree.splits[rows.ramps]
    floor, ceiling = room_above_others(rows.tree, ramps)
    floor = np.minimum(floor[ramps], splits.start)
    ceiling = np.maximum(ceiling[ramps], splits.start + splits.width)
    return np.maximum(low, floor), np.minimum(high, ceiling)


def _within(rows: ForwardPass, low: np.ndarray, high: np.ndarray) -> ForwardPass:
    splits, ramps = rows.tree.splits, rows.ramps
    start, width = splits.start.copy(), splits.width.copy()
    end = start[ramps] + width[ramps]
    if ((start[ramps] >= low) & (end <= high + 1e-12 * np.abs(high))).all():
        return rows
    start[ramps], width[ramps] = clipped(start[ramps], end, low, high)
    return rows.moved_to(rows.tree.with_splits(start=start, width=width))
