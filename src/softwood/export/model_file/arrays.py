"""NumPy arrays as flat JSON lists, exactly and without pickling."""

import math
import re
from typing import Any

import numpy as np

from softwood.export.model_file.validation import require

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
_MOST_PADDED_CHARACTERS = 10**8


def array_to_json(array: np.ndarray) -> dict[str, Any]:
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
    return {"dtype": dtype, "shape": list(array.shape), "data": items}


def array_from_json(dtype: str, shape: list[Any], items: list[Any]) -> np.ndarray:
    require(_DTYPES.fullmatch(dtype), f"an array has the unknown dtype {dtype!r:.80}")
    is_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    require(is_shape and math.prod(shape) == len(items), "an array's shape does not fit its data")
    numpy_dtype = np.dtype("T" if dtype == _TEXT_DTYPES["T"] else dtype)
    kind = numpy_dtype.kind
    if kind == "f":
        items = [float_from_json(item) if type(item) is str else item for item in items]
    require(not _stray_types(kind, items), f"an array of {dtype} holds something else")
    if kind == "U":
        padded = len(items) * max(map(len, items), default=0)
        require(padded <= _MOST_PADDED_CHARACTERS, "an array of text is too large")
    with np.errstate(over="ignore"):
        return np.array(items, dtype=numpy_dtype).reshape(shape)


def float_from_json(text: Any) -> float:
    """One of the floats that JSON has no number for."""
    require(text in ("nan", "inf", "-inf"), f"{text!r:.80} is not a number")
    return float(text)


def _stray_types(kind: str, items: list[Any]) -> set[type]:
    return set(map(type, items)) - _ITEM_TYPES.get(kind, {int})
