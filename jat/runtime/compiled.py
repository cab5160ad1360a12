"""numba compilation, cached by the source's content rather than by its folder.

numba's own cache is lost whenever the code moves, as it does in every Ray job, and it misses
edits to a helper in another file.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core import caching

from jat.runtime.cache import cache_root

# Lets sums vectorise, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def _with_imports(file: Path, found: dict[Path, str]) -> dict[Path, str]:
    if file not in found:
        found[file] = file.read_text(encoding="utf-8")
        for module in re.findall(r"^from jat\.([\w.]+) import", found[file], re.MULTILINE):
            imported = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
            if imported.exists():
                _with_imports(imported, found)
    return found


@cache
def _source_digest(file: str) -> str:
    """Covers the file and all that it imports from this package, since helpers are compiled in."""
    return hashlib.sha256("".join(_with_imports(Path(file), {}).values()).encode()).hexdigest()[:20]


class _ContentLocator(caching._CacheLocator):
    def __init__(self, file: str) -> None:
        self._py_file = file

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_ContentLocator":
        return cls(py_file)

    def get_cache_path(self) -> str:
        return os.fspath(cache_root() / "kernels" / numba.__version__ / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return _source_digest(self._py_file)

    def get_disambiguator(self) -> str:
        return "0"


class _ContentCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_ContentLocator,)  # type: ignore[assignment]


class _ContentCache(caching.FunctionCache):
    _impl_class = _ContentCacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except OSError:
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            return  # A full or read-only disk costs a compilation next time, not the run.


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)(function)
    dispatcher._cache = _ContentCache(function)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL."""
    return _compile(function)


def parallel_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function whose `prange` loops, and nothing else, run on numba's threads."""
    passes = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")
    return _compile(function, parallel=dict.fromkeys(passes, False))


def intrinsic(function: Callable[..., Any]) -> Any:
    """Define an operation by the LLVM code that `function` returns for its arguments' types."""
    return extending.intrinsic(function)


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view, so that one compilation serves both memory maps and arrays in memory."""
    view = np.ascontiguousarray(array, dtype=dtype).view(np.ndarray)
    view.flags.writeable = False
    return view
