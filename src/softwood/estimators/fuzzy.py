"""Fuzzy regression and classification trees."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from softwood.core.tree import Tree, with_averaged_splits
from softwood.data.constraints import read_interactions, read_monotonic
from softwood.data.dataset import FitData
from softwood.estimators.base import EditableTree, LogitClassifier, all_or_nothing
from softwood.estimators.criteria import REGRESSION_PARAMETERS, classification_loss, regression_loss
from softwood.estimators.intervals import IntervalRegressor
from softwood.fuzzy import settings
from softwood.fuzzy.constraints import MAX_LEAVES, Constraints
from softwood.fuzzy.covariance import covariances
from softwood.fuzzy.fit import Fitter, fit_tree
from softwood.fuzzy.sample import LossFactory
from softwood.fuzzy.state import State
from softwood.fuzzy.thawing import Thawed
from softwood.propagation.prediction import leaf_members, outputs
from softwood.uncertainty.probabilities import misfit_std, row_intervals
from softwood.utils.parallel import one_blas_thread
from softwood.utils.parameters import check_choice, check_count, check_flag, check_splitter

_SHARED_PARAMETERS = """max_leaf_nodes : int or None, default=64
        The most leaves, over all trees of a sum. The limit, which None stands for, is 1,024.
    max_trees : int or None, default=1
        Above one, the model is a jointly fitted sum of small trees, in order of importance.
    max_depth : int or None, default=None
        The most splits on a path. A sum of depth 1 is an additive model.
    min_samples_leaf : int or None, default=None
        The least summed membership of a leaf's rows. None is 3, or in a table of under 30 rows a
        tenth of them, and at least 1. Rows count as they do in `n_observations_`.
    max_overlap : float, default=1.0
        The greatest share of a node's rows that may lie on its ramp or take a partial label. At 0
        every split is crisp. Below 1, missing values go wholly to one side.
    monotonic_cst : dict, array of shape (n_columns,) or None, default=None
        1 or -1 for each column in which the prediction may only rise or only fall, for any input.
        With two classes, that is the second class's probability.
    interaction_cst : {"pairwise", "no_interactions"}, list of sets or None, default=None
        Which columns, by name or index, may be split on in one path. Those not listed form one set.
    pruning : {"criterion", "cv", None}, default="criterion"
        What chooses the size: the training deviance plus a cost per split, or cross-validation.
        `X_val` and `y_val`, if passed to `fit`, replace either. None grows as far as it can.
    cv : int, splitter or iterable of (train, test) indices, default=5
        The folds of ``pruning="cv"``. A number shuffles reproducibly, stratifies classes and
        respects `groups`.
    refit : bool, default=True
        Whether the leaves are fitted together. Otherwise each is the mean of its own fuzzy set of
        rows, and splits are scored locally.
    backfit : bool, default=True
        Whether positions, widths and category shares are tuned together after each round of growth.
    split_score : {"global", "local"}, default="global"
        Whether a new split is scored against the residual of the whole model, or by the variance
        that it removes from its own node. The local score grows one tree only.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    random_state : int, RandomState or None, default=None
        Seeds the folds; nothing else is random. With None, every fit is the same.
    verbose : int, default=0
        If positive, print the size and the training error after each round."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        A split sends right the share ``clip((x - position) / width + 1/2, 0, 1)``.
    columns_ : softwood.core.columns.Columns
    pruning_path_ : Bunch
        For every size in `n_leaves`, the `train_error` and the `pruning_error` (held out, or as
        the criterion puts it), and the index of the size that was `chosen`. Splits that the last
        backfitting leaves useless are then removed too.
    fixed_splits_ : ndarray
        Only after an edit, which also removes `pruning_path_`: the nodes that were set by hand.
    position_std_ : ndarray
        The standard error of each split's position, given the tree's shape; NaN where it has none.
    covariance_root_ : ndarray
        A square root of the parameters' covariance for each output, for standard errors.
    leaf_values_, feature_importances_ : ndarray
    leaf_rows_, leaf_predictions_ : ndarray
        How many training rows belong more to each leaf than to any other of its tree, counted as in
        `n_observations_`, and the model's mean prediction for them.
    n_observations_ : float
        The independent observations that the training rows were taken for.
    mean_prediction_ : ndarray
        Only under a link: the mean prediction for the training rows, or for 50,000 of them.
    target_name_ : str
        Only if `y` has a name.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class _FuzzyTree(EditableTree):
    _has_ramps = True

    criterion: str
    max_leaf_nodes: int | None
    max_trees: int | None
    max_depth: int | None
    min_samples_leaf: int | None
    max_overlap: float
    monotonic_cst: Any
    interaction_cst: Any
    pruning: str | None
    cv: Any
    refit: bool
    backfit: bool
    split_score: str
    random_state: Any
    verbose: int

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
            How much each row counts beside the others or, in a frequency table, its count.
        X_val, y_val : optional
            A pruning set, which chooses the size and stops the last backfitting early. Without
            weights, a regressor's intervals are widened until they cover it.
        groups : array of shape (n_rows,), optional
            Rows of one group are not independent evidence, and stay in one fold.
        """
        self._check_parameters()
        with all_or_nothing(self), one_blas_thread():
            data = self._read_fit_data(X, y, sample_weight, X_val, y_val, groups)
            cv = self.cv if self.pruning == "cv" else None
            fit, self.pruning_path_ = fit_tree(
                self._fitter(data), data, self._loss(data), cv, self.random_state
            )
            self.tree_ = with_averaged_splits(fit.frozen())
            self.position_std_, self.covariance_root_ = covariances(fit, self.tree_)
            self._describe_rows(data, sample_weight)
        return self

    def _with_moved_ramps(self, data: FitData, fixed: np.ndarray) -> Tree:
        return self._thawed(self.tree_, data, fixed).with_moved_ramps()

    def _refit_leaves(
        self, tree: Tree, data: FitData, fixed: np.ndarray, sample_weight: Any
    ) -> None:
        thawed = self._thawed(tree, data, fixed)
        tree, self.position_std_, self.covariance_root_ = thawed.with_fitted_leaves()
        has_missing = np.array([column.has_missing for column in self.columns_])[tree.column]
        missing_share = np.where(has_missing, tree.missing_share, tree.training_share)
        self.tree_ = with_averaged_splits(replace(tree, missing_share=missing_share))
        self.fixed_splits_ = fixed
        self._describe_rows(data, sample_weight)

    def _thawed(self, tree: Tree, data: FitData, fixed: np.ndarray) -> Thawed:
        self._check_parameters()
        return Thawed(tree, fixed, self._fitter(data), data.train, self._loss(data))

    def _describe_rows(self, data: FitData, sample_weight: Any) -> None:
        """Set what follows from `tree_` and the training rows."""
        tree, train = self.tree_, data.train
        self._record_mean_prediction(train)
        members = leaf_members(tree, train.values)[tree.leaves]
        predicted = tree.link.predictions(outputs(tree, train.values), train.n_classes > 0)
        weight = train.weight / train.weight.max()
        weight /= weight.sum()
        totals, sums = members @ weight, members @ (weight[:, None] * predicted)
        self.leaf_rows_ = members @ train.counts
        self.leaf_predictions_ = sums / np.where(totals > 0, totals, np.nan)[:, None]
        self._describe_noise(data, sample_weight)

    def _check_parameters(self) -> None:
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, MAX_LEAVES, optional=True)
        check_count("max_trees", self.max_trees, 1, optional=True)
        check_count("max_depth", self.max_depth, 1, optional=True)
        check_count("min_samples_leaf", self.min_samples_leaf, 1, optional=True)
        if not isinstance(self.max_overlap, Real) or not 0 <= self.max_overlap <= 1:
            raise ValueError(f"`max_overlap` must be from 0 to 1; got {self.max_overlap!r}.")
        check_choice("pruning", self.pruning, ("criterion", "cv", None))
        check_choice("split_score", self.split_score, ("global", "local"))
        check_splitter(self.cv)
        check_flag("refit", self.refit)
        check_flag("backfit", self.backfit)
        if not self.refit and self.criterion in ("absolute_error", "quantile"):
            raise ValueError(
                f"`refit=False` sets each leaf to a mean, which criterion={self.criterion!r} does "
                "not predict."
            )

    def _fitter(self, data: FitData) -> Fitter:
        train = data.train
        # A global residual is of no use to leaves that are not fitted together.
        scores_locally = self.split_score == "local" or not self.refit
        constraints = Constraints(
            max_leaves=self.max_leaf_nodes or MAX_LEAVES,
            max_trees=1 if scores_locally else self.max_trees or MAX_LEAVES,
            max_depth=self.max_depth,
            min_rows=self.min_samples_leaf,
            monotonic=read_monotonic(self.monotonic_cst, train.columns, train.n_outputs),
            interactions=read_interactions(self.interaction_cst, train.columns),
        )
        has_logits, is_sum = self.criterion == "log_loss", constraints.max_trees > 1
        return Fitter(
            replace(settings.defaults(has_logits, is_sum), max_overlap=float(self.max_overlap)),
            constraints,
            refits=self.refit,
            backfits=self.backfit,
            prunes=self.pruning is not None,
            scores_locally=scores_locally,
            report=_report if self.verbose else None,
        )

    def _loss(self, data: FitData) -> LossFactory:
        raise NotImplementedError

    def _describe_noise(self, data: FitData, sample_weight: Any) -> None:
        raise NotImplementedError


def _report(state: State) -> None:
    sample, n_leaves = state.sample, state.tree.topology.n_leaves
    error = sample.loss.error(state.rows.output, sample.target, sample.weight) / sample.total_weight
    error *= sample.loss.error_unit
    print(f"{n_leaves:4} leaves on {len(sample):,} rows: training error {error:.5g}")


class FuzzyTreeRegressor(_FuzzyTree, IntervalRegressor):
    __doc__ = f"""A small regression tree whose splits are ramps, with leaves in the target's range.

    Parameters
    ----------
    {REGRESSION_PARAMETERS}
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int
    noise_std_ : ndarray of shape (n_outputs,)
        The estimated standard deviation of what the tree cannot explain.
    noise_model_ : Bunch
        How that noise varies from row to row, which `predict_quantiles` reads.

    Examples
    --------
    >>> import numpy as np
    >>> hours = np.arange(0, 24, 0.5)[:, None]
    >>> tree = FuzzyTreeRegressor().fit(hours, np.interp(hours[:, 0], [6, 12], [10, 25]))
    >>> tree.get_n_leaves(), tree.predict([[3], [10], [20]]).round(1)
    (2, array([10., 20., 25.]))
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        max_leaf_nodes: int | None = 64,
        max_trees: int | None = 1,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        max_overlap: float = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        pruning: str | None = "criterion",
        cv: Any = 5,
        refit: bool = True,
        backfit: bool = True,
        split_score: str = "global",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.power = power
        self.quantile = quantile
        self.max_leaf_nodes = max_leaf_nodes
        self.max_trees = max_trees
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_overlap = max_overlap
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.pruning = pruning
        self.cv = cv
        self.refit = refit
        self.backfit = backfit
        self.split_score = split_score
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose

    def _loss(self, data: FitData) -> LossFactory:
        return regression_loss(self.criterion, self.power, self.quantile, data)

    def _describe_noise(self, data: FitData, sample_weight: Any) -> None:
        self._fit_intervals(data, sample_weight=sample_weight)
        # The pruning set has no weights, and would pass for noisy beside rows of long exposure.
        if data.validation is not None and not self.noise_model_.by_exposure:
            self._calibrate(data.validation)


