"""A fitted model as one SELECT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from softwood.core.labels import Label
from softwood.core.links import IDENTITY, LOG, LOGISTIC
from softwood.core.tree import Tree
from softwood.export.sql.dialects import (
    ALIAS,
    DIALECTS,
    DURATION_UNITS,
    Binding,
    Dialect,
    case,
    identifier,
)
from softwood.export.sql.shares import ShareWriter
from softwood.export.sql.tree import Piece, expression
from softwood.fitted import FittedTree, find_tree, refuse_transformers
from softwood.scorecard.points import PointScale, column_trees
from softwood.utils.parameters import check_choice, check_count

MAX_SQL_OUTPUTS = 100

_MIN_CHARACTERS_PER_SPLIT = 120


def to_sql(
    model: Any,
    table: str | tuple[str, ...],
    *,
    probabilities: bool = True,
    dialect: Literal["sqlite", "duckdb", "postgresql"] | None = None,
    prefix: str = "",
    duration_unit: Literal["s", "ms", "us", "ns"] | None = None,
    max_characters: int | None = None,
    offset: str | None = None,
    points: PointScale | bool = False,
) -> str:
    """One SELECT that returns a table's rows with the model's predictions as their last columns.

    The query treats NULL, new labels and other spellings of a label as `predict` does. The new
    columns are ``prediction``; ``prediction_0``, ... for several outputs; or a ``P(label)`` for
    each of `classes_`.

    Parameters
    ----------
    model : fitted crisp or fuzzy tree, additive model or forest, or a search that ends in one
        A Pipeline is accepted only if it transforms nothing.
    table : str or tuple of str
        A table or view with the columns that the model splits on, by its name or as
        ``("schema", "table")``. It is quoted.
    probabilities : bool, default=True
        If False, a classifier gives its most probable class, as ``prediction``.
    dialect : {"sqlite", "duckdb", "postgresql"}, optional
        Without it, the query runs on both SQLite and DuckDB, but cannot read dates or durations,
        and is longer and slower for a classifier.
    prefix : str, default=""
        Goes before the name of each new column. The query fails, as ambiguous, on a table that
        has a column of such a name already.
    duration_unit : {"s", "ms", "us", "ns"}, optional
        The unit of the numbers that stand for durations in SQLite.
    max_characters : int, optional
        A longer query is refused. By default 20,000,000, or 1,500,000 for DuckDB.
    offset : str, optional
        For an additive model with one output, the table's column that holds each row's offset.
    points : PointScale or bool, default=False
        For such a model, also give each column's part, as `reason_codes` has it. With a scale, that
        is ``points(column)``, followed by the ``score``. With True it is ``effect(column)``, in the
        units of the output before the link.

    Returns
    -------
    str
    """
    check_choice("dialect", dialect, DIALECTS)
    check_choice("duration_unit", duration_unit, [None, *DURATION_UNITS])
    check_count("max_characters", max_characters, 1, optional=True)
    database = DIALECTS[dialect](duration_unit)
    parts = table if isinstance(table, tuple) else (table,)
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise ValueError(f"`table` must be a name or a tuple of names; got {table!r:.80}.")
    table_name = ".".join(map(identifier, parts))
    fitted = find_tree(model)
    _check_expressible(fitted, database)
    binding = Binding(f"{table_name} AS {ALIAS}")
    writer = _TreeWriter(fitted, database, max_characters or database.max_characters)
    scores = _Scores(
        fitted.tree,
        database,
        partial(writer.weighted, writer.pieces(fitted.tree), _offset_cell(fitted, offset)),
    )
    of_columns = {
        name: writer.weighted(writer.pieces(tree), "", np.ones(1))
        for name, tree in (column_trees(fitted, points) if points else {}).items()
    }
    if database.binds_classifiers if fitted.classes else database.binds_regressors:
        binding = database.bind(table_name, [*of_columns.values(), *scores.outputs()])
        of_columns = dict(zip(of_columns, binding.references, strict=False))
        references = binding.references[len(of_columns) :]
        scores = replace(scores, weighted=partial(_weighted_sum, references))
    if isinstance(points, PointScale):
        start, slope = map(database.literal, points.line(fitted))
        of_columns["score"] = f"{start} + {slope} * ({scores.outputs()[0]})"
    columns = [*of_columns.items(), *_new_columns(scores, fitted.classes, probabilities)]
    names = [f"{prefix}{name}" for name, _ in columns]
    _check_new_names(names, fitted.columns.names, database)
    added = [f"{text} AS {identifier(f'{prefix}{name}')}" for name, text in columns]
    select = ",\n  ".join([f"SELECT {binding.own_columns}", *added])
    return f"{select}\nFROM {binding.source}\nWHERE {_has_none_of(table_name, names)}"


def _offset_cell(fitted: FittedTree, offset: str | None) -> str:
    if offset is None or fitted.terms is None:
        fitted.offset(None, offset)  # refuses one that the model cannot take, or warns of none
        return ""
    if not isinstance(offset, str) or not offset or fitted.tree.value.shape[1] > 1:
        raise ValueError(
            f"`offset` must name a column, and the model have one output; got {offset!r:.80}."
        )
    return f"{ALIAS}.{identifier(offset)}"


def _has_none_of(table: str, names: list[str]) -> str:
    """A condition that holds, but that a database refuses if the table has one of the columns.

    A view of the query would otherwise answer to such a name with the table's old column.
    """
    quoted = list(map(identifier, names))
    rivals = ", ".join(f"1 AS {name}" for name in quoted)
    sources = f"{table} AS own, (SELECT {rivals}) AS pass_a_prefix_to_to_sql"
    return f"NOT EXISTS (SELECT {', '.join(quoted)} FROM {sources} WHERE 1 = 0)"


def _check_new_names(names: list[str], inputs: list[str], dialect: Dialect) -> None:
    taken = {dialect.name_key(name): name for name in inputs}
    for name in names:
        key = dialect.name_key(name)
        if key in taken:
            advice = "Pass a `prefix`."
            if taken[key] not in inputs:
                advice = "Pass `probabilities=False` or a shorter `prefix`, or rename the classes."
            raise ValueError(f"SQL cannot tell the column {name!r} from {taken[key]!r}. {advice}")
        taken[key] = name


def _check_expressible(fitted: FittedTree, dialect: Dialect) -> None:
    refuse_transformers(
        fitted.transformers, "to_sql", "Transform the table first, and pass the last step alone."
    )
    tree = fitted.tree
    if tree.noise and tree.width.any():
        raise ValueError(
            "`to_sql` covers crisp and fuzzy trees, not dual bagging's noise. Export the wrapper's "
            "`estimator_` for the crisp tree, or fit a fuzzy tree."
        )
    n_outputs = tree.value.shape[1]
    if n_outputs > MAX_SQL_OUTPUTS:
        raise ValueError(
            f"The model has {n_outputs} classes or outputs, and the limit in SQL is "
            f"{MAX_SQL_OUTPUTS}."
        )
    names = [column.name for column in fitted.columns]
    folded = list(map(dialect.name_key, names))
    for index in np.unique(tree.column[tree.splits]).tolist():
        if folded.count(folded[index]) > 1 or not names[index]:
            raise ValueError(
                f"SQL cannot tell which column is {names[index]!r}: names must not be empty, and "
                "must differ in more than case or, in PostgreSQL, within their first 63 bytes. "
                "Rename it and fit again."
            )


class _TreeWriter:
    """Writes trees out, as often as the query's limit on length allows."""

    def __init__(self, fitted: FittedTree, dialect: Dialect, max_characters: int) -> None:
        self.max_characters = max_characters
        self.columns = fitted.columns
        self.dialect = dialect
        self.advice = "Fit a smaller model, such as a forest with a lower `max_rounds`."
        if fitted.classes and not dialect.binds_classifiers:
            self.advice = "Pass a `dialect`, which shortens a classifier's, or fit a smaller model."
        self.n_written = 0

    def pieces(self, tree: Tree) -> tuple[Tree, list[Piece]]:
        self._check_length(len(tree.splits) * _MIN_CHARACTERS_PER_SPLIT)
        pieces, length = [], 0
        for piece in expression(tree, ShareWriter(tree, self.columns, self.dialect).share):
            pieces.append(piece)
            length += len(str(piece))
            self._check_length(length * tree.value.shape[1])
        return tree, pieces

    def weighted(self, written: tuple[Tree, list[Piece]], offset: str, weights: np.ndarray) -> str:
        """A tree's outputs and any `offset`, summed with (n_outputs,) weights."""
        (tree, pieces), literal = written, self.dialect.literal
        values = (tree.value @ weights).tolist()
        text = "".join(p if isinstance(p, str) else literal(values[p]) for p in pieces)
        self.n_written += len(text)
        self._check_length(self.n_written)
        return f"{text}\n  + {literal(float(weights[0]))} * {offset}" if offset else text

    def _check_length(self, n_characters: int) -> None:
        if n_characters > self.max_characters:
            raise ValueError(
                f"The query would exceed the limit of {self.max_characters:,} characters. "
                f"{self.advice} Or raise `max_characters`, if the database may take minutes."
            )


