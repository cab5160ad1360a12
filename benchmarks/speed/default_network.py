"""An epoch of the default network, with the inputs and settings that it chose for the graph: ours, and in PyG."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from benchmarks.measuring import timed
from benchmarks.speed.case import Case
from benchmarks.speed.ours import edges_in_training, fill_with_shared_weights
from benchmarks.speed.rows import Outcome
from jat.inference.evaluation import Evaluation
from jat.runtime.allocator import reusing_memory
from jat.training.trainer import Trainer
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.model.networks import build_trainer
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.storage.folder import Folder

_SEEDS_A_STEP = 1024  # `Case.steps` counts batches of this size.


def trainer_for(case: Case) -> Trainer:
    """Its epoch is cut down to whole batches of about `Case.seeds`."""
    model = StoredModel(Folder.at(case.folder / "model"))
    settings = model.settings_of(model.lead).but({"train.precision": case.precision})
    trainer = build_trainer(Setup(case.graph, case.coefficients, settings, model.survey))
    batches, size = trainer.batches, trainer.hyper.batch_size
    batches.num_steps = max(2, case.steps * _SEEDS_A_STEP // size)
    batches.train = np.sort(np.random.default_rng(0).permutation(batches.train)[: batches.num_steps * size])
    return trainer


def _checked_nodes(trainer: Trainer) -> np.ndarray:
    return trainer.data.valid[:16]


def _timed_epochs(case: Case, trainer: Trainer, epoch: Callable[[], Any]) -> tuple[list[float], Any, int]:
    """(each repeat's seconds for a whole epoch, the last result, the memory that the steps add to the data's)"""
    memory = psutil.Process().memory_info()
    peak = PeakMemory()
    seconds, result = timed(epoch, case.repeats)
    added = peak.stop() - memory.rss - (psutil.Process().memory_info().shared - memory.shared)
    return [value * len(trainer.data.train.nodes) / len(trainer.batches.train) for value in seconds], result, added


@reusing_memory()
def ours(case: Case) -> Outcome:
    trainer, epochs = trainer_for(case), count(1)
    seconds, _, added = _timed_epochs(case, trainer, lambda: trainer.train_epoch(next(epochs)))
    fill_with_shared_weights(network := trainer.objective.network)
    logits = Evaluation(network, trainer.batches.loader, _checked_nodes(trainer)).logits()
    return Outcome(seconds, logits.flatten().tolist(), edges_in_training(trainer), step_bytes=added)


@reusing_memory()
def pyg(case: Case) -> Outcome:
    """Its optimiser is fused AdamW, which does less than our Muon and averaging."""
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    from benchmarks.gpu.peers import PeerDeep, layers_of
    from benchmarks.peer import train_step

    trainer = trainer_for(case)
    network: Any = trainer.objective.network
    inputs, hyper, edges = trainer.data.inputs, trainer.hyper, case.edge_index()
    assert not network.input_dropout, "the peer has no dropout on its input"
    channels = torch.tensor(trainer.data.train.coefficients)
    x, labels = inputs.take(torch.arange(inputs.num_nodes)), torch.tensor(case.graph.labels.values)
    data = Data(x, edges, channels[: edges.shape[1]], labels, loop_attr=channels[edges.shape[1] :])
    widths, block = (inputs.width, network.lin.out_features, network.classifier.out_features), network.blocks[0]
    peer = PeerDeep(widths, len(network.blocks), block.heads, channels.shape[1], network.dropout)
    optimizer = torch.optim.AdamW(peer.parameters(), hyper.lr, fused=True)
    forward = torch.compile(peer, dynamic=True) if case.compiled else peer

    def run(model: Any, batch: Any) -> tuple[Tensor, int]:
        layers, c = layers_of(batch, len(hyper.fanouts))
        return model(batch.x, layers, c), sum(pairs.shape[1] for pairs, _ in layers)

    def step(batch: Any) -> int:
        shown = torch.rand(batch.num_nodes, 1) >= hyper.label_dropout
        shown[: batch.batch_size] = False
        batch.x[:, inputs.num_features :] *= shown
        with torch.autocast("cpu", torch.bfloat16, enabled=hyper.bf16):
            logits, work = run(forward, batch)
        train_step(optimizer, logits.float(), batch.y[: batch.batch_size])
        return work

    def loader(fanouts: list[int], nodes: np.ndarray, **options: Any) -> NeighborLoader:
        return NeighborLoader(data, fanouts, torch.tensor(nodes), is_sorted=True, **options)

    batches = loader(list(hyper.fanouts), trainer.batches.train, batch_size=hyper.batch_size, shuffle=True)
    seconds, work, added = _timed_epochs(case, trainer, lambda: sum(step(batch) for batch in batches))
    fill_with_shared_weights(peer.eval())
    (whole,) = loader([-1] * len(hyper.fanouts), nodes := _checked_nodes(trainer), batch_size=len(nodes))
    with torch.no_grad():
        return Outcome(seconds, run(peer, whole)[0].flatten().tolist(), work, step_bytes=added)
