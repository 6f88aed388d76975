"""Running tasks: their order, their errors, the progress bar, Ctrl-C, and a missing cache."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

import bayesvs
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


UNCACHED = """
import numpy as np
import bayesvs
from bayesvs.linear.gibbs import bimodal_sampler as bimodal

x = np.random.default_rng(0).normal(size=(30, 3))
model = bayesvs.BayesVarSel(x[:, 0] + 0.1 * x[:, 2], x[:, :2])
probs = model.fit(bayesvs.priors.ContinuousSpikeSlab(), mcse=0.1).inclusion_probs
print(bimodal._sweep.stats.cache_path, probs["x1"] > 0.9)
"""


def test_a_fit_works_where_no_cache_can_be_written(tmp_path):
    package, ignored = Path(bayesvs.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, tmp_path / "bayesvs", ignore=ignored)
    # A file in the place of a directory stops any user, where permissions would not stop root.
    for module in list((tmp_path / "bayesvs").rglob("__init__.py")):
        (blocked := module.with_name("__pycache__")).touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], blocked)
    environment = os.environ | {name: str(place) for name, place in places.items()}
    command = [sys.executable, "-c", UNCACHED]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "None True\n", done.stderr
