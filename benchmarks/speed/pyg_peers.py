"""PyG's side of each benchmark, with the allocator set as ours is."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout, elu, embedding_bag
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

from benchmarks.measuring import timed
from benchmarks.peer import Layer, PeerGat, train_step, with_self_loops
from benchmarks.speed.case import Case
from benchmarks.speed.ours import fill_with_shared_weights
from benchmarks.speed.rows import Outcome
from jat.runtime.allocator import reusing_memory

_NODES_A_CHUNK = 512  # Small enough for a chunk's edges x width to stay near the caches.


def _maybe_compiled(case: Case, function: Callable[..., Tensor], dynamic: bool = True) -> Callable[..., Tensor]:
    """It compiles in the warm-up, which is not timed."""
    return torch.compile(function, dynamic=dynamic) if case.compiled else function


@reusing_memory()
def epoch(case: Case) -> Outcome:
    data = Data(torch.tensor(case.graph.features()), case.edge_index(), y=torch.tensor(case.graph.labels.values))
    loader = NeighborLoader(data, [15, 10], torch.tensor(case.seeds()), batch_size=1024, shuffle=True, is_sorted=True)
    peer = PeerGat((128, 256, 40), (3, 1), 0.05, 0.0)
    optimizer, network = torch.optim.Adam(peer.parameters(), 0.002, fused=True), _maybe_compiled(case, peer)

    def step(batch: Any) -> tuple[float, int]:
        layers = [
            with_self_loops(batch.edge_index, sum(batch.num_sampled_nodes[:2])),
            with_self_loops(batch.edge_index[:, : batch.num_sampled_edges[0]], batch.batch_size),
        ]
        loss = train_step(optimizer, network(batch.x, layers), batch.y[: batch.batch_size])
        return float(loss), sum(edges.shape[1] for edges, _ in layers)

    seconds, steps = timed(lambda: [step(batch) for batch in loader], case.repeats)
    losses, edges = zip(*steps, strict=True)
    return Outcome(case.as_epochs(seconds), [float(np.mean(losses))], sum(edges))


@reusing_memory()
def sampling(case: Case) -> Outcome:
    """pyg-lib's own function, without the loader around it."""
    from pyg_lib.sampler import neighbor_sample

    topology, x = case.graph.topology(), torch.tensor(case.graph.features())
    indptr, indices = torch.tensor(topology.indptr), torch.tensor(topology.indices).long()
    batches = torch.tensor(np.random.default_rng(0).permutation(case.seeds())).split(1024)

    def gather(seeds: Tensor) -> int:
        return len(x.index_select(0, neighbor_sample(indptr, indices, seeds, [15, 10], return_edge_id=False)[2]))

    seconds, sizes = timed(lambda: [gather(seeds) for seeds in batches], case.repeats)
    return Outcome(case.as_epochs(seconds), work=sum(sizes))


@reusing_memory()
@torch.no_grad()
def inference(case: Case) -> Outcome:
    """Layer by layer, as PyG's examples do it."""
    features, peer = torch.tensor(case.graph.features()), PeerGat((128, 256, 40), (3, 1), 0.0, 0.0).eval()
    fill_with_shared_weights(peer)
    data = Data(edge_index=case.edge_index(), num_nodes=len(features))
    loader = NeighborLoader(data, [-1], batch_size=_NODES_A_CHUNK, is_sorted=True)
    layers = [_maybe_compiled(case, lambda *a: peer.layer(0, *a)), _maybe_compiled(case, lambda *a: peer.layer(1, *a))]

    def logits() -> tuple[Tensor, int]:
        x, count = features, 0
        for layer in layers:
            chunks = []
            for batch in loader:
                edges, targets = with_self_loops(batch.edge_index, batch.batch_size)
                chunks.append(layer(x.index_select(0, batch.n_id), edges, targets))
                count += edges.shape[1]
            x = torch.cat(chunks)
        return x, count

    seconds, (result, edges) = timed(logits, case.repeats)
    return Outcome(seconds, result[::997].flatten().tolist(), edges)


def _two_hops(edges: Tensor, nodes: Tensor) -> tuple[Tensor, list[Layer]]:
    """Only what the logits of `nodes` depend on: the nodes to read, and the two layers among them."""
    layers: list[Layer] = []
    for _ in range(2):
        inward, targets = edges[:, torch.isin(edges[1], nodes)], len(nodes)
        nodes = torch.cat([nodes, inward[0][~torch.isin(inward[0], nodes)].unique()])
        ascending, places = nodes.sort()
        layers.insert(0, with_self_loops(places[torch.searchsorted(ascending, inward)], targets))
    return nodes, layers


@reusing_memory()
def full_batch(case: Case) -> Outcome:
    """With the features kept sparse, which is several times faster than the usual dense dropout."""
    graph, accuracies = case.graph, []
    inputs = case.setup.plain_inputs()
    widths, heads = (graph.facts.features, 8, graph.facts.classes), (8, case.settings.model.output_heads or 1)
    torch.manual_seed(0)
    peer: Any = PeerGat(widths, heads, 0.6, 0.6)
    weight = torch.nn.Parameter(peer.convs[0].lin.weight.detach().T.contiguous())
    peer.convs[0].lin = torch.nn.Identity()
    optimizer = torch.optim.Adam([weight, *peer.parameters()], 0.01, weight_decay=5e-4, fused=True)

    def attend(projected: Tensor, layers: list[Layer]) -> Tensor:
        edges, targets = layers[0]
        return peer.layer(1, elu(peer.convs[0]((projected, projected[:targets]), edges)), *layers[1])

    network = _maybe_compiled(case, attend, dynamic=False)

    def part(split: str) -> tuple[Callable[[], Tensor], Tensor, int]:
        """(what gives the split's logits, its labels, the edges attended over)"""
        nodes, layers = _two_hops(case.edge_index(), torch.tensor(graph.labelled(split)))
        rows: Any = inputs.take(nodes)
        words, starts = rows.pattern.sources, rows.pattern.indptr[:-1]

        def logits() -> Tensor:
            values = dropout(rows.values, 0.6, peer.train(split == "train").training)
            return network(embedding_bag(words, weight, starts, mode="sum", per_sample_weights=values), layers)

        return logits, torch.tensor(graph.labels.values[graph.labelled(split)]), sum(e.shape[1] for e, _ in layers)

    (train, train_labels, train_edges), (valid, valid_labels, valid_edges) = part("train"), part("valid")

    def epochs() -> None:
        for _ in range(case.steps):
            train_step(optimizer, train(), train_labels)
            with torch.no_grad():
                accuracies.append(float((valid().argmax(1) == valid_labels).float().mean()))

    seconds, _ = timed(epochs, case.repeats)
    return Outcome([value / case.steps for value in seconds], [max(accuracies)], train_edges + valid_edges)
