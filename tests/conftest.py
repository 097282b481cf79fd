import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _headless_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def axes():
    return pyplot.subplots()[1]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    """Builds a DataFrame of each library from a dict of lists or arrays."""
    return request.param
