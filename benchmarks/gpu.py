"""A training step against GATConv's on the same card, on a generated graph of ogbn-arxiv's size.

Both sides get their blocks from the sampler on the device. Needs neither Ray nor ogb.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from benchmarks.markdown import table
from benchmarks.measuring import median_and_range, timed
from benchmarks.peer import PeerGat, train_step
from jat import JAT
from jat.graph.csr import Graph
from jat.graph.generate import citation_graph, noisy_features
from jat.inference.evaluation import Evaluation
from jat.kernels.backends import choose
from jat.structure.rows import align
from jat.structure.self_expression import SelfExpression
from jat.tasks import task_for
from jat.tasks.task import Target
from jat.training.batches import Batch
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.trainer import Trainer, TrainingData, View


def peer_logits(peer: Callable[..., torch.Tensor], batch: Batch) -> torch.Tensor:
    return peer(batch.x, [(torch.stack([b.sources, b.targets]), b.num_targets) for b in batch.blocks])


def measure(epoch: Callable[[], object], device: torch.device, steps: int) -> tuple[list[float], float]:
    """Seconds a step, and the most bytes allocated beyond the graph and the weights."""
    if device.type != "cuda":
        return [seconds / steps for seconds in timed(epoch, 2)[0]], float("nan")
    epoch()  # Compiling takes memory too.
    torch.cuda.reset_peak_memory_stats()
    resting = torch.cuda.memory_allocated()
    seconds, _ = timed(lambda: (epoch(), torch.cuda.synchronize()), 5)  # type: ignore[func-returns-value]
    return [value / steps for value in seconds], torch.cuda.max_memory_allocated() - resting


def make_trainer(count: int, batch_size: int, device: torch.device) -> Trainer:
    papers = citation_graph(count, 7.0, 40)
    graph = Graph.from_edges(papers.citing, papers.cited, count)[0]
    view = View(graph, align(graph, [SelfExpression(graph).solve(0, count)]), np.arange(count // 2))
    inputs = Inputs(noisy_features(papers.labels, 128))
    data = TrainingData(task_for(Target(40)), inputs, papers.labels, view, view, view.nodes)
    network = JAT(128, 256, 40, heads=3, epsilon="learned", dropout=0.05)
    return Trainer(network, data, Hyperparameters((15, 10), batch_size, lr=0.002), Evaluation, device=device)


@torch.no_grad()
def require_same_logits(peer: PeerGat, batch: Batch, device: torch.device) -> None:
    plain = JAT(128, 256, 40, heads=3, attention="feature").to(device).eval()
    plain.load_state_dict(peer.state_dict())
    for block in batch.blocks:
        block.boost.zero_()
    ours = plain.run(batch.x, batch.blocks, batch.c, 0)
    torch.testing.assert_close(ours, peer_logits(peer.eval(), batch), rtol=1e-3, atol=1e-3)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--nodes", type=int, default=169_343)
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--device", default="cuda:0", help="cpu only checks that the benchmark runs")
    arguments = parser.parse_args(words)
    device = torch.device(arguments.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so there is nothing to measure.")
    trainer = make_trainer(arguments.nodes, arguments.batch_size, device)
    peer = PeerGat((128, 256, 40), (3, 1), 0.05, 0.0).to(device)
    require_same_logits(peer, next(trainer.batches.epoch(0))[1], device)
    optimizer = torch.optim.Adam(peer.train().parameters(), 0.002, fused=True)

    def peer_epoch(network: Callable[..., torch.Tensor]) -> None:
        for _, batch in trainer.batches.epoch(1):
            train_step(optimizer, peer_logits(network, batch), batch.labels)

    steps = trainer.batches.num_steps
    our_time, our_bytes = measure(lambda: trainer.train_epoch(1), device, steps)
    rows = [["JAT", median_and_range(our_time), f"{our_bytes / 1e6:.0f} MB", "target 3x", "target 0.25"]]
    for title, network in (("GATConv", peer), ("GATConv, compiled", torch.compile(peer, dynamic=True))):
        seconds, nbytes = measure(partial(peer_epoch, network), device, steps)
        ratios = f"{statistics.median(seconds) / statistics.median(our_time):.2f}x", f"{our_bytes / nbytes:.2f}"
        rows.append([title, median_and_range(seconds), f"{nbytes / 1e6:.0f} MB", *ratios])
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    print(f"{card}; torch {torch.__version__}; back end {choose(torch.zeros(1, device=device))}\n")
    print(table(["", "A step", "Memory", "Its time over ours", "Our memory over its"], rows))


if __name__ == "__main__":
    main()
