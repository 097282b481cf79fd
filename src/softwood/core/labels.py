"""When two cells are the same label, whatever their library, dtype or batch.

A cell is first made a label by `as_label`. `LabelIndex` then finds it among the training labels:
the equal label if there is one, with or without padding, or else the one label with the same
`label_key`.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from softwood.core.splits import NEW_LABEL

Label = str | int | float | bool

# An exponent needs its sign, as Python prints it, so that a code such as "12E3" stays text.
_NUMERAL = re.compile(r"[-+]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})(e[-+]\d{1,2})?", re.ASCII)
# A bin, as `pandas.cut` and polars name it.
_EDGE = r"-?(?:inf|\d{1,100}\.?\d{0,100}(?:e[-+]\d{1,3})?)"
_INTERVAL = re.compile(rf"([\[(])({_EDGE}), ?({_EDGE})([])])", re.ASCII)
# NUL, the zero-width space and the byte-order mark.
_INVISIBLE = dict.fromkeys([0, 0x200B, 0xFEFF])
_TRUTH_VALUES = {"true": 1, "false": 0}
# The place of each month and of each day, by every start of its name from three letters on.
_CALENDARS = [
    {name[:n]: k for k, name in enumerate(names.split()) for n in range(3, len(name) + 1)}
    for names in (
        "january february march april may june july august september october november december",
        "monday tuesday wednesday thursday friday saturday sunday",
    )
]
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def is_missing(value: Any) -> bool:
    """Whether a Python object is None, NaN, NaT or ``pandas.NA``."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_label(cell: Any) -> Label | None:
    """Text as it is, a whole number as an exact integer, and None for a missing value.

    >>> [as_label(cell) for cell in ("Oslo", 10.0, Decimal("2.50"), np.True_, " ", np.nan)]
    ['Oslo', 10, 2.5, True, None, None]
    """
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return str(cell) if cell.strip() else None
    if is_missing(cell):
        return None
    if isinstance(cell, np.number | np.bool_):
        cell = cell.item()
    if isinstance(cell, float | Decimal):
        is_whole = abs(cell) != np.inf and cell == int(cell)
        return int(cell) if is_whole else float(cell)
    return cell if isinstance(cell, int) else str(cell)


def may_be_rounded(cell: Any) -> bool:
    """Whether a cell is a float so large that its type merges neighbouring integers.

    >>> may_be_rounded(np.float32(2**24)), may_be_rounded(2.0**24), may_be_rounded(2**60)
    (True, False, False)
    """
    if not isinstance(cell, float | np.floating):
        return False
    n_digits = 53 if isinstance(cell, float) else np.finfo(cell.dtype).nmant + 1
    return bool(2**n_digits <= abs(float(cell)) < np.inf)


def plain_text(text: str) -> str:
    """Text in one Unicode form, without invisible characters, and singly spaced."""
    return " ".join(unicodedata.normalize("NFKC", text.translate(_INVISIBLE)).split())


def label_key(label: Label) -> Hashable:
    """What all spellings of a label share: a number if it is or spells one, or else folded text.

    Whole numbers are exact. Others are rounded to float32, the least precise type that they
    commonly pass through.

    >>> [label_key(label) for label in ("New  York", "02134", "10.0", "TRUE", "0.5", "(0.0, 5]")]
    ['new york', 2134, 10, 1, ('fraction', 0.5), '(0, 5]']
    """
    number: Any = label
    if isinstance(label, str):
        text = plain_text(label).casefold()
        if interval := _INTERVAL.fullmatch(text):
            low, high = (as_label(Decimal(edge)) for edge in interval.group(2, 3))
            return f"{interval[1]}{low}, {high}{interval[4]}"
        if not _NUMERAL.fullmatch(text):
            return _TRUTH_VALUES.get(text, text)
        number = as_label(Decimal(text))
    if isinstance(number, float) and abs(number) <= _MAX_FLOAT32:
        return ("fraction", float(np.float32(number)))
    return number


class LabelIndex:
    """Finds cells among the training labels of the column `name`."""

    def __init__(self, name: str, labels: Sequence[Label], default: float = NEW_LABEL) -> None:
        self.name = name
        self.default = default
        self.labels = labels
        self.codes = {label: code for code, label in enumerate(labels)}

    def find(self, label: Label) -> float:
        """A label's code, or `default`. Raises if it is ambiguous or of an impossible type."""
        if label in self.codes:
            return self.codes[label]
        # Padding goes only now: in file format 1, "a" and "a " may be two labels.
        if isinstance(label, str) and label != label.strip():
            return self.find(label.strip())
        if not self.labels:
            return self.default
        key = label_key(label)
        matches = self._by_key.get(key, [])
        if isinstance(label, str) and isinstance(key, tuple):
            # As versions or diagnostic codes, "1.1" and "1.10" differ.
            matches = [m for m in matches if not isinstance(m, str) or m.strip() == label]
        if len(matches) > 1:
            raise ValueError(
                f"Column {self.name!r} holds {label!r}, which could be {matches[0]!r} or "
                f"{matches[1]!r}, different labels in fit. Give it the same spelling and type."
            )
        if matches:
            return self.codes[matches[0]]
        if isinstance(key, str) and self._has_only_numbers:
            raise self._type_error("numbers", "text", label)
        if not isinstance(label, str) and self._has_only_words:
            raise self._type_error("text", "numbers", label)
        self._refuse_other_bins(label)
        return self.default

    @cached_property
    def _by_key(self) -> dict[Hashable, list[Label]]:
        groups = defaultdict(list)
        for label in self.labels:
            groups[label_key(label)].append(label)
        return dict(groups)

    @cached_property
    def _has_only_numbers(self) -> bool:
        return not any(isinstance(label, str) for label in self.labels)

    @cached_property
    def _has_only_words(self) -> bool:
        return all(isinstance(key, str) for key in self._by_key)

    @cached_property
    def _bins(self) -> dict[Label, tuple[float, float]]:
        return {label: edges for label in self.labels if (edges := _edges(label))}

    def _refuse_other_bins(self, label: Label) -> None:
        if not (edges := _edges(label)):
            return
        for known, (low, high) in self._bins.items():
            if edges[0] < high and low < edges[1]:
                raise ValueError(
                    f"Column {self.name!r} holds the bin {label!r}, which overlaps the bin "
                    f"{known!r} that it held in fit. Cut it at the same edges."
                )

    def _type_error(self, before: str, now: str, label: Label) -> ValueError:
        return ValueError(
            f"Column {self.name!r} held {before} in fit, such as {self.labels[0]!r}, but now holds "
            f"{now}, such as {label!r}."
        )


def _edges(label: Label) -> tuple[float, float] | None:
    interval = _INTERVAL.fullmatch(str(label))
    return (float(interval[2]), float(interval[3])) if interval else None


def calendar_places(labels: Sequence[Label]) -> list[int] | None:
    """Each label's place in the year or the week, if all are English names of months or of days.

    >>> calendar_places(["Sept.", "feb"]), calendar_places(["May", "Sam"])
    ([8, 1], None)
    """
    for places in _CALENDARS:
        if all(str(label).casefold().rstrip(".") in places for label in labels):
            return [places[str(label).casefold().rstrip(".")] for label in labels]
    return None
