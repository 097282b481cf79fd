"""What every estimator made of our trees shares: reading its input, and using its `tree_`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import column_or_1d, validate_data

from softwood.core.columns import Columns
from softwood.core.links import IDENTITY
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import Tree
from softwood.data.dataset import (
    Dataset,
    FitData,
    class_indices,
    find_classes,
    read_class_target,
    read_groups,
    read_numeric_target,
    read_offset,
    read_weights,
)
from softwood.data.encoding import encode, encode_for_tree
from softwood.data.frames import warn_if_misaligned
from softwood.data.learning import learn_columns, pool_unique_labels
from softwood.data.outliers import refuse_total_row
from softwood.data.tables import as_table, column_keys, column_names, is_frame
from softwood.plotting.notebook import NotebookMixin
from softwood.propagation import prediction

_MAX_AVERAGED_ROWS = 50_000


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Fit from a clean slate, and restore the earlier state after an error or an interrupt."""
    before = vars(estimator).copy()
    try:
        for name in before:
            if name.endswith("_") and not name.startswith("_"):
                delattr(estimator, name)
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def check_columns(estimator: BaseEstimator, table: Any) -> None:
    """Raise unless a table has the columns that the estimator was fitted on."""
    known = getattr(estimator, "feature_names_in_", None)
    if not is_frame(table):
        if known is None and table.shape[1] == estimator.n_features_in_:
            return
    elif known is not None:
        names = column_keys(table)
        if names == known.tolist():
            return
        _refuse_reordering(names, known.tolist())
    elif isinstance(vars(estimator).get("columns_"), Columns):
        _check_numbered_columns(column_names(table), estimator.columns_.names)
    validate_data(estimator, table, reset=False, skip_check_array=True)


def _refuse_reordering(names: list[Any], known: list[str]) -> None:
    if len(names) == len(known) and set(names) == set(known):
        moved = [(name, was) for name, was in zip(names, known, strict=True) if name != was]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            + "".join(f"- {name} stands where {was} was\n" for name, was in moved[:10])
        )


def _check_numbered_columns(names: list[str], known: list[str]) -> None:
    """scikit-learn checks only names that are text. Columns numbered 0, 1, ... match any."""
    if names == known:
        return
    names, known = ([re.sub(r"^x(?=\d+$)", "", name) for name in side] for side in (names, known))
    if names == known:
        return
    _refuse_reordering(names, known)
    if list(map(str, range(len(known)))) not in (names, known):
        raise ValueError(f"X has the columns {names[:20]}, but in fit they were {known[:20]}.")


