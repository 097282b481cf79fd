"""A test's shares as SQL expressions, and the quoting that keeps users' text as text."""

from collections import defaultdict
from typing import Literal

import numpy as np

from softwood.core.columns import Column
from softwood.core.splits import right_shares
from softwood.core.tree import Tree
from softwood.data.labels import Label

Dialect = Literal["sqlite", "duckdb"]

ALIAS = "t"
# True of every number, and of neither NULL nor NaN, which DuckDB sorts above infinity.
_IS_NUMBER = "{} < 9e999"
_SECONDS = {
    ("sqlite", "datetime"): "(strftime('%s', {0}) + (strftime('%f', {0}) - strftime('%S', {0})))",
    ("sqlite", "duration"): "{0}",
    ("duckdb", "datetime"): "epoch({0})",
    ("duckdb", "duration"): "epoch({0})",
}


def identifier(name: str) -> str:
    return _quoted(name, '"')


def literal(value: Label) -> str:
    """A constant. Floats get an exponent, without which DuckDB reads them as decimals.

    >>> print(literal("it's"), literal(True), literal(3), literal(0.5), literal(-1e-9))
    'it''s' TRUE 3 0.5e0 -1e-09
    """
    if isinstance(value, str):
        return _quoted(value, "'")
    if isinstance(value, int):
        return str(value).upper()
    text = repr(float(value)).replace("inf", "9e999")
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def branch_share(tree: Tree, node: int, side: int, column: Column, dialect: Dialect | None) -> str:
    """The share of a row that a test sends left (0) or right (1)."""
    # SQLite would read a bare quoted name that matches no column as a string.
    x = f"{ALIAS}.{identifier(column.name)}"
    if column.labels:
        cases = _label_cases(tree, node, side, column, x)
    else:
        cases = _number_cases(tree, node, side, _as_number(column, x, dialect))
    whens = " ".join(f"WHEN {condition} THEN {share}" for condition, share in cases)
    return f"CASE {whens} ELSE {_share(tree.missing_share[node], side)} END"


def _number_cases(tree: Tree, node: int, side: int, x: str) -> list[tuple[str, str]]:
    position, half = tree.position[node], tree.width[node] / 2
    start, end = position - half, position + half
    if start == np.inf:
        return [(_IS_NUMBER.format(x), _share(0, side))]
    cases = [(f"{x} <= {literal(start)}", _share(0, side))]
    if start < end:
        covered = f"{x} - {literal(start)}" if side else f"{literal(end)} - {x}"
        cases.append((f"{x} < {literal(end)}", f"({covered}) / {literal(end - start)}"))
    return [*cases, (_IS_NUMBER.format(x), _share(1, side))]


def _label_cases(tree: Tree, node: int, side: int, column: Column, x: str) -> list[tuple[str, str]]:
    codes = tree.levels(node)[0] if tree.tests_categories[node] else np.arange(len(column.labels))
    shares = right_shares(tree, np.full(len(codes), node), codes.astype(np.float64))
    is_text = any(isinstance(label, str) for label in column.labels)
    by_share = defaultdict(list)
    for code, share in zip(codes.tolist(), shares.tolist(), strict=True):
        label = column.labels[code]
        by_share[share].append(literal(str(label) if is_text else label))
    if is_text:
        x = f"CAST({x} AS TEXT)"
    elif all(float(label) == label for label in column.labels):
        # pandas stores a category of numbers in SQLite as text, where '2.0' is not 2.
        x = f"CAST({x} AS DOUBLE)"
    is_present = f"TRIM({x}) <> ''" if is_text else _IS_NUMBER.format(x)
    return [
        *((f"{x} IN ({', '.join(labels)})", _share(s, side)) for s, labels in by_share.items()),
        (is_present, _share(tree.training_share[node], side)),
    ]


def _as_number(column: Column, x: str, dialect: Dialect | None) -> str:
    if column.kind == "number":
        return x
    if column.kind == "boolean":
        return f"CAST({x} AS DOUBLE)"
    if dialect is None:
        raise ValueError(
            f"The model tests the {column.kind} column {column.name!r}, and databases differ in "
            "how they read time. Pass `dialect='sqlite'` or `dialect='duckdb'`."
        )
    return _SECONDS[dialect, column.kind].format(x)


def _share(right: float, side: int) -> str:
    share = float(right if side else 1 - right)
    return literal(int(share) if share.is_integer() else share)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark
