"""The training loop, the same in one process and under DDP."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jat.graph.csr import Graph
from jat.inference.layerwise import Evaluation, Layerwise
from jat.nn.learned_structure import LearnedStructure
from jat.nn.network import Network
from jat.tasks.task import Metrics, Task
from jat.training.batches import Batches, Step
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


class Trainer:
    """Holds all that a run needs to go on: `state` and `restore` lose nothing."""

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        plan: Hyperparameters,
        structure: LearnedStructure | None = None,
        device: torch.device = CPU,
        ranks: Ranks | None = None,
        sampler: str = "auto",
        placement: str = "auto",
    ) -> None:
        self.data, self.plan, self.device, self.ranks = data, plan, device, ranks or Ranks()
        graph_bytes = sum(8 * len(view.graph.indices) + 12 * view.graph.num_nodes for view in (data.train, data.valid))
        data_device = choose_data_device(placement, sampler, device, data.inputs.nbytes + graph_bytes)
        loader = GraphLoader(data.train.graph, data.inputs, data.train.coefficients, data_device, sampler)
        self.batches = Batches(loader, data.task, data.labels, data.train.nodes, data.visible, plan, device, self.ranks)
        self.objective = Objective(network, structure, self.batches).to(device)
        layerwise = Layerwise(
            network, GraphLoader(data.valid.graph, data.inputs, data.valid.coefficients, data_device), device
        )
        self.validation = Evaluation(layerwise, data.valid.nodes, self.ranks)
        self.optimizer = self._optimizer()
        self._loss: nn.Module = self._distribute() if self.ranks.count > 1 else self.objective
        self.history: list[dict[str, Any]] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.plan.epochs or self.stopped_early

    @property
    def stopped_early(self) -> bool:
        return 0 < self.plan.patience <= len(self.history) - self.best_epoch

    @property
    def best_row(self) -> dict[str, Any]:
        return self.history[self.best_epoch - 1]

    def run_epoch(self, on_step: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """Train, validate, and keep the weights if they are the best so far. Returns the history's new row."""
        started = time.perf_counter()
        loss = self.train_epoch(len(self.history) + 1, on_step)
        trained = time.perf_counter()
        if not math.isfinite(loss):
            raise DivergedError(f"the loss became {loss} in epoch {len(self.history) + 1}")
        metrics, threshold = self.validate()
        row = {"epoch": len(self.history) + 1, "loss": loss} | {f"valid_{k}": v for k, v in metrics.items()}
        row |= {} if threshold is None else {"threshold": threshold}
        row |= {"train_seconds": trained - started, "valid_seconds": time.perf_counter() - trained}
        self.history.append(row)
        if not self.best_epoch or self._merit(row) > self._merit(self.best_row):
            self.best_epoch = len(self.history)
            self.best_weights = {name: value.to(CPU, copy=True) for name, value in self.objective.state_dict().items()}
        return row

    def train_epoch(self, epoch: int, on_step: Callable[[], None] = lambda: None) -> float:
        """The mean cross-entropy of the epoch's steps."""
        self.objective.train()
        total = torch.zeros((), device=self.device)
        for step, batch in self.batches.epoch(epoch):
            if self.device.type != "cpu" or self.plan.bf16:
                torch.manual_seed(step.key + self.ranks.rank)  # These use torch's own dropout.
            self.optimizer.zero_grad()
            loss, supervised = self._loss(step, batch, epoch)
            (loss * self.ranks.count).backward()  # DDP averages, and the parts must add.
            self.optimizer.step()
            total += supervised
            on_step()
        return float(self.ranks.sum_(total)) / self.batches.num_steps

    def validate(self) -> tuple[Metrics, float | None]:
        task, valid = self.data.task, self.data.valid
        if self.objective.structure is not None and valid.coefficients is not None:
            learned = self.objective.structure.overlay(valid.graph, valid.coefficients)
            self.validation.layerwise.loader.use_coefficients(learned)
        probabilities, labels = task.probabilities(self.validation.logits()), self.data.labels[valid.nodes]
        threshold = task.choose_threshold(probabilities, labels)
        return task.score(probabilities, labels, threshold), threshold

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = {f"now/{name}": value for name, value in self.objective.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in self.best_weights.items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"adam/{number}/{name}": value for name, value in moments.items()}
        facts = {"history": self.history, "best_epoch": self.best_epoch}
        return {name: value.cpu().contiguous() for name, value in tensors.items()}, facts

    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        self.objective.load_state_dict(under("now/", tensors))
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in under("adam/", tensors).items():
            moments.setdefault(int(name.split("/")[0]), {})[name.split("/")[1]] = value.clone()
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        self.history, self.best_epoch = list(facts["history"]), facts["best_epoch"]
        self.best_weights = under("best/", tensors)

    def _merit(self, row: dict[str, Any]) -> tuple[float, float]:
        """The metric, then the validation loss. With no validation data at all, later is better."""
        chosen = None if self.plan.metric == "loss" else row[f"valid_{self.plan.metric}"]
        return chosen or 0.0, row["epoch"] if row["valid_loss"] is None else -row["valid_loss"]

    def _optimizer(self) -> torch.optim.Optimizer:
        plan = self.plan
        attention, others = list[Tensor](), list[Tensor]()
        for name, parameter in self.objective.network.named_parameters():
            (attention if name.endswith(_ATTENTION_PARAMETERS) else others).append(parameter)
        decay = plan.weight_decay if plan.attention_weight_decay is None else plan.attention_weight_decay
        groups: list[dict[str, Any]] = [
            {"params": others, "weight_decay": plan.weight_decay},
            {"params": attention, "weight_decay": decay, "lr": plan.attention_lr or plan.lr},
            {"params": list(self.objective.structure.parameters()) if self.objective.structure else []},
        ]
        return torch.optim.Adam([group for group in groups if group["params"]], lr=plan.lr, fused=True)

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
