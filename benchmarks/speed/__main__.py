"""Run nothing else meanwhile. Without pyg-lib here or in --pyg-python, its rows are left out."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.markdown import table
from benchmarks.measuring import machine
from benchmarks.speed.rows import ROWS, Outcome, Row, cells

_ROOT = Path(__file__).parents[2]

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--source", default="ogbn-arxiv", help="a graph with 128 features and 40 classes")
parser.add_argument("--pyg-python", default=sys.executable, help="runs both sides of the rows that need pyg-lib")
parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--steps", type=int, default=15, help="timed in each repeat, and scaled to an epoch")
arguments = parser.parse_args()
scratch = tempfile.TemporaryDirectory(prefix="jat-bench-")


def python(interpreter: str, *words: object) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "OMP_"))}
    environment["PYTHONPATH"] = f"{_ROOT}{os.pathsep}{_ROOT / 'pipeline'}"
    return subprocess.check_output([interpreter, *map(str, words)], env=environment, cwd=_ROOT, text=True)


def jat(*words: object) -> None:
    python(sys.executable, "-m", "jat_pipeline", *words, "--quiet")


def _local(name: str) -> str:
    return os.path.abspath(name) if os.path.exists(name) else name


@cache
def prepared(data: str) -> str:
    folder = f"{scratch.name}/{data}"
    jat("ingest", _local(arguments.source) if data == "large" else data, "--out", f"{folder}/graph")
    jat("solve", f"{folder}/graph", "--out", f"{folder}/coefficients")
    return folder


def measure(row: Row) -> Iterator[list[str]]:
    interpreter = _local(arguments.pyg_python) if row.pyg_lib else sys.executable
    if row.pyg_lib and subprocess.run([interpreter, "-c", "import pyg_lib"], capture_output=True).returncode:
        yield [row.title, "", "needs pyg-lib", ""]
        return

    if row is ROWS["default"]:  # For the settings and inputs that the survey chooses.
        folder = prepared(row.data)
        places = "--coefficients", f"{folder}/coefficients", "--out", f"{folder}/model"
        jat("train", f"{folder}/graph", *places, "--train.epochs", 1)

    def run(side: str, compiled: bool = False) -> Outcome:
        outcomes = []
        # torch 2.7 fails to compile the peer under autocast.
        for precision in row.precisions[:1] if compiled else row.precisions:
            words = side, prepared(row.data), arguments.repeats, arguments.steps, compiled, precision
            outcome = Outcome(**json.loads(python(interpreter, "-m", "benchmarks.speed.side", *words).splitlines()[-1]))
            print(f"{side} in {precision}: {statistics.median(outcome.seconds):.3g} s", file=sys.stderr)
            outcomes.append(replace(outcome, precision=f"in {precision}" if row.precisions[1:] else ""))
        return min(outcomes, key=lambda outcome: statistics.median(outcome.seconds))

    ours = run(row.ours)
    yield [row.title, *cells(row, ours, run(row.peer))]
    if row.compiles:
        yield [f"{row.title}, compiled", *cells(row, ours, run(row.peer, compiled=True))]


rows = []
for name in arguments.rows:
    for line in measure(ROWS[name]):
        print(*line, sep=" | ", file=sys.stderr)
        rows.append(line)
print(machine("torch", "torch-geometric", "numba", "ray", "scikit-learn", "celer"), end="\n\n")
print(table(["Work / peer", "Ours", "Peer", "Ratio"], rows))
