"""How the kernels are compiled and cached."""

import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any, TypeVar

import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}


def helper(function: Function) -> Function:
    """A function that kernels may call. Called from Python, it runs as Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A helper for inner loops, where a call would cost more than its work."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """A compiled entry point that releases the GIL."""
    options = {"nopython": True, "nogil": True, **_OPTIONS}
    compiled: Any = _Kernel(function, targetoptions=options)
    with suppress(RuntimeError, OSError):  # Nowhere to write a cache.
        compiled._cache = _KernelCache(function)
    return compiled


class _Kernel(CPUDispatcher):
    """Compiles even under NUMBA_DISABLE_JIT: vector instructions have no meaning in Python."""

    def compile(self, sig: Any) -> Any:
        settings = vars(config)
        with global_compiler_lock:
            disabled, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], 0
            try:
                return super().compile(sig)
            finally:
                settings["DISABLE_JIT"] = disabled


class _KernelCache(FunctionCache):
    """Numba's own cache sees changes to the kernel's file only, and trusts what it reads."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        return *super()._index_key(sig, codegen), fingerprint(self._py_func)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, pickle.UnpicklingError, EOFError):  # A full or read-only disk.
            super().save_overload(sig, data)


def fingerprint(function: Callable) -> int:
    """A checksum of the constants, and the files of the helpers and records, that it reaches."""
    package = function.__module__.partition(".")[0]
    modules, constants, seen = {__name__}, set(), set()
    pending: list[tuple[str, Any]] = [("", function)]
    while pending:
        name, value = pending.pop()
        value = inspect.unwrap(value)
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, int | float | tuple | np.ndarray | np.generic):
            constants.add(f"{name} = {np.array(value, dtype=object).tolist()}")
        elif id(value) not in seen and home.partition(".")[0] == package:
            seen.add(id(value))
            modules.add(home)
            pending += _named_by(value)
    files = [_contents(sys.modules[name]) for name in sorted(modules)]
    return zlib.crc32(b"".join([*files, repr(sorted(constants)).encode()]))


def _named_by(value: Any) -> Iterator[tuple[str, Any]]:
    """The types in its annotations, and what its code reads from its module or through another."""
    yield from getattr(value, "__annotations__", {}).items()
    if inspect.isfunction(value):
        names, own = set(_names(value.__code__)), value.__globals__
        modules = [own[name] for name in names if inspect.ismodule(own.get(name))]
        for scope in own, *map(vars, modules):
            yield from ((name, scope[name]) for name in names & scope.keys())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _contents(module: Any) -> bytes:
    """Through the loader, which can also read from a zip file."""
    return module.__loader__.get_data(module.__file__)
