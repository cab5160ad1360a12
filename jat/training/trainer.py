"""The training loop, the same in one process and under DDP."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jat.graph.csr import Graph
from jat.nn.learned_structure import LearnedStructure
from jat.nn.network import Network
from jat.tasks.task import Metrics, Task
from jat.training.adam import Adam, Group
from jat.training.batches import Batches, Step
from jat.training.history import Epoch, History
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import CPU, GraphLoader, choose_data_device
from jat.training.objective import Objective
from jat.training.ranks import Ranks

_ATTENTION_PARAMETERS = ("att_src", "att_dst", "gate", "node_gate", "epsilon_logit")


class DivergedError(ArithmeticError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class View:
    """The graph as training, or validation, may see it."""

    graph: Graph
    coefficients: np.ndarray | None
    nodes: np.ndarray  # The labelled nodes of this split, ascending.


@dataclass(frozen=True)
class TrainingData:
    task: Task
    inputs: Inputs
    labels: np.ndarray
    train: View
    valid: View
    visible: np.ndarray  # Every node that training may see.


class Validation(Protocol):
    """Exact logits for fixed nodes: `jat.inference.evaluation.Evaluation`."""

    loader: GraphLoader

    def logits(self) -> Tensor: ...


class Trainer:
    """Holds all that a run needs to go on: `state` and `restore` lose nothing."""

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        hyper: Hyperparameters,
        evaluation: Callable[[Network, GraphLoader, np.ndarray, torch.device, Ranks], Validation],
        structure: LearnedStructure | None = None,
        device: torch.device = CPU,
        ranks: Ranks | None = None,
        sampler: str = "auto",
        placement: str = "auto",
    ) -> None:
        self.data, self.hyper, self.device, self.ranks = data, hyper, device, ranks or Ranks()
        graph_bytes = sum(8 * len(view.graph.indices) + 12 * view.graph.num_nodes for view in (data.train, data.valid))
        data_device = choose_data_device(placement, sampler, device, data.inputs.nbytes + graph_bytes)
        loader = GraphLoader(data.train.graph, data.inputs, data.train.coefficients, data_device, sampler)
        self.batches = Batches(loader, data.labels, data.train.nodes, data.visible, hyper, device, self.ranks)
        self.objective = Objective(network, structure, data.task, self.batches).to(device)
        valid_loader = GraphLoader(data.valid.graph, data.inputs, data.valid.coefficients, data_device)
        self.validation = evaluation(network, valid_loader, data.valid.nodes, device, self.ranks)
        self.optimizer = self._optimizer()
        self._loss: nn.Module = self._distribute() if self.ranks.count > 1 else self.objective
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        done = len(self.history.epochs)
        return done >= self.hyper.epochs or 0 < self.hyper.patience <= done - self.history.best_epoch

    def run_epoch(self, on_step: Callable[[float], None] = lambda share: None) -> Epoch:
        """Train, validate, and keep the weights if they are the best so far."""
        number, started = len(self.history.epochs) + 1, time.perf_counter()
        loss = self.train_epoch(number, on_step)
        trained = time.perf_counter()
        if not math.isfinite(loss):
            raise DivergedError(f"the loss became {loss} in epoch {number}")
        metrics, threshold = self.validate()
        epoch = Epoch(number, loss, metrics, threshold, trained - started, time.perf_counter() - trained)
        self.history.add(epoch, self.hyper.metric)
        if self.history.best is epoch:
            self.best_weights = {name: value.to(CPU, copy=True) for name, value in self.objective.state_dict().items()}
        return epoch

    def train_epoch(self, epoch: int, on_step: Callable[[float], None] = lambda share: None) -> float:
        """The mean cross-entropy of the epoch's steps."""
        self.objective.train()
        total = torch.zeros((), device=self.device)
        for done, (step, batch) in enumerate(self.batches.epoch(epoch), 1):
            if self.device.type != "cpu" or self.hyper.bf16:
                torch.manual_seed(step.key + self.ranks.rank)  # These use torch's own dropout.
            self.optimizer.zero_grad()
            loss, supervised = self._loss(step, batch, epoch)
            (loss * self.ranks.count).backward()  # DDP averages, and the parts must add.
            self.optimizer.step()
            total += supervised
            on_step(done / self.batches.num_steps)
        return float(self.ranks.sum_(total)) / self.batches.num_steps

    def validate(self) -> tuple[Metrics, float | None]:
        task, valid = self.data.task, self.data.valid
        if self.objective.structure is not None and valid.coefficients is not None:
            learned = self.objective.structure.overlay(valid.graph, valid.coefficients)
            self.validation.loader.use_coefficients(learned)
        probabilities, labels = task.probabilities(self.validation.logits()), self.data.labels[valid.nodes]
        threshold = task.choose_threshold(probabilities, labels)
        return task.score(probabilities, labels, threshold), threshold

    def state(self) -> tuple[dict[str, Tensor], History]:
        tensors = {f"now/{name}": value for name, value in self.objective.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in self.best_weights.items()}
        tensors |= {f"adam/{name}": value for name, value in self.optimizer.state.items()}
        return {name: value.cpu().contiguous() for name, value in tensors.items()}, self.history

    def restore(self, tensors: dict[str, Tensor], history: History) -> None:
        self.objective.load_state_dict(under("now/", tensors))
        self.optimizer.restore(under("adam/", tensors))
        self.history = History(list(history.epochs), history.best_epoch)
        self.best_weights = under("best/", tensors)

    def _optimizer(self) -> Adam:
        hyper = self.hyper
        attention, others = list[Tensor](), list[Tensor]()
        for name, parameter in self.objective.network.named_parameters():
            (attention if name.endswith(_ATTENTION_PARAMETERS) else others).append(parameter)
        decay = hyper.weight_decay if hyper.attention_weight_decay is None else hyper.attention_weight_decay
        groups = [Group(others, hyper.lr, hyper.weight_decay), Group(attention, hyper.attention_lr or hyper.lr, decay)]
        if self.objective.structure is not None:
            groups.append(Group(list(self.objective.structure.parameters()), hyper.lr, 0.0))
        return Adam(groups)

    def _distribute(self) -> nn.Module:
        devices = [self.device] if self.device.type == "cuda" else None
        wrapped = DistributedDataParallel(self.objective, device_ids=devices, broadcast_buffers=False)
        # DDP regroups its buckets after the first step, which changes how sums round. Spending that step on
        # no nodes makes a resumed run round as an undisturbed one does.
        none = self.data.train.nodes[:0]
        step = Step(0, none, none, none)
        wrapped(step, self.batches.prepare(step), 0)[0].backward()
        return wrapped


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
