"""Reading the constraints on a fit: directions, interactions, special codes and the domain."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from softwood.core.columns import Columns
from softwood.data.tables import column_index


def read_monotonic(monotonic_cst: Any, columns: Columns, n_outputs: int) -> np.ndarray:
    """The direction of each column, (n_columns,) of -1, 0 and 1.

    `monotonic_cst` is None, one direction per column, or a dict from column names to directions.
    `n_outputs` is 1 for one target, and for two classes, whose direction is that of the second
    class's probability.
    """
    directions = np.zeros(len(columns), dtype=np.intp)
    if monotonic_cst is None:
        return directions
    for index, direction in _directions_by_index(monotonic_cst, columns).items():
        column = columns[index]
        if not isinstance(direction, Real) or direction not in (-1, 0, 1):
            raise ValueError(
                f"`monotonic_cst` must be -1, 0 or 1; got {direction!r} for {column.name!r}."
            )
        if direction and column.kind == "category":
            raise ValueError(
                f"`monotonic_cst` constrains {column.name!r}, whose categories have no order. "
                "Make it an ordered category, or leave it out."
            )
        directions[index] = float(direction)
    if n_outputs != 1 and directions.any():
        raise ValueError("`monotonic_cst` needs one target or two classes, and y has more.")
    return directions


def _directions_by_index(monotonic_cst: Any, columns: Columns) -> dict[int, Any]:
    # A pandas Series has `items` too, and is read by its labels.
    if hasattr(monotonic_cst, "items"):
        return {
            column_index(key, columns.names, "monotonic_cst"): direction
            for key, direction in monotonic_cst.items()
        }
    if np.shape(monotonic_cst) != (len(columns),):
        raise ValueError(
            "`monotonic_cst` must be a dict of column names, or have one entry for each of the "
            f"{len(columns)} columns; got {monotonic_cst!r}."
        )
    return dict(enumerate(monotonic_cst))


@dataclass(frozen=True, eq=False)
class Interactions:
    """Which columns the splits of one path may read together.

    Attributes
    ----------
    max_columns : int
        The limit on the number of distinct columns on a path.
    sets : (n_sets, n_columns) bool, or None
        If given, all the columns of a path must lie in one of these sets.
    """

    max_columns: int
    sets: np.ndarray | None = None

    def allowed(self, used: np.ndarray) -> np.ndarray:
        """The columns that each node may split on, given those `used` above it.

        Both are (n_nodes, n_columns) bool.

        >>> Interactions(2).allowed(np.array([[1, 0, 0], [1, 0, 1]], dtype=bool)).astype(int)
        array([[1, 1, 1],
               [1, 0, 1]])
        """
        has_room = used.sum(axis=1, keepdims=True) < self.max_columns
        allowed = used | has_room
        if self.sets is not None:
            leaves_set = used @ ~self.sets.T
            allowed &= ~leaves_set @ self.sets
        return allowed


def read_interactions(interaction_cst: Any, columns: Columns) -> Interactions | None:
    """Read "pairwise", "no_interactions", or sets of column indices or names; None is no limit.

    The columns that no set lists form one more set, as in scikit-learn's histogram boosting.
    """
    if interaction_cst is None:
        return None
    if isinstance(interaction_cst, str) and interaction_cst in ("no_interactions", "pairwise"):
        return Interactions(2 if interaction_cst == "pairwise" else 1)
    if not _is_collection(interaction_cst) or not all(map(_is_collection, interaction_cst)):
        raise ValueError(
            "`interaction_cst` must be 'pairwise', 'no_interactions', or a list of sets of column "
            f"names or indices; got {interaction_cst!r}."
        )
    sets = np.zeros((len(interaction_cst) + 1, len(columns)), dtype=bool)
    for members, keys in zip(sets, interaction_cst, strict=False):
        members[[column_index(key, columns.names, "interaction_cst") for key in keys]] = True
    sets[-1] = ~sets.any(axis=0)
    return Interactions(len(columns), sets[sets.any(axis=1)])


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def read_special_codes(special_codes: Any, columns: Columns) -> dict[int, np.ndarray]:
    """The ascending codes of each column of numbers that has any."""
    if special_codes is None:
        return {}
    if not isinstance(special_codes, Mapping):
        raise ValueError(
            f"`special_codes` must be a dict such as {{'income': [-9, -8]}}; got {special_codes!r}."
        )
    found = {}
    for key, given in special_codes.items():
        index, codes = (
            column_index(key, columns.names, "special_codes"),
            np.ravel(list(given) if _is_collection(given) else given),
        )
        name, kind = columns[index].name, columns[index].kind
        if kind != "number":
            raise ValueError(
                f"`special_codes` lists {name!r}, a {kind} column and not one of numbers."
            )
        if codes.dtype.kind not in "fiu" or not np.isfinite(codes).all():
            raise ValueError(f"`special_codes` needs numbers for {name!r}; got {given!r}.")
        found[index] = np.unique(codes.astype(np.float64))
    return found


def check_target_domain(
    target: np.ndarray,
    criterion: str,
    *,
    strict: bool = False,
    kept: np.ndarray | None = None,
    name: str = "y",
) -> None:
    """Refuse a target that a log link cannot fit: one below zero or, if `strict`, at zero.

    `target` is (n_rows,) or (n_rows, n_outputs). If it holds only the `kept` ones of the user's
    rows, that mask lets the error number the row as the user does. A training target, one named
    "y", must also have a positive mean in each output.
    """
    target = target.reshape(len(target), -1)
    is_outside = target <= 0 if strict else target < 0
    if is_outside.any():
        row, output = np.argwhere(is_outside)[0]
        users_row = row if kept is None else np.flatnonzero(kept)[row]
        demand = "be positive" if strict else "not be negative"
        raise ValueError(
            f"With criterion={criterion!r}, {name} must {demand}; "
            f"row {users_row} has {target[row, output]}."
        )
    if name == "y" and not target.any(axis=0).all():
        raise ValueError(
            f"With criterion={criterion!r}, y needs a positive value; it is zero in all rows."
        )
