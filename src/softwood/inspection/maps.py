"""An additive model's maps as grids of text."""

from dataclasses import replace

import numpy as np

from softwood.core.columns import Column, Columns
from softwood.core.terms import Partition, Term
from softwood.inspection import formatting as fmt
from softwood.inspection.reach import fixed_values
from softwood.inspection.wording import Wording


def map_tables(wording: Wording, term: Term) -> list[str]:
    """One grid for each shown output. The column with more lines runs down the side."""
    fitted = wording.fitted
    term = with_every_label(term, fitted.columns)
    partitions, values = term.partitions, term.values[fitted.shown_outputs]
    if len(partitions[0]) < len(partitions[1]):
        partitions, values = partitions[::-1], values.swapaxes(1, 2)
    columns = [fitted.columns[one.column] for one in partitions]
    down, across = (
        slot_names(*pair, wording.digits) for pair in zip(columns, partitions, strict=True)
    )
    first, second = (fmt.name(column.name) for column in columns)
    title = f"{first} (down) {fmt.TIMES} {second} (across)"
    if any(name.startswith("≤") for name in (down[0], across[0])):
        title += f", {'geometric' if fitted.has_factors else 'linear'} between the lines"
    write = fmt.factor if fitted.has_factors else fmt.signed
    scales, tables = wording.leaf_scales[fitted.shown_outputs], []
    for name, grid, scale in zip(fitted.output_names, values.tolist(), scales, strict=True):
        rows = [["", *across]]
        for label, line in zip(down, grid, strict=True):
            rows.append([label, *(write(x, scale, wording.digits) for x in line)])
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = [
            "  ".join(["", label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for label, *cells in rows
        ]
        suffix = f", for {fmt.label(name)}" if len(values) > 1 else ""
        tables.append("\n".join([title + suffix, *lines]))
    return tables


def with_every_label(term: Term, columns: Columns) -> Term:
    """A reader cannot interpolate between ordered labels, so each gets a slot. Weights are lost."""
    partitions, values = list(term.partitions), term.values
    for side, partition in enumerate(partitions):
        if (column := columns[partition.column]).kind == "ordered":
            partitions[side] = replace(partition, knots=np.arange(float(len(column.labels))))
            values = partition.moved(values.swapaxes(side + 1, -1), partitions[side])
            values = values.swapaxes(side + 1, -1)
    return Term(tuple(partitions), values, np.zeros(values.shape[1:]))


def slot_names(column: Column, partition: Partition, digits: int) -> list[str]:
    """Each slot's value, with knots to so many digits of the distance to the nearest other."""
    knots = partition.knots
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    scales = np.minimum(gaps[:-1], gaps[1:]).tolist()
    names = [fmt.value(column, *pair, digits) for pair in zip(knots.tolist(), scales, strict=True)]
    if len(knots) == 1:
        names = ["present"]
    elif names and fixed_values(column) is None:
        names[0], names[-1] = f"≤ {names[0]}", f"≥ {names[-1]}"
    cases = ["code " * bool(names) + fmt.value(column, x, 0, 15) for x in partition.cases.tolist()]
    return [*names, *cases, "missing"]
