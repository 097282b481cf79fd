"""Crisp regression and classification trees."""

from numbers import Real
from typing import Any, ClassVar, Self

from softwood.crisp.fitting import CrispFittingMixin
from softwood.crisp.growing import GrowthRules
from softwood.estimators.base import TreeClassifier, TreeModel, TreeRegressor, all_or_nothing
from softwood.utils.parameters import check_choice, check_count, check_splitter
from softwood.utils.resampling import seed_of

_SHARED_PARAMETERS = """max_leaf_nodes : int or None, default=None
        Grow best first, and stop at this many leaves.
    max_depth : int or None, default=None
        The most tests on a path.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf. A row of weight 3 counts as three.
    min_weight_fraction_leaf : float, default=0.0
        The least part of the total weight, class weights included, in a leaf; at most 0.5.
    threshold : {"best", "smoothed", "bootstrap"}, default="best"
        Where a test cuts its column: at the top of the score curve, at the top of a moving average
        of it, or at the mean of the best cuts of 25 resamples. The last two vary less.
    pruning : {"cv", None}, default="cv"
        With "cv", prune worst first to the size that does best on `X_val` and `y_val` if they are
        passed to `fit`, and otherwise in cross-validation. With None, keep the grown tree.
    cv : int, splitter or iterable of (train, test) indices, default=5
        A number of folds shuffles reproducibly, stratifies classes and respects `groups`.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the resamples. With None, every fit is the same."""

_SHARED_ATTRIBUTES = """tree_ : softwood.core.tree.Tree
        A value goes right if it is greater than the test's position.
    columns_ : softwood.core.columns.Columns
    pruning_path_ : Bunch
        For every size in `n_leaves`, the `train_error` and the `pruning_error` (NaN without
        pruning), and the index of the size that was `chosen`.
    leaf_values_, feature_importances_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class _CrispTree(CrispFittingMixin, TreeModel):
    _criteria: ClassVar[tuple[str, ...]]
    criterion: str
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    threshold: str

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
            Whole weights are counts; others are relative.
        X_val, y_val : optional
            A pruning set, which takes the place of cross-validation.
        groups : array of shape (n_rows,), optional
            Rows of one group stay in one fold.
        """
        rules = self._checked_rules()
        with all_or_nothing(self):
            data = self._read_fit_data(X, y, sample_weight, X_val, y_val, groups)
            self.tree_, self.pruning_path_ = self._grow_and_prune(data, rules)
        return self

    def _checked_rules(self) -> GrowthRules:
        check_choice("criterion", self.criterion, self._criteria)
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, optional=True)
        check_count("max_depth", self.max_depth, 1, optional=True)
        check_count("min_samples_leaf", self.min_samples_leaf, 1)
        fraction = self.min_weight_fraction_leaf
        if not isinstance(fraction, Real) or not 0 <= fraction <= 0.5:
            raise ValueError(f"`min_weight_fraction_leaf` must be from 0 to 0.5; got {fraction!r}.")
        check_choice("threshold", self.threshold, ("best", "smoothed", "bootstrap"))
        check_choice("pruning", self.pruning, ("cv", None))
        check_splitter(self.cv)
        limits = (self.max_leaf_nodes, self.max_depth, self.min_samples_leaf, fraction)
        return GrowthRules(self.criterion, *limits, self.threshold, seed_of(self.random_state))


class CrispTreeRegressor(_CrispTree, TreeRegressor):
    __doc__ = f"""A regression tree of sharp tests, sized by cross-validation.

    Parameters
    ----------
    criterion : {{"squared_error"}}, default="squared_error"
        With several outputs, their squared errors are added as they are.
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

    _criteria = ("squared_error",)

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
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
        self.threshold = threshold
        self.pruning = pruning
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state


class CrispTreeClassifier(_CrispTree, TreeClassifier):
    __doc__ = f"""A classification tree of sharp tests, sized by its cross-validated Brier score.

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
        self.threshold = threshold
        self.pruning = pruning
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.class_weight = class_weight
