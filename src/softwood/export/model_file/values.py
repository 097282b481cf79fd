"""The closed set of values that a model file can hold, to and from strict JSON.

None, booleans, integers, finite floats, text and lists stand for themselves. Every other value is
an object whose "type" says how to read it. Reading only ever builds the types named here.
"""

import inspect
import math
import re
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from softwood.core.columns import Column, Columns
from softwood.core.links import LINKS
from softwood.core.terms import Partition, Term
from softwood.core.tree import Tree
from softwood.estimators.additive import FuzzyAdditiveClassifier, FuzzyAdditiveRegressor
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.estimators.forest import FuzzyForestClassifier, FuzzyForestRegressor
from softwood.estimators.fuzzy import FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.export.model_file.migration import migrate
from softwood.export.model_file.validation import check_fitted_state, is_fitted_model, require

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        CrispTreeClassifier,
        CrispTreeRegressor,
        DualBaggingWrapper,
        FuzzyAdditiveClassifier,
        FuzzyAdditiveRegressor,
        FuzzyForestClassifier,
        FuzzyForestRegressor,
        FuzzyTreeClassifier,
        FuzzyTreeRegressor,
    )
}

_DTYPES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|StringDType|object|(datetime|timedelta)64\[\w+\]"
)
# By kind. NumPy's own names for these include a size.
_TEXT_DTYPES = {"U": "str", "T": "StringDType"}
_ITEM_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "f": {int, float},
    "U": {str},
    "T": {str},
    "O": {bool, int, float, str},
}
# NumPy pads every text of an array to the longest.
_MAX_PADDED_CHARACTERS = 10**8


def to_json(value: Any) -> Any:
    """A value as JSON data; a TypeError if it is outside the closed set."""
    match value:
        case np.bool_() | np.integer() | np.floating():
            return to_json(value.item())
        case float() if not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        case None | int() | float() | str():
            return value
        case list():
            return [to_json(item) for item in value]
        case tuple():
            return {"type": "tuple", "items": to_json(list(value))}
        case set() | frozenset():
            return {"type": "set", "items": to_json(sorted(value, key=str))}
        case np.ndarray():
            return _array_to_json(value)
        case Bunch():
            return {"type": "bunch", "fields": _each(to_json, value)}
        case dict():
            return {"type": "dict", "items": [to_json(list(pair)) for pair in value.items()]}
        case Tree():
            named = _fields(value) | {"link": value.link.name}
            return {"type": "tree", "fields": _each(to_json, named)}
        case Term() | Partition():
            return {"type": type(value).__name__.lower(), "fields": _each(to_json, _fields(value))}
        case Columns():
            return {"type": "columns", "items": [_fields(column) for column in value]}
        case FrozenEstimator():
            return {"type": "frozen", "estimator": to_json(value.estimator)}
        case BaseEstimator() if ESTIMATORS.get(type(value).__name__) is type(value):
            return _estimator_to_json(value)
    raise TypeError(f"a model file cannot hold a {type(value).__name__}")


def from_json(data: Any, version: int) -> Any:
    """The value that a file of some version holds. Estimators are migrated, and then checked."""
    read = partial(from_json, version=version)
    match data:
        case None | int() | float() | str():
            return data
        case list():
            return [read(item) for item in data]
        case {"type": "float", "value": text}:
            return _float_from_json(text)
        case {"type": "tuple", "items": list(items)}:
            return tuple(read(items))
        case {"type": "set", "items": list(items)}:
            return set(read(items))
        case {"type": "array", "dtype": str(dtype), "shape": list(shape), "data": list(items)}:
            return _array_from_json(dtype, shape, items)
        case {"type": "bunch", "fields": dict(named)}:
            return Bunch(**_each(read, named))
        case {"type": "dict", "items": list(items)}:
            return dict(read(items))
        case {"type": "tree", "fields": dict(named)}:
            link = named["link"]
            require(link in LINKS, f"a tree has the unknown link {link!r:.80}")
            return replace(Tree(**_each(read, named)), link=LINKS[link])
        case {"type": "term" | "partition" as kind, "fields": dict(named)}:
            return (Term if kind == "term" else Partition)(**_each(read, named))
        case {"type": "columns", "items": list(items)}:
            return Columns(tuple(Column(**_each(_list_as_tuple, dict(item))) for item in items))
        case {"type": "frozen", "estimator": estimator}:
            fitted = read(estimator)
            require(is_fitted_model(fitted), "a frozen model is not fitted")
            return FrozenEstimator(fitted)
        case {
            "type": "estimator",
            "class": str(name),
            "parameters": dict(parameters),
            "attributes": dict(attributes),
        }:
            parameters, attributes = _each(read, parameters), _each(read, attributes)
            migrate(version, name, parameters, attributes)
            return _build_estimator(name, parameters, attributes)
    raise ValueError(f"it holds a value of no known form: {data!r:.80}")


