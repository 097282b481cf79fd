"""Predictions as a baseline plus one contribution per column."""

from dataclasses import dataclass, field
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import exprel

from softwood.fitted import FittedTree, find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.rules import Record, leaf_record
from softwood.inspection.shapley import shapley_values
from softwood.inspection.wording import Wording, unit_notes
from softwood.plotting.waterfall import draw_waterfall
from softwood.propagation import prediction
from softwood.utils.parameters import check_choice, check_count


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `explain`: ``baseline + contributions.sum(axis=1)`` is `output`.

    With several outputs, or more than two classes, `baseline`, `contributions` and `output` gain
    a last axis that follows `output_names`.

    Attributes
    ----------
    baseline : float
        The output when no column is known, from the mean of the leaves over the training rows.
    contributions : (n_rows, n_columns) array
        The Shapley value of each column.
    output : (n_rows,) array
        The model's output, in `unit`. With two classes, it speaks of the second.
    unit : str
        "prediction", "probability", "log-odds", "logit", "log of prediction" or, inside a
        TransformedTargetRegressor, "transformed prediction".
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
            {"membership": membership} | leaf_record(self._fitted, node, wording.rule(node))
            for node, membership in zip(
                tree.leaves[carried.indices].tolist(), carried.data.tolist(), strict=True
            )
        ]
        return sorted(records, key=lambda record: -record["membership"])

    def plot(
        self, row: int = 0, *, output: Any = None, max_columns: int = 10, ax: Any = None
    ) -> Any:
        """Draw one row's waterfall, from the baseline to its output.

        Under the log link, the bars are labelled as factors.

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
        as_factors = self._fitted.has_factors and self.unit == self._fitted.output_unit
        unit = self._fitted.prediction_unit if as_factors else self.unit
        if self._fitted.classes or len(self.output_names) > 1:
            unit += f" of {fmt.label(self.output_names[index])}"
        return draw_waterfall(
            baseline=np.atleast_1d(self.baseline)[index],
            contributions=self.contributions[row].reshape(len(labels), -1)[:, index],
            labels=labels,
            unit="\n".join([unit, *unit_notes(self._fitted)]),
            remark=self._probability_remark(row, index),
            as_factors=as_factors,
            max_bars=max_columns,
            ax=ax,
        )

    def to_shap(self) -> Any:
        """The same numbers as a `shap.Explanation`, which the plots of the shap package take.

        Its `data` holds the encoded columns, and its `display_data` the labels and dates.

        Returns
        -------
        shap.Explanation
        """
        shap = import_module("shap")
        data = np.where(np.isfinite(self._values), self._values, np.nan)
        display_data = data.astype(object)
        for index, column in enumerate(self._fitted.columns):
            if column.kind != "number":
                distinct, places = np.unique(self._values[:, index], return_inverse=True)
                texts = np.array([fmt.cell(column, x) for x in distinct.tolist()], dtype=object)
                display_data[:, index] = texts[places]
        has_several = len(self.output_names) > 1
        return shap.Explanation(
            values=self.contributions.copy(),
            base_values=np.broadcast_to(self.baseline, self.output.shape).copy(),
            data=data,
            display_data=display_data,
            feature_names=self.feature_names,
            output_names=list(map(str, self.output_names)) if has_several else None,
        )

    def _row(self, row: int) -> np.ndarray:
        n_rows = len(self._values)
        if not isinstance(row, Integral) or not -n_rows <= row < n_rows:
            raise ValueError(f"`row` must be a position among {n_rows} rows; got {row!r}.")
        return self._values[row]

    def _output_index(self, row: int, output: Any) -> int:
        if output is None:
            return int(np.argmax(self.output[row])) if self._fitted.classes else 0
        return self._fitted.output_index(output)

    def _probability_remark(self, row: int, index: int) -> str:
        if not self._fitted.classes or self.unit == "probability":
            return ""
        chances = self._fitted.predict(np.reshape(self.output[row], (1, -1)))[0]
        return f" ({fmt.percent(chances[self._fitted.shown_outputs][index])})"


def explain(model: Any, X: Any, *, unit: str | None = None) -> Explanation:
    """Split each row's output into a baseline and the Shapley value of each column.

    An unknown column sends a row down both branches of its splits by their training shares. The
    values are exact, and need no background data. They explain the output before the link: a
    regressor's prediction or its logarithm, a crisp classifier's probability, or a logit.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
        In a Pipeline, the columns are those that reach the tree.
    X : table, as `model.predict` takes it
    unit : {"probability", "prediction"}, optional
        Rescale a row's contributions so that they add up to a classifier's probability, or to the
        prediction of a regressor with the log link.

    Returns
    -------
    Explanation
    """
    fitted = find_tree(model)
    check_choice("unit", unit, dict.fromkeys([None, fitted.output_unit, fitted.prediction_unit]))
    tree, shown = fitted.tree, fitted.shown_outputs
    values = np.array(fitted.encode(X))  # the caller may change X while the result lives
    contributions = shapley_values(tree, values, fitted.effects[:, shown])
    baseline, output = fitted.baseline[None], prediction.outputs(tree, values)
    if unit == fitted.prediction_unit:
        if unit != fitted.output_unit:
            contributions = _through_link(fitted, baseline, output, contributions)
        baseline, output = fitted.predict(baseline), fitted.predict(output)
    baseline, output = baseline[0, shown], output[:, shown]
    if tree.noise or unit == "probability":
        _share_out(output - baseline, contributions)
    single = len(baseline) == 1
    return Explanation(
        baseline=float(baseline[0]) if single else baseline,
        contributions=contributions[..., 0] if single else contributions,
        output=output[:, 0] if single else output,
        unit=unit or fitted.output_unit,
        feature_names=[column.name for column in fitted.columns],
        output_names=fitted.output_names,
        _fitted=fitted,
        _values=values,
    )


def _through_link(
    fitted: FittedTree, baseline: np.ndarray, output: np.ndarray, contributions: np.ndarray
) -> np.ndarray:
    """Contributions to the outputs z before the link, as contributions to the predictions p.

    With L the logarithmic mean of a prediction and its baseline, ``dp = L dlog(p)`` exactly. The
    log link has ``dlog(p) = dz``. Probabilities have ``dlog(p) = dz - c``, and since their changes
    sum to zero, c is the mean of dz over the classes, weighted by L. Both are linear in dz.
    """
    if not fitted.classes:
        return contributions * _logarithmic_mean(baseline, output)[:, None]
    logs = map(fitted.tree.link.log_probabilities, (baseline, output))
    means = _logarithmic_mean(*logs)[:, None]
    if len(fitted.classes) == 2:  # the first class's logit is zero
        contributions = np.concatenate([np.zeros_like(contributions), contributions], axis=2)
    common = (means * contributions).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return (means * (contributions - common))[..., fitted.shown_outputs]


def _logarithmic_mean(log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """``(a - b) / (log(a) - log(b))``, which is a where the two are equal."""
    return np.exp(np.maximum(log_a, log_b)) * exprel(-np.abs(log_a - log_b))


def _share_out(totals: np.ndarray, contributions: np.ndarray) -> None:
    """Make contributions add up to their totals, each changing in proportion to its size.

    Dual bagging may skip unlikely branches, and a sum may cut a probability off at zero.
    """
    sizes = np.abs(contributions)
    sizes /= np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    contributions += sizes * (totals - contributions.sum(axis=1))[:, None]
