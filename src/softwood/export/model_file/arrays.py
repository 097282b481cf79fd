"""NumPy arrays as flat JSON lists, exactly and without pickling."""

import math
import re
from typing import Any

import numpy as np

from softwood.export.model_file.validation import require

_DTYPES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|object|(datetime|timedelta)64\[\w+\]"
)
_ITEM_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "f": {int, float},
    "U": {str},
    "O": {bool, int, float, str},
}
# NumPy pads every text of an array to the longest.
_MOST_PADDED_CHARACTERS = 10**8


def array_to_json(array: np.ndarray) -> dict[str, Any]:
    kind, flat = array.dtype.kind, array.ravel()
    dtype = "str" if kind == "U" else array.dtype.name
    items: list[Any] = (flat.view(np.int64) if kind in "Mm" else flat).tolist()
    if kind == "O":
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if not _DTYPES.fullmatch(dtype) or (stray := _stray_types(kind, items)):
        held = stray.pop().__name__ if kind == "O" else dtype
        raise TypeError(f"a model file cannot hold an array of {held}")
    if kind == "f":
        for index in np.flatnonzero(~np.isfinite(flat)).tolist():
            items[index] = str(items[index])
    return {"dtype": dtype, "shape": list(array.shape), "data": items}


def array_from_json(dtype: str, shape: list[Any], items: list[Any]) -> np.ndarray:
    require(_DTYPES.fullmatch(dtype), f"an array has the unknown dtype {dtype!r:.80}")
    is_shape = len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    require(is_shape and math.prod(shape) == len(items), "an array's shape does not fit its data")
    kind = np.dtype(dtype).kind
    if kind == "f":
        items = [float_from_json(item) if type(item) is str else item for item in items]
    require(not _stray_types(kind, items), f"an array of {dtype} holds something else")
    if kind == "U":
        padded = len(items) * max(map(len, items), default=0)
        require(padded <= _MOST_PADDED_CHARACTERS, "an array of text is too large")
    with np.errstate(over="ignore"):
        return np.array(items, dtype=dtype).reshape(shape)


def float_from_json(text: Any) -> float:
    """One of the floats that JSON has no number for."""
    require(text in ("nan", "inf", "-inf"), f"{text!r:.80} is not a number")
    return float(text)


def _stray_types(kind: str, items: list[Any]) -> set[type]:
    return set(map(type, items)) - _ITEM_TYPES.get(kind, {int})
