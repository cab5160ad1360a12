"""Run nothing else meanwhile. Without pyg-lib here or in --pyg-python, its rows are left out."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path

from benchmarks.markdown import table
from benchmarks.measuring import machine, median_and_range, timed
from benchmarks.speed.rows import ROWS, Outcome, Row, cells, verdict

_ROOT = Path(__file__).parents[2]

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--source", default="ogbn-arxiv", help="a graph with 128 features and 40 classes")
parser.add_argument("--pyg-python", default=sys.executable, help="runs both sides of the rows that need pyg-lib")
parser.add_argument("--rows", nargs="+", choices=[*ROWS, "start"], default=[*ROWS, "start"])
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--steps", type=int, default=15, help="timed in each repeat, and scaled to an epoch")
arguments = parser.parse_args()
scratch = tempfile.TemporaryDirectory(prefix="jat-bench-")


def python(interpreter: str, *words: object) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "OMP_"))}
    environment["PYTHONPATH"] = f"{_ROOT}{os.pathsep}{_ROOT / 'pipeline'}"
    return subprocess.check_output([interpreter, *map(str, words)], env=environment, text=True)


def jat(*words: object) -> None:
    python(sys.executable, "-m", "jat_pipeline", *words, "--quiet")


@cache
def prepared(data: str) -> str:
    folder = f"{scratch.name}/{data}"
    jat("ingest", arguments.source if data == "large" else data, "--out", f"{folder}/graph")
    jat("solve", f"{folder}/graph", "--out", f"{folder}/coefficients")
    return folder


def measure(row: Row) -> Iterator[list[str]]:
    interpreter = arguments.pyg_python if row.pyg_lib else sys.executable
    if row.pyg_lib and subprocess.run([interpreter, "-c", "import pyg_lib"], capture_output=True).returncode:
        yield [row.title, "", "needs pyg-lib", "", ""]
        return

    def run(side: str, compiled: bool = False) -> Outcome:
        words = side, prepared(row.data), arguments.repeats, arguments.steps, compiled
        return Outcome(**json.loads(python(interpreter, "-m", "benchmarks.speed.side", *words).splitlines()[-1]))

    ours = run(row.ours)
    yield [row.title, *cells(row, ours, run(row.peer))]
    if row.compiles:
        yield [f"{row.title}, compiled", *cells(row, ours, run(row.peer, compiled=True))]


def start_up() -> Iterator[list[str]]:
    outs = (f"{scratch.name}/demo{number}" for number in count())
    for title, command, most in (
        ("`jat run demo`, warm", lambda: jat("run", "demo", "--out", next(outs)), 20),
        ("`jat --help`", lambda: jat("--help"), 0.5),
    ):
        seconds, _ = timed(command, arguments.repeats)
        yield [title, median_and_range(seconds), "", "", verdict(f"{most} s", statistics.median(seconds) < most)]


rows = []
for name in arguments.rows:
    for line in start_up() if name == "start" else measure(ROWS[name]):
        print(*line, sep=" | ", file=sys.stderr)
        rows.append(line)
print(machine("torch", "torch-geometric", "numba", "ray", "scikit-learn", "celer"), end="\n\n")
print(table(["Work / peer", "Ours", "Peer", "Ratio", "Target"], rows))
