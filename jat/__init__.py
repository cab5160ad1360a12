"""Graph Joint Attention Networks. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jat.nn import JAT, JATBlock, JATConv
    from jat.sampling.loader import NeighborLoader
    from jat.structure.edges import self_expression
    from jat.structure.transform import AddSelfExpression

__all__ = ["JAT", "AddSelfExpression", "JATBlock", "JATConv", "NeighborLoader", "self_expression"]

_MODULES = {
    "AddSelfExpression": "jat.structure.transform",
    "JAT": "jat.nn",
    "JATBlock": "jat.nn",
    "JATConv": "jat.nn",
    "NeighborLoader": "jat.sampling.loader",
    "self_expression": "jat.structure.edges",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that a process that only solves rows never loads torch.
    if name not in _MODULES:
        raise AttributeError(f"module 'jat' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
