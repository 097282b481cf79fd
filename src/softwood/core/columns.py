"""What a model knows of its input columns. `softwood.data` learns them and encodes tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from softwood.core.labels import Label, LabelIndex, calendar_places

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]

# Columns of these kinds may be given in place of each other.
NUMERIC_KINDS = ("number", "boolean")
OTHER_LABEL = "(any other)"


@dataclass(frozen=True)
class Column:
    """One input column.

    Attributes
    ----------
    name : str
    kind : {"number", "boolean", "datetime", "duration", "category", "ordered"}
    labels : tuple
        The labels of a "category" or "ordered" column, in the order of their codes. In a column
        of mostly unique labels the last is `OTHER_LABEL`, which stands for all that are not listed.
    has_missing : bool
        Whether any training row lacked a value.
    is_free : bool
        Whether no training row had a value, so that later values may be of any kind. Models of
        file format 1 also set it for identifiers.
    quantiles : tuple of float
        Evenly spaced training quantiles from the min to the max, for display; those between
        come from a few thousand rows. Empty for a "category" column or one without values.
    shares : tuple of float
        The share of the training rows that has each label.
    n_distinct : int
        The number of labels or distinct values: exact up to two, and a lower bound beyond.
    padding : str
        The white space that training met around labels or in blank cells, for SQL to trim.
    """

    name: str
    kind: Kind = "number"
    labels: tuple[Label, ...] = ()
    has_missing: bool = False
    is_free: bool = False
    quantiles: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    n_distinct: int = 0
    padding: str = ""

    @property
    def has_other(self) -> bool:
        """Whether the last label stands for all that are not listed, new ones included."""
        return self.kind == "category" and self.labels[-1:] == (OTHER_LABEL,)

    @cached_property
    def has_order(self) -> bool:
        """Whether a reader expects the labels in the order of their codes."""
        if self.kind != "category":
            return True
        places = calendar_places(self.labels[: len(self.labels) - self.has_other])
        return places is not None and places == sorted(places)

    @cached_property
    def label_index(self) -> LabelIndex:
        if self.has_other:
            return LabelIndex(self.name, self.labels[:-1], default=len(self.labels) - 1)
        return LabelIndex(self.name, self.labels)


@dataclass(frozen=True)
class Columns:
    """The input columns of a fitted model, in order."""

    items: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Column:
        return self.items[index]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of labels of each unordered category column; zero for every other column."""
        return np.array([len(item.labels) if item.kind == "category" else 0 for item in self.items])

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """Whether each column holds numbers or booleans."""
        return np.array([item.kind in NUMERIC_KINDS for item in self.items])

    @cached_property
    def has_only_numbers(self) -> bool:
        return all(item.kind == "number" for item in self.items)
