"""Keeping an additive model monotonic in some columns, for every input.

Between two knots of such a column, the output rises by its curve's rise plus that of each of its
maps, which depends on the other column's slot. The constraint holds if the sum is not negative at
the worst slots. There are too many combinations to list, so a step adds those that it breaks.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from softwood.additive.posterior import DenseBlock, Expansion
from softwood.core.terms import Term
from softwood.fuzzy.constraints import least_distance

_MAX_ROUNDS = 30
# A fall of less than this, in the loss's units, is left for `made_monotonic` to remove.
_TOLERANCE = 1e-5


def constrained_step(
    block: DenseBlock, step: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The step nearest to a Newton step that ends in order; and whether it starts out of order."""
    expansions, start, root = block.expansions(), block.coefficients, block.roots[0].astype(float)
    free = end = start + step
    normals = np.zeros((0, start.shape[1]))
    for _ in range(_MAX_ROUNDS):
        broken = _broken_constraints(expansions, end, directions)
        if not len(broken):
            break
        normals = np.vstack([normals, broken])
        whitened = root @ normals.T
        lengths = np.linalg.norm(whitened, axis=0)
        shortfalls = -normals @ free[0] / lengths
        multipliers = least_distance(whitened / lengths, shortfalls / shortfalls.max())
        end = free + shortfalls.max() * (whitened @ (multipliers / lengths)) @ root
        normals = normals[multipliers > 0] if len(normals) > len(root) else normals
    return end - start, len(_broken_constraints(expansions, start, directions)) > 0


def _broken_constraints(
    expansions: list[Expansion], coefficients: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """For each stretch between knots that can fall, its least rise as a row of factors."""
    # The last entry takes the products that have no coefficient.
    rises: dict[int, np.ndarray] = {}
    for one in expansions:
        for side, axis in enumerate(one.axes):
            column, n_knots = axis.partition.column, len(axis.partition.knots)
            if not directions[column] or n_knots < 2:
                continue
            own = directions[column] * np.diff(one.functions[side][:, :n_knots]).T
            total = rises.setdefault(column, np.zeros((len(own), coefficients.shape[1] + 1)))
            if len(one.axes) == 1:
                total[:, one.places] += own
                continue
            places, factors = one.places, one.factors(coefficients)[0]
            places, factors = (places.T, factors.T) if side else (places, factors)
            other = one.functions[1 - side]
            worst = other.T[(own @ factors @ other).argmin(axis=1)]
            total[:, places] += own[:, :, None] * worst[:, None, :]
    rows = np.vstack([np.zeros((0, coefficients.shape[1] + 1)), *rises.values()])[:, :-1]
    return rows[rows @ coefficients[0] < -_TOLERANCE]


def made_monotonic(curve: Term, maps: list[Term], direction: int) -> Term:
    """The nearest curve that makes up for the worst falls of its maps, whose knots it includes."""
    (partition,), n_knots = curve.partitions, len(curve.partitions[0].knots)
    falls = np.zeros(n_knots)
    for term in maps:
        side = term.columns.index(partition.column)
        table = term.partitions[side].moved(np.moveaxis(term.values[0], side, -1), partition)
        falls[1:] += np.max(-direction * np.diff(table[:, :n_knots]), axis=0, initial=0)
    values, needed = curve.values.copy(), falls.cumsum()
    rest = direction * values[0, :n_knots] - needed
    weights = curve.weights[:n_knots] + 1e-12
    values[0, :n_knots] = direction * (isotonic_regression(rest, weights=weights).x + needed)
    return replace(curve, values=values)
