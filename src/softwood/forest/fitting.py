"""A whole fit of a forest: the mean of members that are each fitted on a bag of the rows.

A member is a sum of fuzzy trees, whose leaves are fitted jointly, plus boosted crisp trees. The
first finds smooth effects with few parameters, but costs rows x leaves**2. The second is cheap per
leaf, and adds as much detail as the rows that the members left out confirm.
"""

from dataclasses import replace

import numpy as np

from softwood.core.sums import weighted_sum
from softwood.core.tree import Tree
from softwood.data.dataset import FitData
from softwood.forest import members
from softwood.forest.bags import draw_bags, out_of_bag
from softwood.forest.bins import Codes
from softwood.forest.boosting import Booster
from softwood.forest.freezing import freeze_round
from softwood.fuzzy.working.sample import LossFactory, prepare
from softwood.utils.running import run_all
from softwood.utils.threads import one_blas_thread

# Boosting needs rows to stop on, however large the members' bags are.
_MOST_BOOSTED_SHARE = 0.9


class ForestFittingMixin:
    """Fits a forest. The host has the parameters below."""

    n_estimators: int
    max_leaf_nodes: int | None
    max_rounds: int
    max_samples: float
    max_features: float
    n_jobs: int | None
    verbose: int

    def _fit_forest(
        self, data: FitData, make_loss: LossFactory, monotonic: np.ndarray, seed: int
    ) -> tuple[Tree, np.ndarray]:
        """The forest as one sum, and each training row's out-of-bag output or NaN."""
        train, n_members = data.train, self.n_estimators
        sample, places = prepare(train, make_loss)
        bags = draw_bags(sample, n_members, self.max_samples, seed)
        settings = members.CLASSIFICATION if train.n_classes else members.REGRESSION
        settings = replace(settings, feature_share=self.max_features)
        smooth = members.SmoothFitter(sample, bags, settings, self.max_leaf_nodes, monotonic, seed)
        fitted = run_all(smooth.fit, n_members, self.n_jobs, bool(self.verbose))
        codes = Codes.of(train.values, sample.rows, train.columns)
        booster = Booster(
            sample,
            codes,
            draw_bags(sample, n_members, min(self.max_samples, _MOST_BOOSTED_SHARE), seed),
            monotonic[codes.column],
            self.max_features,
            self.max_leaf_nodes,
            np.random.default_rng([seed, 3]),
        )
        with one_blas_thread():
            boosted = booster.fit(
                np.stack([output for _, output in fitted], axis=1), self.max_rounds
            )
        crisp = [freeze_round(one, codes, sample) for one in boosted.rounds]
        factors = np.repeat([boosted.strength, 1], [n_members, len(crisp)]) / n_members
        forest = weighted_sum([tree for tree, _ in fitted] + crisp, factors)
        loss = sample.loss
        shift = loss.balancing_shift(boosted.outputs.mean(axis=1), sample.target, sample.weight)
        constant = (1 - boosted.strength) * (loss.baseline + loss.scale * sample.best_constant)
        constant += loss.scale * shift
        unseen = loss.baseline + loss.scale * (out_of_bag(boosted.outputs, bags).T + shift)
        unseen = np.where(places[:, None] < 0, np.nan, unseen[places])
        return _with_one_baseline(forest, constant), unseen


def _with_one_baseline(forest: Tree, constant: np.ndarray) -> Tree:
    """Move the mean of every tree into the first, and add a constant there."""
    value = forest.value - forest.value[forest.root_of]
    value[forest.root_of == 0] += forest.value[forest.roots].sum(axis=0) + constant
    return replace(forest, value=value)
