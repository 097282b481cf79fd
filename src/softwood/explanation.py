"""Predictions as a baseline plus one contribution per column."""

from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import exprel

from softwood.core.columns import Column, Columns
from softwood.data.dataset import read_weights
from softwood.fitted import FittedTree, find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.rules import Record, leaf_record
from softwood.inspection.shapley import shapley_values
from softwood.inspection.wording import Wording, subject_of, unit_notes
from softwood.plotting.waterfall import draw_waterfall
from softwood.propagation import prediction
from softwood.utils.parameters import check_choice, check_count

# The seconds in a mean year, and in a day.
_SHAP_UNITS = {"datetime": 31_556_952, "duration": 86_400}


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `explain`: ``baseline + contributions.sum(axis=1)`` is `output`.

    With several outputs, or more than two classes, `baseline`, `contributions` and `output` gain
    a last axis that follows `output_names`.

    Attributes
    ----------
    baseline : float
        The mean of the output over the training rows.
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
    _columns: Columns = field(repr=False)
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
            for column, x in zip(self._columns, values.tolist(), strict=True)
        ]
        as_factors = self._fitted.has_factors and self.unit == self._fitted.output_unit
        unit = self._fitted.prediction_unit if as_factors else self.unit
        named = self.output_names[index] if len(self.output_names) > 1 else None
        return draw_waterfall(
            baseline=np.atleast_1d(self.baseline)[index],
            contributions=self.contributions[row].reshape(len(labels), -1)[:, index],
            labels=labels,
            unit="\n".join([subject_of(self._fitted, unit, named), *unit_notes(self._fitted)]),
            remark=self._probability_remark(row, index),
            as_factors=as_factors,
            max_bars=max_columns,
            ax=ax,
        )

    def to_shap(self) -> Any:
        """The same numbers as a `shap.Explanation`, which the plots of the shap package take.

        Its `data` holds the encoded columns, but with dates in years and durations in days. Its
        `display_data` holds the labels, dates and durations themselves.

        Returns
        -------
        shap.Explanation
        """
        shap = import_module("shap")
        data = np.where(np.isfinite(self._values), self._values, np.nan)
        display_data = data.astype(object)
        for index, column in enumerate(self._columns):
            if column.kind == "number":
                continue
            # shap gives every text its own tick, so times must not be text.
            unit = _SHAP_UNITS.get(column.kind)
            distinct, places = np.unique(self._values[:, index], return_inverse=True)
            shown = [_time(column, x) if unit else fmt.cell(column, x) for x in distinct.tolist()]
            display_data[:, index] = np.array(shown, dtype=object)[places]
            if unit:
                data[:, index] = data[:, index] / unit + 1970 * (column.kind == "datetime")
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


def explain(
    model: Any, X: Any, *, sample_weight: Any = None, unit: str | None = None, offset: Any = None
) -> Explanation:
    """Split each row's output into a baseline and the Shapley value of each column.

    An unknown column sends a row down both branches of its splits by their training shares. The
    values are exact, and need no background data. They explain the output before the link: a
    regressor's prediction or its logarithm, a crisp classifier's probability, or a logit.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
        In a Pipeline, the columns are those that reach the tree.
    X : table, as `model.predict` takes it
    sample_weight : array of shape (n_rows,), optional
        Makes the baseline the weighted mean over the rows of `X`, and not over the training rows.
    unit : {"probability", "prediction"}, optional
        Rescale a row's contributions so that they add up to a classifier's probability, or to the
        prediction of a regressor with the log link.
    offset : array, optional
        That of an additive model's rows. It is one more contribution, the last, named "offset".

    Returns
    -------
    Explanation
    """
    fitted = find_tree(model)
    check_choice("unit", unit, dict.fromkeys([None, fitted.output_unit, fitted.prediction_unit]))
    tree, shown = fitted.tree, fitted.shown_outputs
    values = np.array(fitted.encode(X))  # the caller may change X while the result lives
    contributions = shapley_values(tree, values, fitted.effects[:, shown])
    if fitted.terms:
        # Shapley values are measured from a term's mean, which an edit may have moved from zero.
        np.add.at(
            contributions.swapaxes(0, 1),
            tree.column[tree.roots[1:]],
            tree.value[tree.roots[1:], None, shown],
        )
    output = fitted.outputs(values)
    baseline = _baseline(fitted, output, sample_weight, unit == fitted.prediction_unit)[None]
    # The columns answer for any distance from the tree's own baseline by their importance.
    distance = (fitted.baseline - baseline[0])[shown]
    contributions += np.outer(fitted.estimator.feature_importances_, distance)
    columns = fitted.columns
    if (added := fitted.offset(X, offset)) is not None:
        columns, values = Columns((*columns, Column("offset"))), np.hstack([values, added[:, :1]])
        contributions, output = np.hstack([contributions, added[:, None, shown]]), output + added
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
        feature_names=list(columns.names),
        output_names=fitted.output_names,
        _fitted=fitted,
        _columns=columns,
        _values=values,
    )


def _time(column: Column, x: float) -> Any:
    """A date, a timestamp or a duration; NaN if it is missing."""
    found = fmt.native(column, x)
    if isinstance(found, datetime) and x % _SHAP_UNITS["duration"] == 0:
        return found.date()
    return x if found is None else found


def _baseline(
    fitted: FittedTree, output: np.ndarray, sample_weight: Any, after_link: bool
) -> np.ndarray:
    """The output that stands for the mean output or, `after_link`, for the mean prediction."""
    if sample_weight is None:
        mean = getattr(fitted.estimator, "mean_prediction_", None) if after_link else None
        return fitted.baseline if mean is None else fitted.tree.link.forward(mean)
    weight = read_weights(sample_weight, len(output))
    shares = weight / weight.sum()
    return (
        fitted.tree.link.forward(shares @ fitted.predict(output)) if after_link else shares @ output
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
