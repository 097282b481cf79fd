"""Fuzzy regression and classification trees."""

from typing import Any, Self

import numpy as np

from softwood.core.losses import ClassSquaredError, Loss, SquaredError, log_loss_of
from softwood.data.dataset import Dataset
from softwood.estimators.base import (
    LogitClassifier,
    TreeModel,
    TreeRegressor,
    all_or_nothing,
)
from softwood.fuzzy import settings, uncertainty
from softwood.fuzzy.fitting import Fit, FuzzyFittingMixin
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.growing import MOST_LEAVES
from softwood.fuzzy.solver import Factors
from softwood.uncertainty.standard_errors import standard_errors
from softwood.utils.parameters import check_choice, check_count, check_flag, check_splitter
from softwood.utils.threads import one_blas_thread

_SHARED_PARAMETERS = """max_leaf_nodes : int or None, default=64
        The most leaves, over all trees of a sum. The limit, which None stands for, is 1,024.
    max_trees : int or None, default=1
        Above one, the model is a jointly fitted sum of small trees, which suits additive data.
    pruning : {"criterion", "cv", None}, default="criterion"
        What chooses the size: the training deviance plus a cost per test, or cross-validation.
        `X_val` and `y_val`, if passed to `fit`, replace either. None grows to `max_leaf_nodes`.
    cv : int, splitter or iterable of (train, test) indices, default=5
        The folds of ``pruning="cv"``. A number shuffles reproducibly, stratifies classes and
        respects `groups`.
    refit : bool, default=True
        Whether the leaves are fitted together. Otherwise each is the mean of its own fuzzy set of
        rows, and tests are scored locally.
    backfit : bool, default=True
        Whether positions, widths and category shares are tuned together after each round of growth.
    split_score : {"global", "local"}, default="global"
        Whether a new test is scored against the residual of the whole model, or by the variance
        that it removes from its own node. The local score grows one tree only.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    random_state : int, RandomState or None, default=None
        Seeds the folds; nothing else is random. With None, every fit is the same.
    verbose : int, default=0
        If positive, print the size and the training error after each round."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        A test sends right the share ``clip((x - position) / width + 1/2, 0, 1)``.
    columns_ : softwood.core.columns.Columns
    pruning_path_ : Bunch
        For every size in `n_leaves`, the `train_error` and the `pruning_error` (held out, or as
        the criterion puts it), and the index of the size that was `chosen`.
    position_std_ : ndarray
        The standard error of each test's position, given the tree's shape; NaN where it has none.
    leaf_values_, feature_importances_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class _FuzzyTree(FuzzyFittingMixin, TreeModel):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Grow, refit, prune and backfit the tree.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            Whole weights are counts; others are relative.
        X_val, y_val : optional
            A pruning set, which chooses the size and stops the last backfitting early.
        groups : array of shape (n_rows,), optional
            With ``pruning="cv"``, rows of one group stay in one fold.
        """
        self._check_parameters()
        with all_or_nothing(self), one_blas_thread():
            data = self._read_fit_data(X, y, sample_weight, X_val, y_val, groups)
            fit, self.pruning_path_ = self._fit_tree(data, self._loss, self._settings())
            self.tree_ = freeze(fit.flow, fit.prior, self.columns_)
            self._measure_uncertainty(fit, uncertainty.curvature_factors(fit.flow, fit.prior))
        return self

    def _check_parameters(self) -> None:
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, MOST_LEAVES, optional=True)
        check_count("max_trees", self.max_trees, 1, optional=True)
        check_choice("pruning", self.pruning, ("criterion", "cv", None))
        check_choice("split_score", self.split_score, ("global", "local"))
        check_splitter(self.cv)
        check_flag("refit", self.refit)
        check_flag("backfit", self.backfit)

    def _loss(self, train: Dataset) -> Loss:
        raise NotImplementedError

    def _settings(self) -> settings.Settings:
        return settings.REGRESSION

    def _measure_uncertainty(self, fit: Fit, factors: Factors) -> None:
        self.position_std_ = uncertainty.position_stds(self.tree_, factors)


