"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}
_SHARED_FILES = (
    "compiled/jit.py",
    "compiled/simd.py",
    "compiled/vector_math.py",
    "compiled/linear_algebra.py",
    "search/rules.py",
    "linear/evidence_lookup.py",
    "linear/gibbs/recording.py",
    "linear/enumeration/tree_state.py",
    "linear/enumeration/leaves.py",
)
_PACKAGE = Path(__file__).parents[1]
_SHARED_CODE = zlib.crc32(b"".join((_PACKAGE / name).read_bytes() for name in _SHARED_FILES))


def helper(function: Function) -> Function:
    """A function that kernels may call. Called from Python, it runs as Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A helper for inner loops, where a call would cost more than its work."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """A compiled entry point that releases the GIL."""
    # Numba's cache sees changes to the kernel's own file only, and names its files after this.
    function.__qualname__ += f"_{_SHARED_CODE:08x}"
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Nowhere to write a cache.
        return numba.njit(nogil=True, **_OPTIONS)(function)
