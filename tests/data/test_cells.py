import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from softwood.data.tables import as_table, read_columns

NAN = np.nan
DAYS = [dt.datetime(1970, 1, 2), None, dt.datetime(1969, 12, 31, 23, 59, 59, 500_000)]
DAYS_IN_SECONDS = [86400, NAN, -0.5]


def read(X):
    """The kind of a table's only column, and its numbers or labels."""
    (raw,) = read_columns(as_table(X))
    if not raw.labels:
        return raw.kind, raw.values
    return raw.kind, [None if code < 0 else raw.labels[code] for code in raw.values]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([1, None, 3], "number", [1, NAN, 3]),
        ([Decimal("1.5"), None], "number", [1.5, NAN]),
        ([None, None], "number", [NAN, NAN]),
        (["", " "], "number", [NAN, NAN]),
        ([True, None, False], "boolean", [1, NAN, 0]),
        (DAYS, "datetime", DAYS_IN_SECONDS),
        ([dt.date(1970, 1, 3), None], "datetime", [172800, NAN]),
        ([dt.timedelta(minutes=-1), None], "duration", [-60, NAN]),
        (["b", None, " ", "a", "b"], "category", ["b", None, None, "a", "b"]),
        (["b", None, " ", "a"] * 2500, "category", ["b", None, None, "a"] * 2500),
        ([b"a", b"\xff"], "category", ["a", "\\xff"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_cells_are_read_alike_from_any_container(frame, cells, kind, expected):
    for table in (frame({"c": cells}), [[cell] for cell in cells]):
        assert read(table)[0] == kind
        assert_array_equal(read(table)[1], expected)


@pytest.mark.parametrize(
    ("series", "kind", "expected"),
    [
        (pd.Series([1, None], dtype="UInt8"), "number", [1, NAN]),
        (pd.Series([0, NAN], dtype="Sparse[float]"), "number", [0, NAN]),
        (pd.Series([1, pd.NA, True], dtype=object), "number", [1, NAN, 1]),
        (pd.Series([2.0, "a", pd.NA]), "category", [2, "a", None]),
        (pd.Series([7, None], dtype="category"), "category", [7, None]),
        (pd.Series(pd.cut([1, 9], [0, 5, 10])), "ordered", ["(0, 5]", "(5, 10]"]),
        (pd.Series(DAYS).dt.tz_localize("Etc/GMT-1"), "datetime", [82800, NAN, -3600.5]),
        (pl.Series(DAYS).dt.replace_time_zone("Etc/GMT-1"), "datetime", [82800, NAN, -3600.5]),
        (pl.Series(["a", None], dtype=pl.Categorical), "category", ["a", None]),
        (pl.Series(["a", None], dtype=pl.Enum(["b", "a"])), "ordered", ["a", None]),
        (pl.Series([5, None], dtype=pl.Int128), "number", [5, NAN]),
    ],
    ids=lambda value: str(getattr(value, "dtype", ""))[:20],
)
def test_each_librarys_own_types(series, kind, expected):
    found_kind, found = read(series.to_frame())
    assert found_kind == kind
    assert_array_equal(found, expected)


def test_columns_backed_by_arrow():
    pa = pytest.importorskip("pyarrow")
    for cells, dtype, expected in [
        (DAYS, pa.timestamp("us", "UTC"), DAYS_IN_SECONDS),
        ([dt.date(1970, 1, 2), None], pa.date32(), [86400, NAN]),
        ([dt.timedelta(hours=1), None], pa.duration("ms"), [3600, NAN]),
        ([True, None], pa.bool_(), [1, NAN]),
        (["a", None], pa.string(), ["a", None]),
        (["a", None], pa.string_view(), ["a", None]),
        ([Decimal("1.5"), None], pa.decimal128(3, 1), [1.5, NAN]),
        ([1, None], pa.int64(), [1, NAN]),
    ]:
        table = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, dtype))).to_frame()
        assert_array_equal(read(table)[1], expected)
    with pytest.raises(TypeError, match="'c' has the nested type"):
        read(pd.Series([[1]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))).to_frame("c"))


def test_one_instant_is_one_number_in_every_time_unit():
    instant = np.array([["2024-03-05T06:07:08.123"]], dtype="M8[ms]")
    assert {read(instant.astype(f"M8[{unit}]"))[1][0] for unit in ("ms", "us", "ns")} == {
        1709618828.123
    }


@pytest.mark.parametrize(
    ("data", "expected"),
    [([1, 2], [1, NAN]), (["a", "b"], ["a", None]), (np.array([1, 2], "M8[s]"), [1, NAN])],
    ids=["numbers", "text", "dates"],
)
def test_masked_cells_are_missing(data, expected):
    assert_array_equal(read(np.ma.array(data, mask=[False, True])[:, None])[1], expected)


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        ([[1], [2]], TypeError, r"'c' (holds \[1\]|has the nested type)"),
        ([dt.time(1)], TypeError, "'c' holds datetime.time"),
    ],
)
def test_other_objects_are_refused_by_name(frame, cells, error, message):
    with pytest.raises(error, match=message):
        read(frame({"c": cells}))


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        (pd.period_range("2024", periods=2), TypeError, "'c' holds Period"),
        (pd.interval_range(0, 2), TypeError, "'c' holds Interval"),
        ([1, DAYS[0]], TypeError, "'c' mixes values of kinds datetime and number"),
        (np.array([10**400], dtype=object), ValueError, "'c' holds a number beyond"),
        ([1j], ValueError, "'c' is complex"),
    ],
)
def test_what_pandas_alone_can_hold_is_refused_by_name(cells, error, message):
    with pytest.raises(error, match=message):
        read(pd.Series(cells, dtype=getattr(cells, "dtype", None)).to_frame("c"))
