"""Dual bagging: a model averaged over noisy copies of the row to predict."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from softwood.core.columns import Column, Columns
from softwood.core.links import IDENTITY
from softwood.core.tree import Noise, Tree
from softwood.data.dataset import (
    Dataset,
    FitData,
    class_indices,
    read_class_target,
    read_numeric_target,
)
from softwood.data.encoding import encode
from softwood.data.frames import warn_if_misaligned
from softwood.data.tables import as_table, categorical_mask, column_names, read_columns, take_rows
from softwood.dual import inner, trees
from softwood.dual.draws import average_over_draws, unit_draws, with_takeable_text
from softwood.dual.tuning import HeldOut, Outputs, choose_noise, column_scales, held_out_folds
from softwood.estimators.base import TreeModel, all_or_nothing, check_columns
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.propagation import prediction
from softwood.utils.parameters import check_choice, check_count, check_flag, check_splitter, seed_of

MAX_DRAWS = 100_000
MAX_NOISE = 1000
_CRISP_TREES = (CrispTreeRegressor, CrispTreeClassifier)


def _has_probabilities(wrapper: "DualBaggingWrapper") -> bool:
    return hasattr(wrapper._inner, "predict_proba")


def _has_scores(wrapper: "DualBaggingWrapper") -> bool:
    return inner.has_scores(wrapper._inner)


class DualBaggingWrapper(MetaEstimatorMixin, TreeModel):
    """Average a regressor or a classifier over noisy copies of the row to predict.

    This smooths a model of high variance much as bagging does, but with a single fit. Around a
    crisp tree, or one of scikit-learn's trees or forests, the average needs no sampling: it is one
    soft tree. Categories, two-valued columns and missing values are left as they are.

    Parameters
    ----------
    estimator : regressor or classifier
        The wrapper takes on its kind. A fitted one in a ``FrozenEstimator`` is kept as it is.
    noise : "auto", float or array of shape (n_columns,), default="auto"
        The standard deviation of the noise, in robust standard deviations of each column. "auto"
        takes the level, possibly zero, with the least held-out squared error, Brier score or, for
        a classifier without probabilities, error rate.
    per_column : bool, default=False
        Whether "auto" goes on to learn a level for each column, at four more evaluations each.
    distribution : {"gaussian", "uniform"}, default="gaussian"
    n_draws : int, default=64
        The number of noisy copies of a row, if the estimator is not a tree or a forest.
    cv : int, splitter, iterable of (train, test) indices or "prefit", default=5
        The folds for "auto", unless `fit` gets `X_val` and `y_val`. "prefit" declares that a frozen
        estimator has not seen the rows passed to `fit`, so that the level is tuned on them.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Names, indices or a mask of further columns to leave unperturbed.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the draws. With None, every fit is the same.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    noise_ : float or ndarray of shape (n_columns,)
        The level in use.
    scales_ : ndarray of shape (n_columns,)
        The standard deviation of each column's noise at level one; zero if it is not perturbed.
    noise_path_ : Bunch
        With "auto", each shared level of `noise` that was tried, and its held-out `error`.
    tree_, columns_ : softwood.core.tree.Tree, softwood.core.columns.Columns
        Only around a tree or a forest: the soft tree that predicts, and what feeds it.
    offsets_ : ndarray of shape (n_draws, n_columns)
        Only around any other estimator: what is added to each row.
    classes_ : ndarray
    n_observations_ : float
        The independent observations that the training rows were taken for.
    n_features_in_ : int
    feature_names_in_ : ndarray

    Examples
    --------
    >>> tree = CrispTreeRegressor(pruning=None)
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 10, 10]
    >>> DualBaggingWrapper(tree, noise=0.5).fit(X, y).predict([[0], [1.5], [2]]).round(1)
    array([0. , 5. , 8.6])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        noise: Any = "auto",
        per_column: bool = False,
        distribution: Noise = "gaussian",
        n_draws: int = 64,
        cv: Any = 5,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.noise = noise
        self.per_column = per_column
        self.distribution = distribution
        self.n_draws = n_draws
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.requires_fit, tags.array_api_support, tags.transformer_tags = True, False, None
        tags.input_tags.string = tags.input_tags.dict = False
        if tags.classifier_tags is not None:
            tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "tree_" in vars(self) or "offsets_" in vars(self)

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
        """Fit the estimator, measure the columns' scales, and choose the noise level.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
        y : array of shape (n_rows,) or, in regression, (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
        X_val, y_val : optional
            Rows on which to choose the level, in place of cross-validation.
        groups : array of shape (n_rows,), optional
            Rows of one group stay in one fold.
        """
        self._check_parameters(X_val, y_val)
        with all_or_nothing(self):
            table = with_takeable_text(as_table(X))
            validate_data(self, table, skip_check_array=True)
            self._name_target(y)
            weight, groups = self._read_row_details(table, y, sample_weight, groups)
            y = self._read_target(y, table.shape[0])
            noise = self._given_noise()
            self.estimator_ = inner.fit_clone(self.estimator, table, y, weight, groups)
            if is_classifier(self):
                self.classes_ = self.estimator_.classes_
            check_columns(inner.unfrozen(self.estimator_), table)
            kept = weight > 0
            values, is_measure = self._read_values(table)
            self.scales_ = column_scales(values[kept], weight[kept], is_measure)
            draws = None if _is_tree(self.estimator_, table) else self._unit_draws()
            train = self._dataset(values[kept], y[kept], weight[kept])
            train = train.counted(None if groups is None else groups[kept])
            self.n_observations_ = train.distinct.n_observations
            if noise is None:
                data = FitData(train, None, groups, kept, table)
                held_out = list(self._held_out(data, y, draws, X_val, y_val))
                noise, self.noise_path_ = choose_noise(held_out, self.scales_, self.per_column)
            self.noise_ = noise
            if draws is None:
                tree, self.columns_ = _tree_of(self.estimator_, table)
                self.tree_ = trees.soften(tree, noise * self.scales_, self.distribution)
            else:
                self.offsets_ = draws * (noise * self.scales_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The mean prediction, or the class with the greatest mean probability, score or vote."""
        outputs = self._averages(X)
        if hasattr(self, "classes_"):
            return self.classes_[outputs.argmax(axis=1)]
        return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean probabilities, as (n_rows, n_classes)."""
        return IDENTITY.probabilities(self._averages(X))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return IDENTITY.log_probabilities(self._averages(X))

    @available_if(_has_scores)
    def decision_function(self, X: Any) -> np.ndarray:
        """The mean scores or, to agree with `predict_proba` if there is one, its logits."""
        scores = self._averages(X)
        if _has_probabilities(self):
            scores = np.log(np.maximum(scores, np.finfo(float).tiny))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R^2 of a regressor."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    @property
    def _inner(self) -> Any:
        return getattr(self, "estimator_", self.estimator)

    def _fitted_tree(self) -> Tree:
        if "offsets_" in vars(self):
            raise AttributeError(f"A dual-bagged {type(self._inner).__name__} is not a tree.")
        return super()._fitted_tree()

    def _averages(self, X: Any) -> np.ndarray:
        if "offsets_" not in vars(self):
            return self._outputs(X)
        method = inner.averaged_method(self.estimator_)
        return average_over_draws(method, with_takeable_text(self._checked_table(X)), self.offsets_)

    def _check_parameters(self, X_val: Any, y_val: Any) -> None:
        kind_is_known = hasattr(self.estimator, "__sklearn_tags__")
        if not (kind_is_known and (is_classifier(self.estimator) or is_regressor(self.estimator))):
            raise ValueError(
                f"`estimator` must be a regressor or a classifier; got {self.estimator!r}."
            )
        check_flag("per_column", self.per_column)
        check_choice("distribution", self.distribution, ("gaussian", "uniform"))
        check_count("n_draws", self.n_draws, 2, MAX_DRAWS)
        if (X_val is None) != (y_val is None):
            raise ValueError("`X_val` and `y_val` must be passed together.")
        is_frozen = inner.is_frozen(self.estimator)
        if _is_word(self.cv, "prefit"):
            if not is_frozen:
                raise ValueError("`cv='prefit'` needs a fitted estimator in a FrozenEstimator.")
            return
        check_splitter(self.cv)
        if is_frozen and _is_word(self.noise, "auto") and X_val is None:
            raise ValueError(
                "A frozen estimator may have been fitted on the rows of X, where no noise always "
                "looks best. Pass new rows as `X_val` and `y_val`, or set `cv='prefit'` if it has "
                "not seen X, or give `noise` a number."
            )

    def _given_noise(self) -> float | np.ndarray | None:
        if _is_word(self.noise, "auto"):
            return None
        noise = np.array(self.noise)
        if noise.dtype.kind not in "fiu" or not ((noise >= 0) & (noise <= MAX_NOISE)).all():
            raise ValueError(
                f"`noise` must be 'auto', a number from 0 to {MAX_NOISE:,}, or one such number "
                f"per column; got {self.noise!r}."
            )
        if noise.ndim and noise.shape != (self.n_features_in_,):
            raise ValueError(
                f"`noise` has shape {noise.shape}, but X has {self.n_features_in_} columns."
            )
        return noise.astype(np.float64) if noise.ndim else float(noise)

    def _read_target(self, y: Any, n_rows: int, name: str = "y") -> np.ndarray:
        return (read_class_target if is_classifier(self) else read_numeric_target)(y, n_rows, name)

    def _read_values(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        """The table as numbers, and which of its columns hold measurements."""
        names = column_names(table)
        is_measure = ~categorical_mask(self.categorical_features, names)
        is_measure &= ~inner.columns_read_as_categories(self.estimator_, names)
        values = np.empty(table.shape, order="F")
        for index, raw in enumerate(read_columns(table)):
            if raw.labels:
                # Codes follow the order of the rows, and the folds must not.
                ranks = np.argsort(np.argsort([str(label) for label in raw.labels]))
                values[:, index] = np.append(ranks, -1)[raw.values]
                is_measure[index] = False
            else:
                values[:, index] = raw.values
        return values, is_measure

    def _dataset(self, values: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Dataset:
        """The rows as the folds read them."""
        columns = Columns(tuple(Column(str(index)) for index in range(values.shape[1])))
        if not is_classifier(self):
            return Dataset(values, y.reshape(len(y), -1), weight, columns)
        target, n_classes = class_indices(y, self.classes_), len(self.classes_)
        class_weight = inner.class_weights(self.estimator_, np.bincount(target, weight, n_classes))
        return Dataset(values, target, weight, columns, n_classes, class_weight)

    def _unit_draws(self) -> np.ndarray:
        """(n_draws, n_columns) draws; zero in the columns that are not perturbed."""
        draws, perturbed = np.zeros((self.n_draws, self.n_features_in_)), self.scales_ > 0
        if perturbed.any():
            shape = (self.n_draws, int(perturbed.sum()))
            draws[:, perturbed] = unit_draws(*shape, self.distribution, seed_of(self.random_state))
        return draws

    def _held_out(
        self, data: FitData, y: np.ndarray, draws: np.ndarray | None, X_val: Any, y_val: Any
    ) -> Iterator[HeldOut]:
        """Fitted models, each with rows that it has not seen. `y` has all the user's rows."""

        def held_out(fitted: Any, table: Any, target: np.ndarray, weight: np.ndarray) -> HeldOut:
            if data.train.class_weight is not None:
                weight = weight * ((target[:, None] == self.classes_) @ data.train.class_weight)
            return HeldOut.of(fitted, self._noisy_outputs(fitted, table, draws), target, weight)

        if X_val is not None:
            table = with_takeable_text(self._checked_table(X_val))
            warn_if_misaligned(table, y_val, "y_val")
            target = self._read_target(y_val, table.shape[0], "y_val")
            self._check_kind(table, target, "y_val")
            yield held_out(self.estimator_, table, target, np.ones(len(target)))
        elif _is_word(self.cv, "prefit"):
            self._check_kind(data.table, y, "y")
            table = take_rows(data.table, np.flatnonzero(data.kept))
            yield held_out(self.estimator_, table, y[data.kept], data.train.weight)
        else:
            for seen, unseen in held_out_folds(data, self.cv, self.random_state):
                fitted = inner.fit_rows(self.estimator, data.table, y, data.groups, seen)
                table = take_rows(data.table, unseen.rows)
                yield held_out(fitted, table, y[unseen.rows], unseen.weight)

    def _check_kind(self, table: Any, target: np.ndarray, name: str) -> None:
        """Check that a target has the fitted estimator's classes or number of outputs."""
        if is_classifier(self):
            class_indices(target, self.classes_, name)
            return
        n_outputs = np.size(self.estimator_.predict(take_rows(table, np.arange(1))))
        if target[0].size != n_outputs:
            raise ValueError(
                f"{name} has {target[0].size} outputs, but the estimator has {n_outputs}."
            )

    def _noisy_outputs(self, fitted: Any, table: Any, draws: np.ndarray | None) -> Outputs:
        """A model's averages on a table: over `draws` or, without them, through its soft tree."""
        if draws is not None:
            method = inner.averaged_method(fitted)
            return lambda deviations: average_over_draws(method, table, draws * deviations)
        tree, columns = _tree_of(fitted, table)
        values = encode(columns, table)
        return lambda deviations: prediction.outputs(
            trees.soften(tree, deviations, self.distribution), values
        )


def _is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_tree(fitted: Any, table: Any) -> bool:
    model = inner.unfrozen(fitted)
    return isinstance(model, _CRISP_TREES) or trees.converts_faithfully(model, table)


def _tree_of(fitted: Any, table: Any) -> tuple[Tree, Columns]:
    model = inner.unfrozen(fitted)
    if isinstance(model, _CRISP_TREES):
        return trees.with_mean_values(model.tree_), model.columns_
    return trees.convert(model), trees.numeric_columns(table)
