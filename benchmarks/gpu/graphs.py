"""The graphs, as the trainer takes them. Features are generated, so only times and memory mean anything."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.sizes import SIZES, Size
from jat.graph.csr import Graph, cut_by_cost
from jat.graph.generate import citation_graph, noisy_features
from jat.structure.rows import align
from jat.structure.self_expression import SelfExpression


@dataclass(frozen=True)
class Workload:
    title: str
    edges: np.ndarray  # [2, E], as a user would give them.
    graph: Graph
    c: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    valid: np.ndarray

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def write(self, folder: Path) -> list[str]:
        """Saves it as a user's files, and returns the words that name them on the command line."""
        split = np.full(len(self.labels), "test", object)
        split[self.train] = "train"
        split[self.valid] = "valid"
        nodes = {"id": np.arange(len(self.labels)), "label": self.labels, "split": split}
        pq.write_table(pa.table(list(self.edges), ["source", "target"]), folder / "edges.parquet")
        pq.write_table(pa.table(nodes), folder / "nodes.parquet")
        np.save(folder / "features.npy", self.features)
        beside = "--data.nodes", f"{folder}/nodes.parquet", "--data.features", f"{folder}/features.npy"
        return [f"{folder}/edges.parquet", *beside, "--data.task", "classification"]


def arxiv_folder() -> Path | None:
    folder = Path(os.environ.get("JAT_DATA", ""), "ogbn_arxiv")
    return folder.absolute() if "JAT_DATA" in os.environ and folder.is_dir() else None


def arxiv(nodes: int | None) -> Workload:
    """The real graph, labels and split from `JAT_DATA`. Without that, or with `nodes`, a generated one."""
    if nodes is None and (folder := arxiv_folder()):
        names = "raw/edge", "raw/node-label", "split/time/train", "split/time/valid"
        edges, labels, train, valid = (np.loadtxt(folder / f"{name}.csv.gz", np.int32, delimiter=",") for name in names)
        edges = np.ascontiguousarray(edges.T)
    else:
        edges, labels, train, valid = _generated(SIZES["1x"], nodes)
    graph = Graph.from_edges(edges[0], edges[1], len(labels))[0]
    solver, ranges = SelfExpression(graph), cut_by_cost(graph.degrees() + 1, 2**15)
    with ThreadPoolExecutor() as pool:
        c = align(graph, pool.map(lambda rows: solver.solve(*rows), ranges))
    splits = (np.sort(some).astype(np.int64) for some in (train, valid))
    return Workload("ogbn-arxiv's size", edges, graph, c, noisy_features(labels, 128), labels, *splits)


def products(nodes: int | None) -> Workload:
    """`make scale`'s graph of ogbn-products' size. Its C is random, which changes no step's work."""
    edges, labels, train, valid = _generated(size := SIZES["products"], nodes)
    graph = Graph.from_edges(edges[0], edges[1], len(labels))[0]
    c = np.random.default_rng(0).random(len(graph.indices) + graph.num_nodes, np.float32)
    return Workload("ogbn-products' size", edges, graph, c, noisy_features(labels, size.features), labels, train, valid)


def _generated(size: Size, nodes: int | None) -> tuple[np.ndarray, ...]:
    nodes = nodes or size.nodes
    papers, split = citation_graph(nodes, size.citations, size.classes, copied=size.copied), size.split(nodes)
    return (
        np.stack([papers.citing, papers.cited]),
        papers.labels,
        np.flatnonzero(split == 0),
        np.flatnonzero(split == 1),
    )
