"""Learning the `Columns` of a training table, and checking that they are what they seem."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from softwood.core.columns import OTHER_LABEL, Column, Columns, Kind
from softwood.core.labels import Label, calendar_places
from softwood.core.scales import extremes
from softwood.data.cells import RawColumn, padding_of, without_padding
from softwood.data.dataset import Dataset
from softwood.data.encoding import encode_column, refuse_infinity
from softwood.data.spelling import find_respelling, refuse_disguised_values, refuse_unsplit_lines
from softwood.data.tables import Reader, categorical_mask, column_names, refuse_large_sparse
from softwood.utils.blocks import row_blocks

_MIN_UNIQUE_LABELS = 20
_QUANTILE_SHARES = np.linspace(0, 1, 21)
_SAMPLED_ROWS = 2000


def learn_columns(table: Any, categorical_features: Any = None) -> tuple[Columns, np.ndarray]:
    """Describe the columns of a table from `as_table`, and encode it.

    The encoded matrix may share the caller's memory.
    """
    refuse_large_sparse(table)
    names = column_names(table)
    listed = categorical_mask(categorical_features, names)
    reader = Reader(table)
    values, left = reader.numbers(np.arange(len(names)), ~listed)
    items = list(map(Column, names))
    for index in left.tolist():
        given = reader.column(index, names[index], as_labels=listed[index])
        raw = without_padding(given)
        if raw.kind == "number":
            refuse_infinity(raw.values[:, None], [names[index]])
        items[index] = replace(
            _describe(names[index], raw, listed[index]), padding=padding_of(given)
        )
        values[:, index] = encode_column(items[index], raw)
    if len(items) == 1:
        refuse_unsplit_lines(names[0], items[0].labels)
    low, high, has_missing = extremes(values)
    if np.isinf([low, high]).any():
        refuse_infinity(values, names)
    quantiles, counts = _summaries(values, low, high)
    described = map(_with_summary, items, has_missing.tolist(), quantiles, counts)
    return Columns(tuple(described)), values


def pool_unique_labels(data: Dataset) -> Dataset:
    """Pool the unique labels of each mostly unique column, such as names, notes or identifiers.

    A label of one row says nothing about other rows. But such labels together are the best guide
    to the labels that training did not see, so both become one category, `OTHER_LABEL`. A tree can
    then split on whether the column has a value at all, and on its few common labels.

    `data.values` is changed in place: with a column of labels, it is never the caller's array.
    """
    items, distinct = list(data.columns), data.distinct
    for index in np.flatnonzero(data.columns.n_categories >= _MIN_UNIQUE_LABELS).tolist():
        codes, labels = data.values[:, index], items[index].labels
        # A missing value takes one more code.
        of_distinct = np.fmin(codes[distinct.first], len(labels)).astype(np.intp)
        counts = np.bincount(of_distinct, distinct.counts, len(labels))[: len(labels)]
        if _is_mostly_unique(int(np.sum(counts == 1)), int(np.sum(counts > 0))):
            is_common = (counts > 1) & [label != OTHER_LABEL for label in labels]
            items[index] = _pooled(items[index], is_common)
            recode = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
            codes[:] = np.append(recode, np.nan)[of_distinct[distinct.of_row]]
    return replace(data, columns=Columns(tuple(items)))


def _describe(name: str, raw: RawColumn, listed: bool) -> Column:
    if raw.is_empty():
        return Column(name)
    if not raw.labels:
        if listed:
            raise ValueError(f"`categorical_features` lists {name!r}, a {raw.kind} column.")
        return Column(name, raw.kind)
    kind: Kind = "category" if listed else raw.kind
    if kind == "category" and raw.rounded is not None:
        raise ValueError(
            f"Column {name!r} holds categories as {np.asarray(raw.rounded).dtype} values, such as "
            f"{raw.rounded}, too large to keep their last digits. Read it as integers or as text."
        )
    n_rows = np.bincount(raw.values + 1, minlength=len(raw.labels) + 1)[1:]
    counts = dict(zip(raw.labels, n_rows.tolist(), strict=True))
    used = [label for label in raw.labels if counts[label]]
    if kind == "category":
        texts = [label for label in used if isinstance(label, str)]
        used = [*sorted(label for label in used if not isinstance(label, str)), *sorted(texts)]
        if places := calendar_places(used):
            used = [used[index] for index in np.argsort(places, kind="stable")]
    declared = listed or raw.declared
    if not declared:
        refuse_disguised_values(name, used)
    # Names and identifiers may well differ by case alone.
    repeated = [label for label in used if counts[label] > 1]
    is_identifier = _is_mostly_unique(len(used) - len(repeated), len(used))
    _check_spellings(name, repeated if is_identifier else used, declared)
    # An ordered label keeps its rank even if no training row has it.
    labels = raw.labels if kind == "ordered" else tuple(used)
    shares = tuple(counts[label] / len(raw.values) for label in labels)
    return Column(name, kind, labels, shares=shares)


def _check_spellings(name: str, labels: list[Label], declared: bool) -> None:
    pair = find_respelling(labels)
    if pair is None:
        return
    message = f"Column {name!r} holds both {pair[0]!r} and {pair[1]!r}"
    if not declared:
        raise ValueError(
            f"{message}, which differ only in case, spacing, Unicode form or type. Spell them "
            "alike or, if they are different categories, list the column in `categorical_features`."
        )
    warnings.warn(f"{message}; they count as different categories.", stacklevel=2)


def _summaries(
    values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[list[list[float]], list[int]]:
    """Each column's quantiles and number of distinct values, as `Column` defines them."""
    sampled = values[:: 1 + len(values) // _SAMPLED_ROWS]
    quantiles = np.empty((len(low), len(_QUANTILE_SHARES)))
    counts = np.empty(len(low), dtype=np.intp)
    # `np.nanquantile` would take the columns one by one, which is slow in a wide table.
    for columns in row_blocks(len(low), len(sampled)):
        sample = np.column_stack([sampled.T[columns], low[columns], high[columns]])
        sample = np.sort(np.ascontiguousarray(sample))
        last = (~np.isnan(sample)).sum(axis=1) - 1
        ranks = np.rint(last[:, None] * _QUANTILE_SHARES).astype(np.intp)
        quantiles[columns] = np.take_along_axis(sample, ranks, axis=1)
        counts[columns] = (sample[:, 1:] > sample[:, :-1]).sum(axis=1) + (last >= 0)
    # The sample may have missed a third value.
    pairs = np.flatnonzero(counts == 2)
    if len(sampled) < len(values):
        for rows in row_blocks(len(values), len(pairs)):
            block = values[rows, pairs]
            counts[pairs[((block > low[pairs]) & (block < high[pairs])).any(axis=0)]] = 3
    return quantiles.tolist(), counts.tolist()


def _with_summary(item: Column, has_missing: bool, quantiles: list[float], count: int) -> Column:
    return replace(
        item,
        has_missing=has_missing,
        is_free=not count,
        quantiles=tuple(quantiles) if count and item.kind != "category" else (),
        n_distinct=len(item.labels) or count,
    )


def _is_mostly_unique(n_unique: int, n_labels: int) -> bool:
    """Whether a column has enough labels of one row for those to be pooled."""
    return n_unique >= max(_MIN_UNIQUE_LABELS, n_labels / 2)


def _pooled(column: Column, is_common: np.ndarray) -> Column:
    common = np.flatnonzero(is_common).tolist()
    labels = (*(column.labels[code] for code in common), OTHER_LABEL)
    other_share = min(float(np.sum(column.shares, where=~is_common)), 1.0)
    shares = (*(column.shares[code] for code in common), other_share)
    return replace(column, labels=labels, shares=shares, n_distinct=len(labels))