class TreeModel(NotebookMixin, BaseEstimator):
    """An estimator whose fitted state is one `Tree` and the `Columns` that feed it."""

    categorical_features: Any
    tree_: Tree
    columns_: Columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "tree_" in vars(self)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of what the splits gain; all zero without a split."""
        tree = self._fitted_tree()
        gains = np.bincount(tree.column[tree.splits], tree.gain[tree.splits], len(self.columns_))
        return gains / (gains.sum() or 1.0)

    def get_n_leaves(self) -> int:
        """The number of leaves, over all trees of a sum."""
        return len(self._fitted_tree().leaves)

    def get_depth(self) -> int:
        """The greatest number of splits on a path."""
        return int(self._fitted_tree().depth.max())

    def memberships(self, X: Any) -> np.ndarray | sparse.csr_array:
        """Each row's membership in each leaf, in the order of `leaf_values_`.

        Returns
        -------
        (n_rows, n_leaves) array, sparse beyond 256 leaves
            A row sums to one in each tree.
        """
        tree, blocks = self._encode_for_tree(X)
        parts = [prediction.leaf_memberships(tree, values) for values in blocks]
        if len(parts) == 1:
            return parts[0]
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    def _fitted_tree(self) -> Tree:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")
        return self.tree_

    def _checked_table(self, X: Any) -> Any:
        table = as_table(X)
        check_columns(self, table)
        return table

    def _encode(self, X: Any) -> np.ndarray:
        """All columns of `X`, of which only those that a split reads are checked."""
        return encode(self.columns_, self._checked_table(X), self._fitted_tree())

    def _encode_for_tree(self, X: Any) -> tuple[Tree, Iterator[np.ndarray]]:
        """The tree, and blocks of `X` with the columns that it reads, as it numbers them."""
        tree = self._fitted_tree()
        return encode_for_tree(self.columns_, self._checked_table(X), tree)

    def _outputs(self, X: Any) -> np.ndarray:
        tree, blocks = self._encode_for_tree(X)
        outputs = [self._encoded_outputs(tree, values) for values in blocks]
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def _encoded_outputs(self, tree: Tree, values: np.ndarray) -> np.ndarray:
        """`tree` is `tree_`, or what `_encode_for_tree` made of it."""
        return prediction.outputs(tree, values)

    def _training_outputs(self, train: Dataset, rows: np.ndarray) -> np.ndarray:
        outputs = self._encoded_outputs(self.tree_, train.values[rows])
        return outputs if train.offset is None else outputs + train.offset[rows]

    def _read_fit_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        offset: Any = None,
    ) -> FitData:
        """Check the arguments of `fit`, and set the attributes that describe them."""
        if (X_val is None) != (y_val is None):
            raise ValueError("`X_val` and `y_val` must be passed together.")
        table = as_table(X)
        validate_data(self, table, skip_check_array=True)
        self._name_target(y)
        weight, groups = self._read_row_details(table, y, sample_weight, groups)
        self.columns_, values = learn_columns(table, self.categorical_features)
        kept = weight > 0
        rows = slice(None) if kept.all() else kept
        train = self._training_set(values[rows], y, weight, rows)
        train = self._with_offset(train, offset, table, rows)
        train = pool_unique_labels(train.counted(None if groups is None else groups[rows]))
        refuse_total_row(train)
        self.columns_, self.n_observations_ = train.columns, train.distinct.n_observations
        validation = None
        if X_val is not None:
            warn_if_misaligned(X_val, y_val, "y_val")
            encoded = encode(self.columns_, self._checked_table(X_val))
            validation = self._validation_set(encoded, y_val, train)
        return FitData(train, validation, groups, kept, table)

    def _read_more_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any = None
    ) -> FitData:
        """Rows to fit the leaves to again, under the columns and the classes that `fit` found."""
        table, before = self._checked_table(X), self._outputs_seen()
        weight, groups = self._read_row_details(table, y, sample_weight, groups)
        kept = weight > 0
        train = self._training_set(encode(self.columns_, table)[kept], y, weight, kept)
        if self._outputs_seen() != before:
            raise ValueError(f"y has {self._outputs_seen()}, but in fit it had {before}.")
        train = self._with_offset(train, offset, table, kept)
        # For counting, a new label is one more code.
        coded = replace(train, values=np.where(train.values == NEW_LABEL, -1, train.values))
        train = replace(
            coded.counted(None if groups is None else groups[kept]), values=train.values
        )
        self.n_observations_ = train.distinct.n_observations
        return FitData(train, None, groups, kept, table)

    def _outputs_seen(self) -> str:
        if "classes_" in vars(self):
            return f"the classes {self.classes_.tolist()}"
        return f"{vars(self).get('n_outputs_', self.tree_.value.shape[1])} outputs"

    def _with_offset(
        self, rows: Dataset, offset: Any, table: Any, kept: np.ndarray | slice
    ) -> Dataset:
        if offset is None:
            return rows
        n_outputs = rows.n_outputs + (rows.n_classes > 2)
        return replace(rows, offset=read_offset(offset, table, n_outputs)[kept])

    def _read_row_details(
        self, table: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray | None]:
        weight = self._read_weights(sample_weight, y, table.shape[0])
        for name, given in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
            warn_if_misaligned(table, given, name)
        return weight, read_groups(groups, len(weight))

    def _name_target(self, y: Any) -> None:
        name = getattr(y, "name", None)
        if isinstance(name, str) and name:
            self.target_name_ = name

    def _record_mean_prediction(self, train: Dataset) -> None:
        """Under a link, the tree alone does not tell the mean of its predictions."""
        link, distinct = self.tree_.link, train.distinct
        if link == IDENTITY:
            return
        taken = slice(None, None, math.ceil(len(distinct.first) / _MAX_AVERAGED_ROWS))
        outputs = self._encoded_outputs(self.tree_, train.values[distinct.first[taken]])
        predicted = link.predictions(outputs, train.n_classes > 0)
        weight = distinct.weight[taken]
        self.mean_prediction_ = weight / weight.sum() @ predicted

    def _read_weights(self, sample_weight: Any, y: Any, n_rows: int) -> np.ndarray:
        return read_weights(sample_weight, n_rows)

    def _training_set(
        self, values: np.ndarray, y: Any, weight: np.ndarray, rows: np.ndarray | slice
    ) -> Dataset:
        """Join the kept rows' values to the same `rows` of the target and the weights."""
        raise NotImplementedError

    def _validation_set(self, values: np.ndarray, y: Any, train: Dataset) -> Dataset:
        raise NotImplementedError


class EditableTree(TreeModel):
    """A model whose splits a user may change, through `softwood.editing`."""

    _has_ramps = False

    def _with_moved_ramps(self, data: FitData, fixed: np.ndarray) -> Tree:
        return self.tree_

    def _refit_leaves(
        self, tree: Tree, data: FitData, fixed: np.ndarray, sample_weight: Any
    ) -> None:
        """Take on a tree, whose `fixed` splits a user has set, and fit all else but its splits."""
        raise NotImplementedError


