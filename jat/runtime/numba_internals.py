"""The only use of numba's private API: a cache that is keyed by the source's content.

numba's own cache is keyed by the source's folder, so it is lost in every Ray job, and it misses edits to a helper
in another file. Its public hook, NUMBA_CACHE_LOCATOR_CLASSES, would change every other library's cache too.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from jat.runtime.cache import cache_root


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


def cache_by_content(dispatcher: Any) -> Any:
    dispatcher._cache = _ContentCache(dispatcher.py_func)
    return dispatcher
