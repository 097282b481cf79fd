"""Fuzzy forests: the mean of a few members, each a sum of fuzzy trees plus boosted crisp trees."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from softwood.data.constraints import read_monotonic
from softwood.data.dataset import Dataset, FitData
from softwood.estimators.base import LogitClassifier, TreeModel, all_or_nothing
from softwood.estimators.criteria import REGRESSION_PARAMETERS, classification_loss, regression_loss
from softwood.estimators.intervals import IntervalRegressor
from softwood.forest.fitting import ForestFittingMixin
from softwood.fuzzy.constraints import MAX_LEAVES
from softwood.fuzzy.sample import LossFactory
from softwood.utils.parameters import check_count, check_flag, check_fraction, seed_of

MAX_MEMBERS = 1000

_SHARED_PARAMETERS = """n_estimators : int
        The number of members, at most 1,000. The default is 5 in regression and 8 for classes.
    max_leaf_nodes : int or None, default=None
        The most leaves in a member's sum of fuzzy trees, and in each crisp tree; at most 1,024.
        Both are smaller with few rows. None is 48 for the sum, and 256 for a crisp tree.
    max_rounds : int, default=100
        The most crisp trees that boosting adds to each member. The rows that the members left out
        decide how many it does add. Zero gives a forest of fuzzy trees alone.
    max_samples : float, default=0.8
        The share of the distinct rows, or of the `groups`, that each member is fitted on.
    max_features : float or int
        The share of the columns that each step of growth may use or, if whole, their number. The
        default is 0.5 in regression and 0.4 for classes.
    monotonic_cst : dict, array of shape (n_columns,) or None, default=None
        1 or -1 for each column in which the prediction may only rise or only fall, for any input.
        With two classes, that is the second class's probability.
    oob_score : bool, default=False
        Whether to predict each training row by the members that were not fitted on it. Every row
        has such a member if ``n_estimators * (1 - max_samples)`` is at least 1.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    n_jobs : int or None, default=None
        The sums of fuzzy trees fitted at once, through joblib's current backend. It never changes
        the result.
    random_state : int, RandomState or None, default=None
        Seeds the choice of rows and columns. With None, every fit is the same.
    verbose : int, default=0
        If positive, show progress on standard error."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        The trees of all members, as one sum.
    columns_ : softwood.core.columns.Columns
    leaf_values_, feature_importances_ : ndarray
    n_observations_ : float
        The independent observations that the training rows were taken for.
    mean_prediction_ : ndarray
        Only under a link: the mean prediction for the training rows, or for 50,000 of them.
    target_name_ : str
        Only if `y` has a name.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class _FuzzyForest(ForestFittingMixin, TreeModel):
    monotonic_cst: Any
    oob_score: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            How much each row counts beside the others or, in a frequency table, its count.
        groups : array of shape (n_rows,), optional
            Rows of one group are not independent evidence, and a member gets all or none of them.
        """
        self._check_parameters()
        with all_or_nothing(self):
            data = self._read_fit_data(X, y, sample_weight, groups=groups)
            train = data.train
            monotonic = read_monotonic(self.monotonic_cst, train.columns, train.n_outputs)
            self.tree_, unseen = self._fit_forest(
                data, self._loss(data), monotonic, seed_of(self.random_state)
            )
            # This builds the tables for predicting such rows, so the first call is as fast as any.
            tree, _ = self._encode_for_tree(data.table)
            self._encoded_outputs(tree, np.zeros((1, len(train.columns))))
            self._record_mean_prediction(train)
            self._describe_noise(data, unseen, sample_weight)
            if self.oob_score:
                outputs = np.full((len(data.kept), unseen.shape[1]), np.nan)
                outputs[data.kept] = unseen
                self._record_out_of_bag(outputs, data.kept, train)
        return self

    def _check_parameters(self) -> None:
        check_count("n_estimators", self.n_estimators, 1, MAX_MEMBERS)
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, MAX_LEAVES, optional=True)
        check_count("max_rounds", self.max_rounds, 0)
        check_fraction("max_samples", self.max_samples)
        check_flag("oob_score", self.oob_score)
        if self.oob_score and self.max_samples == 1:
            raise ValueError("`oob_score` needs rows that members leave out: lower `max_samples`.")

    def _loss(self, data: FitData) -> LossFactory:
        raise NotImplementedError

    def _describe_noise(self, data: FitData, unseen: np.ndarray, sample_weight: Any) -> None:
        """A classifier's probabilities already do."""

    def _record_out_of_bag(self, outputs: np.ndarray, kept: np.ndarray, train: Dataset) -> None:
        raise NotImplementedError


