"""Graph Joint Attention Networks. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jat.nn import JAT, JATConv
    from jat.structure.edges import self_expression

__all__ = ["JAT", "JATConv", "self_expression"]

_MODULES = {"JAT": "jat.nn", "JATConv": "jat.nn", "self_expression": "jat.structure.edges"}


def __getattr__(name: str) -> Any:
    # Lazy, so that a process that only solves rows never loads torch.
    if name not in _MODULES:
        raise AttributeError(f"module 'jat' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
