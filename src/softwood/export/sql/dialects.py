"""SQL's syntax: what differs between databases, CASE, and quoting that keeps text as text.

The base class writes what both SQLite and DuckDB run, for `to_sql` without a dialect. SQLite lets
any column hold text, as its ``.import`` command makes them all do, so no cell's type is assumed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from softwood.core.columns import Column
from softwood.core.labels import Label

ALIAS = "t"
DURATION_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# PostgreSQL cuts a longer name short.
_MAX_NAME_BYTES = 63

# A condition or a constant, and the result that it leads to.
Case = tuple[str, str]


@dataclass(frozen=True)
class Binding:
    """A FROM clause that computes some expressions once for each row of a table.

    `own_columns` selects the table's columns alone, and `references` the expressions' values.
    """

    source: str
    references: Sequence[str] = ()
    own_columns: str = f"{ALIAS}.*"


class Dialect:
    """Methods take and return SQL expressions. `cell` is a column of any type."""

    padding = "' \t\r\n'"
    has_untyped_columns = True
    # Whether to `bind` a model's outputs, of which a classifier uses each several times. SQLite and
    # DuckDB share no way that keeps the table's indexes and hides the bound columns.
    binds_classifiers = False
    binds_regressors = False
    max_characters = 20_000_000

    def __init__(self, duration_unit: str | None = None) -> None:
        self.duration_unit = duration_unit

    def literal(self, value: Label) -> str:
        """A constant. Floats get an exponent, without which DuckDB reads them as decimals.

        >>> print(*map(Dialect().literal, ["it's", True, 3, 0.5, -1e-9]))
        'it''s' TRUE 3 0.5e0 -1e-09
        """
        if isinstance(value, str):
            return _quoted(value, "'")
        if isinstance(value, int):
            return str(value).upper()
        text = repr(float(value)).replace("inf", "9e999")
        return text if "e" in text else f"{text.removesuffix('.0')}e0"

    def bound(self, value: float) -> str:
        """A number to compare a cell with. The cast makes SQLite read text as a number first."""
        return f"CAST({self.literal(value)} AS DOUBLE)"

    def is_finite(self, number: str) -> str:
        """Not true of NULL, of NaN, or of SQLite's text: the last two sort above infinity."""
        return f"{number} < {self.bound(float('inf'))}"

    def text(self, cell: str, more_padding: str = "") -> str:
        """A cell as text without padding; empty for NULL."""
        more = f" || {self.literal(more_padding)}" if more_padding.strip(" \t\r\n") else ""
        return f"trim(coalesce(CAST({cell} AS TEXT), ''), {self.padding}{more})"

    def is_numeral(self, cell: str) -> str:
        """Whether a cell is or spells a number, so that casting it neither fails nor gives zero."""
        digits = "'0123456789'"
        unsigned = f"ltrim(CAST({cell} AS TEXT), '+-' || {self.padding})"
        exponent = f"ltrim(ltrim(ltrim({unsigned}, {digits}), '.'), {digits})"
        rest = f"rtrim({exponent}, {digits} || {self.padding})"
        return f"{rest} IN ('', 'e-', 'e+') AND {self.text(cell)} GLOB '*[0-9]'"

    def number(self, cell: str) -> str:
        """A cell that `is_numeral`, as a float."""
        return f"CAST({cell} AS DOUBLE)"

    def is_float(self, cell: str) -> str:
        """Whether a cell is of a type that holds fractions."""
        return f"substr(typeof({cell}), 1, 7) IN ('real', 'FLOAT', 'DOUBLE', 'DECIMAL')"

    def seconds(self, cell: str, column: Column) -> str:
        """A date since 1970 in UTC, or a duration."""
        raise ValueError(
            f"The model reads the {column.kind} column {column.name!r}, and databases differ in "
            "how they read time. Pass `dialect='sqlite'`, 'duckdb' or 'postgresql'."
        )

    def name_key(self, name: str) -> bytes:
        """Equal for the names that the database takes for one. It folds only ASCII."""
        return name.encode(errors="replace").lower()

    def exp(self, x: str) -> str:
        return f"exp({x})"

    def bind(self, table: str, expressions: list[str]) -> Binding:
        raise NotImplementedError


class SQLite(Dialect):
    padding = "char(32, 9, 10, 13, 160)"
    binds_classifiers = True

    def is_numeral(self, cell: str) -> str:
        return self.is_finite(self.text(cell))

    def seconds(self, cell: str, column: Column) -> str:
        if column.kind == "datetime":
            return f"round((julianday({self._with_full_offset(cell)}) - 2440587.5) * 86400, 3)"
        if self.duration_unit is None:
            raise ValueError(
                f"The model reads the duration column {column.name!r}, which SQLite holds as a "
                f"bare number. Pass its `duration_unit`, one of {list(DURATION_UNITS)}; pandas "
                "writes that of the column's dtype."
            )
        per_second = self.literal(DURATION_UNITS[self.duration_unit])
        # pandas writes a missing duration as the least integer.
        is_present = f"{self.is_finite(cell)} AND {cell} > {self.bound(-(2.0**63))}"
        return case([(is_present, f"{cell} / {per_second}")], "NULL")

    @staticmethod
    def _with_full_offset(cell: str) -> str:
        """SQLite reads a time zone only as ``+01:00``, and not as ``+01`` or ``+0100``."""
        hours = "*:*[+-][0-9][0-9]"
        with_colon = f"substr({cell}, 1, length({cell}) - 2) || ':' || substr({cell}, -2)"
        cases = [
            (f"{cell} GLOB '{hours}'", f"{cell} || ':00'"),
            (f"{cell} GLOB '{hours}[0-9][0-9]'", with_colon),
        ]
        return case(cases, cell)

    def bind(self, table: str, expressions: list[str]) -> Binding:
        # A table-valued function is SQLite's only lateral join. This one yields one row.
        row = f"json_each(json_array(json_array({_listed(expressions)})))"
        references = [f"json_extract(scores.value, '$[{k}]')" for k in range(len(expressions))]
        return Binding(f"{table} AS {ALIAS}\nCROSS JOIN {row} AS scores", references)


