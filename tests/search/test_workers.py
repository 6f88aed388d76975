"""Running tasks: their order, their errors, threads, the progress bar and Ctrl-C."""

import io
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from bayesvs import BayesVarSel, datasets, simulation
from bayesvs.search import workers
from bayesvs.search.workers import Workers


def slowly(number):
    time.sleep(0.002 * (number % 3))
    return number


@pytest.mark.parametrize("n_jobs", [1, 3, -1])
@pytest.mark.parametrize("n_tasks", [0, 1, 40])
def test_results_come_in_the_order_of_the_tasks(n_jobs, n_tasks):
    assert list(Workers(n_jobs).map(slowly, zip(range(n_tasks)))) == list(range(n_tasks))


def test_an_error_ends_an_endless_stream_of_tasks_and_leaves_the_executor_open():
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(ZeroDivisionError):
            list(Workers(executor=pool).map(lambda number: 1 / (number - 5), zip(count())))
        assert pool.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("n_jobs", "omp", "numba", "expected"),
    [
        (None, "", "", 6),
        (None, "2", "", 2),
        (None, "4,2", "5", 4),
        (None, "64", "3", 3),
        (None, "0", "many", 6),
        (-1, "2", "2", 6),
        (8, "2", "2", 8),
    ],
)
def test_the_default_threads_heed_the_limits_set_from_outside(
    monkeypatch, n_jobs, omp, numba, expected
):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert Workers(n_jobs).threads == expected


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("progress", "stream", "patience", "is_shown"),
    [
        (True, io.StringIO, 60, True),
        (False, Terminal, 0, False),
        (None, Terminal, 0, True),
        (None, Terminal, 60, False),
        (None, io.StringIO, 0, False),
    ],
)
def test_when_the_bar_shows(monkeypatch, progress, stream, patience, is_shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", patience)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with Workers(progress=progress).bar("Working") as report:
        report(0.3)
    assert ("Working: 100%" in sys.stderr.getvalue()) == is_shown


def test_every_kind_of_work_has_a_bar(capsys):
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    for run in (
        lambda: model.fit(method="enumerate", progress=True),
        lambda: model.fit(method="mcmc", mcse=0.1, rng=0, progress=True),
        lambda: simulation.breiman("A", "bic", replications=2, progress=True),
    ):
        run()
        output = capsys.readouterr()
        assert "100%" in output.err
        assert not output.out


INTERRUPTED = """
import signal
from bayesvs import BayesVarSel, datasets, priors

signal.signal(signal.SIGINT, signal.default_int_handler)
small = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
large = BayesVarSel.from_formula("y ~ .", datasets.load_fls())
endless = {"mcse": 1e-9, "max_sweeps": 10**12}
for prior, method, n_jobs in [
    (priors.GPrior(), "enumerate", 1),
    (priors.GPrior(), "enumerate", 2),
    (priors.GPrior(), "mcmc", 1),
    (priors.SSVS(), "mcmc", 2),
]:
    small.fit(prior, method=method, mcse=0.1)  # Compiles the kernels.
    try:
        print("running", flush=True)
        large.fit(prior, method=method, n_jobs=n_jobs, **endless)
    except KeyboardInterrupt:
        print("stopped", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_is_prompt():
    command = [sys.executable, "-c", INTERRUPTED]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            for _ in range(4):
                assert reader.submit(child.stdout.readline).result(timeout=300) == "running\n"
                time.sleep(0.7)
                child.send_signal(signal.SIGINT)
                assert reader.submit(child.stdout.readline).result(timeout=5) == "stopped\n"
        finally:
            child.kill()
