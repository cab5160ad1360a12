"""The two networks that are measured, each with its peer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from benchmarks.gpu.graphs import Workload
from benchmarks.gpu.peers import Peer, PeerDeep, logits
from benchmarks.peer import PeerGat
from jat import JAT
from jat.graph.indicators import indicators
from jat.inference.evaluation import Evaluation
from jat.nn.deep import Deep
from jat.nn.network import Network
from jat.structure.channels import CHANNELS, edge_channels
from jat.tasks import task_for
from jat.tasks.task import Target
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.trainer import Trainer, TrainingData, View


@dataclass(frozen=True)
class Pair:
    title: str
    peer_title: str
    hyper: Hyperparameters
    ours: Callable[[int, int], Network]  # From the widths of the input and the output.
    twin: Callable[[int, int], Network]  # Ours, with no attention that the peer lacks.
    peer: Callable[[int, int], nn.Module]
    has_channels_and_labels: bool
    # The targets.
    least_lead: float
    most_seconds: float | None = None
    most_memory: float | None = None  # As a share of the peer's.

    def trainer(self, work: Workload, device: torch.device, **where: Any) -> Trainer:
        c, known = work.c, None
        if self.has_channels_and_labels:
            c = edge_channels(work.graph, c)
            known = indicators(work.train, work.labels[work.train], (work.graph.num_nodes, work.classes))
        inputs, train = Inputs(work.features, known_labels=known), View(work.graph, c, work.train)
        data = TrainingData(task_for(Target(work.classes)), inputs, work.labels, train, work.valid, work.train)
        torch.manual_seed(0)
        trainer = Trainer(self.ours(inputs.width, work.classes), data, self.hyper, Evaluation, device=device, **where)
        trainer.batches.in_place = False  # In a trial on the CPU too, the peer is fed from these batches.
        return trainer

    def checked_peer(self, trainer: Trainer) -> tuple[nn.Module, Peer]:
        """(the module, how to call it). Raises unless it gives our logits from our weights."""
        widths = trainer.data.inputs.width, trainer.data.task.target.num_classes
        twin, module = self.twin(*widths).to(trainer.device).eval(), self.peer(*widths).to(trainer.device).eval()
        peer: Peer = module if self.has_channels_and_labels else lambda x, layers, c: module(x, layers)
        batch = trainer.batches.prepare(trainer.batches.steps(1)[0])
        with torch.no_grad():
            for block in batch.blocks:
                block.boost.zero_()
            for parameter in twin.parameters():
                parameter.add_(0.02 * torch.randn_like(parameter))  # Some start at zero.
            module.load_state_dict(twin.state_dict())
            expected = twin.run(batch.x, batch.blocks, batch.c, 0)
            torch.testing.assert_close(logits(peer, batch), expected, rtol=1e-3, atol=1e-3)
        return module.train(), peer


def _deep(features: int, classes: int) -> Deep:
    return Deep(features, 32, classes, 2, channels=len(CHANNELS), heads=4, dropout=0.2)


PAPER = Pair(
    "The paper's",
    "`GATConv`",
    Hyperparameters((15, 10), 1024, lr=0.002),
    lambda features, classes: JAT(features, 256, classes, heads=3, epsilon="learned", dropout=0.05),
    lambda features, classes: JAT(features, 256, classes, heads=3, attention="feature"),
    lambda features, classes: PeerGat((features, 256, classes), (3, 1), 0.05, 0.0),
    has_channels_and_labels=False,
    least_lead=5,
    most_seconds=0.2,
)
# The default's sizes for ogbn-arxiv. Both sides use Adam, since Muon's many small products would cost the peer more.
DEEP = Pair(
    "The default network's",
    "PyG",
    Hyperparameters((15, 10), 4096, lr=0.003, label_dropout=0.3),
    _deep,
    _deep,
    lambda features, classes: PeerDeep((features, 128, classes), 2, 4, len(CHANNELS), 0.2),
    has_channels_and_labels=True,
    least_lead=4,
    most_memory=0.5,
)