class _TypedDialect(Dialect):
    padding = r"E' \t\n\r' || chr(160)"
    has_untyped_columns = False
    binds_classifiers = True

    def bound(self, value: float) -> str:
        return self.literal(value)

    def is_numeral(self, cell: str) -> str:
        return f"{self.text(cell)} ~ '^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+][0-9][0-9]?)?$'"


class DuckDB(_TypedDialect):
    # Planning takes about five seconds at this length, and grows with its square.
    max_characters = 1_500_000

    def seconds(self, cell: str, column: Column) -> str:
        # `epoch` counts a year as 365.25 days, where Python gets twelve months of 30.
        excess = f" - year({cell}) * 453600.0::DOUBLE" if column.kind == "duration" else ""
        return f"(epoch({cell}){excess})"

    def bind(self, table: str, expressions: list[str]) -> Binding:
        # A lateral join would lose the order of the rows.
        names = [identifier(f"softwood output {k}") for k in range(len(expressions))]
        named = [f"{text} AS {name}" for text, name in zip(expressions, names, strict=True)]
        inner = f"SELECT {_listed(named)},\n  {ALIAS}.*\nFROM {table} AS {ALIAS}"
        own_columns = f"{ALIAS}.* EXCLUDE ({', '.join(names)})"
        return Binding(f"({inner}) AS {ALIAS}", [f"{ALIAS}.{n}" for n in names], own_columns)


class PostgreSQL(_TypedDialect):
    binds_regressors = True

    def literal(self, value: Label) -> str:
        if isinstance(value, float):
            return f"'{float(value)!r}'::float8"
        if isinstance(value, str) and "\\" in value:
            # This form means the same whatever `standard_conforming_strings` is.
            return "E" + super().literal(value.replace("\\", "\\\\"))
        return super().literal(value)

    def number(self, cell: str) -> str:
        # There is no cast from a boolean to a float, even in a branch that is never taken.
        return f"{self.text(cell)}::float8"

    def is_float(self, cell: str) -> str:
        return f"pg_typeof({cell}) IN ('float4'::regtype, 'float8'::regtype, 'numeric'::regtype)"

    def seconds(self, cell: str, column: Column) -> str:
        # The epoch counts a year as 365.25 days, where Python's drivers count 365.
        excess = f" - extract(year FROM {cell}) * 21600" if column.kind == "duration" else ""
        return f"(extract(epoch FROM {cell}){excess})::float8"

    def name_key(self, name: str) -> bytes:
        return name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore").encode()

    def exp(self, x: str) -> str:
        # Overflow and underflow are errors here.
        return f"exp(greatest(-700, least({x}, 700)))"

    def bind(self, table: str, expressions: list[str]) -> Binding:
        # PostgreSQL's JIT compiler would spend minutes on a large model. It leaves alone a row of
        # VALUES that holds a subquery, and a second row keeps the list from becoming a SELECT.
        nulls = ", ".join(["NULL"] * (len(expressions) + 1))
        row = f"LATERAL (VALUES ({_listed(expressions)}, 1 IN (SELECT 1)), ({nulls}) LIMIT 1)"
        references = [f"scores.column{k + 1}" for k in range(len(expressions))]
        return Binding(f"{table} AS {ALIAS}\nCROSS JOIN {row} AS scores", references)


DIALECTS = {None: Dialect, "sqlite": SQLite, "duckdb": DuckDB, "postgresql": PostgreSQL}


def identifier(name: str) -> str:
    return _quoted(name, '"')


def case(cases: list[Case], otherwise: str) -> str:
    """The result of the first condition that holds."""
    return f"CASE {_whens(cases)} ELSE {otherwise} END" if cases else otherwise


def lookup(value: str, cases: list[Case], otherwise: str) -> str:
    """The result of the constant that a value equals, in the shorter of SQL's two forms.

    >>> lookup("x", [("1", "a"), ("2", "b")], "c")
    'CASE x WHEN 1 THEN a WHEN 2 THEN b ELSE c END'
    >>> lookup("x", [("1", "a"), ("2", "a")], "c")
    'CASE WHEN x IN (1, 2) THEN a ELSE c END'
    """
    if not cases:
        return otherwise
    by_result = defaultdict(list)
    for constant, result in cases:
        by_result[result].append(constant)
    lists = [(f"{value} IN ({', '.join(group)})", result) for result, group in by_result.items()]
    return min(
        f"CASE {value} {_whens(cases)} ELSE {otherwise} END", case(lists, otherwise), key=len
    )


def _whens(cases: list[Case]) -> str:
    return " ".join(f"WHEN {condition} THEN {result}" for condition, result in cases)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def _listed(expressions: list[str]) -> str:
    return ",\n  ".join(expressions)
