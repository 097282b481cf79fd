"""Matching a cell with a column's labels by the rules of `softwood.core.labels`, in SQL.

A label is found by its folded text or, if it is or spells a number, by that number. Labels that
these rules would confuse with each other are found by their exact text or value alone.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softwood.core.labels import Label, label_key, plain_text
from softwood.export.sql.dialects import Dialect

# From here on, a float no longer tells neighbouring whole numbers apart.
_MIN_INEXACT_INTEGER = 2**53
_TRUTH_WORDS = {0: "false", 1: "true"}

# A condition or a constant, and the result that it leads to.
Case = tuple[str, str]


@dataclass(frozen=True)
class _Pattern:
    """How to find one label: by exact text, by folded text, or by a condition on a number."""

    exact: tuple[str, ...] = ()
    folded: tuple[str, ...] = ()
    number: float | None = None
    condition: str | None = None


class LabelMatcher:
    """Writes expressions that turn a column's cell into a result for each label."""

    def __init__(self, cell: str, labels: Sequence[Label], dialect: Dialect) -> None:
        self.cell = cell
        self.dialect = dialect
        keys = [label_key(label) for label in labels]
        counts = Counter(keys)
        # DuckDB and PostgreSQL may hold NaN, which is a gap among numbers.
        has_text = any(isinstance(label, str) for label in labels)
        self.gaps = ["''"] if has_text else ["''", "'nan'"]
        self.patterns = [
            self._loose_pattern(label) if counts[key] == 1 else self._exact_pattern(label)
            for label, key in zip(labels, keys, strict=True)
        ]

    def expression(self, results: dict[int, str], missing: str, unknown: str) -> str:
        """`results` are by label code; a present value without one gives `unknown`."""
        exact, folded, numbers, conditions = [], [], [], []
        for code, result in results.items():
            pattern = self.patterns[code]
            exact += [(text, result) for text in pattern.exact]
            folded += [(text, result) for text in pattern.folded]
            if pattern.number is not None:
                numbers.append((self.dialect.literal(pattern.number), result))
            if pattern.condition:
                conditions.append((pattern.condition, result))

        dialect, text = self.dialect, self.dialect.text(self.cell)
        folded += [(gap, missing) for gap in self.gaps]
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


def case(cases: list[Case], otherwise: str) -> str:
    """The result of the first condition that holds."""
    return f"CASE {_whens(cases)} ELSE {otherwise} END" if cases else otherwise


def lookup(value: str, cases: list[Case], otherwise: str) -> str:
    """The result of the constant that a value equals, in the shorter of SQL's two forms.

    >>> lookup("x", [("1", "a"), ("2", "b")], "c")
    'CASE x WHEN 1 THEN a WHEN 2 THEN b ELSE c END'
    >>> lookup("x", [("1", "a"), ("2", "a")], "c")
    'CASE WHEN x IN (1, 2) THEN a ELSE c END'
    """
    if not cases:
        return otherwise
    by_result = defaultdict(list)
    for constant, result in cases:
        by_result[result].append(constant)
    lists = [(f"{value} IN ({', '.join(group)})", result) for result, group in by_result.items()]
    return min(
        f"CASE {value} {_whens(cases)} ELSE {otherwise} END", case(lists, otherwise), key=len
    )


def _whens(cases: list[Case]) -> str:
    return " ".join(f"WHEN {condition} THEN {result}" for condition, result in cases)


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
