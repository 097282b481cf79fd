"""What a fit must keep of an additive model that has been edited."""

from dataclasses import dataclass, field, replace

import numpy as np

from softwood.additive.monotonic import made_monotonic
from softwood.core.terms import Term
from softwood.data.constraints import Interactions


@dataclass(frozen=True)
class Shape:
    """By default, nothing.

    Attributes
    ----------
    held : list of Term
        These stay as they are.
    columns : set of int or None
        The only columns that get a new curve.
    pairs : Interactions or None
        The only pairs that may get a new map.
    knots : dict
        Those that the user chose for some columns.
    """

    held: list[Term] = field(default_factory=list)
    columns: set[int] | None = None
    pairs: Interactions | None = None
    knots: dict[int, np.ndarray] = field(default_factory=dict)

    def completed(self, fitted: list[Term], directions: np.ndarray) -> list[Term]:
        """The held terms among the new ones, whose curves make up for the falls of held maps."""
        terms = [*self.held, *fitted]
        maps = [term for term in self.held if len(term.columns) == 2]
        for column in sorted({one for term in maps for one in term.columns}):
            if directions[column] and column in (self.columns or ()) and column not in self.knots:
                curve = monotonic_curve(terms, column, directions[column])
                terms = [curve, *(term for term in terms if term.columns != (column,))]
        return sorted(terms, key=lambda term: len(term.columns))


def curve_on_all_knots(terms: list[Term], column: int) -> Term:
    """A column's curve, or zero if it has none, with the knots of its maps too."""
    own = sorted((term for term in terms if column in term.columns), key=lambda t: len(t.columns))
    partitions = [term.partitions[term.columns.index(column)] for term in own]
    knots = np.unique(np.concatenate([one.knots for one in partitions]))
    first = own[0]
    if len(first.columns) == 2:
        weights = first.weights.sum(axis=1 - first.columns.index(column))
        first = Term((partitions[0],), np.zeros((len(first.values), len(weights))), weights)
    return on_knots(first, knots)


def on_knots(curve: Term, knots: np.ndarray) -> Term:
    """A curve read off at other knots."""
    (old,) = curve.partitions
    new = replace(old, knots=knots)
    weights = old.moved_weights(curve.weights, new)
    errors = None if curve.errors is None else old.moved(curve.errors, new)
    return Term((new,), old.moved(curve.values, new), weights, errors)


def monotonic_curve(terms: list[Term], column: int, direction: int) -> Term:
    """The curve nearest to a column's own with which all its terms together are monotonic."""
    maps = [term for term in terms if len(term.columns) == 2 and column in term.columns]
    return made_monotonic(curve_on_all_knots(terms, column), maps, direction)
