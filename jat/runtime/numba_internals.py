"""The only use of numba's private API: a cache that is keyed by the source's content, and that notices damage.

numba's own cache is keyed by the source's folder, so it is lost in every Ray job, and it misses edits to a helper
in another file. Its public hook, NUMBA_CACHE_LOCATOR_CLASSES, would change every other library's cache too.
It also runs whatever machine code its files hold, so one flipped bit can crash a process or change a result.
"""

import hashlib
import os
import pickle
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from jat.runtime.cache import cache_root
from jat.runtime.checked_files import CheckedFiles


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


class _Compilations:
    """In place of numba's index and data files. A key holds the argument types, the CPU and the bytecode's hash."""

    def __init__(self, files: CheckedFiles) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        content = self._files.read(repr(key))
        return None if content is None else pickle.loads(content)

    def save(self, key: Any, data: Any) -> None:
        self._files.write(repr(key), serialize.dumps(data))


class _ContentCache(caching.FunctionCache):
    _impl_class = _ContentCacheImpl

    def __init__(self, py_func: Callable[..., Any]) -> None:
        super().__init__(py_func)
        self._cache_file = _Compilations(CheckedFiles(Path(self.cache_path), self._impl.filename_base, ".nbc"))

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            return  # A full or read-only disk costs a compilation next time, not the run.


def cache_by_content(dispatcher: Any) -> Any:
    dispatcher._cache = _ContentCache(dispatcher.py_func)
    return dispatcher
