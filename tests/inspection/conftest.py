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
