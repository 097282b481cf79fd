"""Crisp regression and classification trees."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from softwood.core.links import IDENTITY, LOG, Link
from softwood.core.tree import Tree, with_averaged_splits
from softwood.crisp.growing import CrispGrowingMixin
from softwood.crisp.monotonic import make_monotonic
from softwood.crisp.pruning import CrispPruningMixin, log_rates, with_means, with_positive_rates
from softwood.data.constraints import check_target_domain, read_monotonic
from softwood.data.dataset import Dataset, FitData
from softwood.estimators.base import EditableTree, TreeClassifier, TreeRegressor, all_or_nothing

_SHARED_PARAMETERS = """max_leaf_nodes : int or None, default=None
        Grow best first, and stop at this many leaves.
    max_depth : int or None, default=None
        The most splits on a path.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf. A row of weight 3 counts as three.
    min_weight_fraction_leaf : float, default=0.0
        The least part of the total weight, class weights included, in a leaf; at most 0.5.
    monotonic_cst : array of -1, 0 and 1, dict of column names, or None, default=None
        The columns in which the prediction, or the probability of the second of two classes, must
        never fall (1) or never rise (-1), whatever the other columns hold.
    threshold : {"best", "smoothed", "bootstrap"}, default="best"
        Where a split cuts its column: at the top of the score curve, at the top of a moving average
        of it, or at the mean of the best cuts of 25 resamples. The last two vary less.
    pruning : {"cv", None}, default="cv"
        With "cv", prune worst first to the size that does best on `X_val` and `y_val` if they are
        passed to `fit`, and otherwise in cross-validation. Growth then discounts gains that rest on
        a few wild rows. With None, grow as CART does and keep the whole tree.
    cv : int, splitter or iterable of (train, test) indices, default=5
        A number of folds shuffles reproducibly, stratifies classes and respects `groups`.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the resamples. With None, every fit is the same."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        A value goes right if it is greater than the split's position.
    columns_ : softwood.core.columns.Columns
    pruning_path_ : Bunch
        For every size in `n_leaves`, the `train_error` and the `pruning_error` (NaN without
        pruning), and the index of the size that was `chosen`.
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


class _CrispTree(CrispGrowingMixin, CrispPruningMixin, EditableTree):
    monotonic_cst: Any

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
        """Grow the tree on all rows of `X`, and prune it.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            How much each row counts beside the others or, in a frequency table, its count.
        X_val, y_val : optional
            A pruning set, which takes the place of cross-validation.
        groups : array of shape (n_rows,), optional
            Rows of one group stay in one fold.
        """
        self._check_growing_parameters()
        self._check_pruning_parameters()
        with all_or_nothing(self):
            self._fit(self._read_fit_data(X, y, sample_weight, X_val, y_val, groups))
        return self

    @property
    def _link(self) -> Link:
        return LOG if self.criterion == "poisson" else IDENTITY

    def _fit(self, data: FitData) -> None:
        train = data.train
        directions = read_monotonic(self.monotonic_cst, self.columns_, train.n_outputs)
        link = self._link
        if link == LOG:
            check_target_domain(train.target, "poisson", kept=data.kept)
            if data.validation is not None:
                check_target_domain(data.validation.target, "poisson", name="y_val")

        data, exponent = _within_unit_range(_without_weightless_classes(data))
        grow = self._grower(data.train, directions, weighs_evidence=self.pruning is not None)
        tree, path = self._pruned_tree(grow, data, link)
        self._set_tree(tree, data.train, directions, exponent)
        # A deviance is in the target's unit, and a squared error in its square.
        error_exponent = exponent if link == LOG else 2 * exponent
        with np.errstate(over="ignore"):
            path.train_error = np.ldexp(path.train_error, error_exponent)
            path.pruning_error = np.ldexp(path.pruning_error, error_exponent)
        self.pruning_path_ = path

    def _refit_leaves(
        self, tree: Tree, data: FitData, fixed: np.ndarray, sample_weight: Any
    ) -> None:
        directions = read_monotonic(self.monotonic_cst, self.columns_, data.train.n_outputs)
        if self._link == LOG:
            check_target_domain(data.train.target, "poisson", kept=data.kept)
        data, exponent = _within_unit_range(data)
        self._set_tree(with_means(tree, data.train), data.train, directions, exponent)

    def _set_tree(self, tree: Tree, train: Dataset, directions: np.ndarray, exponent: int) -> None:
        """Finish a tree of the means of a target that was divided by ``2**exponent``."""
        link = self._link
        if link == LOG:
            tree = with_positive_rates(tree, train)
        tree, self.columns_ = make_monotonic(tree, self.columns_, directions)

        means = np.ldexp(tree.value, exponent)
        tree = replace(tree, value=log_rates(means) if link == LOG else means, link=link)
        # Neither a logarithm nor pooling leaves a split with the mean of its children.
        is_stale = link == LOG or directions.any()
        self.tree_ = with_averaged_splits(tree) if is_stale else tree
        self._record_mean_prediction(train)