def _estimator_to_json(estimator: BaseEstimator) -> dict[str, Any]:
    signature = inspect.signature(type(estimator)).parameters
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        try:
            parameters[name] = to_json(value)
        except TypeError as error:
            if signature[name].default is inspect.Parameter.empty:
                raise
            warnings.warn(
                f"`{name}` is not saved, as {error}. The loaded model predicts the same, but has "
                f"the default `{name}` if you fit it again.",
                stacklevel=4,
            )
    attributes = {name: value for name, value in vars(estimator).items() if _is_fitted_name(name)}
    return {
        "type": "estimator",
        "class": type(estimator).__name__,
        "parameters": parameters,
        "attributes": _each(to_json, attributes),
    }


def _build_estimator(name: str, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """`attributes` is empty if the estimator is not fitted."""
    require(name in ESTIMATORS, f"it names the unknown estimator {name!r:.80}")
    estimator = ESTIMATORS[name](**parameters)
    for key, value in attributes.items():
        is_allowed = _is_fitted_name(key) and not hasattr(type(estimator), key)
        require(is_allowed, f"{key!r:.80} is not a fitted attribute")
        setattr(estimator, key, value)
    if attributes:
        check_fitted_state(estimator)
    return estimator


def _array_to_json(array: np.ndarray) -> dict[str, Any]:
    kind = array.dtype.kind
    dtype = _TEXT_DTYPES.get(kind, array.dtype.name)
    flat = array.ravel()
    items: list[Any] = (flat.view(np.int64) if kind in "Mm" else flat).tolist()
    if kind == "O":
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if not _DTYPES.fullmatch(dtype):
        raise TypeError(f"a model file cannot hold an array of {dtype}")
    if stray := _stray_types(kind, items):
        raise TypeError(f"a model file cannot hold an array of {stray.pop().__name__}")
    if kind == "f":
        for index in np.flatnonzero(~np.isfinite(flat)).tolist():
            items[index] = str(items[index])
    return {"type": "array", "dtype": dtype, "shape": list(array.shape), "data": items}


def _array_from_json(dtype: str, shape: list[Any], items: list[Any]) -> np.ndarray:
    require(_DTYPES.fullmatch(dtype), f"an array has the unknown dtype {dtype!r:.80}")
    is_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    require(is_shape and math.prod(shape) == len(items), "an array's shape does not fit its data")
    numpy_dtype = np.dtype("T" if dtype == _TEXT_DTYPES["T"] else dtype)
    kind = numpy_dtype.kind
    if kind == "f":
        items = [_float_from_json(item) if type(item) is str else item for item in items]
    require(not _stray_types(kind, items), f"an array of {dtype} holds something else")
    if kind == "U":
        padded = len(items) * max(map(len, items), default=0)
        require(padded <= _MAX_PADDED_CHARACTERS, "an array of text is too large")
    with np.errstate(over="ignore"):
        return np.array(items, dtype=numpy_dtype).reshape(shape)


def _float_from_json(text: Any) -> float:
    """One of the floats that JSON has no number for."""
    require(text in ("nan", "inf", "-inf"), f"{text!r:.80} is not a number")
    return float(text)


def _stray_types(kind: str, items: list[Any]) -> set[type]:
    return set(map(type, items)) - _ITEM_TYPES.get(kind, {int})


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _fields(record: Tree | Column | Term | Partition) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _each(convert: Callable[[Any], Any], named: dict[str, Any]) -> dict[str, Any]:
    return {name: convert(value) for name, value in named.items()}


def _list_as_tuple(data: Any) -> Any:
    return tuple(data) if isinstance(data, list) else data
