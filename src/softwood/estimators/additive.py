"""Additive models: one curve or set of bars for each column, and a map for each strong pair."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags

from softwood.additive.fit import Fit, Options
from softwood.additive.partitions import axes_of
from softwood.additive.pruning import pruned_terms
from softwood.additive.shape import Shape
from softwood.additive.trees import tree_of
from softwood.core.links import Link
from softwood.core.losses import Loss
from softwood.core.splits import NEW_LABEL
from softwood.core.terms import Term, outputs_of
from softwood.core.tree import Tree
from softwood.data.constraints import read_interactions, read_monotonic, read_special_codes
from softwood.data.dataset import Dataset, FitData, read_offset, read_weights
from softwood.data.tables import as_table
from softwood.estimators.base import TreeClassifier, TreeModel, all_or_nothing
from softwood.estimators.criteria import REGRESSION_PARAMETERS, classification_loss, regression_loss
from softwood.estimators.intervals import IntervalRegressor
from softwood.fuzzy.features import Inputs
from softwood.fuzzy.sample import LossFactory, Sample, prepare
from softwood.propagation import prediction
from softwood.utils.blocks import STREAM_ROWS, slices
from softwood.utils.parallel import one_blas_thread
from softwood.utils.parameters import check_count

# Across more e-folds of exposure, the noise of the smallest rows is lost to rounding.
_MAX_LOG_RANGE = 24

_SHARED_PARAMETERS = """max_pairs : int, default=30
        The most maps of two columns. Zero gives a pure scorecard.
    monotonic_cst : dict, array of shape (n_columns,) or None, default=None
        1 or -1 for each column in which the prediction may only rise or only fall, for any input.
        With two classes, that is the second class's probability.
    interaction_cst : {"pairwise", "no_interactions"}, list of sets or None, default=None
        Which columns, by name or index, may share a map. Those not listed form one set.
    special_codes : dict or None, default=None
        For some columns of numbers, the values that are no amounts, as in ``{"income": [-9, -8]}``.
        Each has an effect of its own, and stands outside the column's monotonic constraint.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of columns to treat as unordered categories, besides those of text
        or of a categorical dtype.
    verbose : int, default=0
        If positive, print the size and the training error after each round."""

_SHARED_ATTRIBUTES = """intercept_ : ndarray of shape (n_outputs,)
        The baseline: until a term is set by hand, the mean output over the training rows, before
        the link and without any offset.
    terms_ : tuple of softwood.core.terms.Term
        The curves and then the maps, the strongest first. They add to `intercept_`.
    tree_ : softwood.core.tree.Tree
        The same model as a sum of trees.
    columns_ : softwood.core.columns.Columns
    feature_importances_ : ndarray
        Each column's share of the terms' variances. The two columns of a map have half each.
    effective_df_ : float
        About how many free parameters the fit amounts to, for each output.
    has_offset_ : bool
    fixed_terms_, fixed_knots_ : list of int
        Only after an edit: the columns whose curves, and whose knots, were set by hand.
    n_observations_ : float
        The independent observations that the training rows were taken for.
    mean_prediction_ : ndarray
        Only under a link: the mean prediction for the training rows, or for 50,000 of them.
    target_name_ : str
        Only if `y` has a name.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if the columns have names."""


_FIT_PARAMETERS = """X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Numbers, categories, text, dates and missing values.
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            How much each row counts beside the others or, in a frequency table, its count.
        groups : array of shape (n_rows,), optional
            Rows of one group are not independent evidence.
        offset : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to each row's output before the link, and not fitted: a logarithm under a log
            link, and log-odds or each class's logit in a classifier."""


