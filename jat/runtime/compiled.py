"""Compiling functions with numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

from jat.runtime.numba_internals import cache_by_content

# Lets sums vectorise, while NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL."""
    return cache_by_content(numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is quicker to compile, since it needs no way in from Python."""
    return extending.register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Define an operation by the LLVM code that `function` returns for its arguments' types."""
    return extending.intrinsic(function)


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view, so that one compilation serves both memory maps and arrays in memory."""
    view = np.ascontiguousarray(array, dtype=dtype).view(np.ndarray)
    view.flags.writeable = False
    return view
