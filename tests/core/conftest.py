import pandas as pd
import polars as pl
import pytest


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    """Builds a DataFrame of each library from a dict of lists or arrays."""
    return request.param
