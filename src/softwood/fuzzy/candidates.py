"""The short list of new tests that screening leaves."""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.draft import Graft
from softwood.fuzzy.features import Role
from softwood.fuzzy.levels import RAMP_PARAMETERS
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.screening import Ramps, Screen

# A ramp starts a little outside its knots, so that the rows at them have a gradient.
_OVERHANG = 0.02


@dataclass(frozen=True)
class Candidates:
    """Tests as in `Draft`, one entry each, with the node where each would go.

    `is_open` is (2, n_candidates): whether the ramp can stretch to the right, and to the left.
    """

    node: np.ndarray
    feature: np.ndarray
    start: np.ndarray
    width: np.ndarray
    places: list[np.ndarray | None]
    freedom: np.ndarray
    is_open: np.ndarray
    ramp_cost: np.ndarray

    @classmethod
    def of(
        cls, sample: Sample, ramps: Ramps, found: Screen, nodes: np.ndarray, entries: np.ndarray
    ) -> "Candidates":
        """The tests at some flat `entries` of ``found.gain``; `nodes` has one entry per probe."""
        feature, probe = np.divmod(entries, len(nodes))
        start, freedom, cost = np.zeros((3, len(entries)))
        width, is_open = np.ones(len(entries)), np.ones((2, len(entries)), dtype=bool)
        numeric = feature < len(sample.knots)
        at = feature[numeric], found.ramp[feature[numeric], probe[numeric]]
        start[numeric], width[numeric] = ramps.start[at], ramps.width[at]
        is_open[:, numeric] = ramps.open_right[at], ramps.open_left[at]
        cost[numeric] = ramps.cost[at]
        level_offsets = sample.bin_offsets - sample.bin_offsets[len(sample.knots)]
        places: list[np.ndarray | None] = [None] * len(entries)
        for index, which in enumerate(feature.tolist()):
            if (role := sample.features[which].role) is Role.CATEGORY:
                levels = slice(*level_offsets[which : which + 2]), probe[index]
                effects = found.effects[levels] - found.effects[levels].min()
                places[index] = effects / (effects.max() or 1)
                freedom[index] = max(found.determined[levels].sum() - RAMP_PARAMETERS, 0)
            elif role is Role.GAP:
                is_open[1, index] = False
            elif which in sample.levels:
                # Missing values start where the median goes.
                median = min(max(0, start[index]), start[index] + width[index])
                places[index] = np.array([0.0, median])
        start, width = start - _OVERHANG * width, width * (1 + 2 * _OVERHANG)
        return cls(nodes[probe], feature, start, width, places, freedom, is_open, cost)

    def graft(
        self,
        index: int,
        value: np.ndarray,
        *,
        leaf_is_right: bool = True,
        strength: float = 1.0,
        other: np.ndarray | None = None,
    ) -> Graft:
        """One candidate, stretched so that its new leaf takes `strength` times the share."""
        width = self.width[index] / strength
        start = self.start[index] - (0 if leaf_is_right else width - self.width[index])
        test = (self.feature[index], start, width, self.places[index], self.freedom[index])
        return Graft(int(self.node[index]), *test, value, leaf_is_right, other)