class FuzzyTreeRegressor(_FuzzyTree, TreeRegressor):
    __doc__ = f"""A small regression tree whose tests are ramps, with leaves in the target's range.

    Parameters
    ----------
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int
    noise_std_ : ndarray of shape (n_outputs,)
        The estimated standard deviation of what the tree cannot explain.
    covariance_root_ : ndarray
        A square root of the parameters' covariance for each output, which `predict` reads.

    Examples
    --------
    >>> hours = np.arange(0, 24, 0.5)[:, None]
    >>> tree = FuzzyTreeRegressor().fit(hours, np.interp(hours[:, 0], [6, 12], [10, 25]))
    >>> tree.get_n_leaves(), tree.predict([[3], [10], [20]]).round(1)
    (2, array([10., 20., 25.]))
    """

    def __init__(
        self,
        *,
        max_leaf_nodes: int | None = 64,
        max_trees: int | None = 1,
        pruning: str | None = "criterion",
        cv: Any = 5,
        refit: bool = True,
        backfit: bool = True,
        split_score: str = "global",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.max_leaf_nodes = max_leaf_nodes
        self.max_trees = max_trees
        self.pruning = pruning
        self.cv = cv
        self.refit = refit
        self.backfit = backfit
        self.split_score = split_score
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the target, as (n_rows,) or, for several outputs, (n_rows, n_outputs).

        With `return_std`, also return the standard deviation of a new target around each
        prediction: the noise and the parameters' uncertainty together.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        errors = [
            standard_errors(self.tree_, self.covariance_root_, values)
            for values in self.columns_.encode_blocks(self._checked_table(X))
        ]
        return mean, self._shaped(np.hypot(np.concatenate(errors), self.noise_std_))

    def _loss(self, train: Dataset) -> Loss:
        return SquaredError.of(train)

    def _measure_uncertainty(self, fit: Fit, factors: Factors) -> None:
        super()._measure_uncertainty(fit, factors)
        noise = uncertainty.relative_noise(fit.flow, fit.prior)
        self.noise_std_ = fit.flow.sample.loss.in_units(noise)
        self.covariance_root_ = uncertainty.covariance_roots(
            factors, fit.prior.dispersion, self.noise_std_
        )


class FuzzyTreeClassifier(_FuzzyTree, LogitClassifier):
    __doc__ = f"""A small classification tree whose tests are ramps, with calibrated probabilities.

    Parameters
    ----------
    criterion : {{"log_loss", "squared_error"}}, default="log_loss"
        With log loss a row's logits are the mean of its leaves' logits. With squared error on the
        class memberships, its probabilities are the mean of its leaves' probabilities.
    {_SHARED_PARAMETERS}
    class_weight : "balanced", dict or None, default=None
        Multiplies each row's weight in the loss, but not the number of rows that sizes the tree.

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    classes_ : ndarray

    Examples
    --------
    >>> X = [[0], [0], [0], [float("nan")], [float("nan")]]
    >>> FuzzyTreeClassifier().fit(X, ["no", "no", "no", "yes", "yes"]).predict(X).tolist()
    ['no', 'no', 'no', 'yes', 'yes']
    """

    def __init__(
        self,
        *,
        criterion: str = "log_loss",
        max_leaf_nodes: int | None = 64,
        max_trees: int | None = 1,
        pruning: str | None = "criterion",
        cv: Any = 5,
        refit: bool = True,
        backfit: bool = True,
        split_score: str = "global",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_leaf_nodes = max_leaf_nodes
        self.max_trees = max_trees
        self.pruning = pruning
        self.cv = cv
        self.refit = refit
        self.backfit = backfit
        self.split_score = split_score
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("criterion", self.criterion, ("log_loss", "squared_error"))

    def _loss(self, train: Dataset) -> Loss:
        return log_loss_of(train) if self.criterion == "log_loss" else ClassSquaredError.of(train)

    def _settings(self) -> settings.Settings:
        return settings.CLASSIFICATION if self.criterion == "log_loss" else settings.REGRESSION
