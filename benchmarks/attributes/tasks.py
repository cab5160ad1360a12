"""Tasks made from the real graphs under JAT_DATA, as the tables that a user would bring."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jat_pipeline.importers.formats import find_graph
from jat_pipeline.settings.schema import Data

SPLITS = np.array(["train", "valid", "test", ""])


@dataclass(frozen=True)
class Task:
    edges: Any
    settings: dict[str, Any] = field(default_factory=dict)

    def but(self, settings: dict[str, Any]) -> "Task":
        return Task(self.edges, self.settings | settings)


def path(name: str) -> Path:
    return Path(os.environ.get("JAT_DATA", "."), name)


def arxiv_year(run: int, fifths: bool = False) -> Task:
    """A random 50/25/25 split. The fifths are those of Lim et al. 2021."""
    edges = pd.read_csv(path("ogbn_arxiv/raw/edge.csv.gz"), names=["citing", "cited"])
    years = np.loadtxt(path("ogbn_arxiv/raw/node_year.csv.gz"), int)
    labels = np.searchsorted(np.quantile(years, [0.2, 0.4, 0.6, 0.8]), years, "right") if fifths else years
    split = SPLITS[np.maximum(np.random.default_rng(run).permutation(len(years)) * 4 // len(years) - 1, 0)]
    return Task(edges, {"data.nodes": pd.DataFrame({"id": range(len(years)), "label": labels, "split": split})})


def cora_text(run: int) -> Task:
    settings = {"data.nodes": path("cora_text/papers.csv.gz"), "data.label_column": "topic", "data.split_seed": run}
    return Task(path("cora_text/citations.csv.gz"), settings)


def bitcoin(run: int) -> Task:
    settings = {"data.nodes": path("bitcoin_otc/users.csv"), "data.label_column": "fraud", "data.split_seed": run}
    return Task(path("bitcoin_otc/ratings.csv.gz"), settings)


def cora(run: int, as_kinds: bool, standard_split: bool) -> Task:
    """Its runs are seeds on the standard split, or random splits of 60/20/20."""
    files = find_graph(path("Cora"), Data())
    assert files is not None
    graph = files.read()
    nodes, edges = graph.nodes[""], graph.edges[0]
    assert nodes.labels is not None and nodes.features is not None
    papers = pd.DataFrame({"id": range(nodes.count), "label": nodes.labels.argmax(1)})
    if standard_split:
        papers["split"] = np.select(list(nodes.masks.values()), list(nodes.masks), "")
    citations = pd.DataFrame({"source": edges.sources, "target": edges.targets}).drop_duplicates()
    varied = {"train.seed" if standard_split else "data.split_seed": run}
    if not as_kinds:
        return Task(citations, varied | {"data.nodes": papers, "data.features": nodes.features})
    kinds = {
        "data.source_kind": "paper",
        "data.target_kind": "word",
        "data.node_tables": {"paper": papers},
        "data.edge_tables": [{"path": citations, "source_kind": "paper", "target_kind": "paper"}],
    }
    return Task(pd.DataFrame(dict(zip(("paper", "word"), nodes.features.nonzero(), strict=True))), varied | kinds)