class CrispTreeRegressor(_CrispTree, TreeRegressor):
    __doc__ = f"""A regression tree of sharp splits, sized by cross-validation.

    Parameters
    ----------
    criterion : {{"squared_error", "poisson"}}, default="squared_error"
        "poisson" is for counts and rates: it uses the Poisson deviance and a log link, and every
        leaf has a positive mean. With several outputs, their errors are added as they are.
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int

    Examples
    --------
    >>> X = [[hour] for hour in range(24)]
    >>> tree = CrispTreeRegressor().fit(X, [10] * 8 + [25] * 16)
    >>> tree.get_n_leaves(), tree.predict([[6.5], [9]])
    (2, array([10., 25.]))
    """

    _criteria = ("squared_error", "poisson")

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        monotonic_cst: Any = None,
        threshold: str = "best",
        pruning: str | None = "cv",
        cv: Any = 5,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.monotonic_cst = monotonic_cst
        self.threshold = threshold
        self.pruning = pruning
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state


class CrispTreeClassifier(_CrispTree, TreeClassifier):
    __doc__ = f"""A classification tree of sharp splits, sized by its cross-validated Brier score.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The last two are names for the information gain.
    {_SHARED_PARAMETERS}
    class_weight : "balanced", dict or None, default=None
        Multiplies each row's weight in the scores, the leaves and the pruning error.

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    classes_ : ndarray

    Examples
    --------
    >>> X = [[0], [0], [0], [float("nan")], [float("nan")]]
    >>> CrispTreeClassifier().fit(X, ["no", "no", "no", "yes", "yes"]).predict(X).tolist()
    ['no', 'no', 'no', 'yes', 'yes']
    """

    _criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        monotonic_cst: Any = None,
        threshold: str = "best",
        pruning: str | None = "cv",
        cv: Any = 5,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.monotonic_cst = monotonic_cst
        self.threshold = threshold
        self.pruning = pruning
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.class_weight = class_weight


def _without_weightless_classes(data: FitData) -> FitData:
    train = data.train
    if train.class_weight is None or train.class_weight.all():
        return data
    has_weight = train.class_weight[train.target] > 0
    kept = data.kept.copy()
    kept[data.kept] = has_weight
    return replace(
        data, train=train.part(np.flatnonzero(has_weight), train.weight[has_weight]), kept=kept
    )


def _within_unit_range(data: FitData) -> tuple[FitData, int]:
    """Divide a numeric target by a power of two, which is exact, so that no square overflows."""
    if data.train.n_classes:
        return data, 0
    exponent = int(np.frexp(np.abs(data.train.target).max())[1])

    def scaled(rows: Dataset) -> Dataset:
        return replace(rows, target=np.ldexp(rows.target, -exponent))

    validation = None if data.validation is None else scaled(data.validation)
    return replace(data, train=scaled(data.train), validation=validation), exponent
