"""From a fit to readable terms: few knots, centred curves, and maps that hold only the rest.

Purifying a map follows Lengerich and others, 2020, "Purifying interaction effects with the
functional ANOVA".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softwood.additive.fit import Fit
from softwood.additive.monotonic import made_monotonic
from softwood.additive.posterior import Expansion
from softwood.core.links import SOFTMAX
from softwood.core.terms import Partition, Term, outputs_of, table_sums

# The chi-square that a straight line between two knots may lose, and that a term must have.
_KNOT_COST, _TERM_COST = 0.2, 1.5
# All terms that are dropped may add this share to the noise.
_DROPPED_SHARE = 0.005
# In a large table, a chi-square counts as if the table had this many observations.
_MAX_OBSERVATIONS = 100_000


def pruned_terms(fit: Fit) -> tuple[np.ndarray, list[Term]]:
    """The (n_outputs,) intercept and the terms, curves first, in the loss's units."""
    sample, dense, directions = fit.sample, fit.dense, fit.options.directions
    # Where the fit parts the classes, its own hessians would make no knot seem to matter.
    hessians = sample.loss.derivatives(sample.null_output, sample.target, sample.weight)[1]
    information = hessians.sum(axis=1, dtype=float) / fit.dispersion
    information *= min(_MAX_OBSERVATIONS / sample.n_observations, 1)
    # In these units, a mean square over the rows is a chi-square.
    units = np.sqrt(np.minimum(information, 1e6))
    expansions = dense.expansions()
    for block in fit.blocks if sample.loss.link == SOFTMAX else ():
        # What all classes have in common changes no probability.
        block.coefficients = block.coefficients - block.coefficients.mean(axis=0)

    curves = {
        column: Term((axis.partition,), zeros, axis.weights, zeros)
        for column, axis in fit.axes.items()
        for zeros in [np.zeros((len(units), len(axis.partition)))]
    }
    for one in expansions:
        if len(one.axes) == 1:
            spread = np.array([root[:, one.places] for root in dense.roots], dtype=float)
            variances = np.vecdot(
                one.functions[0].T, one.functions[0].T @ (spread.swapaxes(1, 2) @ spread)
            )
            column = one.axes[0].partition.column
            values = one.table(dense.coefficients)
            curves[column] = replace(
                curves[column], values=values, errors=np.sqrt(variances.clip(0))
            )
    for block in fit.labels:
        column, errors = block.axis.partition.column, np.sqrt(block.posterior_variances)
        curves[column] = replace(curves[column], values=block.coefficients, errors=errors)

    maps = []
    for term in _coarse_maps([one for one in expansions if len(one.axes) == 2], fit, units):
        # Between two ordered columns, a new label is shared out by the rows in each slot.
        is_free = all(sample.data.columns[column].kind == "ordered" for column in term.columns)
        term, parts = purified(term, [bool(directions[c]) and not is_free for c in term.columns])
        for partition, part in zip(term.partitions, parts, strict=True):
            curve = curves[partition.column]
            values = curve.values + partition.moved(part, curve.partitions[0])
            curves[partition.column] = replace(curve, values=values)
        maps.append(term)
    maps = _without_weakest(maps, units, sample.n_observations)

    intercept = dense.coefficients[:, 0].copy()
    terms: list[Term] = []
    needed: list[Term] = []
    lines = [(c.partitions[0], c.values * units[:, None], c.weights) for c in curves.values()]
    for (column, curve), partition in zip(curves.items(), _thinned(lines), strict=True):
        own_maps = [term for term in maps if column in term.columns] if directions[column] else []
        is_fixed = fit.axes[column].is_fixed
        partition = curve.partitions[0] if is_fixed else partition
        for term in own_maps:
            knots = term.partitions[term.columns.index(column)].knots
            partition = replace(partition, knots=np.union1d(partition.knots, knots))
        curve = _on_fewer_knots(curve, partition, units)
        if directions[column]:
            curve = made_monotonic(curve, own_maps, directions[column])
        curve, mean = centred(curve)
        intercept += mean
        (needed if own_maps or is_fixed else terms).append(curve)
    terms = needed + _without_weakest(terms, units, sample.n_observations)
    terms = sorted(
        terms + maps, key=lambda one: (len(one.columns), -np.float32(one.variance.sum()))
    )
    if sample.loss.needs_balancing:
        output = intercept[:, None] + outputs_of(terms, {c: axis.x for c, axis in fit.axes.items()})
        output = output + fit.offset
        intercept += sample.loss.balancing_shift(output, sample.target, sample.weight)
    return intercept, terms


def _without_weakest(terms: list[Term], units: np.ndarray, n_observations: float) -> list[Term]:
    """Drop terms that change little, unless there are so many that together they matter."""
    chi_squares = np.array([term.variance @ np.square(units) for term in terms], np.float32)
    order = chi_squares.argsort(kind="stable")
    is_weak = chi_squares[order] < _TERM_COST
    is_weak &= (
        chi_squares[order].cumsum()
        < min(_TERM_COST, n_observations / 50) + _DROPPED_SHARE * n_observations
    )
    return [terms[index] for index in np.sort(order[~is_weak])]


def centred(curve: Term) -> tuple[Term, np.ndarray]:
    """A curve less its mean, and that. A case that no row has gets the mean."""
    mean = curve.values @ curve.weights
    is_knot = np.arange(len(curve.weights)) < len(curve.partitions[0].knots)
    values = (curve.values - mean[:, None]) * (is_knot | (curve.weights > 0))
    return replace(curve, values=values), mean


