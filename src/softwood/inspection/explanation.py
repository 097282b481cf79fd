"""Predictions as a baseline plus one contribution per column."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from softwood.core.links import IDENTITY
from softwood.inspection import formatting as fmt
from softwood.inspection.fitted import FittedTree, find_tree
from softwood.inspection.rules import Record, leaf_record
from softwood.inspection.shapley import shapley_values
from softwood.inspection.wording import Wording
from softwood.plotting.waterfall import draw_waterfall
from softwood.propagation import prediction
from softwood.utils.parameters import check_count


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `explain`: ``baseline + contributions.sum(axis=1)`` is `output`.

    With several outputs, or more than two classes, `baseline`, `contributions` and `output` gain
    a last axis that follows `output_names`.

    Attributes
    ----------
    baseline : float
        The output when no column is known: the mean of the leaves over the training rows.
    contributions : (n_rows, n_columns) array
        The Shapley value of each column.
    output : (n_rows,) array
        The model's output, in `unit`. With two classes, it speaks of the second.
    unit : {"prediction", "probability", "log-odds", "logit"}
    feature_names : list of str
    output_names : list
        The classes, or the indices of the outputs.
    """

    baseline: float | np.ndarray
    contributions: np.ndarray
    output: np.ndarray
    unit: str
    feature_names: list[str]
    output_names: list[Any]
    _fitted: FittedTree = field(repr=False)
    _values: np.ndarray = field(repr=False)

    def leaves(self, row: int = 0) -> list[Record]:
        """The leaves that carried a row, heaviest first.

        Returns
        -------
        list of dict
            The records of `rules_table`, each with the row's ``membership`` in the leaf.
        """
        tree, wording = self._fitted.tree, Wording(self._fitted)
        carried = sparse.csr_array(prediction.leaf_memberships(tree, self._row(row)[None]))
        records = [
            {"membership": membership}
            | leaf_record(self._fitted, node, wording.rule(wording.paths.to(node)))
            for node, membership in zip(
                tree.leaves[carried.indices].tolist(), carried.data.tolist(), strict=True
            )
        ]
        return sorted(records, key=lambda record: -record["membership"])

    def plot(
        self, row: int = 0, *, output: Any = None, max_columns: int = 10, ax: Any = None
    ) -> Any:
        """Draw one row's waterfall, from the baseline to its output.

        Parameters
        ----------
        row : int, default=0
            A position in the `X` that was explained.
        output : one of `output_names`, optional
            By default the row's most probable class, or the first output.
        max_columns : int, default=10
            The most bars; the smallest contributions share the last.
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes
        """
        check_count("max_columns", max_columns, 1)
        values = self._row(row)
        index = self._output_index(row, output)
        labels = [
            f"{fmt.name(column.name)} = {fmt.cell(column, x)}"
            for column, x in zip(self._fitted.columns, values.tolist(), strict=True)
        ]
        named = self._fitted.classes or len(self.output_names) > 1
        unit = f"{self.unit} of {fmt.label(self.output_names[index])}" if named else self.unit
        return draw_waterfall(
            baseline=np.atleast_1d(self.baseline)[index],
            contributions=self.contributions[row].reshape(len(labels), -1)[:, index],
            labels=labels,
            unit=unit,
            remark=self._probability_remark(row, index),
            max_bars=max_columns,
            ax=ax,
        )

    def _row(self, row: int) -> np.ndarray:
        n_rows = len(self._values)
        if not isinstance(row, Integral) or not -n_rows <= row < n_rows:
            raise ValueError(f"`row` must be a position among {n_rows} rows; got {row!r}.")
        return self._values[row]

    def _output_index(self, row: int, output: Any) -> int:
        if output is None:
            return int(np.argmax(self.output[row])) if self._fitted.classes else 0
        if output not in self.output_names:
            raise ValueError(f"`output` must be one of {self.output_names}; got {output!r}.")
        return self.output_names.index(output)

    def _probability_remark(self, row: int, index: int) -> str:
        link = self._fitted.tree.link
        if link == IDENTITY:
            return ""
        chances = link.probabilities(np.reshape(self.output[row], (1, -1)))[0]
        return f" ({fmt.percent(chances[self._fitted.shown_outputs][index])})"


def explain(model: Any, X: Any) -> Explanation:
    """Split each row's output into a baseline and the Shapley value of each column.

    An unknown column sends a row down both branches of its tests by their training shares. The
    values are exact, and need no background data. The output is a regressor's prediction, a crisp
    classifier's probability, or a fuzzy classifier's logit.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
        In a Pipeline, the columns are those that reach the tree.
    X : table, as `model.predict` takes it

    Returns
    -------
    Explanation
    """
    fitted = find_tree(model)
    tree, shown = fitted.tree, fitted.shown_outputs
    values = np.array(fitted.encode(X))  # the caller may change X while the result lives
    contributions = shapley_values(tree, values, fitted.effects[tree.leaves, shown])
    baseline, output = fitted.baseline[shown], prediction.outputs(tree, values)[:, shown]
    if tree.noise:
        _share_out(output - baseline, contributions)
    single = len(baseline) == 1
    return Explanation(
        baseline=float(baseline[0]) if single else baseline,
        contributions=contributions[..., 0] if single else contributions,
        output=output[:, 0] if single else output,
        unit=fitted.output_unit,
        feature_names=[column.name for column in fitted.columns],
        output_names=fitted.output_names,
        _fitted=fitted,
        _values=values,
    )


def _share_out(totals: np.ndarray, contributions: np.ndarray) -> None:
    """Make contributions add up to the output, for which dual bagging may skip faint branches."""
    sizes = np.abs(contributions)
    sizes /= np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    contributions += sizes * (totals - contributions.sum(axis=1))[:, None]
