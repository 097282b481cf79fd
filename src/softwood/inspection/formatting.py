"""Numbers, dates, shares and labels as short text that keeps the digits which matter."""

import datetime as dt
import math
import sys
from bisect import bisect_left
from itertools import pairwise
from typing import Any

import numpy as np

from softwood.core.columns import Column

# A share below this is written as a bound.
MIN_SHOWN_SHARE = 1e-3

TIMES = "\N{MULTIPLICATION SIGN}"
EN_DASH = "\N{EN DASH}"

_MAX_LOGARITHM = math.log(sys.float_info.max)
_DAY = 86_400
_TIME_UNITS = (("d", _DAY), ("h", 3600), ("min", 60), ("s", 1))
_DATE_UNITS: tuple[tuple[Any, float], ...] = (
    ("D", _DAY),
    ("m", 60),
    ("s", 1),
    ("ms", 1e-3),
    ("us", 1e-6),
)
_MAX_DATE_SECONDS = 9e12  # NumPy's microsecond dates overflow beyond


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


def factor(log_factor: float, scale: float, digits: int = 3) -> str:
    """What an addition to a logarithm multiplies by. `scale` is on the logarithm's scale.

    >>> factor(math.log(1.25), scale=1), factor(-7, scale=1)
    ('\u00d71.25', '\u00d70.000912')
    """
    return TIMES + exponential(log_factor, scale, digits)


def exponential(log_x: float, scale: float, digits: int = 3) -> str:
    """A number given by its logarithm. `scale` is on the logarithm's scale."""
    x = math.exp(min(log_x, _MAX_LOGARITHM))
    return number(x, x * min(scale, 1.0), digits)


def percent(share: float, digits: int = 3) -> str:
    """A share, which reads as none or all only if it is. Digits beyond 3 add decimals.

    >>> [percent(share) for share in (0, 1e-9, 0.004, 0.5, 0.996, 1)], percent(0.99951, digits=4)
    (['0%', '<0.1%', '0.4%', '50%', '99.6%', '100%'], '99.951%')
    """
    edge = min(share, 1 - share)
    if digits > 3:
        return f"{number(100 * share, 100 * edge, digits - 1)}%"
    if 0 < edge < MIN_SHOWN_SHARE:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < edge < 0.01 else f"{share:.0%}"


def percent_range(low: float, high: float, digits: int = 3) -> str:
    """An interval of shares. An end too near to none or all to print is rounded outward.

    >>> percent_range(0.12, 0.99999).replace(EN_DASH, " to ")
    '12 to 100%'
    """
    start = percent(low, digits).replace("<0.1", "0").removesuffix("%")
    return f"{start}{EN_DASH}{percent(high, digits).replace('>99.9', '100')}"


def probability(class_label: Any, share: float, target: str | None = None, digits: int = 3) -> str:
    """A class with its probability. A bare number would run into it, and needs its `target`.

    >>> probability("yes", 0.25), probability(1, 0.25), probability(1, 0.25, "death")
    ('yes 25%', 'P(1) 25%', 'P(death = 1) 25%')
    """
    text = label(class_label)
    if target and (text[-1].isdigit() or isinstance(class_label, bool)):
        text = f"P({name(target)} = {text})"
    elif text[-1].isdigit():
        text = f"P({text})"
    return f"{text} {percent(share, digits)}"


def share_of(text: str, share: float, digits: int = 3) -> str:
    """`text`, after its share unless that is all of it."""
    return text if share == 1 else f"{percent(share, digits)} of {text}"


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
    is_keyword = text in ("missing", "present", "never")
    has_separator = any(separator in text for separator in (",", ";", "% of "))
    return repr(text) if is_keyword or has_separator else name(text)


def value(column: Column, x: float, scale: float, digits: int = 3) -> str:
    """An encoded value in the user's own terms."""
    if not math.isfinite(x):
        return "missing" if math.isnan(x) else "a new label"
    if column.labels:
        return label(column.labels[int(x)])
    if column.kind == "boolean" and x in (0, 1):
        return str(bool(x))
    if column.kind == "datetime" and abs(x) < _MAX_DATE_SECONDS:
        return _date(x, 5 * scale * 10.0 ** (1 - digits))
    if column.kind == "duration":
        return length(column, x, scale, digits)
    return number(x, scale, digits)


def cell(column: Column, x: float) -> str:
    """One row's value in a column, to within a small part of the bulk of the column."""
    marks = column.quantiles or (0.0,)
    quarter = len(marks) // 4
    interquartile_range = marks[-1 - quarter] - marks[quarter]
    return value(column, x, interquartile_range or 1e-3 * x)


def value_spacing(column: Column, x: float) -> float:
    """About the distance between neighbouring training values near `x`."""
    distinct = sorted(set(column.quantiles))
    if len(distinct) < 2:
        return 0.0
    upper = min(max(bisect_left(distinct, x), 1), len(distinct) - 1)
    # The narrower neighbour counts too, since one wild value can stretch an outer interval.
    near = distinct[max(upper - 2, 0) : upper + 2]
    narrowest = min(high - low for low, high in pairwise(near))
    return narrowest * (len(distinct) - 1) / max(column.n_distinct - 1, len(distinct) - 1)


def shortened(text: str, max_length: int) -> str:
    """A text without its middle, since the end often tells it from others.

    >>> shortened("South and West of Iowa State 2", 20)
    'South and W… State 2'
    """
    tail = 2 * max_length // 5
    return text if len(text) <= max_length else f"{text[: max_length - tail - 1]}…{text[-tail:]}"


def length(column: Column, x: float, scale: float, digits: int = 3) -> str:
    """A distance along a column.

    >>> length(Column("wait", "duration"), 5400, scale=5400)
    '1.5 h'
    """
    if column.kind not in ("datetime", "duration"):
        return number(x, scale, digits) + (" ranks" if column.labels else "")
    unit, seconds = time_unit(x)
    return f"{number(x / seconds, scale / seconds, digits)} {unit}"


def time_unit(seconds: float) -> tuple[str, int]:
    """The name and the length of the longest unit that a duration fills."""
    return next((pair for pair in _TIME_UNITS if abs(seconds) >= pair[1]), _TIME_UNITS[-1])


def native(column: Column, x: float) -> Any:
    """An encoded value as a label, boolean, date, duration or float; None if it is missing."""
    if math.isnan(x):
        return None
    if column.labels:
        return column.labels[int(x)]
    if column.kind == "boolean":
        return bool(x)
    if column.kind == "datetime" and abs(x) < _MAX_DATE_SECONDS:
        return np.datetime64(round(x * 1e6), "us").item()
    return native_length(column, x) if column.kind == "duration" else float(x)


def native_length(column: Column, x: float) -> Any:
    is_time = column.kind in ("datetime", "duration") and abs(x) < _MAX_DATE_SECONDS
    return dt.timedelta(seconds=x) if is_time else float(x)


def _date(seconds: float, step: float) -> str:
    """In the coarsest unit that is exact, or else no longer than `step`."""
    for unit, size in _DATE_UNITS:  # noqa: B007
        if size <= step or round(seconds * 1e6) % round(size * 1e6) == 0:
            break
    return str(np.datetime64(round(seconds / size), unit)).replace("T", " ")
