"""Compiling functions with numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

from jat.runtime.numba_internals import cache_by_content

# Lets sums vectorise, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL."""
    return cache_by_content(numba.njit(nogil=True, **_OPTIONS)(function))


def helper(function: Callable[..., Any]) -> Any:
    """Compiled only into the kernels that call it, which is quicker than a kernel. From Python it runs as Python."""
    return extending.register_jitable(**_OPTIONS)(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Define an operation by the LLVM code that `function` returns for its arguments' types."""
    return extending.intrinsic(function)


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view, so that one compilation serves both memory maps and arrays in memory."""
    view = np.ascontiguousarray(array, dtype=dtype).view(np.ndarray)
    view.flags.writeable = False
    return view
