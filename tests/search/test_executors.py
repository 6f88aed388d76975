"""The same numbers, bit for bit, wherever the work runs."""

import multiprocessing
import os
import pickle
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest

from bayesvs import BayesVarSel, priors
from bayesvs.simulation import breiman


def example(n=100, count=22):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, count)) + rng.normal(size=(n, 1))
    return BayesVarSel(X[:, :4].sum(axis=1) * 3 / np.sqrt(n) + rng.normal(size=n), X)


def fitted(prior, method, count, n=100, **where):
    results = example(n, count).fit(prior, method=method, mcse=0.02, rng=5, **where)
    parts = results.inclusion_probs, results.params, results.bse, results.top_models().prob
    return np.concatenate([*parts, [results.entropy]])


def simulated(**where):
    table = breiman(["A", "B'"], ["bic", "rescaled_estimated"], replications=3, rng=5, **where)
    return table[["value", "se"]].to_numpy()


FITS = {
    "enumeration": partial(fitted, priors.Robust(), "enumerate", 24),
    "collapsed": partial(fitted, priors.Robust(), "mcmc", 12),
    "bimodal": partial(fitted, priors.ContinuousSpikeSlab(), "mcmc", 5),
    "ssvs": partial(fitted, priors.SSVS(), "mcmc", 5),
}
JOBS = FITS | {"simulation": simulated}


@pytest.fixture(scope="module")
def on_one_thread():
    return {name: job(n_jobs=1) for name, job in JOBS.items()}


def assert_same(expected, **where):
    for name, job in JOBS.items():
        np.testing.assert_array_equal(job(**where), expected[name], err_msg=name)


def test_two_threads(on_one_thread):
    assert_same(on_one_thread, n_jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_process_pool(on_one_thread, start):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {start}")
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
        assert_same(on_one_thread, executor=pool)


class Sabotaged(Executor):
    """Passes tasks on to a cluster. The third ends its worker's process, the first time it runs."""

    def __init__(self, executor, marker):
        self.executor, self.marker, self.submitted = executor, marker, 0

    def submit(self, function, *arguments):
        self.submitted += 1
        marker = self.marker

        def fatal(*arguments):
            if not marker.exists():
                marker.touch()
                os._exit(1)
            return function(*arguments)

        return self.executor.submit(fatal if self.submitted == 3 else function, *arguments)


def test_a_dask_cluster_even_when_it_loses_a_worker(on_one_thread, tmp_path):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_same(on_one_thread, executor=client.get_executor())
        for name in "enumeration", "collapsed":
            client.wait_for_workers(2)
            executor = Sabotaged(client.get_executor(), tmp_path / name)
            np.testing.assert_array_equal(JOBS[name](executor=executor), on_one_thread[name])
            assert executor.marker.exists()


class Weighing(Executor):
    """Runs each task at once, and notes the most bytes that one would send."""

    heaviest = 0

    def submit(self, function, *arguments):
        message = pickle.dumps((function, arguments))
        self.heaviest = max(self.heaviest, len(message))
        function, arguments = pickle.loads(message)
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.mark.parametrize("name", FITS)
def test_nothing_of_the_size_of_the_rows_travels(name):
    rows, executor = 100_000, Weighing()
    FITS[name](n=rows, executor=executor)
    assert 0 < executor.heaviest < 8 * rows
