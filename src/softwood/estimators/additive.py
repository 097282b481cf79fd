"""Additive models: one curve or set of bars for each column, and a map for each strong pair."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from softwood.additive.fit import Fit, Options
from softwood.additive.partitions import axes_of
from softwood.additive.pruning import pruned_terms
from softwood.additive.trees import tree_of
from softwood.core.losses import Loss
from softwood.core.splits import NEW_LABEL
from softwood.core.terms import Term, outputs_of
from softwood.core.tree import Tree
from softwood.data.constraints import read_interactions, read_monotonic
from softwood.data.dataset import Dataset, FitData
from softwood.estimators.base import LogitClassifier, TreeModel, all_or_nothing
from softwood.estimators.criteria import REGRESSION_PARAMETERS, classification_loss, regression_loss
from softwood.estimators.intervals import IntervalRegressor
from softwood.fuzzy.features import Inputs
from softwood.fuzzy.sample import LossFactory, prepare
from softwood.propagation import prediction
from softwood.utils.blocks import STREAM_ROWS, slices
from softwood.utils.parallel import one_blas_thread
from softwood.utils.parameters import check_count

_SHARED_PARAMETERS = """max_pairs : int, default=30
        The most maps of two columns. Zero gives a pure scorecard.
    monotonic_cst : dict, array of shape (n_columns,) or None, default=None
        1 or -1 for each column in which the prediction may only rise or only fall, for any input.
        With two classes, that is the second class's probability.
    interaction_cst : {"pairwise", "no_interactions"}, list of sets or None, default=None
        Which columns, by name or index, may share a map. Those not listed form one set.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    verbose : int, default=0
        If positive, print the size and the training error after each round."""

_SHARED_ATTRIBUTES = """intercept_ : ndarray of shape (n_outputs,)
        The mean output over the training rows, before the link.
    terms_ : tuple of softwood.core.terms.Term
        The curves and then the maps, the strongest first. They add to `intercept_`.
    tree_ : softwood.core.tree.Tree
        The same model as a sum of trees.
    columns_ : softwood.core.columns.Columns
    feature_importances_ : ndarray
        Each column's share of the terms' variances. The two columns of a map have half each.
    n_observations_ : float
        The independent observations that the training rows were taken for.
    mean_prediction_ : ndarray
        Only under a link: the mean prediction for the training rows, or for 50,000 of them.
    target_name_ : str
        Only if `y` has a name.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


class AdditiveModel(TreeModel):
    """What the additive regressor and classifier share."""

    max_pairs: int
    monotonic_cst: Any
    interaction_cst: Any
    verbose: int
    terms_: tuple[Term, ...]

    @property
    def intercept_(self) -> np.ndarray:
        """The mean output over the training rows, before the link."""
        return self._fitted_tree().value[0]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the curves, and the maps that the rows call for.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            How much each row counts beside the others or, in a frequency table, its count.
        groups : array of shape (n_rows,), optional
            Rows of one group are not independent evidence.
        """
        check_count("max_pairs", self.max_pairs, 0)
        with all_or_nothing(self), one_blas_thread():
            self._fit(self._read_fit_data(X, y, sample_weight, groups=groups), sample_weight)
        return self

    def _fit(self, data: FitData, sample_weight: Any) -> None:
        train = data.train
        options = Options(
            self.max_pairs,
            read_interactions(self.interaction_cst, train.columns),
            read_monotonic(self.monotonic_cst, train.columns, train.n_outputs),
            _report if self.verbose else None,
        )
        whole, _ = prepare(train, self._loss(data), _no_inputs)
        fit = Fit(whole, axes_of(whole), options).run()
        intercept, terms = pruned_terms(fit)
        loss = fit.sample.loss
        intercept = loss.decode(intercept[None], np.ones(1, dtype=bool))[0]
        self.terms_ = tuple(_decoded(term, loss) for term in terms)
        self.tree_ = tree_of(intercept, self.terms_, self.columns_, loss.link, train.weight.sum())
        self._record_mean_prediction(train)
        self._describe_noise(data, fit, sample_weight)

    def _encoded_outputs(self, tree: Tree, values: np.ndarray) -> np.ndarray:
        """Looking each term up is several times as fast as passing rows through its tree."""
        read = sorted({column for term in self.terms_ for column in term.columns})
        # A tree that is not our own reads a table of only these columns.
        places = read if tree is self.tree_ else list(range(len(read)))
        result = np.empty((len(values), len(self.intercept_)))
        for rows in slices(len(values), STREAM_ROWS):
            block = values[rows].T[places]
            is_new = (block == NEW_LABEL).any(axis=0)
            block[:, is_new] = np.nan
            result[rows] = outputs_of(self.terms_, dict(zip(read, block, strict=True))).T
            result[rows] += self.intercept_
            if is_new.any():
                result[rows][is_new] = prediction.outputs(tree, values[rows][is_new])
        return result

    def _loss(self, data: FitData) -> LossFactory:
        raise NotImplementedError

    def _describe_noise(self, data: FitData, fit: Fit, sample_weight: Any) -> None:
        """A classifier's probabilities already do."""


