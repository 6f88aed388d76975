"""Kernels where the cache is stale, damaged or missing, and where compiling is switched off."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numba.core import config

import bayesvs

FILES = {
    "__init__.py": "",
    "constants.py": "FIRST, SECOND = 1, 2\n",
    "unrelated.py": "",
    "helpers.py": """
from bayesvs.compiled.jit import helper
from bayesvs.compiled.simd import lane_sum, load
from toy.constants import FIRST, SECOND

@helper
def total(values):
    return lane_sum(load(values, 0, 0)) * 0 + 10 * FIRST + SECOND
""",
    "kernels.py": """
from bayesvs.compiled.jit import kernel
from toy import helpers, unrelated

@kernel
def run(values):
    return helpers.total(values)
""",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A package with one kernel, in a folder that `run_toy` imports it from."""
    (folder := tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    return folder


def run_toy():
    """The result of a fresh import, and whether it came from the cache."""
    try:
        run = import_module("toy.kernels").run
        return run(np.ones((1, 64))), bool(run.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]


def test_the_cache_follows_what_the_kernel_uses_and_nothing_else(toy):
    assert run_toy() == (12, False)
    (toy / "unrelated.py").write_text("CHANGED = True\n")
    assert run_toy() == (12, True)
    (toy / "constants.py").write_text("SECOND, FIRST = 1, 2\n")
    assert run_toy() == (21, False)
    (toy / "helpers.py").write_text(FILES["helpers.py"].replace("10 *", "100 *"))
    assert run_toy() == (201, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_written_anew(toy, suffix):
    run_toy()
    (file,) = toy.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert [run_toy(), run_toy()] == [(12, False), (12, True)]


def test_kernels_run_where_no_cache_can_be_written(toy, monkeypatch):
    # A file in the place of a directory stops any user, where permissions would not stop root.
    (blocked := toy / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME", "LOCALAPPDATA":
        monkeypatch.setenv(name, str(blocked))
    assert [run_toy(), run_toy()] == [(12, False), (12, False)]


ZIPPED = """
import numpy as np
import bayesvs
from bayesvs.linear.gibbs import bimodal_sampler
from toy.kernels import run

print(".zip" in bimodal_sampler.__file__, run(np.ones((1, 64))))
"""


def test_kernels_run_from_a_zip_file_and_with_compiling_switched_off(toy, tmp_path):
    package, ignored = Path(bayesvs.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, tmp_path / "both" / "bayesvs", ignore=ignored)
    shutil.move(toy, tmp_path / "both")
    archive = shutil.make_archive(tmp_path / "packages", "zip", tmp_path / "both")
    changes = {"PYTHONPATH": archive, "NUMBA_DISABLE_JIT": "1", "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", ZIPPED]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | changes, capture_output=True, text=True
    )
    assert done.stdout == "True 12.0\n", done.stderr
