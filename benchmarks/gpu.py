"""A training step against GATConv's on the same card, on a generated graph of ogbn-arxiv's size.

Both sides get their blocks from the sampler on the device. Needs neither Ray nor ogb.
"""

import argparse
import statistics
import sys
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.markdown import table
from benchmarks.measuring import median_and_range, timed
from benchmarks.peer import PeerGat, train_step
from jat import JAT
from jat.graph.csr import Graph
from jat.graph.generate import citation_graph, noisy_features
from jat.kernels.backends import choose
from jat.structure.rows import align
from jat.structure.self_expression import SelfExpression
from jat.tasks.task import Task
from jat.training.batches import Batch
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.trainer import Trainer, TrainingData, View


def peer_logits(peer: PeerGat, batch: Batch) -> torch.Tensor:
    return peer(batch.x, [(torch.stack([b.sources, b.targets]), b.num_targets) for b in batch.blocks])


def make_peer(device: torch.device) -> PeerGat:
    peer = PeerGat((128, 256, 40), (3, 1), 0.05, 0.0).to(device)
    for conv in peer.convs:
        conv.add_self_loops = False  # type: ignore[assignment]  # The blocks have them.
    return peer


def measure(epoch: Callable[[], object], device: torch.device, steps: int) -> tuple[list[float], float]:
    """Seconds a step, and the most bytes allocated beyond the graph and the weights."""
    if device.type != "cuda":
        return [seconds / steps for seconds in timed(epoch, 2)[0]], float("nan")
    torch.cuda.reset_peak_memory_stats()
    resting = torch.cuda.memory_allocated()
    seconds, _ = timed(lambda: (epoch(), torch.cuda.synchronize()), 5)  # type: ignore[func-returns-value]
    return [value / steps for value in seconds], torch.cuda.max_memory_allocated() - resting


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--nodes", type=int, default=169_343)
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--device", default="cuda:0", help="cpu only checks that the benchmark runs")
    arguments = parser.parse_args()
    device, count = torch.device(arguments.device), arguments.nodes
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so there is nothing to measure.")
    papers = citation_graph(count, 7.0, 40)
    graph = Graph.from_edges(papers.citing, papers.cited, count)[0]
    view = View(graph, align(graph, [SelfExpression(graph).solve(0, count)]), np.arange(count // 2))
    data = TrainingData(Task(40), Inputs(noisy_features(papers.labels, 128)), papers.labels, view, view, view.nodes)
    network = JAT(128, 256, 40, heads=3, epsilon="learned", dropout=0.05)
    trainer = Trainer(network, data, Hyperparameters((15, 10), arguments.batch_size, lr=0.002), device=device)
    peer, plain = make_peer(device).eval(), JAT(128, 256, 40, heads=3, attention="feature").to(device).eval()
    plain.load_state_dict(peer.state_dict())
    _, batch = next(trainer.batches.epoch(0))
    for block in batch.blocks:
        block.boost.zero_()
    with torch.no_grad():
        ours = plain.run(batch.x, batch.blocks, batch.c, 0)
        torch.testing.assert_close(ours, peer_logits(peer, batch), rtol=1e-3, atol=1e-3)
    optimizer = torch.optim.Adam(peer.train().parameters(), 0.002, fused=True)

    def peer_epoch() -> None:
        for _, batch in trainer.batches.epoch(1):
            train_step(optimizer, peer_logits(peer, batch), batch.labels)

    sides = [
        measure(epoch, device, trainer.batches.num_steps) for epoch in (lambda: trainer.train_epoch(1), peer_epoch)
    ]
    (our_time, our_bytes), (peer_time, peer_bytes) = sides
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    print(f"{card}; torch {torch.__version__}; back end {choose(ours)}\n")
    speedup = statistics.median(peer_time) / statistics.median(our_time)
    rows = [
        ["A step", median_and_range(our_time), median_and_range(peer_time), f"{speedup:.1f}x faster", "3x"],
        ["Memory", f"{our_bytes / 1e6:.0f} MB", f"{peer_bytes / 1e6:.0f} MB", f"{our_bytes / peer_bytes:.2f}", "0.25"],
    ]
    print(table(["", "JAT", "GATConv", "Ratio", "Target"], rows))


if __name__ == "__main__":
    main()
