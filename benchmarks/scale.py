"""Each stage's time and peak memory on generated graphs, through the command line. Run nothing else meanwhile."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.markdown import table
from benchmarks.measuring import machine
from benchmarks.sizes import SIZES, Size
from jat.graph.generate import citation_graph, dense_spot, noisy_features
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.storage.folder import Folder


def write_source(size: Size, folder: Path) -> None:
    """As a user's files: edges as CSV, a node table, and features as an array."""
    from pyarrow import csv

    papers = citation_graph(size.nodes, size.citations or 1, size.classes, copied=size.copied)
    ends = (
        (papers.citing, papers.cited) if size.citations else (np.zeros(size.nodes - 1, int), np.arange(1, size.nodes))
    )
    firsts = np.cumsum([0, *(nodes for nodes, _ in size.spots)])
    spots = [dense_spot(np.arange(firsts[k], firsts[k + 1]), density) for k, (_, density) in enumerate(size.spots)]
    csv.write_csv(pa.table(list(np.hstack([ends, *spots])), ["source", "target"]), folder / "edges.csv")
    nodes = {
        "id": np.arange(size.nodes),
        "label": papers.labels,
        "split": pa.array(["train", "valid", "test"]).take(size.split(size.nodes)),
    }
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    np.save(folder / "features.npy", noisy_features(papers.labels, size.features))


def solver_work(graph: Path) -> float:
    """Each row reads its neighbours' rows, so this is the sum of squared degrees."""
    degrees = StoredGraph(Folder.at(graph)).topology().degrees()
    return float(np.square(degrees, dtype=float).sum())


def apart(function: Any, *arguments: Any) -> Any:
    """In another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def run_stages(size: Size, folder: Path, preset: str) -> dict[str, Any]:
    def jat(words: str, limit: int = resource.RLIM_INFINITY) -> dict[str, Any]:
        output = subprocess.check_output(
            [sys.executable, "-m", "jat_pipeline", *words.split(), "--json"],
            cwd=folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        )
        return next(iter(json.loads(output).values()))

    length = "--train.epochs 1" if preset == "paper" else ""
    return {
        "ingest": jat("ingest edges.csv --data.nodes nodes.parquet --data.features features.npy --out g"),
        "solve": jat("solve g --out c"),
        "train": jat(f"train g --coefficients c --out m --preset {preset} {length}", size.train_limit),
        "predict": jat(f"predict m g --coefficients c --out p --predict.baselines {preset != 'paper'}"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--preset", default="paper", help="any other trains to its last epoch, and fits the baselines")
    given, rows, figures = parser.parse_args(), [], {}
    for name in ["warm-up", *given.sizes]:
        size = SIZES.get(name, Size(60_000, 2.0, 128, 40, (0.02, 0.01)))
        with tempfile.TemporaryDirectory(prefix="jat-scale-") as scratch:
            apart(write_source, size, Path(scratch))
            stages = run_stages(size, Path(scratch), given.preset)
            work = apart(solver_work, Path(scratch, "g"))
        if name in SIZES:
            assert stages["solve"]["unsolved_rows"] == 0
            figures[name] = (np.array([[s["seconds"], s["peak_memory_bytes"] / 1e9] for s in stages.values()]), work)
            cells = [f"{seconds:.1f} s, {gigabytes:.1f} GB" for seconds, gigabytes in figures[name][0]]
            rows.append([name, f"{size.nodes:,}", f"{stages['ingest']['edges']:,}", *cells, f"{work:.1e}"])
            print(*rows[-1], sep=" | ", file=sys.stderr)
    if {"1x", "10x"} <= set(figures):
        (small, less), (large, more) = figures["1x"], figures["10x"]
        cells = [f"{time:.1f}x, {memory:.1f}x" for time, memory in large / small]
        rows.append(["10x over 1x", "", "", *cells, f"{more / less:.1f}x"])
    print(machine("torch", "numba", "pyarrow"), end="\n\n")
    print(table(["Graph", "Nodes", "Edges", "ingest", "solve", "train", "predict", "Sum of degree²"], rows))


if __name__ == "__main__":
    main()
