"""Checks that catch text which is not the set of categories that it appears to be."""

import re
from collections.abc import Iterable, Sequence

from softwood.core.tables import Label

_NUMBER = re.compile(
    r"[-+(\u2212]?[$€£¥]?\s?[-+]?(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£¥]?[-)]?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\w+,\s)?(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}\w*[-\s.]+{_MONTH}[-\s,]+\d{{2,4}}"
    rf"|{_MONTH}\s\d{{1,2}}\w*,?\s\d{{2,4}})([T\s,]+\d{{1,2}}:\d\d.*)?",
    re.IGNORECASE,
)
_PLACEHOLDERS = frozenset(
    ["?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing"]
)
# Up to this many whole numbers, such as "1", "2", "3+", are plausibly meant as categories.
_MOST_NUMBERED_CATEGORIES = 20


def refuse_disguised_values(name: str, labels: Sequence[Label]) -> None:
    """Raise if a text column is really numbers or dates."""
    texts = [str(label).strip() for label in labels]
    values = [text for text in texts if text.casefold() not in _PLACEHOLDERS]
    dates = [text for text in values if _DATE.fullmatch(text)]
    advice = "or, if these are categories, list the column in `categorical_features`."
    if dates and len(dates) >= 0.8 * len(values):
        raise ValueError(
            f"Column {name!r} holds dates as text, such as {min(dates)!r}. "
            f"Convert it, for example with pandas.to_datetime, {advice}"
        )
    numerals = [text for text in values if _NUMBER.fullmatch(text)]
    if not numerals or len(numerals) < 0.8 * len(values):
        return
    few_codes = len(numerals) <= _MOST_NUMBERED_CATEGORIES and all(map(str.isdigit, numerals))
    if few_codes and len(values) == len(texts):
        return
    culprit = min([text for text in texts if not _is_float(text)] or numerals, key=_oddest_first)
    raise ValueError(
        f"Column {name!r} holds numbers as text, such as {culprit!r}. Convert it, for example "
        f"with the `decimal`, `thousands` or `na_values` options of pandas.read_csv, {advice}"
    )


def find_respelling(
    labels: Iterable[Label], known: Iterable[Label] | None = None
) -> tuple[Label, Label] | None:
    """Two labels that differ only in case, padding or type, if there are any.

    The first comes from `labels`; the second from `known` or, without it, from `labels` too.

    >>> find_respelling(["female", "Male "], known=["male"])
    ('Male ', 'male')
    """
    spellings = {_plain(label): label for label in known or ()}
    for label in labels:
        if (plain := _plain(label)) in spellings:
            return label, spellings[plain]
        if known is None:
            spellings[plain] = label
    return None


def _plain(label: Label) -> str:
    text = " ".join(str(label).split())
    # One-letter codes often use case to differ.
    return text.casefold() if len(text) > 1 else text


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _oddest_first(text: str) -> tuple[bool, str]:
    return _NUMBER.fullmatch(text) is not None, text