class FuzzyForestRegressor(_FuzzyForest, IntervalRegressor):
    __doc__ = f"""Fuzzy and crisp regression trees, summed for accuracy before readability.

    Parameters
    ----------
    {REGRESSION_PARAMETERS}
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int
    noise_std_ : ndarray of shape (n_outputs,)
        The root mean square out-of-bag residual.
    noise_model_ : Bunch
        How that noise varies from row to row, which `predict_quantiles` reads.
    oob_prediction_ : ndarray
        With `oob_score`; NaN for a row that has weight zero or that every member was fitted on.
    oob_score_ : float
        The R² of `oob_prediction_`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=1, random_state=0)
    >>> FuzzyForestRegressor(oob_score=True).fit(X, y).oob_score_ > 0.88
    True
    """

    def __init__(
        self,
        n_estimators: int = 5,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        max_leaf_nodes: int | None = None,
        max_rounds: int = 100,
        max_samples: float = 0.8,
        max_features: float = 0.5,
        monotonic_cst: Any = None,
        oob_score: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.power = power
        self.quantile = quantile
        self.max_leaf_nodes = max_leaf_nodes
        self.max_rounds = max_rounds
        self.max_samples = max_samples
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _loss(self, data: FitData) -> LossFactory:
        return regression_loss(self.criterion, self.power, self.quantile, data)

    def _describe_noise(self, data: FitData, unseen: np.ndarray, sample_weight: Any) -> None:
        self._fit_intervals(data, unseen, sample_weight)

    def _record_out_of_bag(self, outputs: np.ndarray, kept: np.ndarray, train: Dataset) -> None:
        predictions = self.tree_.link.inverse(outputs)
        self.oob_prediction_ = self._shaped(predictions)
        self.oob_score_ = _score(r2_score, train, predictions[kept])


class FuzzyForestClassifier(_FuzzyForest, LogitClassifier):
    __doc__ = f"""Fuzzy and crisp trees whose logits add up, for accuracy before readability.

    Parameters
    ----------
    {_SHARED_PARAMETERS}
    class_weight : "balanced", dict or None, default=None
        Multiplies each row's weight in the loss.

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    classes_ : ndarray
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`, each training row's class probabilities; NaN for a row that has weight
        zero or that every member was fitted on.
    oob_score_ : float
        Their accuracy.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> FuzzyForestClassifier(oob_score=True).fit(*load_wine(return_X_y=True)).oob_score_ > 0.9
    True
    """

    def __init__(
        self,
        n_estimators: int = 8,
        *,
        max_leaf_nodes: int | None = None,
        max_rounds: int = 100,
        max_samples: float = 0.8,
        max_features: float = 0.4,
        monotonic_cst: Any = None,
        oob_score: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.max_rounds = max_rounds
        self.max_samples = max_samples
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _loss(self, data: FitData) -> LossFactory:
        return classification_loss("log_loss", data.train.n_classes)

    def _record_out_of_bag(self, outputs: np.ndarray, kept: np.ndarray, train: Dataset) -> None:
        self.oob_decision_function_ = self.tree_.link.probabilities(outputs)
        self.oob_score_ = _score(_accuracy, train, self.oob_decision_function_[kept])


def _accuracy(target: np.ndarray, probabilities: np.ndarray, sample_weight: np.ndarray) -> float:
    return accuracy_score(target, probabilities.argmax(axis=1), sample_weight=sample_weight)


def _score(metric: Any, train: Dataset, predicted: np.ndarray) -> float:
    known = ~np.isnan(predicted[:, 0])
    if not known.any():
        return np.nan
    return float(metric(train.target[known], predicted[known], sample_weight=train.weight[known]))