class TreeRegressor(RegressorMixin, TreeModel):
    """Predicts one or several numeric outputs."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        has_log_link = getattr(self, "criterion", None) in ("poisson", "gamma", "tweedie")
        # scikit-learn's check of several outputs passes negative targets, whatever the tags say.
        tags.target_tags.multi_output = not has_log_link
        tags.target_tags.positive_only = has_log_link
        return tags

    @property
    def leaf_values_(self) -> np.ndarray:
        """Each leaf's value before the link: ``memberships(X) @ leaf_values_`` is the output."""
        tree = self._fitted_tree()
        return self._shaped(tree.value[tree.leaves])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target, as (n_rows,) or, for several outputs, (n_rows, n_outputs)."""
        return self._shaped(self._fitted_tree().link.inverse(self._outputs(X)))

    @staticmethod
    def _shaped(outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _training_set(
        self, values: np.ndarray, y: Any, weight: np.ndarray, rows: np.ndarray | slice
    ) -> Dataset:
        target = read_numeric_target(y, len(weight)).reshape(len(weight), -1)
        self.n_outputs_ = target.shape[1]
        if self.n_outputs_ == 1 and not get_tags(self).target_tags.multi_output:
            column_or_1d(np.asarray(y), warn=True)  # as scikit-learn's GLMs warn of a column
        return Dataset(values, target[rows], weight[rows], self.columns_)

    def _validation_set(self, values: np.ndarray, y: Any, train: Dataset) -> Dataset:
        target = read_numeric_target(y, len(values), "y_val").reshape(len(values), -1)
        if target.shape[1] != self.n_outputs_:
            raise ValueError(f"y_val has {target.shape[1]} outputs, but y has {self.n_outputs_}.")
        return Dataset(values, target, np.ones(len(values)), self.columns_)


class TreeClassifier(ClassifierMixin, TreeModel):
    """Predicts the probability of each of `classes_`."""

    class_weight: Any
    classes_: np.ndarray

    @property
    def leaf_values_(self) -> np.ndarray:
        """Each leaf's class probabilities; in a sum, with the other trees at their means."""
        tree = self._fitted_tree()
        others = tree.value[tree.roots].sum(axis=0) - tree.value[tree.root_of[tree.leaves]]
        return tree.link.probabilities(tree.value[tree.leaves] + others)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities as (n_rows, n_classes), in the order of `classes_`."""
        return self._fitted_tree().link.probabilities(self._outputs(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._fitted_tree().link.log_probabilities(self._outputs(X))

    def _training_set(
        self, values: np.ndarray, y: Any, weight: np.ndarray, rows: np.ndarray | slice
    ) -> Dataset:
        labels, weight = read_class_target(y, len(weight))[rows], weight[rows]
        self.classes_ = find_classes(labels)
        target = class_indices(labels, self.classes_)
        class_weight = self._class_weights(np.bincount(target, weight))
        return Dataset(values, target, weight, self.columns_, len(self.classes_), class_weight)

    def _validation_set(self, values: np.ndarray, y: Any, train: Dataset) -> Dataset:
        target = class_indices(read_class_target(y, len(values), "y_val"), self.classes_, "y_val")
        weight = np.ones(len(values))
        return Dataset(values, target, weight, self.columns_, train.n_classes, train.class_weight)

    def _class_weights(self, counts: np.ndarray) -> np.ndarray | None:
        given, classes = self.class_weight, self.classes_.tolist()
        if given is None:
            return None
        if isinstance(given, str) and given == "balanced":
            return counts.mean() / counts
        if not isinstance(given, dict):
            raise ValueError(f"`class_weight` must be 'balanced', a dict or None; got {given!r}.")
        # A fold may lack a class, so a stray key is wrong only if a class also lacks its weight.
        stray = given.keys() - classes
        if stray and not given.keys() >= set(classes):
            raise ValueError(f"`class_weight` names {stray.pop()!r}; the classes are {classes}.")
        weights = np.array([given.get(label, 1.0) for label in classes], dtype=np.float64)
        if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
            raise ValueError(
                f"`class_weight` must be finite, not negative and not all zero; got {given!r}."
            )
        return weights


class LogitClassifier(TreeClassifier):
    """A classifier that also gives its logits."""

    def decision_function(self, X: Any) -> np.ndarray:
        """The logit of each class or, for two classes, that of the second, as (n_rows,)."""
        logits = self._fitted_tree().link.logits(self._outputs(X))
        return logits[:, 0] if len(self.classes_) == 2 else logits
