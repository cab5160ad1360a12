"""Two-layer baselines from PyG's layers, with their usual settings and no search.

Each first layer's linear map is taken out and applied beforehand, on the sparse features. That gives the same
function, since aggregation is linear, and spares a pass over thousands of columns for every edge.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.utils import to_torch_csr_tensor

from jat.kernels.dense import dropout
from jat.nn.attention import fresh_key, glorot_, linear
from jat.tasks.task import Metrics, merit
from jat_pipeline.experiments.trial import Trial
from jat_pipeline.experiments.workbench import Workbench
from jat_pipeline.model.hardware import network_conditions
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.storage.manifest import Identity
from jat_pipeline.storage.records import fingerprint

_DROPOUT, _LR = 0.5, 0.01
_SMALL = {"width": 64, "weight_decay": 5e-4, "epochs": 200}
_LARGE = {"width": 256, "weight_decay": 0.0, "epochs": 500}  # As in OGB's examples.


class Baseline(nn.Module):
    def __init__(self, name: str, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.name, self.drop = name, nn.Dropout(_DROPOUT)
        self.weight = nn.Parameter(torch.empty(width * (2 if name == "GraphSAGE" else 1), features))
        self.bias = nn.Parameter(torch.zeros(width))
        glorot_(self.weight)
        self.first: Any = None
        self.second: Any = None
        self.last: nn.Module = nn.Identity()
        if name in ("GCN", "JKNet"):
            self.first = pyg.GCNConv(width, width, cached=True, bias=False)
            self.first.lin = nn.Identity()
            self.second = pyg.GCNConv(width, classes if name == "GCN" else width, cached=True)
        elif name == "GraphSAGE":
            self.first, self.second = pyg.SAGEConv(width, width), pyg.SAGEConv(width, classes)
            self.first.lin_l = self.first.lin_r = nn.Identity()
        elif name == "GIN":
            self.first, self.second = pyg.GINConv(nn.Identity()), pyg.GINConv(nn.Linear(width, classes))
        elif name == "APPNP":
            self.second = pyg.APPNP(K=10, alpha=0.1, cached=True)
        if name in ("MLP", "APPNP", "JKNet"):
            self.last = nn.Linear(width, classes)

    def forward(self, x: Any, nodes: Tensor, adjacency: Tensor) -> Tensor:
        out = linear(dropout(x, nodes, _DROPOUT * self.training, fresh_key()), self.weight, "auto")
        if self.first is not None:
            halves = tuple(half.contiguous() for half in out.chunk(2, 1))
            out = self.first(halves if self.name == "GraphSAGE" else out, adjacency)
        hidden = self.drop((out + self.bias).relu())
        if self.name == "JKNet":
            layers = [hidden, self.drop(self.second(hidden, adjacency).relu())]
            return self.last(pyg.JumpingKnowledge("max")(layers))
        return self.last(hidden) if self.second is None else self.second(self.last(hidden), adjacency)


def baseline_identity(setup: Setup, name: str, seed: int) -> Identity:
    code = fingerprint([code_hash(), Path(__file__).read_text()])
    return {"input.graph": setup.graph.manifest.content(), "input.code": code, "baseline": name, "seed": seed}


def run_baseline(workbench: Workbench, setup: Setup, name: str, seed: int) -> None:
    """Records accuracy by split at the epoch with the best validation accuracy."""
    started, graph = time.perf_counter(), setup.graph
    plan = _SMALL if graph.facts.nodes < 50_000 else _LARGE
    topology, nodes = graph.topology(), torch.arange(graph.facts.nodes)
    labels = torch.tensor(graph.labels.values).long()
    splits = {split: torch.tensor(graph.labelled(split)) for split in ("train", "valid", "test")}
    splits["all"] = torch.tensor(np.flatnonzero(graph.labels.present))
    with network_conditions(workbench.runner.threads()), warnings.catch_warnings(action="ignore"):
        edges = torch.tensor(np.stack([topology.rows(), topology.indices])).long()
        adjacency = to_torch_csr_tensor(edges, size=graph.facts.nodes)
        x = setup.plain_inputs().take(nodes)
        torch.manual_seed(seed)
        model = Baseline(name, graph.facts.features, int(plan["width"]), graph.facts.classes)
        optimizer = torch.optim.Adam(model.parameters(), _LR, weight_decay=plan["weight_decay"], fused=True)
        history: list[dict[str, Metrics]] = []
        for _ in range(int(plan["epochs"])):
            optimizer.zero_grad()
            logits = model.train()(x, nodes, adjacency)[splits["train"]]
            nn.functional.cross_entropy(logits, labels[splits["train"]]).backward()
            optimizer.step()
            with torch.no_grad():
                right = (model.eval()(x, nodes, adjacency).argmax(1) == labels).double()
            history.append({split: {"accuracy": float(right[chosen].mean())} for split, chosen in splits.items()})
    best = int(np.argmax([merit(scores["valid"], "accuracy") for scores in history]))
    seconds = time.perf_counter() - started
    trial = Trial(**history[best], epochs=len(history), best_epoch=best + 1, seconds=seconds)
    workbench.remember(baseline_identity(setup, name, seed), trial)