def _no_inputs(data: Dataset, rows: np.ndarray, counts: np.ndarray, dtype: type) -> Inputs:
    return Inputs([], np.empty((0, len(rows))), {})


def _decoded(term: Term, loss: Loss) -> Term:
    """A term in the units of a `Tree`."""

    def decoded(values: np.ndarray) -> np.ndarray:
        flat = loss.decode(values.reshape(len(values), -1).T, np.zeros(term.weights.size, bool))
        return np.ascontiguousarray(flat.T).reshape(-1, *term.weights.shape)

    errors = None if term.errors is None else np.abs(decoded(term.errors))
    return replace(term, values=decoded(term.values), errors=errors)


def _report(fit: Fit) -> None:
    sample = fit.sample
    error = sample.loss.error(fit.output, sample.target, sample.weight) / sample.total_weight
    error *= sample.loss.error_unit
    print(f"{fit.df:6.1f} degrees of freedom on {len(sample):,} rows: training error {error:.5g}")


class FuzzyAdditiveRegressor(AdditiveModel, IntervalRegressor):
    __doc__ = f"""A sum of one curve for each column and a few maps of pairs, which needs no tuning.

    Parameters
    ----------
    {REGRESSION_PARAMETERS}
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    n_outputs_ : int
    noise_std_ : ndarray of shape (n_outputs,)
        The estimated standard deviation of what the model cannot explain.
    noise_model_ : Bunch
        How that noise varies from row to row, which `predict_quantiles` reads.

    Examples
    --------
    >>> import numpy as np
    >>> hours = np.arange(0, 24, 0.5)[:, None]
    >>> model = FuzzyAdditiveRegressor().fit(hours, np.abs(hours[:, 0] - 12))
    >>> model.predict([[3], [10], [20]]).round(1)
    array([9., 2., 8.])
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        max_pairs: int = 30,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.power = power
        self.quantile = quantile
        self.max_pairs = max_pairs
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.categorical_features = categorical_features
        self.verbose = verbose

    def _loss(self, data: FitData) -> LossFactory:
        return regression_loss(self.criterion, self.power, self.quantile, data)

    def _describe_noise(self, data: FitData, fit: Fit, sample_weight: Any) -> None:
        self._fit_intervals(data, sample_weight=sample_weight, leverage=fit.leverage())


class FuzzyAdditiveClassifier(AdditiveModel, LogitClassifier):
    __doc__ = f"""Log-odds that are a sum of one curve for each column and a few maps of pairs.

    Parameters
    ----------
    criterion : {{"log_loss", "squared_error"}}, default="log_loss"
        With log loss the terms add up to logits, and with squared error to probabilities.
    {_SHARED_PARAMETERS}
    class_weight : "balanced", dict or None, default=None
        Multiplies each row's weight in the loss.

    Attributes
    ----------
    {_SHARED_ATTRIBUTES}
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> FuzzyAdditiveClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        criterion: str = "log_loss",
        max_pairs: int = 30,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_pairs = max_pairs
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.class_weight = class_weight

    def _loss(self, data: FitData) -> LossFactory:
        return classification_loss(self.criterion, data.train.n_classes)
