"""PyG's side of each benchmark."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import dropout, elu

from benchmarks.measuring import timed
from benchmarks.peer import PeerGat, train_step
from benchmarks.speed.case import Case, Outcome
from benchmarks.speed.ours import fill_with_shared_weights
from jat_pipeline.stages.builders import build_inputs

_NODES_A_CHUNK = 512  # Small enough for a chunk's edges x width to stay near the caches.


def epoch(case: Case) -> Outcome:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    data = Data(torch.tensor(case.graph.features()), case.edge_index(), y=torch.tensor(case.graph.labels.values))
    loader = NeighborLoader(data, [15, 10], torch.tensor(case.seeds()), batch_size=1024, shuffle=True, is_sorted=True)
    peer = PeerGat((128, 256, 40), (3, 1), 0.05, 0.0)
    optimizer = torch.optim.Adam(peer.parameters(), 0.002, fused=True)

    def step(batch: Any) -> float:
        layers = [
            (batch.edge_index, sum(batch.num_sampled_nodes[:2])),
            (batch.edge_index[:, : batch.num_sampled_edges[0]], batch.batch_size),
        ]
        return float(train_step(optimizer, peer(batch.x, layers), batch.y[: batch.batch_size]))

    seconds, losses = timed(lambda: [step(batch) for batch in loader], case.repeats)
    return case.as_epochs(seconds), [np.mean(losses)]


def sampling(case: Case) -> Outcome:
    """pyg-lib's own function, without the loader around it."""
    from pyg_lib.sampler import neighbor_sample

    topology, x = case.graph.topology(), torch.tensor(case.graph.features())
    indptr, indices = torch.tensor(topology.indptr), torch.tensor(topology.indices).long()
    batches = torch.tensor(np.random.default_rng(0).permutation(case.seeds())).split(1024)

    def gather(seeds: torch.Tensor) -> int:
        return len(x.index_select(0, neighbor_sample(indptr, indices, seeds, [15, 10], return_edge_id=False)[2]))

    seconds, sizes = timed(lambda: [gather(seeds) for seeds in batches], case.repeats)
    return case.as_epochs(seconds), [np.mean(sizes)]


@torch.no_grad()
def inference(case: Case) -> Outcome:
    """Layer by layer, as PyG's examples do it."""
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    features, peer = torch.tensor(case.graph.features()), PeerGat((128, 256, 40), (3, 1), 0.0, 0.0).eval()
    fill_with_shared_weights(peer)
    data = Data(edge_index=case.edge_index(), num_nodes=len(features))
    loader = NeighborLoader(data, [-1], batch_size=_NODES_A_CHUNK, is_sorted=True)

    def logits() -> torch.Tensor:
        x = features
        for layer in range(2):
            x = torch.cat([peer.layer(layer, x.index_select(0, b.n_id), b.edge_index, b.batch_size) for b in loader])
        return x

    seconds, result = timed(logits, case.repeats, warm_up=False)
    return seconds, result[::997]


def full_batch(case: Case) -> Outcome:
    """With the features kept sparse, which is several times faster than the usual dense dropout."""
    graph, edges, count = case.graph, case.edge_index(), case.graph.num_nodes
    rows: Any = build_inputs(graph, case.settings, None, None).take(torch.arange(count))
    labels, train, valid = map(torch.tensor, (graph.labels.values, graph.labelled("train"), graph.labelled("valid")))
    widths, heads = ((graph.facts["features"], 8, graph.facts["classes"]), (8, case.settings.model.output_heads or 1))
    peer: Any = PeerGat(widths, heads, 0.6, 0.6)
    weight = torch.nn.Parameter(peer.convs[0].lin.weight.detach().T.contiguous())
    peer.convs[0].lin = torch.nn.Identity()
    edges = torch.cat([edges, torch.arange(count).expand(2, count)], 1)
    for conv in peer.convs:
        conv.add_self_loops = False
    optimizer = torch.optim.Adam([weight, *peer.parameters()], 0.01, weight_decay=5e-4, fused=True)
    accuracies = []

    def logits() -> torch.Tensor:
        values, pattern = dropout(rows.values, 0.6, peer.training), rows.pattern
        projected = torch.nn.functional.embedding_bag(
            pattern.sources, weight, pattern.indptr[:-1], mode="sum", per_sample_weights=values
        )
        return peer.layer(1, elu(peer.convs[0](projected, edges)), edges, count)

    def epochs() -> None:
        for _ in range(case.steps):
            peer.train()
            train_step(optimizer, logits()[train], labels[train])
            peer.eval()
            with torch.no_grad():
                accuracies.append(float((logits()[valid].argmax(1) == labels[valid]).float().mean()))

    return [value / case.steps for value in timed(epochs, case.repeats)[0]], [max(accuracies)]
