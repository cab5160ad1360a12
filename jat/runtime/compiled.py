"""Compiling functions with numba."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import extending

from jat.runtime.numba_internals import cache_by_content

# Lets sums vectorise, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    return cache_by_content(numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)(function))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL."""
    return _compile(function)


def parallel_and_serial(function: FunctionType) -> tuple[Any, Any]:
    """Two compilations: one whose `prange` loops, and nothing else, run on numba's threads, and one without threads."""
    passes = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__qualname__ = f"{function.__qualname__}_serial"  # The cache tells functions apart by name, not by options.
    return _compile(function, parallel=dict.fromkeys(passes, False)), _compile(twin)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Define an operation by the LLVM code that `function` returns for its arguments' types."""
    return extending.intrinsic(function)


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view, so that one compilation serves both memory maps and arrays in memory."""
    view = np.ascontiguousarray(array, dtype=dtype).view(np.ndarray)
    view.flags.writeable = False
    return view
