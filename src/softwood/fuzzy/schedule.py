"""How many of a large table's rows each part of a fuzzy fit reads."""

from softwood.fuzzy.sample import Sample
from softwood.fuzzy.settings import Settings

_FIRST_ROWS = 2000
_ALWAYS_AFFORDABLE_ROWS = 4000
# Budgets of rows x leaves x outputs: for time when growth has stalled, and for memory.
_SEARCHING_CELLS, _HELD_CELLS = 1 << 19, 1 << 23
_POLISHING_CELLS = 1 << 21
_POLISHING_STEPS = 3


def first_rows(sample: Sample) -> Sample:
    return _head(sample, _FIRST_ROWS)


def wider_rows(
    sample: Sample,
    n_rows: int,
    n_leaves: int,
    most_leaves: int,
    is_stalled: bool,
    settings: Settings,
) -> Sample | None:
    """The rows to go on growing on, if they are clearly more than the present `n_rows`."""
    n_outputs = len(sample.target)
    if is_stalled:
        # A small tree can afford to look at many rows for a rare or faint pattern.
        wanted = min(4 * n_rows, max(_SEARCHING_CELLS // (n_leaves * n_outputs), len(sample) // 16))
    else:
        wanted = n_leaves * max(settings.rows_per_leaf, min(len(sample) // 4000, 1000))
    wanted = min(wanted, max(_HELD_CELLS // (most_leaves * n_outputs), _ALWAYS_AFFORDABLE_ROWS))
    return _head(sample, wanted) if n_rows < len(sample) and wanted > 1.4 * n_rows else None


def polishing_plan(
    sample: Sample, grown_on: Sample, n_leaves: int, settings: Settings
) -> list[tuple[Sample, int]]:
    """Rows and numbers of backfitting steps. Of very many rows, the ramps need only a part."""
    if sample is grown_on:
        return [(sample, settings.final_steps)]
    part = _head(sample, max(max(_POLISHING_CELLS, 8 * len(sample)) // n_leaves, len(grown_on)))
    return [(part, _POLISHING_STEPS)] + [(sample, 0)] * (part is not sample)


def _head(sample: Sample, n_rows: int) -> Sample:
    """The first rows; all of them if few would be left over."""
    return sample if 1.5 * n_rows > len(sample) else sample.take(slice(n_rows))
