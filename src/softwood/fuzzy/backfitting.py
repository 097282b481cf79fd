"""Backfitting: the positions, widths, category shares and leaves together."""

from collections.abc import Callable
from itertools import chain, islice

from softwood.fuzzy.descent import Moves, Rows, descend
from softwood.fuzzy.flow import Passage
from softwood.fuzzy.levels import refit_levels
from softwood.fuzzy.prior import Prior


class BackfittingMixin:
    """Tunes the tests. The host has `backfit`, and `refit`, without which the leaves stay."""

    backfit: bool
    refit: bool

    def _backfit(
        self,
        flow: Rows,
        prior: Prior,
        n_steps: int,
        held_out_error: Callable[[Passage], float] | None = None,
    ) -> Rows:
        """Take up to `n_steps`; with `held_out_error`, stop before the first that raises it."""
        if not self.backfit:
            return flow
        levelled = refit_levels(flow, prior)
        steps = descend(levelled, prior, Moves(ramps=True, leaves=self.refit))
        error_of = held_out_error or (lambda _: 0.0)
        least = error_of(flow)
        for step in chain([levelled], islice(steps, n_steps)):
            if (error := error_of(step)) > least:
                break
            flow, least = step, error
        return flow
