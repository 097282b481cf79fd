"""Numbers, dates, shares and labels as short text that keeps the digits which matter."""

import datetime as dt
import math
from typing import Any

import numpy as np

from softwood.core.columns import Column

# Less of a label than this rounds to none.
FAINTEST_SHARE = 1e-3

_DAY = 86_400
_TIME_UNITS = (("d", _DAY), ("h", 3600), ("min", 60), ("s", 1))
_DATE_UNITS: tuple[tuple[Any, float], ...] = (
    ("D", _DAY),
    ("m", 60),
    ("s", 1),
    ("ms", 1e-3),
    ("us", 1e-6),
)
_MOST_DATE_SECONDS = 9e12  # NumPy's microsecond dates overflow beyond


def number(x: float, scale: float, digits: int = 3) -> str:
    """`x` rounded at the place of the last of `digits` significant digits of `scale`.

    >>> number(1_700_000_012.34, scale=30), number(2.5e-10, 1e-9), number(3.14159e300, 1e300)
    ('1700000012.3', '2.5e-10', '3.14e+300')
    """
    scale = abs(scale) if 0 < abs(scale) < math.inf else abs(x)
    if not 0 < scale < math.inf:
        return f"{x:g}"
    decimals = digits - 1 - math.floor(math.log10(scale))
    if abs(x) < 1e15 and scale < 1e15:
        decimals = max(decimals, 0)  # zeros in place of known digits would save no room
    # Adding zero drops the sign of a negative zero.
    return repr(round(float(x), decimals) + 0.0).removesuffix(".0")


def signed(x: float, scale: float, digits: int = 3) -> str:
    text = number(x, scale, digits)
    return text if text.startswith("-") else f"+{text}"


def percent(share: float) -> str:
    """A share, which reads as none or all only if it is.

    >>> [percent(share) for share in (0, 1e-9, 0.004, 0.5, 0.996, 1)]
    ['0%', '<0.1%', '0.4%', '50%', '99.6%', '100%']
    """
    edge = min(share, 1 - share)
    if 0 < edge < FAINTEST_SHARE:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < edge < 0.01 else f"{share:.0%}"


def with_share(text: str, share: float) -> str:
    """`text`, followed by its share unless that is all to within rounding."""
    return text if share > 1 - FAINTEST_SHARE else f"{text} ({percent(share)})"


def name(text: Any) -> str:
    """A name or class on one line, quoted if it has padding or control characters."""
    text = str(text)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def label(text: Any) -> str:
    """A label, also quoted if it could be misread in a list of labels.

    >>> print(label("Ames"), label("Ames, Iowa"), label("missing"))
    Ames 'Ames, Iowa' 'missing'
    """
    text = str(text)
    ambiguous = "," in text or text in ("missing", "present", "never") or text.endswith("%)")
    return repr(text) if ambiguous else name(text)


def value(column: Column, x: float, scale: float, digits: int = 3) -> str:
    """An encoded value in the user's own terms."""
    if not math.isfinite(x):
        return "missing" if math.isnan(x) else "a new label"
    if column.labels:
        return label(column.labels[int(x)])
    if column.kind == "boolean" and x in (0, 1):
        return str(bool(x))
    if column.kind == "datetime" and abs(x) < _MOST_DATE_SECONDS:
        return _date(x, 5 * scale * 10.0 ** (1 - digits))
    return (
        length(column, x, scale, digits) if column.kind == "duration" else number(x, scale, digits)
    )


def cell(column: Column, x: float) -> str:
    """One row's value in a column, to within a small part of the bulk of the column."""
    marks = column.quantiles or (0.0,)
    quarter = len(marks) // 4
    return value(column, x, marks[-1 - quarter] - marks[quarter] or 1e-3 * x)


def shortened(text: str, most: int) -> str:
    """A text without its middle, since the end may hold a value or a share.

    >>> shortened("South and West of Iowa State (80%)", 20)
    'South and W…te (80%)'
    """
    tail = 2 * most // 5
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def length(column: Column, x: float, scale: float, digits: int = 3) -> str:
    """A distance along a column.

    >>> length(Column("wait", "duration"), 5400, scale=5400)
    '1.5 h'
    """
    if column.kind not in ("datetime", "duration"):
        return number(x, scale, digits) + (" ranks" if column.labels else "")
    unit, seconds = next((pair for pair in _TIME_UNITS if abs(x) >= pair[1]), _TIME_UNITS[-1])
    return f"{number(x / seconds, scale / seconds, digits)} {unit}"


def native(column: Column, x: float) -> Any:
    """An encoded position as a date or duration if the column holds those, else as a float."""
    if column.kind == "datetime" and abs(x) < _MOST_DATE_SECONDS:
        return np.datetime64(round(x * 1e6), "us").item()
    return native_length(column, x) if column.kind == "duration" else float(x)


def native_length(column: Column, x: float) -> Any:
    is_time = column.kind in ("datetime", "duration") and abs(x) < _MOST_DATE_SECONDS
    return dt.timedelta(seconds=x) if is_time else float(x)


def _date(seconds: float, step: float) -> str:
    """In the coarsest unit that is exact, or else no longer than `step`."""
    for unit, size in _DATE_UNITS:  # noqa: B007
        if size <= step or round(seconds * 1e6) % round(size * 1e6) == 0:
            break
    return str(np.datetime64(round(seconds / size), unit)).replace("T", " ")
