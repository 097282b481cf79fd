"""Works a prediction out from `export_text` alone, as the manual tells a person to."""

import ast
import re

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

TIMES = "\N{MULTIPLICATION SIGN}"
NUMBER = r"[-+]?[\d.]+(?:e[-+]\d+)?"


def read_prediction(text, row, classes=None, link="identity"):
    """The value, or each class's probability, for a row that is a dict by column name."""
    blocks = [block.splitlines() for block in text.split("\n\n")]
    notes = blocks.pop(0) if blocks[0][0].endswith(".") else []
    blocks = [block for block in blocks if not block[0].endswith(".")]
    baseline = re.match(r"The .* is (.*?) (?:plus|times) ", notes[0]) if notes else None
    if not baseline:
        (tree,) = blocks
        total = _read_tree(tree, row, lambda leaf: _leaf(leaf, classes, link))
    else:
        total = _numbers(baseline[1], classes)
        total = np.log(total) if link == "log" else total
        for block in blocks:
            if block[0].startswith("Tree "):
                total = total + _read_tree(block[1:], row, lambda leaf: _effect(leaf, classes))
            elif " (down) " in block[0]:
                total = total + _read_map(block, row, classes)
            else:
                total = total + _read_card(block, row, classes)
    if not classes:
        return np.exp(total) if link == "log" else total
    if len(classes) == 2:
        second = expit(total[0]) if link == "logistic" else np.clip(total[0], 0, 1)
        return np.array([1 - second, second])
    return softmax(total) if link == "softmax" else total.clip(0) / total.clip(0).sum()


def _numbers(text, classes):
    """Those of each output; named classes are put in their order."""
    parts = text.split(", ")
    if classes and len(classes) > 2:
        names = [re.sub(r"P\((?:.* = )?(.*)\)", r"\1", part.split()[0]) for part in parts]
        parts = [parts[names.index(str(label))] for label in classes]
    return np.array([float(re.findall(NUMBER, part)[-1]) for part in parts])


def _effect(text, classes):
    numbers = _numbers(text, classes)
    return np.log(numbers) if TIMES in text else numbers


def _leaf(text, classes, link):
    numbers = _numbers(text, classes) / (100 if classes else 1)
    if link == "logistic":
        return np.log(numbers / (1 - numbers))
    return numbers if link == "identity" else np.log(numbers)


def _read_tree(lines, row, read_leaf):
    top = lines[0].rpartition(" → ")[2]
    if len(lines) == 1:
        return read_leaf(re.sub(r" \(\S+%\)", "", top.partition("  [")[0]))
    indent = lines[1].index("├")
    right = next(k for k, line in enumerate(lines) if k and line[indent] == "└")
    name, _, place = top.partition(": ")
    total = 0
    branches = lines[1:right], lines[right:]
    taken = [branch[0][indent + 3 :].partition(" → ")[0] for branch in branches]
    for side, branch in enumerate(branches):
        share = _share(taken, place, side, row[_unquoted(name)])
        total = total + (share and share * _read_tree(branch, row, read_leaf))
    return total


def _share(taken, place, side, cell):
    if place and not pd.isna(cell):
        ends = [_number(end.rpartition("at ")[2]) for end in place.split(" to ")]
        x = _number(cell)
        # A ramp that the splits above cut short says how much each branch takes at its end.
        cut_short = [re.search(r"(\S+)% ", text) for text in [*place.split(" to "), ""][:2]]
        low, high = (float(found[1]) / 100 if found else 1 for found in cut_short)
        right = np.interp(x, ends, [1 - low, high]) if len(ends) == 2 else x > ends[0]
        return right if side else 1 - right
    for group in taken[side].split("; "):
        percent, _, labels = group.rpartition("% of ")
        if _is_listed(cell, labels):
            return float(percent or 100) / 100
    return 0


def _is_listed(cell, text):
    labels = text.split(", ")
    if pd.isna(cell):
        return "missing" in labels
    spelt = f"{cell:g}" if isinstance(cell, float) else str(cell).strip()
    return "present" in labels or spelt in map(_unquoted, labels)


def _read_card(lines, row, classes):
    cell = row[_unquoted(lines[0].removesuffix(" (linear between the lines)"))]
    entries = [[part.strip() for part in line.split(" → ")] for line in lines[1:]]
    if pd.isna(cell) or not entries[0][0].startswith("≤"):
        return next(_effect(effect, classes) for text, effect in entries if _is_listed(cell, text))
    points = []
    for text, effect in entries[:-1]:
        for place in text.split(" to "):
            x = _number(place.strip("≤≥> "))
            points.append((np.nextafter(x, np.inf) if place[0] == ">" else x, effect))
    x, effects = [x for x, _ in points], np.array([_numbers(e, classes) for _, e in points])
    read = np.array([np.interp(_number(cell), x, of_output) for of_output in effects.T])
    return np.log(read) if TIMES in lines[1] else read


def _read_map(lines, row, classes):
    down, across, label = re.match(
        r"(.*) \(down\) . (.*) \(across\)(?:.*, for (.*))?", lines[0]
    ).groups()
    heads, *rows = (re.split(" {2,}", line.strip()) for line in lines[1:])
    grid = np.array([[_effect(cell, None)[0] for cell in cells[1:]] for cells in rows])
    sides = [cells[0] for cells in rows], heads
    first, second = (
        _slots(s, row[_unquoted(n)]) for s, n in zip(sides, (down, across), strict=True)
    )
    return first @ grid @ second * (np.array(list(map(str, classes))) == label if label else 1)


def _slots(names, cell):
    """A cell's membership in each line of a map."""
    if pd.isna(cell) or not names[0].startswith("≤"):
        return np.array([_is_listed(cell, name) for name in names], dtype=float)
    knots = [_number(name.strip("≤≥ ")) for name in names[:-1]]
    return np.array([*(np.interp(_number(cell), knots, unit) for unit in np.eye(len(knots))), 0])


def _number(value):
    if isinstance(value, pd.Timestamp) or re.match(r"\d{4}-\d\d-", str(value)):
        return pd.Timestamp(value).timestamp()
    return float(value)


def _unquoted(text):
    return ast.literal_eval(text) if text[0] in "'\"" else text
