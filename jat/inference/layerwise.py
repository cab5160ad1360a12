"""A network's steps as passes over the whole graph, each one chunk of nodes at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, SparseRows, move, move_rows
from jat.graph.csr import cut_by_cost
from jat.kernels.dense import take_columns
from jat.nn.network import Network
from jat.nn.steps import BlockStep, Dropout, Hop, Nodes, Rows, Step, walk
from jat.training.loader import CPU, GraphLoader
from jat.training.placement import has_room

FLOATS_A_CHUNK = 2**23  # Near the size of a CPU's caches.
_GPU_FACTOR = 16  # A GPU loses more to many launches than it gains from its caches.
_FLOATS_AN_EDGE = 16  # Its indices and attention weights.


@dataclass(frozen=True)
class Lookup:
    """The previous pass's rows, by node."""

    rows: Tensor
    places: Callable[[Tensor], Tensor] = lambda nodes: nodes  # From nodes to their places among the rows.

    def __call__(self, nodes: Tensor, columns: slice = slice(None)) -> Tensor:
        return take_columns(self.rows, move(self.places(nodes), self.rows.device), columns)


NO_ROWS = Lookup(torch.empty(0, 0))  # What the first pass is given.


@dataclass
class Pass:
    """A block step and the node steps after it. Node steps before the first block step are a pass of their own."""

    block_step: BlockStep | None
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Features:
    """A chunk of the pass that has no block step."""

    x: Tensor | SparseRows
    nodes: Nodes


def passes_of(network: Network, sparse: bool) -> list[Pass]:
    """`sparse` is about the features."""
    steps: list[Step] = []
    for step in network.steps():
        if isinstance(step, BlockStep):
            steps += step.for_inference(sparse and not steps)
        elif not isinstance(step, Dropout):
            steps.append(step)
    passes: list[Pass] = []
    for step in steps:
        if isinstance(step, BlockStep) or not passes:
            passes.append(Pass(step if isinstance(step, BlockStep) else None))
        passes[-1].steps.append(step)
    return passes


class Layerwise:
    """The passes of one network over one graph. Chunks depend on those and the kind of device alone.

    Between passes each node has one row of floats: the step's matrices, side by side.
    """

    def __init__(self, network: Network, loader: GraphLoader, device: torch.device = CPU) -> None:
        self.network, self.loader, self.device = network, loader, device
        self.passes = passes_of(network, loader.inputs.is_sparse)
        self.scale = _GPU_FACTOR if device.type == "cuda" else 1

    def device_for(self, nbytes: int) -> torch.device:
        """Says where to keep so many bytes of rows between passes: beside the graph if they fit, else on the host."""
        return self.device if self.loader.placement != "host" and has_room(self.device, nbytes) else CPU

    def chunks(self, number: int, nodes: np.ndarray, outputs: int = 0) -> list[np.ndarray]:
        """`outputs` are further floats that each node costs."""
        graph, step, budget = self.loader.graph, self.passes[number].block_step, FLOATS_A_CHUNK * self.scale
        if step is None:
            following = self.passes[1].block_step
            assert following is not None
            costs = np.full(len(nodes), self.loader.inputs.floats_a_node + sum(following.widths))
        else:
            floats_a_source = sum(step.widths)
            if graph.num_nodes * floats_a_source <= budget:
                floats_a_source = 0  # No chunk can gather more rows than the graph has.
            entries = graph.indptr[nodes + 1] - graph.indptr[nodes] + 1
            costs = entries * (floats_a_source + _FLOATS_AN_EDGE) + step.floats_a_target
        return [nodes[start:stop] for start, stop in cut_by_cost(costs + outputs, budget)]

    def prepare(self, number: int, nodes: np.ndarray) -> Block | Features:
        """What a chunk needs that no weight changes."""
        chunk, sampler = self.loader.tensor(nodes), self.loader.sampler
        if self.passes[number].block_step is not None:
            return sampler.block(chunk)
        return Features(self.loader.inputs.read(chunk), Nodes(chunk, sampler.degrees(chunk) + 1))

    def source_rows(self, number: int, block: Block, earlier: Lookup) -> Rows:
        step = self.passes[number].block_step
        if number == 0 or step is None:
            return (move_rows(self.loader.inputs.read(block.node_ids), self.device),)
        rows = []
        for matrix, (first, stop) in enumerate(pairwise(accumulate(step.widths, initial=0))):
            nodes = block.node_ids[: block.num_targets] if matrix in step.of_targets_only else block.node_ids
            rows.append(move(earlier(nodes, slice(first, stop)), self.device))
        return tuple(rows)

    @torch.no_grad()
    def run(self, number: int, prepared: Block | Features, earlier: Lookup) -> tuple[Tensor, Tensor | None]:
        """One chunk's rows, which after the last pass are logits, and its embedding if this pass gives that."""
        steps = self.passes[number].steps
        if isinstance(prepared, Features):
            nodes = Nodes(move(prepared.nodes.ids, self.device), move(prepared.nodes.size, self.device))
            rows, embedding = walk(steps, (move_rows(prepared.x, self.device),), nodes, [])
        else:
            hop = Hop(prepared.to(self.device), self.loader.c(prepared, self.device))
            sources = Nodes(hop.block.node_ids, hop.block.size)
            if number == 0 and self.network.reads_in_place and self.device.type == "cpu":
                self.loader.inputs.announce(prepared.node_ids)
                rows = (self.loader.inputs.pick(prepared.node_ids),)
            else:
                rows = self.source_rows(number, prepared, earlier)
            rows, embedding = walk(steps, rows, sources, [hop])
        # A first pass that attends reads each neighbour's features again and again, so they must stay mapped.
        if number or isinstance(prepared, Features):
            self.loader.let_go()
        return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1), embedding
