"""Checking parameters, with errors that name the parameter and its value, and reading seeds."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

MAX_SEED = np.iinfo(np.int32).max


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if value not in (True, False):
        raise ValueError(f"`{name}` must be True or False; got {value!r}.")


def check_count(
    name: str, value: Any, min_value: int, max_value: int | None = None, *, optional: bool = False
) -> None:
    if value is None and optional:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < min_value:
        allowed = f"a whole number of at least {min_value}" + (", or None" if optional else "")
        raise ValueError(f"`{name}` must be {allowed}; got {value!r}.")
    if max_value is not None and int(value) > max_value:
        raise ValueError(f"`{name}` is {value:,}, and the limit is {max_value:,}.")


def check_fraction(name: str, value: Any) -> None:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) <= 1:
        raise ValueError(f"`{name}` must be a number above 0 and at most 1; got {value!r}.")


def read_share(name: str, value: Any, total: int) -> float:
    """As in scikit-learn, a float is a share of `total`, and an integer a number out of it."""
    if isinstance(value, Integral):
        check_count(name, value, 1, total)
        return int(value) / total
    check_fraction(name, value)
    return float(value)


def check_splitter(cv: Any) -> None:
    gives_folds = hasattr(cv, "__iter__") or hasattr(cv, "split")
    if not gives_folds or isinstance(cv, str):
        check_count("cv", cv, 2)


def seed_of(random_state: Any) -> int:
    """A seed from scikit-learn's kinds of `random_state`. None always gives the same one."""
    return 0 if random_state is None else check_random_state(random_state).randint(MAX_SEED)
