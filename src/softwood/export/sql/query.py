"""A fitted model as one SELECT."""

from functools import cache
from typing import Any

import numpy as np

from softwood.core.links import IDENTITY, LOGISTIC
from softwood.export.sql.shares import ALIAS, Dialect, branch_share, identifier, literal
from softwood.export.sql.tree import Piece, expression
from softwood.inspection.fitted import FittedTree, find_tree, refuse_transformers

MOST_QUERY_CHARACTERS = 20_000_000
MOST_SQL_OUTPUTS = 100

_FEWEST_CHARACTERS_PER_TEST = 120
_CHARACTERS_PER_VALUE = 22


def to_sql(
    model: Any,
    table: str | tuple[str, ...],
    *,
    probabilities: bool = True,
    dialect: Dialect | None = None,
) -> str:
    """One SELECT that returns a table's rows with the model's predictions as their last columns.

    The query runs on SQLite (3.35 or later) and DuckDB. It treats NULL and new labels as `predict`
    does. The new columns are ``prediction``; ``prediction_0``, ... for several outputs; or a
    ``P(label)`` for each of `classes_`.

    Parameters
    ----------
    model : fitted crisp or fuzzy tree or forest, or a search that ends in one
        A Pipeline is accepted only if it transforms nothing.
    table : str, or tuple of str such as ``("schema", "table")``
        The name of a table or view with the columns that the model tests. It is quoted.
    probabilities : bool, default=True
        If False, a classifier gives its most probable class, as ``prediction``.
    dialect : {"sqlite", "duckdb"}, optional
        Needed only if the model tests dates or durations.

    Returns
    -------
    str
    """
    if dialect not in (None, "sqlite", "duckdb"):
        raise ValueError(f"`dialect` must be 'sqlite', 'duckdb' or None; got {dialect!r}.")
    parts = _name_parts(table)
    source = f"{'.'.join(map(identifier, parts))} AS {ALIAS}"
    fitted = find_tree(model)
    _check_expressible(fitted)
    outputs = _output_expressions(fitted, dialect)
    if not fitted.classes:
        names = [f"prediction_{k}" for k in range(len(outputs))]
        return _select(outputs, names if len(names) > 1 else ["prediction"], source)
    scores = [f"softwood_score_{k}" for k in range(len(outputs))]
    # MATERIALIZED keeps the database from writing a tree out again at each use of its score.
    inner, scored = _select(outputs, scores, source), identifier(f"scored {parts[-1]}")
    source = f"(WITH {scored} AS MATERIALIZED (\n{inner}\n) SELECT * FROM {scored}) AS {ALIAS}"
    scores = [f"{ALIAS}.{score}" for score in scores]
    if fitted.tree.link == LOGISTIC:
        scores = ["0", *scores]
    if not probabilities:
        return _select([_best_class(scores, fitted.classes)], ["prediction"], source)
    link = _normalised if fitted.tree.link == IDENTITY else _softmax
    return _select(link(scores), [f"P({label})" for label in fitted.classes], source)


def _name_parts(table: str | tuple[str, ...]) -> tuple[str, ...]:
    parts = table if isinstance(table, tuple) else (table,)
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise ValueError(f"`table` must be a name or a tuple of names; got {table!r:.80}.")
    return parts


def _check_expressible(fitted: FittedTree) -> None:
    refuse_transformers(
        fitted.transformers, "to_sql", "Transform the table first, and pass the last step alone."
    )
    tree = fitted.tree
    if tree.noise and tree.width.any():
        raise ValueError(
            "`to_sql` covers crisp and fuzzy trees, not dual bagging's noise. Export the wrapper's "
            "`estimator_` for the crisp tree, or fit a fuzzy tree."
        )
    if (n_outputs := tree.value.shape[1]) > MOST_SQL_OUTPUTS:
        raise ValueError(
            f"The model has {n_outputs} classes or outputs, and the limit in SQL is "
            f"{MOST_SQL_OUTPUTS}."
        )
    _check_length(len(tree.tests) * n_outputs * _FEWEST_CHARACTERS_PER_TEST)
    names = [column.name for column in fitted.columns]
    folded = [name.encode(errors="replace").lower() for name in names]
    for index in np.unique(tree.column[tree.tests]).tolist():
        if folded.count(folded[index]) > 1 or not names[index]:
            raise ValueError(
                f"SQL cannot tell which column is {names[index]!r}: names must not be empty, and "
                "must differ in more than case. Rename it and fit again."
            )


def _check_length(characters: int) -> None:
    if characters > MOST_QUERY_CHARACTERS:
        raise ValueError(
            f"The query would exceed the limit of {MOST_QUERY_CHARACTERS:,} characters. "
            "Fit a smaller or shallower tree."
        )


def _output_expressions(fitted: FittedTree, dialect: Dialect | None) -> list[str]:
    tree = fitted.tree

    @cache
    def share(node: int, side: int) -> str:
        return branch_share(tree, node, side, fitted.columns[tree.column[node]], dialect)

    pieces: list[Piece] = []
    length = 0
    for piece in expression(tree, share):
        pieces.append(piece)
        length += len(piece) if isinstance(piece, str) else _CHARACTERS_PER_VALUE
        _check_length(length * tree.value.shape[1])
    return [
        "".join(piece if isinstance(piece, str) else literal(values[piece]) for piece in pieces)
        for values in tree.value.T.tolist()
    ]


def _select(expressions: list[str], names: list[str], source: str) -> str:
    added = (f"{text} AS {identifier(name)}" for text, name in zip(expressions, names, strict=True))
    return ",\n  ".join([f"SELECT {ALIAS}.*", *added]) + f"\nFROM {source}"


def _softmax(logits: list[str]) -> list[str]:
    """In a form where an overflow gives the right limit, zero."""
    return [
        f"1 / (1 + {' + '.join(f'exp({other} - {own})' for other in logits if other != own) or 0})"
        for own in logits
    ]


def _normalised(scores: list[str]) -> list[str]:
    positive = [f"CASE WHEN {score} > 0 THEN {score} ELSE 0 END" for score in scores]
    return [f"{own} / ({' + '.join(positive)})" for own in positive]


def _best_class(scores: list[str], classes: list[Any]) -> str:
    """The first of the classes with the highest score."""
    labels = [literal(c if isinstance(c, str | int | float) else str(c)) for c in classes]
    cases = [
        f"WHEN {' AND '.join(f'{own} >= {later}' for later in scores[k + 1 :])} THEN {labels[k]}"
        for k, own in enumerate(scores[:-1])
    ]
    return f"CASE {' '.join(cases)} ELSE {labels[-1]} END" if cases else labels[-1]
