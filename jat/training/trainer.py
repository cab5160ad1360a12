"""The training loop, the same in one process and on several."""

import math
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from jat.graph.csr import Graph
from jat.nn.learned_structure import LearnedStructure
from jat.nn.network import Network
from jat.runtime.recording import tf32_products
from jat.tasks.task import Metrics, Task
from jat.training.batches import Batches
from jat.training.history import Epoch, History
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import CPU, GraphLoader
from jat.training.objective import Objective
from jat.training.optimizer import Optimizer
from jat.training.placement import choose_placement
from jat.training.ranks import Ranks
from jat.training.stepping import choose_steps


class DivergedError(ArithmeticError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class View:
    """The graph with its C, and the nodes that are trained on."""

    graph: Graph
    coefficients: np.ndarray | None
    nodes: np.ndarray  # Ascending.

    @property
    def nbytes(self) -> int:
        """Of the graph, C, and the samplers' two marks for each node."""
        c_bytes = 0 if self.coefficients is None else self.coefficients.nbytes
        return self.graph.indices.nbytes + 16 * self.graph.num_nodes + c_bytes


@dataclass(frozen=True)
class TrainingData:
    task: Task
    inputs: Inputs
    labels: np.ndarray
    train: View
    valid: np.ndarray  # The labelled nodes that choose the epoch, ascending.
    visible: np.ndarray  # Every node that training may see.


class Validation(Protocol):
    """Exact logits for fixed nodes: `jat.inference.evaluation.Evaluation`."""

    loader: GraphLoader

    def logits(self) -> Tensor: ...

    def digests(self, task: Task, labels: np.ndarray) -> np.ndarray: ...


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
        train = data.train
        self.placement = choose_placement(placement, sampler, device, data.inputs, train.nbytes)
        loader = GraphLoader(train.graph, data.inputs, train.coefficients, device, self.placement, sampler)
        self.batches = Batches(loader, data.labels, train.nodes, data.visible, hyper, device, self.ranks, network)
        self.objective = Objective(network, structure, data.task, self.batches).to(device)
        if self.placement != "host":
            valid_loader = copy(loader)  # Shares the card's graph and C, until a learned C takes the place of that.
        else:
            valid_loader = GraphLoader(train.graph, data.inputs, train.coefficients, device, self.placement)
        self.validation = evaluation(network, valid_loader, data.valid, device, self.ranks)
        self.optimizer = Optimizer(self.objective, hyper)
        with tf32_products(device):
            self.steps, self.why_eager = choose_steps(self.objective, self.optimizer, sampler)
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        return self.history.has_ended(self.hyper.epochs, self.hyper.patience)

    def run_epoch(self, on_step: Callable[[float], None] = lambda share: None) -> Epoch:
        """Train, validate, and keep the weights if they are the best so far."""
        number, started = len(self.history.epochs) + 1, time.perf_counter()
        loss = self.train_epoch(number, on_step)
        trained = time.perf_counter()
        if not math.isfinite(loss):
            raise DivergedError(f"the loss became {loss} in epoch {number}")
        with self.optimizer.averaged():
            metrics, threshold = self.validate()
            epoch = Epoch(number, loss, metrics, threshold, trained - started, time.perf_counter() - trained)
            self.history.add(epoch, "loss" if self.hyper.stops_on_loss else self.hyper.metric)
            # Their scores differ by rounding. If one worker stopped on a near tie, the others would wait for it.
            self.history.best_epoch = self.ranks.agree_on(self.history.best_epoch, self.device)
            if self.history.best is epoch:
                weights = self.objective.state_dict()
                self.best_weights = {name: value.to(CPU, copy=True) for name, value in weights.items()}
        return epoch

    def train_epoch(self, epoch: int, on_step: Callable[[float], None] = lambda share: None) -> float:
        """The mean cross-entropy of the epoch's steps."""
        self.objective.train()
        with tf32_products(self.device):
            return self.steps.run(epoch, on_step) / self.batches.num_steps

    def validate(self) -> tuple[Metrics, float | None]:
        view = self.data.train
        if self.objective.structure is not None and view.coefficients is not None:
            learned = self.objective.structure.overlay(view.graph, view.coefficients)
            self.validation.loader.use_coefficients(learned)
        task, labels = self.data.task, self.data.labels[self.data.valid]
        return task.judge(self.validation.digests(task, labels), labels)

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


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
