"""The pruning stage."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.pruning.lifting import best_lift
from softwood.fuzzy.pruning.sequence import Pruner
from softwood.fuzzy.pruning.void_tests import with_filled_sides, without_void_tests

# A full tree makes room by losing one in so many of its tests.
_THINNING = 6


class PruningMixin:
    """Removes tests. The host has `refits`, and `prunes`, without which faint tests stay."""

    refits: bool
    prunes: bool

    def pruner(self, state: State) -> Pruner:
        return Pruner(state, self.refits)

    def thin(self, state: State) -> State:
        """Make room in a full tree, for better tests than its weakest."""
        pruner = self.pruner(state)
        *_, subtree = islice(pruner.subtrees(), 2 + len(state.tree.tests) // _THINNING)
        return state.on(pruner.tree(subtree))

    def lift(self, state: State, settle: Callable[[State], State]) -> State:
        """Remove inner tests while that lowers the criterion, once the tree has settled."""
        while lift := best_lift(state, self.pruner(state).usual_costs):
            tree, saved = lift
            lifted = settle(state.on(tree))
            if (lifted.rows.deviance - state.rows.deviance) / state.objective.dispersion > saved:
                break
            state = lifted
        return state

    def remove_void_tests(self, state: State) -> State:
        """The tree of the result is within the bounds that its own memberships set."""
        state = replace(state, rows=state.rows.moved_to(with_filled_sides(state)))
        while True:
            settled = state.on(state.tree)
            tree = without_void_tests(settled, keeps_faint_tests=not self.prunes)
            if tree is None and settled.tree.tests is state.tree.tests:
                return settled
            state = settled if tree is None else settled.on(tree)
