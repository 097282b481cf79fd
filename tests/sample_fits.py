"""Seeds, and working trees on small random tables."""

from hypothesis import given, settings
from hypothesis import strategies as st


def for_seeds(n_examples):
    def decorate(test):
        seeded = given(seed=st.integers(0, 2**31))(test)
        return settings(max_examples=n_examples, deadline=None, derandomize=True)(seeded)

    return decorate
