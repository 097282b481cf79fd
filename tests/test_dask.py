"""Work sent to a Dask cluster through joblib gives what it gives in this process."""

import joblib
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from softwood import CrispTreeRegressor, FuzzyForestRegressor, FuzzyTreeClassifier, bias_variance
from tests.sample_models import NEW, X, Y


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def forest(n_jobs):
    return FuzzyForestRegressor(3, n_jobs=n_jobs, random_state=0).fit(X, Y).predict(NEW)


def search(n_jobs):
    grid = GridSearchCV(FuzzyTreeClassifier(), {"max_leaf_nodes": [2, 4]}, cv=2, n_jobs=n_jobs)
    return grid.set_params(scoring="neg_log_loss").fit(X, Y).cv_results_["mean_test_score"]


def decomposition(n_jobs):
    found = bias_variance(CrispTreeRegressor(), X, Y, n_sets=4, n_jobs=n_jobs, random_state=0)
    return [found.error, found.variance]


@pytest.mark.parametrize("work", [forest, search, decomposition])
def test_a_cluster_changes_no_result(client, work):
    def n_tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = n_tasks_done()
    with joblib.parallel_config(backend="dask"):
        found = work(-1)
    assert n_tasks_done() > before
    assert_allclose(found, work(None), rtol=1e-12)