def _weighted_sum(outputs: Sequence[str], weights: np.ndarray) -> str:
    """A sum with weights of -1, 0 or 1.

    >>> _weighted_sum(["a", "b", "c"], np.array([-1, 0, 1]))
    '- a + c'
    """
    pairs = zip(outputs, weights.tolist(), strict=True)
    terms = [f"{'+' if weight > 0 else '-'} {output}" for output, weight in pairs if weight]
    return " ".join(terms).removeprefix("+ ")


@dataclass(frozen=True)
class _Scores:
    """A tree's outputs in SQL, and what its link makes of them.

    `weighted` writes their sum with (n_outputs,) weights. Such a sum is itself a tree, so where
    each use repeats the tree's text, a difference of two outputs costs no more than one.
    """

    tree: Tree
    dialect: Dialect
    weighted: Callable[[np.ndarray], str]

    def outputs(self) -> list[str]:
        return [self.weighted(unit) for unit in np.eye(self.tree.value.shape[1])]

    def class_weights(self) -> np.ndarray:
        """The weights that give each class's score, as (n_classes, n_outputs)."""
        if self.tree.link == LOGISTIC:
            return np.array([[0.0], [1.0]])
        return np.eye(self.tree.value.shape[1])

    def best_class(self, labels: list[str]) -> str:
        """The first of the `labels` with the highest score."""
        weights, cases = self.class_weights(), []
        for k, own in enumerate(weights[:-1]):
            wins = [f"({self.weighted(own - later)}) >= 0" for later in weights[k + 1 :]]
            cases.append((" AND ".join(wins), labels[k]))
        return case(cases, labels[-1])

    def softmax(self) -> list[str]:
        """The probabilities from logits, in a form where an overflow gives the right limit."""
        weights, results = self.class_weights(), []
        for k, own in enumerate(weights):
            others = np.delete(weights, k, axis=0)
            odds = [self.dialect.exp(self.weighted(other - own)) for other in others]
            results.append(f"1 / ({' + '.join(['1', *odds])})")
        return results

    def normalised(self) -> list[str]:
        """The probabilities from trees that hold them, whose sum can leave the simplex."""
        leaves = self.tree.value[self.tree.leaves]
        sums_to_one = np.allclose(leaves.sum(axis=1), 1, rtol=0, atol=1e-12)
        if len(self.tree.roots) == 1 and leaves.min() >= 0 and sums_to_one:
            return self.outputs()

        # Each use is written anew, so that it counts toward the limit on the query's length.
        def positive_parts() -> list[str]:
            pairs = zip(self.outputs(), self.outputs(), strict=True)
            return [f"({output} + abs({again}))" for output, again in pairs]

        return [f"{own} / ({' + '.join(positive_parts())})" for own in positive_parts()]


def _new_columns(scores: _Scores, classes: list[Any], probabilities: bool) -> list[tuple[str, str]]:
    """The name and the expression of each new column."""
    outputs, link, dialect = scores.outputs(), scores.tree.link, scores.dialect
    if not classes:
        targets = [dialect.exp(output) if link == LOG else output for output in outputs]
        if len(targets) == 1:
            return [("prediction", targets[0])]
        return [(f"prediction_{k}", target) for k, target in enumerate(targets)]
    columns = [(f"softwood_score_{k}", output) for k, output in enumerate(outputs)]
    if probabilities:
        chances = scores.normalised() if link == IDENTITY else scores.softmax()
        return [*columns, *zip((f"P({label})" for label in classes), chances, strict=True)]
    labels = [dialect.literal(c if isinstance(c, Label) else str(c)) for c in classes]
    return [*columns, ("prediction", scores.best_class(labels))]
