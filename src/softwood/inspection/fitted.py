"""Finding the tree that makes a model's predictions, inside any Pipeline or search."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from softwood.core.columns import Columns
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import Tree
from softwood.propagation.dense import soft_outputs


@dataclass(frozen=True, eq=False)
class FittedTree:
    """An estimator made of our trees, and the transformers that feed it.

    Attributes
    ----------
    estimator : estimator with `tree_` and `columns_`
    transformers : tuple
        The earlier steps of the Pipelines around it, in order.
    """

    estimator: Any
    transformers: tuple[Any, ...] = ()

    @property
    def tree(self) -> Tree:
        return self.estimator.tree_

    @cached_property
    def columns(self) -> Columns:
        """The tree's columns, under the names that the transformers give them."""
        columns = self.estimator.columns_
        if hasattr(self.estimator, "feature_names_in_") or not self.transformers:
            return columns
        names: Any = None
        try:
            for transformer in self.transformers:
                names = transformer.get_feature_names_out(names)
        except AttributeError:  # a step that does not name its columns
            return columns
        renamed = zip(columns, names, strict=True)
        return Columns(tuple(replace(column, name=str(name)) for column, name in renamed))

    @cached_property
    def classes(self) -> list[Any]:
        """The class labels; none for a regressor."""
        return np.asarray(getattr(self.estimator, "classes_", [])).tolist()

    @cached_property
    def grown_roots(self) -> list[int]:
        """The roots of the trees worth showing: those with a test, or else the first."""
        return np.intersect1d(self.tree.roots, self.tree.tests).tolist() or [0]

    @property
    def is_sum(self) -> bool:
        return len(self.grown_roots) > 1

    @cached_property
    def row_share(self) -> np.ndarray:
        """The share of its tree's training weight that reached each node."""
        return self.tree.weight / self.tree.weight[self.tree.root_of]

    @cached_property
    def baseline(self) -> np.ndarray:
        """The output before the link when no column is known."""
        # Every test sends a new label down both branches by their training shares.
        return soft_outputs(self.tree, np.full((1, len(self.columns)), NEW_LABEL))[0]

    @cached_property
    def effects(self) -> np.ndarray:
        """What each node adds to `baseline`, as (n_nodes, n_outputs)."""
        return self.tree.value - self.tree.value[self.tree.root_of]

    @cached_property
    def predictions(self) -> np.ndarray:
        """Each node's values or class probabilities, with any other trees at their means."""
        value = self.tree.value
        outputs = value + (value[self.tree.roots].sum(axis=0) - value[self.tree.root_of])
        return self.tree.link.probabilities(outputs) if self.classes else outputs

    @property
    def shown_outputs(self) -> slice:
        """The outputs that tell something: of two probabilities, the second says it all."""
        return slice(-1, None) if len(self.classes) == 2 else slice(None)

    @property
    def output_names(self) -> list[Any]:
        """The class or the index of each of `shown_outputs`."""
        return (self.classes or list(range(self.tree.value.shape[1])))[self.shown_outputs]

    @property
    def output_unit(self) -> str:
        """What the output before the link measures."""
        identity = "probability" if self.classes else "prediction"
        return {"identity": identity, "logistic": "log-odds", "softmax": "logit"}[
            self.tree.link.name
        ]

    def encode(self, X: Any) -> np.ndarray:
        """Rows in the form that the whole model takes, encoded as the tree reads them."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return self.estimator._encode(X)


def unwrap(model: Any) -> tuple[Any, tuple[Any, ...]]:
    """The estimator inside any Pipelines, searches and FrozenEstimators, and its transformers."""
    transformers = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *earlier, model = (step for _, step in model.steps)
            transformers += [step for step in earlier if step not in (None, "passthrough")]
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
        "crisp or fuzzy tree, a fuzzy forest, a DualBaggingWrapper around a crisp tree, or a "
        "Pipeline or refitted search that ends in one."
    )


def refuse_transformers(transformers: tuple[Any, ...], function: str, advice: str) -> None:
    if transformers:
        raise ValueError(
            f"`{function}` cannot express the Pipeline's {type(transformers[0]).__name__} step, "
            f"and the last step alone would predict something else. {advice}"
        )
