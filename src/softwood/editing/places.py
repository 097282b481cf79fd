"""Reading where a user wants a split, in the column's own values."""

from typing import Any

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.data.encoding import encode
from softwood.data.tables import as_table
from softwood.inspection.reach import fixed_values


def read_place(column: Column, place: Any, parameter: str) -> tuple[float, float]:
    """The encoded start and end of a ramp, which are equal for a threshold."""
    ends = encoded(column, place, parameter)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(
            f"For column {column.name!r}, `{parameter}` must be one value, or a start and a later "
            f"end; got {place!r}."
        )
    known = fixed_values(column)
    if ends[0] == ends[-1] and known is not None and known[0] <= ends[0] < known[-1]:
        # As in a fitted tree, the threshold lies between two of the values.
        above = known.searchsorted(ends[0], "right")
        ends = known[[above - 1]] / 2 + known[above] / 2
    return float(ends[0]), float(ends[-1])


def read_labels(column: Column, labels: Any, parameter: str) -> np.ndarray:
    codes = encoded(column, labels, parameter)
    if column.has_other and len(column.labels) - 1 in codes:
        raise ValueError(
            f"`{parameter}` holds a label that column {column.name!r} does not tell from its other "
            f"rare ones; got {labels!r}."
        )
    return codes


def read_step(column: Column, step: Any) -> float:
    kind = "duration" if column.kind == "datetime" else column.kind
    found = encoded(Column(column.name, kind), step, "steps")
    if len(found) != 1 or found[0] <= 0:
        raise ValueError(f"`steps` needs one positive step for {column.name!r}; got {step!r}.")
    return float(found[0])


def encoded(column: Column, given: Any, parameter: str) -> np.ndarray:
    cells = list(given) if isinstance(given, set) or np.ndim(given) else [given]
    table = np.array(cells, dtype=object).reshape(-1, 1)
    try:
        values = encode(Columns((column,)), as_table(table))[:, 0]
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{parameter}` does not suit its column. {error}") from error
    if not np.isfinite(values).all():
        cell = cells[np.isfinite(values).argmin()]
        raise ValueError(f"`{parameter}` holds {cell!r}, no value of column {column.name!r}.")
    return values
