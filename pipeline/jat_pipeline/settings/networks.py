"""The networks that settings can choose."""

from dataclasses import dataclass

from jat_pipeline.settings.schema import Model, Values


@dataclass(frozen=True)
class NetworkKind:
    """Built as `network(in_channels, model.hidden, classes, depth, num_nodes=..., **options)`."""

    network: str  # Where its class is. It is imported only when one is built.
    depth: str  # The `model` setting that gives its depth, and chooses it.
    own: Values  # The `model` settings that it alone reads, with the values that they have for other networks.


NETWORKS = [
    NetworkKind("jat.nn.multi_hop:MultiHop", "hops", {"hops": 0, "node_dropout": 0, "hop_decay": 1}),
    NetworkKind("jat.nn.jat:JAT", "layers", {"layers": None, "output_heads": 1, "residual": False}),
]
SHARED_OPTIONS = ("heads", "attention", "epsilon", "dropout", "input_dropout", "attention_dropout", "backend")


def networks_in(model: Model) -> list[NetworkKind]:
    """Those whose depth is set. Resolved settings have exactly one."""
    return [kind for kind in NETWORKS if getattr(model, kind.depth)]
