"""Run nothing else meanwhile. Without pyg-lib here or in --pyg-python, its rows are left out."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.markdown import table
from benchmarks.measuring import machine, median_and_range, timed

_ROOT = Path(__file__).parents[2]
_TUNED = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "MALLOC_TOP_PAD_"), str(2**31 - 1))


@dataclass(frozen=True)
class Row:
    title: str
    ours: str
    peer: str
    target: float  # The peer's time over ours.
    agreement: float  # Relative.
    data: str = "large"
    tuned: bool = True  # The peer's allocator. Ours never gets a variable.
    pyg_lib: bool = False


ROWS = {
    "solve": Row("Solve / scikit-learn or celer", "ours.solve", "lasso_peers.solve", 20, 1e-3, tuned=False),
    "epoch": Row("Epoch / PyG, tuned allocator", "ours.epoch", "pyg_peers.epoch", 4, 0.15, pyg_lib=True),
    "untuned": Row("Epoch / PyG, default allocator", "ours.epoch", "pyg_peers.epoch", 10, 0.15, "large", False, True),
    "floor": Row("Epoch / its matrix products alone", "ours.epoch", "ours.matrix_products", 1 / 1.8, 0),
    "sampling": Row("Sampling and gather / pyg-lib", "ours.sampling", "pyg_peers.sampling", 2, 0.15, pyg_lib=True),
    "inference": Row("Inference / PyG layer-wise", "ours.inference", "pyg_peers.inference", 6, 1e-3, pyg_lib=True),
    "cora": Row("Cora epoch / GATConv", "ours.full_batch", "pyg_peers.full_batch", 3, 0.05, "cora"),
    "pubmed": Row("PubMed epoch / GATConv", "ours.full_batch", "pyg_peers.full_batch", 3, 0.05, "pubmed"),
    "ray": Row("Solve, 2 Ray workers / 1 thread", "ours.solve_on_ray", "ours.solve_on_one_thread", 1.7, 0, tuned=False),
    "ddp": Row(
        "Epoch, 2 DDP workers / 1 thread",
        "ours.epoch_on_two_workers",
        "ours.epoch_on_one_thread",
        1.6,
        0.01,
        tuned=False,
    ),
}
parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--source", default="ogbn-arxiv", help="a graph with 128 features and 40 classes")
parser.add_argument("--pyg-python", default=sys.executable, help="runs both sides of the rows that need pyg-lib")
parser.add_argument("--rows", nargs="+", choices=[*ROWS, "start"], default=[*ROWS, "start"])
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--steps", type=int, default=15, help="timed in each repeat, and scaled to an epoch")
arguments = parser.parse_args()
scratch = tempfile.TemporaryDirectory(prefix="jat-bench-")


def python(interpreter: str, *words: object, tuned: bool = False) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "OMP_"))}
    environment |= {"PYTHONPATH": f"{_ROOT}{os.pathsep}{_ROOT / 'pipeline'}"} | (_TUNED if tuned else {})
    return subprocess.check_output([interpreter, *map(str, words)], env=environment, text=True)


def jat(*words: object) -> None:
    python(sys.executable, "-m", "jat_pipeline", *words, "--quiet")


@cache
def prepared(data: str) -> str:
    folder = f"{scratch.name}/{data}"
    jat("ingest", arguments.source if data == "large" else data, "--out", f"{folder}/graph")
    jat("solve", f"{folder}/graph", "--out", f"{folder}/coefficients")
    return folder


def measure(row: Row) -> list[str]:
    interpreter, sides = arguments.pyg_python if row.pyg_lib else sys.executable, list[dict[str, Any]]()
    if row.pyg_lib and subprocess.run([interpreter, "-c", "import pyg_lib"], capture_output=True).returncode:
        return [row.title, "", "needs pyg-lib", "", ""]
    for side, tuned in ((row.ours, False), (row.peer, row.tuned)):
        words = "-m", "benchmarks.speed.side", side, prepared(row.data), arguments.repeats, arguments.steps
        sides.append(json.loads(python(interpreter, *words, tuned=tuned).splitlines()[-1]))
    ours, peer = sides
    if peer["check"]:
        tolerance = row.agreement * np.abs(peer["check"]).mean()
        np.testing.assert_allclose(ours["check"], peer["check"], row.agreement, tolerance, err_msg=row.title)
    ratio = statistics.median(peer["seconds"]) / statistics.median(ours["seconds"])
    ratios = [f"{x:.2f}x" if row.target > 1 else f"{1 / x:.2f}x as long" for x in (ratio, row.target)]
    cells = [f"{median_and_range(side['seconds'])}, {side['bytes'] / 1e9:.1f} GB" for side in sides]
    return [row.title, *cells, ratios[0], f"{ratios[1]}: {'met' if ratio >= row.target else '**missed**'}"]


def start_up() -> list[list[str]]:
    outs = iter(range(arguments.repeats + 1))
    demo = timed(lambda: jat("run", "demo", "--out", f"{scratch.name}/demo{next(outs)}"), arguments.repeats)[0]
    return [
        [
            f"`{name}`",
            median_and_range(s),
            "",
            "",
            f"{most} s: {'met' if statistics.median(s) < most else '**missed**'}",
        ]
        for name, s, most in (("jat run demo", demo, 20), ("jat --help", timed(lambda: jat("--help"), 5)[0], 0.5))
    ]


rows = []
for name in arguments.rows:
    rows += start_up() if name == "start" else [measure(ROWS[name])]
    print(*rows[-1], sep=" | ", file=sys.stderr)
print(machine("torch", "torch-geometric", "numba", "ray", "scikit-learn", "celer"), end="\n\n")
print(table(["Work / peer", "Ours", "Peer", "Ratio", "Target"], rows))
