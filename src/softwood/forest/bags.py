"""Which observations each member of a forest is fitted on."""

import numpy as np

from softwood.fuzzy.working.sample import Sample

# Fewer independent units than this are a list of cases, and none can be spared.
_FEWEST_UNITS = 8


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
    if n_units < _FEWEST_UNITS:
        bags = np.ones((n_members, len(sample)))
    else:
        starts = np.arange(n_members) * n_units // n_members
        along = (generator.permutation(n_units) + starts[:, None]) % n_units
        bags = (along < max(int(share * n_units + 1e-9), 1))[:, units].astype(float)
    if sample.groups is None and sample.n_observations >= _FEWEST_UNITS:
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
