"""What a process loads for its first task of a stage, and keeps for the others."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_kept: dict[Any, Any] = {}


def once(key: Any, build: Callable[[], T]) -> T:
    """Only the latest key's value is kept."""
    with _lock:
        if key not in _kept:
            _kept.clear()
            _kept[key] = build()
        return _kept[key]


def forget() -> None:
    with _lock:
        _kept.clear()
