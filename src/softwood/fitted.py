"""Finding the tree that makes a model's predictions, inside any Pipeline or search."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from softwood.core.columns import Columns
from softwood.core.links import IDENTITY, LOG, LOGISTIC, SOFTMAX
from softwood.core.splits import NEW_LABEL
from softwood.core.terms import Term
from softwood.core.tree import LEAF, Tree, subtree, subtree_sums
from softwood.propagation.dense import soft_outputs
from softwood.uncertainty.probabilities import leaf_intervals

_LINK_UNITS = {LOG: "log of prediction", LOGISTIC: "log-odds", SOFTMAX: "logit"}


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows that belong mostly to each leaf; at a split, those of all leaves below it.

    In each tree, a row counts for the one leaf in which its membership is greatest.

    Attributes
    ----------
    n_rows : (n_nodes,)
    predicted : (n_nodes, n_outputs or n_classes) float
        The model's mean prediction for those rows, or NaN if there are none or it is not known.
    observed : like `predicted`, or None without a target
        Their mean target, or their class shares.
    """

    n_rows: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray | None


@dataclass(frozen=True, eq=False)
class FittedTree:
    """An estimator made of our trees, and the transformers around it.

    Attributes
    ----------
    estimator : estimator with `tree_` and `columns_`
    transformers : tuple
        The earlier steps of any Pipelines, and any TransformedTargetRegressor, outermost first.
    only_output : int or None
        The one output to show, of several.
    """

    estimator: Any
    transformers: tuple[Any, ...] = ()
    only_output: int | None = None

    @property
    def tree(self) -> Tree:
        return self.estimator.tree_

    @property
    def input_transformers(self) -> list[Any]:
        return [step for step in self.transformers if not _transforms_target(step)]

    @property
    def target_transformers(self) -> list[Any]:
        return [step.transformer_ for step in self.transformers if _transforms_target(step)]

    @cached_property
    def columns(self) -> Columns:
        """The tree's columns, under the names that the transformers give them."""
        columns = self.estimator.columns_
        if hasattr(self.estimator, "feature_names_in_") or not self.input_transformers:
            return columns
        names: Any = None
        try:
            for transformer in self.input_transformers:
                names = transformer.get_feature_names_out(names)
        except AttributeError:  # a step that does not name its columns
            return columns
        renamed = zip(columns, names, strict=True)
        return Columns(tuple(replace(column, name=str(name)) for column, name in renamed))

    @cached_property
    def classes(self) -> list[Any]:
        """The class labels; none for a regressor."""
        return np.asarray(getattr(self.estimator, "classes_", [])).tolist()

    @property
    def target_name(self) -> str | None:
        return getattr(self.estimator, "target_name_", None)

    @cached_property
    def grown_roots(self) -> list[int]:
        """The roots of the trees worth showing: those with a split, or else the first."""
        return np.intersect1d(self.tree.roots, self.tree.splits).tolist() or [0]

    @property
    def terms(self) -> tuple[Term, ...] | None:
        """Those of an additive model."""
        return getattr(self.estimator, "terms_", None)

    @property
    def is_sum(self) -> bool:
        return len(self.grown_roots) > 1 or bool(self.terms)

    @cached_property
    def roots_by_columns(self) -> dict[tuple[int, ...], list[int]]:
        """The roots of the trees that read each ascending set of columns."""
        tree, n_columns = self.tree, len(self.columns)
        read: dict[int, list[int]] = {}
        for key in np.unique(
            tree.root_of[tree.splits] * n_columns + tree.column[tree.splits]
        ).tolist():
            read.setdefault(key // n_columns, []).append(key % n_columns)
        roots: dict[tuple[int, ...], list[int]] = {}
        for root, columns in read.items():
            roots.setdefault(tuple(columns), []).append(root)
        return roots

    @cached_property
    def one_column_roots(self) -> dict[int, list[int]]:
        """For each column, the roots of a sum's trees that read no other."""
        if not self.is_sum or self.tree.noise:
            return {}
        return {key[0]: roots for key, roots in self.roots_by_columns.items() if len(key) == 1}

    def part(self, roots: list[int]) -> Tree:
        """Some of the trees, with what they add to the baseline as their values."""
        tree = replace(self.tree, value=self.effects)
        return subtree(
            tree,
            self.tree.splits[np.isin(self.tree.root_of[self.tree.splits], roots)],
            np.array(roots),
        )

    @property
    def sums_probabilities(self) -> bool:
        """Whether trees of probabilities are added up, which can take them below zero."""
        has_negatives = self.tree.value.min() < 0
        return bool(self.classes and self.is_sum and self.tree.link == IDENTITY and has_negatives)

    @property
    def has_factors(self) -> bool:
        """Whether what is added to the output multiplies the prediction."""
        return self.tree.link == LOG

    @cached_property
    def n_leaves_below(self) -> np.ndarray:
        return subtree_sums(self.tree, (self.tree.column == LEAF).astype(np.intp))

    @cached_property
    def row_share(self) -> np.ndarray:
        """The share of its tree's training weight that reached each node."""
        return self.tree.weight / self.tree.weight[self.tree.root_of]

    @cached_property
    def baseline(self) -> np.ndarray:
        """The output before the link when no column is known."""
        if self.terms is not None:
            return self.tree.value[0]
        # Every split sends a new label down both branches by their training shares.
        return soft_outputs(self.tree, np.full((1, len(self.columns)), NEW_LABEL))[0]

    @cached_property
    def effects(self) -> np.ndarray:
        """What each node adds to `baseline`, as (n_nodes, n_outputs)."""
        if self.terms is not None:
            # A term that was set by hand keeps its values, though their mean is not zero.
            return self.tree.value * (np.arange(self.tree.n_nodes) > 0)[:, None]
        return self.tree.value - self.tree.value[self.tree.root_of]

    @cached_property
    def predictions(self) -> np.ndarray:
        """Each node's values or class probabilities, with any other trees at their means."""
        value = self.tree.value
        other_trees = value[self.tree.roots].sum(axis=0) - value[self.tree.root_of]
        return self.predict(value + other_trees)

    @cached_property
    def intervals(self) -> np.ndarray | None:
        """Those of each leaf's `predictions`, as (n_leaves, n_classes, 2), if the model has any."""
        return leaf_intervals(self.estimator) if hasattr(self.estimator, "misfit_std_") else None

    @cached_property
    def training_rows(self) -> Observed | None:
        """What a fuzzy tree remembers of them."""
        if not hasattr(self.estimator, "leaf_rows_"):
            return None
        tree, means = self.tree, self.estimator.leaf_predictions_
        counts, predicted = np.zeros(tree.n_nodes), np.full((tree.n_nodes, means.shape[1]), np.nan)
        counts[tree.leaves], predicted[tree.leaves] = self.estimator.leaf_rows_, means
        counts = subtree_sums(tree, counts)
        return Observed(counts, predicted, None)

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        """The values or class probabilities for (n_rows, n_outputs) outputs before the link."""
        return self.tree.link.predictions(outputs, bool(self.classes))

    @property
    def shown_outputs(self) -> slice:
        """The outputs that tell something: of two probabilities, the second says it all."""
        if self.only_output is not None:
            return slice(self.only_output, self.only_output + 1)
        return slice(-1, None) if len(self.classes) == 2 else slice(None)

    @property
    def output_names(self) -> list[Any]:
        """The class or the index of each of `shown_outputs`."""
        return (self.classes or list(range(self.tree.value.shape[1])))[self.shown_outputs]

    @property
    def prediction_unit(self) -> str:
        """What `predict` measures."""
        if self.classes:
            return "probability"
        return "transformed prediction" if self.target_transformers else "prediction"

    @property
    def output_unit(self) -> str:
        """What the output before the link measures."""
        return _LINK_UNITS.get(self.tree.link, self.prediction_unit)

    def output_index(self, output: Any) -> int:
        """The place among `shown_outputs` of the output that a user names."""
        if output not in self.output_names:
            raise ValueError(f"`output` must be one of {self.output_names}; got {output!r}.")
        return self.output_names.index(output)

    def showing(self, output: Any) -> Self:
        index = self.output_index(output)
        return replace(self, only_output=index) if len(self.output_names) > 1 else self

    def offset(self, X: Any, offset: Any) -> np.ndarray | None:
        """What a user adds to the outputs of `X`, as (n_rows, n_outputs), or None."""
        if self.terms is not None:
            return self.estimator._read_offset(X, offset)
        if offset is not None:
            raise ValueError("Only an additive model takes an `offset`.")
        return None

    def outputs(self, values: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
        """Those of encoded rows, before the link, by the estimator's own fastest way."""
        outputs = self.estimator._encoded_outputs(self.tree, values)
        return outputs if offset is None else outputs + offset

    def encode(self, X: Any) -> np.ndarray:
        """Rows in the form that the whole model takes, encoded as the tree reads them."""
        return self.estimator._encode(self.transform_inputs(X))

    def transform_inputs(self, X: Any) -> Any:
        """Rows of the whole model, as they reach the estimator."""
        for transformer in self.input_transformers:
            X = transformer.transform(X)
        return X

    def transform_target(self, y: Any) -> Any:
        for transformer in self.target_transformers if y is not None else ():
            y = np.reshape(transformer.transform(np.reshape(y, (len(y), -1))), np.shape(y))
        return y


def unwrap(model: Any) -> tuple[Any, tuple[Any, ...]]:
    """The estimator inside scikit-learn's wrappers, and the steps that change its X or its y."""
    transformers = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *earlier, model = (step for _, step in model.steps)
            transformers += [step for step in earlier if step not in (None, "passthrough")]
        elif _transforms_target(model) and hasattr(model, "regressor_"):
            transformers.append(model)
            model = model.regressor_
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            return model, tuple(transformers)


def find_tree(model: Any) -> FittedTree:
    estimator, transformers = unwrap(model)
    if isinstance(getattr(estimator, "tree_", None), Tree):
        return FittedTree(estimator, transformers)
    if isinstance(estimator, BaseEstimator):
        check_is_fitted(estimator)
    raise TypeError(
        f"This {type(estimator).__name__} does not predict from a softwood tree. Pass a fitted "
        "tree, additive model or forest, a DualBaggingWrapper around a crisp tree, or a "
        "Pipeline, TransformedTargetRegressor or refitted search that ends in one."
    )


def find_additive(model: Any, function: str) -> FittedTree:
    fitted = find_tree(model)
    if fitted.terms is None:
        raise TypeError(
            f"`{function}` takes an additive model; got {type(fitted.estimator).__name__}."
        )
    return fitted


def refuse_transformers(transformers: tuple[Any, ...], function: str, advice: str) -> None:
    if any(map(_transforms_target, transformers)):
        raise ValueError(
            f"`{function}` cannot express a TransformedTargetRegressor. Pass its `regressor_`, "
            "and transform that model's predictions back yourself."
        )
    if transformers:
        raise ValueError(
            f"`{function}` cannot express the Pipeline's {type(transformers[0]).__name__} step, "
            f"and the last step alone would predict something else. {advice}"
        )


def _transforms_target(step: Any) -> bool:
    return isinstance(step, TransformedTargetRegressor)
