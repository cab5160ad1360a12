"""PyG's side. It has no sampler for a GPU, so it borrows ours, and cuts the padding off with one wait a step."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, layer_norm, leaky_relu
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from benchmarks.peer import Layer, train_step, with_self_loops
from jat.graph.block import Block
from jat.nn.attention import CHANNEL_GAIN
from jat.runtime.recording import tf32_products
from jat.training.batches import Batch
from jat.training.trainer import Trainer

Peer = Callable[[Tensor, list[Layer], list[Tensor | None]], Tensor]  # From (x, layers, each layer's c) to logits.


class PeerBlock(MessagePassing):
    """Its parameters have the names of `ResidualBlock`'s."""

    def __init__(self, width: int, heads: int, channels: int, rate: float) -> None:
        super().__init__(aggr="add", node_dim=0)
        self.heads, self.rate = heads, rate
        self.att_src, self.att_dst = (nn.Parameter(torch.zeros(1, heads, width // heads)) for _ in range(2))
        self.channel_weights = nn.Parameter(torch.zeros(heads, channels))
        self.lin = nn.Linear(width, width, bias=False)
        self.inner, self.outer = nn.Linear(2 * width, width), nn.Linear(width, width)

    def forward(self, h: Tensor, edges: Tensor, targets: int, c: Tensor) -> Tensor:
        z = self.lin(layer_norm(h, h.shape[1:])).unflatten(1, (self.heads, -1))
        of_source, of_target = (z * self.att_src).sum(2), (z[:targets] * self.att_dst).sum(2)
        logits = leaky_relu(of_source.index_select(0, edges[0]) + of_target.index_select(0, edges[1]), 0.2)
        alpha = softmax(logits + c.float() @ (CHANNEL_GAIN * self.channel_weights).T, edges[1], num_nodes=targets)
        m = self.propagate(edges, x=z, alpha=alpha.to(z.dtype), size=(z.shape[0], targets))
        inner = dropout(
            gelu(self.inner(torch.cat([z[:targets].flatten(1), m.flatten(1)], 1))), self.rate, self.training
        )
        return h[:targets] + dropout(self.outer(inner), self.rate, self.training)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[:, :, None] * x_j


class PeerDeep(nn.Module):
    def __init__(self, widths: Sequence[int], blocks: int, heads: int, channels: int, rate: float) -> None:
        super().__init__()
        self.rate, self.lin, self.classifier = rate, nn.Linear(widths[0], widths[1]), nn.Linear(widths[1], widths[2])
        self.blocks = nn.ModuleList(PeerBlock(widths[1], heads, channels, rate) for _ in range(blocks))

    def forward(self, x: Tensor, layers: list[Layer], c: list[Tensor | None]) -> Tensor:
        h = dropout(gelu(self.lin(x)), self.rate, self.training)
        for block, (edges, targets), channels in zip(self.blocks, layers, c, strict=True):
            h = block(h, edges, targets, channels)
        return self.classifier(layer_norm(h, h.shape[1:]))


def layers_of(batch: Any, depth: int) -> tuple[list[Layer], list[Tensor]]:
    """Cuts a `NeighborLoader`'s batch into layers and their channels, so that no unneeded row is computed."""
    layers = []
    channels = []
    for hops in range(depth, 0, -1):
        entries = sum(batch.num_sampled_edges[:hops])
        targets = sum(batch.num_sampled_nodes[:hops])
        layers.append(with_self_loops(batch.edge_index[:, :entries], targets))
        channels.append(torch.cat([batch.edge_attr[:entries].float(), batch.loop_attr[:targets].float()]))
    return layers, channels


def logits(peer: Peer, batch: Batch) -> Tensor:
    assert isinstance(batch.x, Tensor)
    return peer(batch.x, [(torch.stack([b.sources, b.targets]), b.num_targets) for b in batch.blocks], batch.c)


def epoch(peer: Peer, optimizer: torch.optim.Optimizer, trainer: Trainer, number: int, reads_c: bool) -> float:
    """The mean loss, over the same samples as `trainer`'s epoch of this number."""
    with tf32_products(trainer.device):
        batches = _batches(trainer, number, reads_c)
        losses = [train_step(optimizer, logits(peer, batch), batch.labels) for batch in batches]
    return float(torch.stack(losses).mean())


def _batches(trainer: Trainer, number: int, reads_c: bool) -> Iterator[Batch]:
    if trainer.device.type != "cuda":
        yield from (batch for _, batch in trainer.batches.epoch(number))
        return
    from jat.runtime.keys import LateKey
    from jat.training.replayed import ReplayedSteps

    assert isinstance(trainer.steps, ReplayedSteps)
    batches, orders, sampler = trainer.batches, trainer.steps.orders, trainer.steps.sampler
    for place, step in enumerate(batches.steps(number)):
        orders.send(place, step, number)
        key, targets = LateKey(orders.keys), len(step.labelled)
        padded = sampler.sample(orders.nodes, orders.count, batches.hyper.fanouts, key)[::-1]
        ends = torch.stack([end for block in padded for end in (block.indptr[-1], block.sources.max())]).tolist()
        blocks: list[Block] = []
        for block, entries, last in zip(padded, ends[::2], ends[1::2], strict=True):
            cut = block.indptr[: targets + 1], block.sources[:entries], last + 1, block.node_ids[: last + 1]
            blocks.insert(0, Block(*cut, block.edge_ids[:entries], block.size, block.boost))
            targets = last + 1
        x = batches.inputs(blocks[0].node_ids, orders.hidden, key)
        c = [batches.loader.c(block, trainer.device) if reads_c else None for block in blocks]
        yield Batch(x, blocks, c, orders.labelled, orders.labels[: len(step.labelled)], orders.consistent)