def purified(term: Term, is_monotonic: Sequence[bool]) -> tuple[Term, list[np.ndarray]]:
    """A map whose mean in each slot of either column is zero, and the two curves that it held.

    A monotonic column's curve takes the mean over all rows of the other column, and not over those
    in each slot. Where the columns are related, only that is sure to be monotonic too.
    """
    weights, table = term.weights, term.values
    down, across = weights.sum(axis=1), weights.sum(axis=0)
    fixed = np.hstack([table @ across * is_monotonic[0], down @ table * is_monotonic[1]])
    size, margins = len(down), np.append(down, across)
    gram = np.diag(margins * (1 + 1e-10) + 1e-300)
    gram[:size, size:], gram[size:, :size] = weights, weights.T
    weighted = table * weights
    sums = np.hstack([weighted.sum(axis=2), weighted.sum(axis=1)]) - fixed @ gram
    free = np.flatnonzero(~np.repeat(is_monotonic, weights.shape))
    fixed[:, free] = np.linalg.solve(gram[np.ix_(free, free)], sums[:, free].T).T
    first, second = fixed[:, :size], fixed[:, size:]
    values = table - first[:, :, None] - second[:, None]
    mean = np.tensordot(values, weights)[:, None]
    values = (values - mean[:, None]) * np.outer(down > 0, across > 0)
    return replace(term, values=values), [first + mean, second]


def _coarse_maps(expansions: list[Expansion], fit: Fit, units: np.ndarray) -> list[Term]:
    coefficients, lines = fit.dense.coefficients, []
    for one in expansions:
        factors = one.factors(coefficients) * units[:, None, None]
        for side, (own, other) in enumerate(zip(one.axes, one.axes[::-1], strict=True)):
            # Only the few directions in which the map varies along the other column matter.
            across = (factors.swapaxes(1, 2) if side else factors) @ one.functions[1 - side]
            eigenvalues, vectors = np.linalg.eigh(
                ((across * other.weights) @ across.swapaxes(1, 2)).sum(axis=0)
            )
            main = (vectors * np.sqrt(eigenvalues.clip(0)))[:, -4:]
            lines.append((own.partition, main.T @ one.functions[side], own.weights))
    partitions, maps = iter(_thinned(lines)), []
    for one in expansions:
        pair = next(partitions), next(partitions)
        sides = list(zip(one.axes, pair, strict=True))
        functions = [
            axis.partition.moved(f, coarse)
            for f, (axis, coarse) in zip(one.functions, sides, strict=True)
        ]
        hats = [
            axis.hats if coarse is axis.partition else coarse.hats(axis.x) for axis, coarse in sides
        ]
        weights = table_sums(fit.whole.weight[None], hats, list(map(len, pair)))[0].clip(0)
        values = replace(one, functions=functions).table(coefficients)
        maps.append(Term(pair, values, weights / weights.sum()))
    return maps


def _thinned(lines: list[tuple[Partition, np.ndarray, np.ndarray]]) -> list[Partition]:
    """Partitions with only the knots that their (k, n_slots) values and weights call for.

    All are refined at once: each stretch that loses too much gets a knot where it is most wrong.
    """
    sizes = np.array([0, *(len(partition.knots) for partition, _, _ in lines)])
    ends = sizes.cumsum()
    if not ends[-1]:
        return [partition for partition, _, _ in lines]
    x = np.concatenate([partition.knots for partition, _, _ in lines]) / 2
    y, weights = np.zeros((max(len(values) for _, values, _ in lines), len(x))), np.zeros(len(x))
    for (_, values, of_slots), start, stop in zip(lines, ends, ends[1:], strict=False):
        y[: len(values), start:stop] = values[:, : stop - start]
        weights[start:stop] = of_slots[: stop - start]
    is_kept = np.zeros(len(x), dtype=bool)
    is_kept[ends[:-1][sizes[1:] > 0]] = is_kept[ends[1:] - 1] = True
    while True:
        kept, stretch = is_kept.nonzero()[0], is_kept.cumsum() - 1
        below = kept[stretch]
        above = np.where(is_kept, below, kept.take(stretch + 1, mode="clip"))
        share = (x - x[below]) / np.where(is_kept, 1, x[above] - x[below])
        start = y.take(below, axis=1)
        errors = np.square(start + share * (y.take(above, axis=1) - start) - y).sum(axis=0)
        is_costly = np.add.reduceat(errors * weights, kept) > _KNOT_COST
        if not is_costly.any():
            break
        is_worst = errors >= np.maximum.reduceat(errors, kept)[stretch] * (1 - 1e-6)
        is_kept |= is_costly[stretch] & is_worst
    return [
        one if is_kept[start:stop].all() else replace(one, knots=one.knots[is_kept[start:stop]])
        for (one, _, _), start, stop in zip(lines, ends, ends[1:], strict=False)
    ]


def _on_fewer_knots(curve: Term, partition: Partition, units: np.ndarray) -> Term:
    """The errors grow by what the straight lines may lose."""
    (fine,) = curve.partitions
    if partition is fine:
        return curve
    assert curve.errors is not None
    slots = np.append(fine.knots.searchsorted(partition.knots), range(len(fine.knots), len(fine)))
    weights = fine.moved_weights(curve.weights, partition)
    lost = (
        np.sqrt(_KNOT_COST * (len(partition.knots) - 1))
        / units[:, None]
        * (slots < len(fine.knots))
    )
    return Term(
        (partition,), curve.values[:, slots], weights, np.hypot(curve.errors[:, slots], lost)
    )
