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
    "jit.py",
    "simd.py",
    "vector_math.py",
    "primitives.py",
    "tree_state.py",
    "leaves.py",
)
_SHARED_CODE = zlib.crc32(b"".join(Path(__file__).with_name(f).read_bytes() for f in _SHARED_FILES))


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
