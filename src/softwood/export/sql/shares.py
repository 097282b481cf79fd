"""The share of a cell that a split sends to each side, in SQL.

A cell is matched with a column's labels by the rules of `softwood.core.labels`. A label is found by
its folded text or, if it is or spells a number, by that number. Labels that these rules would
confuse with each other are found by their exact text or value alone. Each database folds text in
its own way, so unless all labels are plain ASCII, the texts that training saw are tried first.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.labels import Label, label_key, plain_text
from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.tree import Tree
from softwood.export.sql.dialects import ALIAS, Case, Dialect, case, identifier, lookup

# From here on, a float no longer tells neighbouring whole numbers apart.
_MIN_INEXACT_INTEGER = 2**53
_TRUTH_WORDS = {0: "false", 1: "true"}


class ShareWriter:
    """Writes the share of a row that a split sends left (side 0) or right (side 1)."""

    def __init__(self, tree: Tree, columns: Columns, dialect: Dialect) -> None:
        self.tree = tree
        self.columns = columns
        self.dialect = dialect
        self.share = cache(self._share)
        self._matchers: dict[str, _LabelMatcher] = {}

    def _share(self, node: int, side: int) -> str:
        column = self.columns[self.tree.column[node]]
        # SQLite would read a bare quoted name that matches no column as a string.
        cell = f"{ALIAS}.{identifier(column.name)}"
        missing = self._constant(self.tree.missing_share[node], side)
        if column.labels:
            return self._label_share(node, side, cell, column, missing)
        if column.kind == "boolean":
            return self._boolean_share(node, side, cell, missing)
        if column.kind != "number":
            cell = self.dialect.seconds(cell, column)
        elif self.dialect.has_untyped_columns and set(column.quantiles) == {0, 1}:
            missing = self._truth_share(node, side, cell, missing)
        return case(self._ramp_cases(node, side, cell), missing)

    def _ramp_cases(self, node: int, side: int, x: str) -> list[Case]:
        literal, bound = self.dialect.literal, self.dialect.bound
        position, half_width = self.tree.position[node], self.tree.width[node] / 2
        start, end = position - half_width, position + half_width
        if start == np.inf:
            return [(self.dialect.is_finite(x), self._constant(0, side))]
        cases = [(f"{x} <= {bound(start)}", self._constant(0, side))]
        if start < end:
            covered = f"{x} - {literal(start)}" if side else f"{literal(end)} - {x}"
            cases.append((f"{x} < {bound(end)}", f"({covered}) / {literal(end - start)}"))
        return [*cases, (self.dialect.is_finite(x), self._constant(1, side))]

    def _boolean_share(self, node: int, side: int, cell: str, missing: str) -> str:
        """A boolean is 0 or 1, but any other number is split too, as in `predict`."""
        by_number = case(self._ramp_cases(node, side, self.dialect.number(cell)), missing)
        is_numeral = self.dialect.is_numeral(cell)
        return self._truth_share(node, side, cell, case([(is_numeral, by_number)], missing))

    def _truth_share(self, node: int, side: int, cell: str, otherwise: str) -> str:
        if_false, if_true = self._constants(node, side, [0, 1])
        cases = [("'0'", if_false), ("'1'", if_true), ("'false'", if_false), ("'true'", if_true)]
        return lookup(f"lower({self.dialect.text(cell)})", cases, otherwise)

    def _label_share(self, node: int, side: int, cell: str, column: Column, missing: str) -> str:
        labels = column.label_index.labels
        if cell not in self._matchers:
            self._matchers[cell] = _LabelMatcher(cell, column, self.dialect)
        unknown_code = len(labels) if column.has_other else NEW_LABEL
        *shares, unknown = self._constants(node, side, [*range(len(labels)), unknown_code])
        return self._matchers[cell].expression(shares, missing, unknown)

    def _constants(self, node: int, side: int, values: list[float]) -> list[str]:
        """The share of each of some encoded values."""
        shares = right_shares(self.tree, np.full(len(values), node), np.array(values, dtype=float))
        texts = {share: self._constant(share, side) for share in set(shares.tolist())}
        return [texts[share] for share in shares.tolist()]

    def _constant(self, right_share: float, side: int) -> str:
        share = float(right_share if side else 1 - right_share)
        return self.dialect.literal(int(share) if share.is_integer() else share)


@dataclass(frozen=True)
class _Pattern:
    """How to find one label: by exact text, by folded text, or by a condition on a number."""

    exact: tuple[str, ...] = ()
    folded: tuple[str, ...] = ()
    number: float | None = None
    condition: str | None = None


class _LabelMatcher:
    """Writes expressions that turn a column's cell into a result for each label."""

    def __init__(self, cell: str, column: Column, dialect: Dialect) -> None:
        labels = column.label_index.labels
        self.cell, self.text = cell, dialect.text(cell, column.padding)
        self.dialect = dialect
        keys = [label_key(label) for label in labels]
        counts = Counter(keys)
        # DuckDB and PostgreSQL may hold NaN, which among numbers is a missing value.
        has_text = any(isinstance(label, str) for label in labels)
        self.missing_texts = ["''"] if has_text else ["''", "'nan'"]
        self.patterns = [
            self._loose_pattern(label) if counts[key] == 1 else self._exact_pattern(label)
            for label, key in zip(labels, keys, strict=True)
        ]
        texts = {code: label for code, label in enumerate(labels) if isinstance(label, str)}
        if not all(text.isascii() and text == plain_text(text) for text in texts.values()):
            for code, text in texts.items():
                self.patterns[code] = replace(self.patterns[code], exact=(dialect.literal(text),))

    def expression(self, results: list[str], missing: str, unknown: str) -> str:
        """`results` are by label code; a present value that is no label gives `unknown`."""
        exact, folded, numbers, conditions = [], [], [], []
        for pattern, result in zip(self.patterns, results, strict=True):
            exact += [(text, result) for text in pattern.exact]
            if result == unknown:
                continue
            folded += [(text, result) for text in pattern.folded]
            if pattern.number is not None:
                numbers.append((self.dialect.literal(pattern.number), result))
            if pattern.condition:
                conditions.append((pattern.condition, result))

        dialect, text = self.dialect, self.text
        folded += [(constant, missing) for constant in self.missing_texts]
        folded_text = f"lower(replace({text}, '  ', ' '))"
        if not (exact or numbers or conditions):
            return lookup(folded_text, folded, unknown)
        # Attempts side by side nest less deeply than each in the ELSE of the last.
        attempts = [lookup(text, exact, "NULL"), lookup(folded_text, folded, "NULL")]
        if numbers or conditions:
            by_number = lookup(dialect.number(self.cell), numbers, case(conditions, "NULL"))
            attempts.append(case([(dialect.is_numeral(self.cell), by_number)], "NULL"))
        return f"coalesce({', '.join(a for a in attempts if a != 'NULL')}, {unknown})"

    def _exact_pattern(self, label: Label) -> _Pattern:
        if isinstance(label, float):
            return _Pattern(number=label)
        return _Pattern(exact=(self.dialect.literal(str(label)),))

    def _loose_pattern(self, label: Label) -> _Pattern:
        key = label_key(label)
        spellings = _spellings(label) if isinstance(label, str) else []
        number, condition = None, None
        if isinstance(key, int) and abs(key) < _MIN_INEXACT_INTEGER:
            spellings += [str(int(key)), _TRUTH_WORDS[key]] if key in _TRUTH_WORDS else []
            number = int(key)
        elif isinstance(key, int):
            spellings += [str(key), f"{key}.0"]
            condition = self._is_float_between(key, key) if float(key) == key else None
        elif isinstance(key, tuple) and isinstance(label, str):
            # As text, "1.1" is not "1.10".
            condition = self._is_float_between(*_float32_interval(key[1]))
        elif isinstance(key, tuple):
            condition = self._is_between(*_float32_interval(key[1]))
        folded = tuple(map(self._folded, dict.fromkeys(spellings)))
        return _Pattern(folded=folded, number=number, condition=condition)

    def _is_between(self, low: float, high: float) -> str:
        low_text, high_text = self.dialect.literal(float(low)), self.dialect.literal(float(high))
        return f"{self.dialect.number(self.cell)} BETWEEN {low_text} AND {high_text}"

    def _is_float_between(self, low: float, high: float) -> str:
        return f"{self.dialect.is_float(self.cell)} AND {self._is_between(low, high)}"

    def _folded(self, text: str) -> str:
        """The database folds both sides, since each has its own idea of lower case."""
        constant = self.dialect.literal(text.replace("  ", " "))
        return constant if text.isascii() and text == text.lower() else f"lower({constant})"


def _spellings(label: str) -> list[str]:
    """SQLite folds only ASCII and has no Unicode forms, so the usual variants are listed.

    >>> _spellings("Oslo"), len(_spellings("Évry"))
    (['Oslo'], 3)
    """
    spellings = [label.strip(), plain_text(label)]
    if not label.isascii():
        cases = [change(plain_text(label)) for change in (str.lower, str.upper, str.title)]
        spellings += [unicodedata.normalize(form, c) for form in ("NFC", "NFD") for c in cases]
    # `bytes.lower` folds ASCII alone.
    distinct: dict[bytes, str] = {}
    for spelling in spellings:
        distinct.setdefault(spelling.encode(errors="surrogatepass").lower(), spelling)
    return list(distinct.values())


def _float32_interval(value: float) -> tuple[float, float]:
    """The numbers that round to a float32."""
    directions = np.array([-np.inf, np.inf], dtype=np.float32)
    below, above = np.nextafter(np.float32(value), directions).tolist()
    return (below + value) / 2, (value + above) / 2