class FuzzyTreeClassifier(_FuzzyTree, LogitClassifier):
    __doc__ = f"""A small classification tree whose splits are ramps, with calibrated probabilities.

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
    misfit_std_ : float
        How far the true log-odds differ among rows that the tree treats alike, for the intervals.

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
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        max_overlap: float = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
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
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_overlap = max_overlap
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.pruning = pruning
        self.cv = cv
        self.refit = refit
        self.backfit = backfit
        self.split_score = split_score
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _loss(self, data: FitData) -> LossFactory:
        return classification_loss(self.criterion, data.train.n_classes)

    def _describe_noise(self, data: FitData, sample_weight: Any) -> None:
        self.misfit_std_ = misfit_std(self.tree_, data.train)

    def predict_proba_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """An interval for each row's true probability of each class.

        It allows for the noise in the leaves and ramps, for the choice of the splits, and for what
        the columns tell beyond the tree.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        confidence : float, default=0.9
            The share of rows whose interval should hold their true probability.

        Returns
        -------
        ndarray of shape (n_rows, n_classes, 2)
            The lower and the upper bound, in the order of `classes_`.
        """
        tree, blocks = self._encode_for_tree(X)
        if not isinstance(confidence, Real) or not 0 < confidence < 1:
            raise ValueError(f"`confidence` must be between 0 and 1; got {confidence!r}.")
        if "misfit_std_" not in vars(self):
            raise ValueError(
                "This FuzzyTreeClassifier comes from a model file that holds no intervals. "
                "Fit it again, or call `softwood.refit`, to get them."
            )
        return np.concatenate(
            [row_intervals(self, tree, rows, float(confidence)) for rows in blocks]
        )
