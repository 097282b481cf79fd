"""A test's shares as SQL expressions. `softwood.core.splits` defines them."""

from functools import cache

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.tree import Tree
from softwood.export.sql.dialects import ALIAS, Dialect, identifier
from softwood.export.sql.labels import Case, LabelMatcher, case, lookup


class ShareWriter:
    """Writes the share of a row that a test sends left (side 0) or right (side 1)."""

    def __init__(self, tree: Tree, columns: Columns, dialect: Dialect) -> None:
        self.tree = tree
        self.columns = columns
        self.dialect = dialect
        self.share = cache(self._share)
        self._matcher = cache(self._new_matcher)

    def _share(self, node: int, side: int) -> str:
        index = int(self.tree.column[node])
        column = self.columns[index]
        cell = _cell(column)
        missing = self._constant(self.tree.missing_share[node], side)
        if column.labels:
            return self._label_share(node, side, index, missing)
        if column.kind == "boolean":
            return self._boolean_share(node, side, cell, missing)
        if column.kind != "number":
            cell = self.dialect.seconds(cell, column)
        elif self.dialect.has_untyped_columns and set(column.quantiles) == {0, 1}:
            missing = self._truth_share(node, side, cell, missing)
        return case(self._ramp_cases(node, side, cell), missing)

    def _ramp_cases(self, node: int, side: int, x: str) -> list[Case]:
        literal, bound = self.dialect.literal, self.dialect.bound
        position, half_width = self.tree.position[node], self.tree.width[node] / 2
        start, end = position - half_width, position + half_width
        if start == np.inf:
            return [(self.dialect.is_finite(x), self._constant(0, side))]
        cases = [(f"{x} <= {bound(start)}", self._constant(0, side))]
        if start < end:
            covered = f"{x} - {literal(start)}" if side else f"{literal(end)} - {x}"
            cases.append((f"{x} < {bound(end)}", f"({covered}) / {literal(end - start)}"))
        return [*cases, (self.dialect.is_finite(x), self._constant(1, side))]

    def _boolean_share(self, node: int, side: int, cell: str, missing: str) -> str:
        """A boolean is 0 or 1, but any other number is tested too, as in `predict`."""
        by_number = case(self._ramp_cases(node, side, self.dialect.number(cell)), missing)
        is_numeral = self.dialect.is_numeral(cell)
        return self._truth_share(node, side, cell, case([(is_numeral, by_number)], missing))

    def _truth_share(self, node: int, side: int, cell: str, otherwise: str) -> str:
        if_false, if_true = self._constants(node, side, [0, 1])
        cases = [("'0'", if_false), ("'1'", if_true), ("'false'", if_false), ("'true'", if_true)]
        return lookup(f"lower({self.dialect.text(cell)})", cases, otherwise)

    def _label_share(self, node: int, side: int, index: int, missing: str) -> str:
        column = self.columns[index]
        n_listed = len(self._matcher(index).patterns)
        unknown_code = n_listed if column.has_other else NEW_LABEL
        *shares, unknown = self._constants(node, side, [*range(n_listed), unknown_code])
        results = {code: share for code, share in enumerate(shares) if share != unknown}
        return self._matcher(index).expression(results, missing, unknown)

    def _new_matcher(self, index: int) -> LabelMatcher:
        column = self.columns[index]
        return LabelMatcher(_cell(column), column.label_index.labels, self.dialect)

    def _constants(self, node: int, side: int, values: list[float]) -> list[str]:
        """The share of each of some encoded values."""
        shares = right_shares(self.tree, np.full(len(values), node), np.array(values, dtype=float))
        texts = {share: self._constant(share, side) for share in set(shares.tolist())}
        return [texts[share] for share in shares.tolist()]

    def _constant(self, right_share: float, side: int) -> str:
        share = float(right_share if side else 1 - right_share)
        return self.dialect.literal(int(share) if share.is_integer() else share)


def _cell(column: Column) -> str:
    # SQLite would read a bare quoted name that matches no column as a string.
    return f"{ALIAS}.{identifier(column.name)}"
