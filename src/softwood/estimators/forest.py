"""Fuzzy forests: a few sums of fuzzy trees, fitted on subsamples and averaged."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from softwood.core.losses import SquaredError
from softwood.data.dataset import Dataset
from softwood.estimators.base import LogitClassifier, TreeModel, TreeRegressor, all_or_nothing
from softwood.estimators.criteria import classification_loss
from softwood.forest import members
from softwood.forest.bagging import BaggingMixin
from softwood.fuzzy.working.constraints import MOST_LEAVES
from softwood.fuzzy.working.sample import LossFactory
from softwood.utils.parameters import check_count, check_flag, check_fraction
from softwood.utils.resampling import seed_of

MOST_MEMBERS = 1000

_SHARED_PARAMETERS = """n_estimators : int
        The number of members, at most 1,000. They form up to three layers (two for classes) of at
        least four, and each layer is fitted to what the earlier ones leave.
    max_leaf_nodes : int
        The most leaves in one member, at most 1,024. With few rows a member has fewer.
    max_samples : float
        The share of the distinct rows that each member is fitted on.
    max_features : float
        The share of the columns that each round of growth may use.
    oob_score : bool, default=False
        Whether to predict each training row by the members that were not fitted on it.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    n_jobs : int or None, default=None
        The members fitted at once, through joblib's current backend. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the choice of rows and columns. With None, every fit is the same.
    verbose : int, default=0
        If positive, show progress on standard error."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        The trees of all members, as one sum.
    columns_ : softwood.core.columns.Columns
    leaf_values_, feature_importances_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class _FuzzyForest(BaggingMixin, TreeModel):
    oob_score: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            Whole weights are counts; others are relative.
        """
        self._check_parameters()
        with all_or_nothing(self):
            data = self._read_fit_data(X, y, sample_weight)
            loss, seed = self._loss(data.train), seed_of(self.random_state)
            self.tree_, unseen = self._fit_forest(data.train, loss, self._layers(), seed)
            if self.oob_score:
                outputs = np.full((len(data.kept), unseen.shape[1]), np.nan)
                outputs[data.kept] = unseen
                self._record_out_of_bag(outputs, data.kept, data.train)
        return self

    def _check_parameters(self) -> None:
        check_count("n_estimators", self.n_estimators, 1, MOST_MEMBERS)
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, MOST_LEAVES)
        check_fraction("max_samples", self.max_samples)
        check_fraction("max_features", self.max_features)
        check_flag("oob_score", self.oob_score)
        fewest = min(self._layer_sizes(len(self._layers())))
        if self.oob_score and (1 - self.max_samples) * fewest < 1 - 1e-9:
            raise ValueError(
                "`oob_score` needs every row left out of some member: lower `max_samples` to "
                f"{1 - 1 / fewest:.3g} or less, or raise `n_estimators`."
            )

    def _layers(self) -> tuple[members.MemberSettings, ...]:
        raise NotImplementedError

    def _loss(self, train: Dataset) -> LossFactory:
        raise NotImplementedError

    def _record_out_of_bag(self, outputs: np.ndarray, kept: np.ndarray, train: Dataset) -> None:
        raise NotImplementedError


class FuzzyForestRegressor(_FuzzyForest, TreeRegressor):
    __doc__ = f"""The mean of a few sums of fuzzy regression trees, for accuracy before readability.

    Parameters
    ----------
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int
    oob_prediction_ : ndarray
        With `oob_score`; NaN for a row of weight zero.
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
        n_estimators: int = 12,
        *,
        max_leaf_nodes: int = 112,
        max_samples: float = 0.7,
        max_features: float = 0.5,
        oob_score: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.max_samples = max_samples
        self.max_features = max_features
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _layers(self) -> tuple[members.MemberSettings, ...]:
        return members.REGRESSION

    def _loss(self, train: Dataset) -> LossFactory:
        return SquaredError.of

    def _record_out_of_bag(self, outputs: np.ndarray, kept: np.ndarray, train: Dataset) -> None:
        self.oob_prediction_ = self._shaped(outputs)
        self.oob_score_ = _score(r2_score, train, outputs[kept])


class FuzzyForestClassifier(_FuzzyForest, LogitClassifier):
    __doc__ = f"""The mean logits of a few sums of fuzzy trees, for accuracy before readability.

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
        With `oob_score`, each training row's class probabilities; NaN for a row of weight zero.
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
        n_estimators: int = 16,
        *,
        max_leaf_nodes: int = 96,
        max_samples: float = 0.85,
        max_features: float = 0.35,
        oob_score: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.max_samples = max_samples
        self.max_features = max_features
        self.oob_score = oob_score
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _layers(self) -> tuple[members.MemberSettings, ...]:
        return members.CLASSIFICATION

    def _loss(self, train: Dataset) -> LossFactory:
        return classification_loss("log_loss", train.n_classes)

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
