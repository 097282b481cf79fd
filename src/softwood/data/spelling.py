"""Checks that catch text which is not the set of categories that it appears to be."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from softwood.core.labels import Label, plain_text

# Digits with an optional decimal part. Thousands come in groups, so that "1.0.1" is no number.
_DIGITS = r"(?:\d{1,3}(?:,\d\d)*(?:[.,'\u2019\s]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+"
_NUMBER = re.compile(rf"[-+(\u2212]?[$€£¥]?\s?[-+]?({_DIGITS})([eE][-+]?\d+)?\s?[%$€£¥]?[-)]?")
_QUANTITY = re.compile(rf"[-+]?(?:{_DIGITS})\s?([^\d\s.,]{{1,12}})")
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMS = [
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    r"\d\d?[-/]\d\d?[-/]\d\d?",
    # With points and a short year, only the leading zeros tell a date from a version.
    r"[0-3]\d\.[01]\d\.\d\d",
    rf"\d\d?\w*[-\s.]+{_MONTH}[-\s,]+\d{{2,4}}",
    rf"{_MONTH}\s\d\d?\w*,?\s\d{{2,4}}",
]
_DATE = re.compile(rf"(\w+,\s)?({'|'.join(_DATE_FORMS)})([T\s,]+\d\d?:\d\d.*)?", re.IGNORECASE)
_PLACEHOLDERS = frozenset(
    ["?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing"]
)
# Up to this many labels such as "1" or "36 months" are plausibly meant as categories.
_MAX_PLAUSIBLE_LABELS = 20
# Short capital codes beside whole numbers, as X and Y beside chromosomes, make more of them so.
_CODE, _MAX_BESIDE_CODES = re.compile("[A-Z]{1,2}"), 40
# One-letter codes and genotypes, such as "Aa" or "aaBb", use case to differ.
_CASED = re.compile(r".|(?:(\w)\1)+", re.IGNORECASE)


def refuse_disguised_values(name: str, labels: Sequence[Label]) -> None:
    """Raise if a text column is really numbers or dates."""
    texts = [str(label).strip() for label in labels]
    values = [text for text in texts if text and text.casefold() not in _PLACEHOLDERS]
    advice = "or, if these are categories, list the column in `categorical_features`."
    if dates := _matches_if_most(_DATE, values):
        raise ValueError(
            f"Column {name!r} holds dates as text, such as {min(dates)!r}. "
            f"Convert it, for example with pandas.to_datetime, {advice}"
        )
    if len(values) > _MAX_PLAUSIBLE_LABELS and (unit := _shared_unit(values)):
        example = min(text for text in values if text.endswith(unit))
        raise ValueError(
            f"Column {name!r} holds numbers with a unit, such as {example!r}. Remove the unit "
            f"and convert it, {advice}"
        )
    if not (numerals := _matches_if_most(_NUMBER, values)):
        return
    others = set(values) - set(numerals)
    has_codes = others and all(map(_CODE.fullmatch, others))
    max_numerals = _MAX_BESIDE_CODES if has_codes else _MAX_PLAUSIBLE_LABELS
    few_codes = len(numerals) <= max_numerals and all(map(str.isdigit, numerals))
    if few_codes and len(values) == len(texts):
        return
    culprit = min([text for text in texts if not _is_float(text)] or numerals, key=_oddest_first)
    raise ValueError(
        f"Column {name!r} holds numbers as text, such as {culprit!r}. Convert it, for example "
        f"with the `decimal`, `thousands` or `na_values` options of pandas.read_csv, {advice}"
    )


def refuse_unsplit_lines(name: str, labels: Sequence[Label]) -> None:
    """Raise if a table's only column holds whole lines of a file."""
    for separator in filter(name.__contains__, ";\t|"):
        if sum(separator in str(label) for label in labels) > _MAX_PLAUSIBLE_LABELS:
            raise ValueError(
                f"X has the one column {name!r}, as if a file was read with the wrong separator. "
                f"Read it with the separator {separator!r} or, if it is one column, rename it."
            )


def find_respelling(labels: Iterable[Label]) -> tuple[Label, Label] | None:
    """Two labels that differ only in case, spacing, Unicode form or type, if there are any.

    >>> find_respelling(["male", "female", "Male"])
    ('male', 'Male')
    """
    spellings: dict[str, Label] = {}
    for label in labels:
        text = plain_text(str(label))
        key = text if _CASED.fullmatch(text) else text.casefold()
        if key in spellings:
            return spellings[key], label
        spellings[key] = label
    return None


def _matches_if_most(pattern: re.Pattern[str], texts: list[str]) -> list[str]:
    """The texts that match, if at most a fifth do not; otherwise none."""
    misses = (text for text in texts if not pattern.fullmatch(text))
    is_refuted = any(islice(misses, len(texts) // 5, None))
    return [] if is_refuted else list(filter(pattern.fullmatch, texts))


def _shared_unit(texts: list[str]) -> str | None:
    """What follows a number in most texts, if that is the same."""
    quantities = _matches_if_most(_QUANTITY, texts)
    units = Counter(match[1] for match in map(_QUANTITY.fullmatch, quantities) if match)
    return next((unit for unit, count in units.items() if count >= 0.8 * len(texts)), None)


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _oddest_first(text: str) -> tuple[bool, str]:
    return _NUMBER.fullmatch(text) is not None, text