class AdditiveModel(TreeModel):
    """What the additive regressor and classifier share."""

    criterion: str
    max_pairs: int
    monotonic_cst: Any
    interaction_cst: Any
    special_codes: Any
    verbose: int
    terms_: tuple[Term, ...]
    effective_df_: float

    @property
    def intercept_(self) -> np.ndarray:
        """The baseline, to which the terms add."""
        return self._fitted_tree().value[0]

    def _fit(self, data: FitData, sample_weight: Any, shape: Shape) -> None:
        check_count("max_pairs", self.max_pairs, 0)
        train, columns = data.train, self.columns_
        if train.offset is not None and train.n_classes and self.criterion != "log_loss":
            raise ValueError("An `offset` is added to logits, and needs criterion='log_loss'.")
        options = Options(
            self.max_pairs,
            shape.pairs or read_interactions(self.interaction_cst, columns),
            read_monotonic(self.monotonic_cst, columns, train.n_outputs),
            _report if self.verbose else None,
        )
        whole, offset, mean = self._sample(data, shape.held)
        indices = range(len(columns)) if shape.columns is None else shape.columns
        axes = axes_of(whole, indices, read_special_codes(self.special_codes, columns), shape.knots)
        fit = Fit(whole, axes, options, offset).run()
        intercept, terms = pruned_terms(fit)
        loss = fit.sample.loss
        intercept = loss.decode((intercept - mean)[None], np.ones(1, dtype=bool))[0]
        leverage = fit.leverage()
        # The terms that are held have followed the noise too.
        df = float(leverage.mean()) * self.n_observations_
        self.effective_df_ = max(df, self.effective_df_) if shape.held else df
        leverage += (self.effective_df_ - df) / self.n_observations_
        terms = shape.completed([_decoded(term, loss) for term in terms], options.directions)
        self._take_terms(intercept, terms, loss.link, data, sample_weight, leverage)

    def _sample(self, data: FitData, held: Sequence[Term]) -> tuple[Sample, np.ndarray, np.ndarray]:
        """The rows of a fit; and their offsets in its units, as deviations and their mean."""
        train, make_loss = data.train, self._loss(data)
        offset, has_log_link = train.offset, get_tags(self).target_tags.positive_only
        if has_log_link and offset is not None and np.ptp(np.append(offset, 0)) > _MAX_LOG_RANGE:
            raise ValueError(
                f"`offset` runs from {offset.min():g} to {offset.max():g}, and may span at "
                f"most {_MAX_LOG_RANGE}, zero included. It is a logarithm with this criterion: "
                "pass `np.log(exposure)`, and not the exposure."
            )
        if held:
            added = outputs_of(held, dict(enumerate(train.values.T))).T
            offset = added if offset is None else offset + added
        if offset is not None and not train.n_classes and not has_log_link:
            # What is left of the target then sets the scale, however large the offset is.
            train, offset = replace(train, target=train.target - offset), None
        whole, _ = prepare(train, make_loss, _no_inputs)
        if offset is None:
            return whole, np.zeros_like(whole.target), np.zeros(len(whole.target))
        scaled = offset[whole.rows, -len(whole.target) :] / whole.loss.scale
        mean = whole.weight @ scaled / whole.total_weight
        return whole, (scaled - mean).T.astype(whole.target.dtype, order="C"), mean

    def _take_terms(
        self,
        intercept: np.ndarray,
        terms: Sequence[Term],
        link: Link,
        data: FitData,
        sample_weight: Any,
        leverage: np.ndarray | None = None,
    ) -> None:
        """Become the model of some terms, and set all that follows from those and the rows."""
        train = data.train
        self.terms_ = tuple(terms)
        self.tree_ = tree_of(intercept, self.terms_, self.columns_, link, train.weight.sum())
        self.has_offset_ = train.offset is not None
        self._record_mean_prediction(train)
        if leverage is None:
            leverage = np.full(len(train), self.effective_df_ / self.n_observations_)
        self._describe_noise(data, sample_weight, leverage)

    def _read_offset(self, X: Any, offset: Any) -> np.ndarray | None:
        """What a caller adds to the outputs of `X`, as (n_rows, n_outputs)."""
        n_outputs = len(self.intercept_)
        if offset is not None:
            return read_offset(offset, as_table(X), n_outputs)
        if self.has_offset_:
            warnings.warn(
                "This model was fitted with an `offset`, but is given none, which counts as zero. "
                "Pass it, or `offset=0`. A search passes it on to `score`, but not to a `scoring`.",
                stacklevel=4,
            )
        return None

    def _offset_outputs(self, X: Any, offset: Any) -> np.ndarray:
        outputs, added = self._outputs(X), self._read_offset(X, offset)
        return outputs if added is None else outputs + added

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

    def _describe_noise(self, data: FitData, sample_weight: Any, leverage: np.ndarray) -> None:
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
        special_codes: Any = None,
        categorical_features: Any = "from_dtype",
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.power = power
        self.quantile = quantile
        self.max_pairs = max_pairs
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.special_codes = special_codes
        self.categorical_features = categorical_features
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        with all_or_nothing(self), one_blas_thread():
            data = self._read_fit_data(X, y, sample_weight, X_val, y_val, groups, offset)
            if data.validation is not None:
                held_out, table = data.validation, as_table(X_val)
                for name, given, of_val in (
                    ("sample_weight", sample_weight, sample_weight_val),
                    ("offset", offset, offset_val),
                ):
                    if given is not None and of_val is None:
                        raise ValueError(f"With `{name}` and `X_val`, pass `{name}_val` too.")
                if offset_val is not None:
                    added = read_offset(offset_val, table, self.n_outputs_, "offset_val")
                    held_out = replace(held_out, offset=added)
                weight = read_weights(sample_weight_val, len(held_out), "sample_weight_val")
                data = replace(data, validation=replace(held_out, weight=weight))
            self._fit(data, sample_weight, Shape())
            if data.validation is not None:
                self._calibrate(data.validation)
        return self

    fit.__doc__ = f"""Fit the curves, and the maps that the rows call for.

        Parameters
        ----------
        {_FIT_PARAMETERS}
        X_val, y_val, sample_weight_val, offset_val : optional
            Other rows, such as those of a later period. The intervals are widened until they cover
            these. The predictions do not change.
        """

    def predict(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """Predict the target, as (n_rows,) or, for several outputs, (n_rows, n_outputs).

        With `return_std`, also return the root mean square distance of a new target from each
        prediction. `offset` is as in `fit`.
        """
        if return_std:
            return self._with_stds(X, self._read_offset(X, offset))
        return self._shaped(self._fitted_tree().link.inverse(self._offset_outputs(X, offset)))

    def predict_quantiles(
        self,
        X: Any,
        quantiles: Any = (0.05, 0.5, 0.95),
        *,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """Predict quantiles of a new target, as a fuzzy tree does. `offset` is as in `fit`."""
        return self._quantiles(X, quantiles, sample_weight, self._read_offset(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The R^2 of the predictions."""
        return r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def _loss(self, data: FitData) -> LossFactory:
        return regression_loss(self.criterion, self.power, self.quantile, data)

    def _describe_noise(self, data: FitData, sample_weight: Any, leverage: np.ndarray) -> None:
        self._fit_intervals(data, sample_weight=sample_weight, leverage=leverage)


class FuzzyAdditiveClassifier(AdditiveModel, TreeClassifier):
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
        special_codes: Any = None,
        categorical_features: Any = "from_dtype",
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_pairs = max_pairs
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.special_codes = special_codes
        self.categorical_features = categorical_features
        self.verbose = verbose
        self.class_weight = class_weight

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        with all_or_nothing(self), one_blas_thread():
            data = self._read_fit_data(X, y, sample_weight, groups=groups, offset=offset)
            self._fit(data, sample_weight, Shape())
        return self

    fit.__doc__ = f"""Fit the curves, and the maps that the rows call for.

        Parameters
        ----------
        {_FIT_PARAMETERS}
        """

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The most probable class of each row. `offset` is as in `fit`."""
        best = self.predict_proba(X, offset=offset).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Probabilities as (n_rows, n_classes), in the order of `classes_`."""
        return self._fitted_tree().link.probabilities(self._offset_outputs(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._fitted_tree().link.log_probabilities(self._offset_outputs(X, offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The logit of each class or, for two classes, that of the second, as (n_rows,)."""
        logits = self._fitted_tree().link.logits(self._offset_outputs(X, offset))
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions."""
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def _loss(self, data: FitData) -> LossFactory:
        return classification_loss(self.criterion, data.train.n_classes)
