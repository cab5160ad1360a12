"""Joint attention as torch modules."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jat.nn.conv import JATConv
    from jat.nn.jat import JAT
    from jat.nn.residual import JATBlock

__all__ = ["JAT", "JATBlock", "JATConv"]

_MODULES = {"JAT": "jat.nn.jat", "JATBlock": "jat.nn.residual", "JATConv": "jat.nn.conv"}


def __getattr__(name: str) -> Any:
    # Lazy, so that the pipeline never loads PyG.
    if name not in _MODULES:
        raise AttributeError(f"module 'jat.nn' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
