"""The only use of PyG's private API. It has no public way to ask whether a layer's messages are hooked."""

from torch_geometric.nn import MessagePassing


def has_message_hooks(layer: MessagePassing) -> bool:
    before = (
        layer._propagate_forward_pre_hooks or layer._message_forward_pre_hooks or layer._aggregate_forward_pre_hooks
    )
    return bool(
        before or layer._propagate_forward_hooks or layer._message_forward_hooks or layer._aggregate_forward_hooks
    )
