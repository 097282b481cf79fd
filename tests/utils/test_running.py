import re

import joblib
import pytest
from numpy.testing import assert_allclose

from softwood import CrispTreeRegressor, FuzzyForestRegressor, bias_variance
from softwood.utils.parallel import run_all
from tests.sample_models import NEW, X, Y


def results(n_jobs):
    forest = FuzzyForestRegressor(3, n_jobs=n_jobs, random_state=0).fit(X, Y)
    found = bias_variance(CrispTreeRegressor(), X, Y, n_sets=4, n_jobs=n_jobs, random_state=0)
    return [*forest.predict(NEW), found.error, found.variance]


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_a_backend_changes_no_result(backend):
    with joblib.parallel_config(backend=backend):
        found = results(2)
    assert_allclose(found, results(None), rtol=1e-12)


@pytest.mark.parametrize(
    ("verbose", "counts"), [(True, ["1", "2", "3"]), (False, []), (None, [])], ids=str
)
def test_progress_counts_the_tasks(capsys, verbose, counts):
    assert run_all(str, 3, None, verbose) == ["0", "1", "2"]
    printed = capsys.readouterr().err
    assert re.findall(r"\r(\d) of 3 done", printed) == counts
    assert printed.count("\n") == bool(counts)
