import re
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from softwood import CrispTreeRegressor, FuzzyForestRegressor, FuzzyTreeRegressor, bias_variance
from softwood.utils.parallel import one_blas_thread, run_all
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


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no limit that threadpoolctl can set")
        yield


@pytest.mark.usefixtures("two_threads")
def test_the_limit_holds_until_the_last_of_two_overlapping_fits_ends():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    during = blas_threads()
    second.__exit__(None, None, None)
    assert (during, blas_threads()) == ({1}, {2})


@pytest.mark.usefixtures("two_threads")
def test_an_error_lifts_the_limit():
    with pytest.raises(KeyboardInterrupt), one_blas_thread():
        raise KeyboardInterrupt
    assert blas_threads() == {2}


@pytest.mark.usefixtures("two_threads")
def test_fits_in_threads_restore_the_limit():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: FuzzyTreeRegressor().fit(X, Y), range(6)))
    assert blas_threads() == {2}
