from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from softwood import FuzzyTreeRegressor
from softwood.utils.parallel import one_blas_thread
from tests.sample_models import X, Y


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no limit that threadpoolctl can set")
        yield


def test_the_limit_holds_until_the_last_of_two_overlapping_fits_ends():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    during = blas_threads()
    second.__exit__(None, None, None)
    assert (during, blas_threads()) == ({1}, {2})


def test_an_error_lifts_the_limit():
    with pytest.raises(KeyboardInterrupt), one_blas_thread():
        raise KeyboardInterrupt
    assert blas_threads() == {2}


def test_fits_in_threads_restore_the_limit():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: FuzzyTreeRegressor().fit(X, Y), range(6)))
    assert blas_threads() == {2}
