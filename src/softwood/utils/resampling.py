"""What drawing rows from a user's table needs: a seed, and a way to take them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

MOST_SEED = np.iinfo(np.int32).max


def seed_of(random_state: Any) -> int:
    """A seed from scikit-learn's kinds of `random_state`. None always gives the same one."""
    return 0 if random_state is None else check_random_state(random_state).randint(MOST_SEED)


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a table from `as_table`."""
    return table.take(rows) if hasattr(table, "iloc") else table[rows]
