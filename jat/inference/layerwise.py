"""Exact inference, one layer at a time and one chunk of nodes at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, move
from jat.graph.csr import cut_by_cost
from jat.nn.network import Network
from jat.training.loader import CPU, GraphLoader
from jat.training.ranks import Ranks

ENCODE = -1  # The pass before layer 0, in which each node's features are projected.
FLOATS_A_CHUNK = 2**23
_FLOATS_AN_EDGE = 16  # Its indices and attention weights.
_MOST_CACHED_ENTRIES = 4_000_000


class Layerwise:
    """The passes of one network over one graph. Chunks depend on those two alone, not on who runs them."""

    def __init__(self, network: Network, loader: GraphLoader, device: torch.device = CPU) -> None:
        self.network, self.loader, self.device = network, loader, device
        self.encoded = network.must_encode(loader.inputs.is_sparse)
        self.passes = list(range(ENCODE if self.encoded else 0, network.depth))

    def chunks(self, layer: int, nodes: np.ndarray) -> list[np.ndarray]:
        if layer == ENCODE:
            stored = self.loader.inputs.nbytes // (4 * self.loader.graph.num_nodes)
            costs = np.full(len(nodes), stored + self.network.widths(0, True)[0])
        else:
            by_source, by_target = self.network.widths(layer, self.encoded)
            entries = self.loader.graph.indptr[nodes + 1] - self.loader.graph.indptr[nodes] + 1
            if self.loader.graph.num_nodes * by_source <= FLOATS_A_CHUNK:
                by_source = 0  # No chunk can gather more rows than the graph has.
            costs = entries * (by_source + _FLOATS_AN_EDGE) + by_target
        return [nodes[start:stop] for start, stop in cut_by_cost(costs, FLOATS_A_CHUNK)]

    def prepare(self, layer: int, nodes: np.ndarray) -> Any:
        """What a chunk needs that no weight changes: its features, or its block."""
        chunk = self.loader.tensor(nodes)
        return self.loader.inputs.take(chunk) if layer == ENCODE else self.loader.sampler.block(chunk)

    def rows(self, layer: int, block: Block, earlier: Callable[[Tensor], Tensor]) -> Tensor:
        """The rows of a block's sources; `earlier` looks up the previous pass's by node."""
        rows: Any = (self.loader.inputs.take if layer == self.passes[0] else earlier)(block.node_ids)
        return move(rows, self.device)

    @torch.no_grad()
    def run(self, layer: int, prepared: Any, earlier: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """One chunk's (rows, embedding)."""
        if layer == ENCODE:
            rows = self.network.encode(prepared.to(self.device))
            return rows, rows
        rows, c = self.rows(layer, prepared, earlier), self.loader.c(prepared)
        c = None if c is None else move(c, self.device)
        return self.network.advance(layer, rows, prepared.to(self.device), c, self.encoded)


class Evaluation:
    """Logits for `nodes` (ascending), or what they need up to pass `last`, computing each pass only where it is needed.

    The ranks share each pass's chunks and then exchange their rows.
    """

    def __init__(
        self, layerwise: Layerwise, nodes: np.ndarray, ranks: Ranks | None = None, last: int | None = None
    ) -> None:
        self.layerwise, self.ranks = layerwise, ranks or Ranks()
        graph = layerwise.loader.graph
        last = layerwise.passes[-1] if last is None else last
        self.needed = {last: np.asarray(nodes, np.int64)}
        for layer in range(last - 1, layerwise.passes[0] - 1, -1):
            self.needed[layer] = graph.neighborhood(self.needed[layer + 1])
        self.chunks = {layer: layerwise.chunks(layer, needed) for layer, needed in self.needed.items()}
        entries = sum(int(graph.degrees()[needed].sum()) + len(needed) for needed in self.needed.values())
        small = entries + layerwise.encoded * layerwise.loader.inputs.nbytes // 32 <= _MOST_CACHED_ENTRIES
        self._prepared: dict[tuple[int, int], Any] | None = {} if small else None

    def logits(self) -> Tensor:
        return self.through(self.layerwise.passes[-1])[0]

    def through(self, last: int) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The rows that pass `last` gives, and a way to look them up by node."""
        self.layerwise.network.eval()
        rows = torch.empty(0)
        lookup: Callable[[Tensor], Tensor] = rows.__getitem__
        for layer in range(self.layerwise.passes[0], last + 1):
            rows = self._pass(layer, lookup)
            lookup = self._lookup(layer, rows)
        return rows, lookup

    def _lookup(self, layer: int, rows: Tensor) -> Callable[[Tensor], Tensor]:
        loader = self.layerwise.loader
        places = torch.empty(loader.graph.num_nodes, dtype=torch.int32, device=loader.data_device)
        places[loader.tensor(self.needed[layer])] = torch.arange(
            len(rows), dtype=torch.int32, device=loader.data_device
        )
        return lambda nodes: rows.index_select(0, move(places.index_select(0, nodes), rows.device))

    def _pass(self, layer: int, earlier: Callable[[Tensor], Tensor]) -> Tensor:
        chunks, count = self.chunks[layer], self.ranks.count
        if len(chunks) == 1:
            return self._chunk(layer, 0, earlier)  # Too little to be worth an exchange.
        starts = np.cumsum([0, *map(len, chunks)])
        none = self.layerwise.prepare(layer, self.needed[layer][:0])
        empty = self.layerwise.run(layer, none, earlier)[0]
        rows = empty.new_empty(int(starts[-1]), empty.shape[1])
        shares = [len(chunks) * rank // count for rank in range(count + 1)]
        for number in range(shares[self.ranks.rank], shares[self.ranks.rank + 1]):
            rows[starts[number] : starts[number + 1]] = self._chunk(layer, number, earlier)
        for owner in range(count):
            if shares[owner] < shares[owner + 1]:
                self.ranks.broadcast_(rows[starts[shares[owner]] : starts[shares[owner + 1]]], owner)
        return rows

    def _chunk(self, layer: int, number: int, earlier: Callable[[Tensor], Tensor]) -> Tensor:
        kept = {} if self._prepared is None else self._prepared
        if (layer, number) not in kept:
            kept[layer, number] = self.layerwise.prepare(layer, self.chunks[layer][number])
        return self.layerwise.run(layer, kept[layer, number], earlier)[0]
