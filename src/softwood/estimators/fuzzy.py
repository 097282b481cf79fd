"""Fuzzy trees."""

from softwood.core.losses import ClassSquaredError, SquaredError, log_loss_of
from softwood.estimators.base import TreeClassifier, TreeRegressor, all_or_nothing
from softwood.stages.fuzzy import settings
from softwood.stages.fuzzy.driver import fit
from softwood.stages.fuzzy.freezing import freeze
from softwood.stages.fuzzy.sample import prepare


class _Fuzzy:
    def fit(self, X, y, sample_weight=None):
        with all_or_nothing(self):
            data = self._read_fit_data(X, y, sample_weight)
            S, make = self._setup()
            sample = prepare(data.train, make, S.rows32)
            flow, prior = fit(sample, S, self.max_leaf_nodes, self.max_trees or 999)
            self.tree_ = freeze(flow, prior, self.columns_)
        return self


class FuzzyTreeRegressor(_Fuzzy, TreeRegressor):
    def __init__(self, max_leaf_nodes=64, max_trees=1, categorical_features="from_dtype", random_state=None):
        self.max_leaf_nodes, self.max_trees = max_leaf_nodes, max_trees
        self.categorical_features, self.random_state = categorical_features, random_state

    def _setup(self):
        return settings.REGRESSION, SquaredError.of


class FuzzyTreeClassifier(_Fuzzy, TreeClassifier):
    def __init__(self, max_leaf_nodes=64, max_trees=1, categorical_features="from_dtype", random_state=None, class_weight=None):
        self.max_leaf_nodes, self.max_trees, self.class_weight = max_leaf_nodes, max_trees, class_weight
        self.categorical_features, self.random_state = categorical_features, random_state

    def _setup(self):
        S = settings.CLASSIFICATION
        return S, lambda data: log_loss_of(data, S.logit)
