"""The networks that settings can choose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jat_pipeline.settings.schema import Model, Values

_ATTENTION = ("attention", "epsilon", "attention_dropout")


@dataclass(frozen=True)
class Sizes:
    nodes: int
    features: int  # The stored ones, which come first in a row of inputs.
    aggregates: int  # These follow them.
    channels: int


def _joint_attention(model: Model, sizes: Sizes, own: Values) -> dict[str, Any]:
    return {name: getattr(model, name) for name in (*_ATTENTION, *own)} | {"num_nodes": sizes.nodes}


def _channels(model: Model, sizes: Sizes, own: Values) -> dict[str, Any]:
    return {"channels": sizes.channels, "features": sizes.features}


def _either(model: Model, sizes: Sizes, own: Values) -> dict[str, Any]:
    channels = _channels(model, sizes, own) | {"own": sizes.aggregates} if model.edges else {}
    return _joint_attention(model, sizes, own) | channels


@dataclass(frozen=True)
class NetworkKind:
    """Built as `network(in_channels, model.hidden, classes, depth, **shared options, **options(...))`."""

    name: str  # As `model.network` gives it.
    network: str  # Where its class is. It is imported only when one is built.
    depth: str  # The `model` setting that gives its depth.
    usual_depth: int
    own: Values  # The `model` settings that it alone reads, with the values that they have for other networks.
    options: Callable[[Model, Sizes, Values], dict[str, Any]] = _joint_attention
    reads_channels: bool = False


DEEP = NetworkKind(
    "deep", "jat.nn.deep:Deep", "blocks", 4, {"blocks": None, "structure": None, "bins": None}, _channels, True
)
NETWORKS = [
    NetworkKind(
        "multi-hop",
        "jat.nn.multi_hop:MultiHop",
        "hops",
        4,
        {"hops": 0, "node_dropout": 0, "hop_decay": 1},
        _either,
        True,
    ),
    NetworkKind("paper", "jat.nn.paper:Paper", "layers", 2, {"layers": None, "output_heads": 1, "residual": False}),
    DEEP,
]
SHARED_OPTIONS = ("heads", "dropout", "input_dropout", "backend")
# The other networks' settings that describe the deep one, which has no choice in them.
FIXED_IN_DEEP: Values = {"model.attention": "explicit", "model.epsilon": 0.0, "model.attention_dropout": 0.0}


def networks_in(model: Model) -> list[NetworkKind]:
    """Returns the networks whose depth is set. Resolved settings have exactly one."""
    return [kind for kind in NETWORKS if getattr(model, kind.depth)]
