"""Run nothing else meanwhile. Without pyg-lib here or in --pyg-python, its rows are left out."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.markdown import table
from benchmarks.measuring import machine, median_and_range, timed
from benchmarks.speed.rows import ROWS, Outcome, Row, cells, ratio_of

_ROOT = Path(__file__).parents[2]

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("--source", default="ogbn-arxiv", help="a graph with 128 features and 40 classes")
parser.add_argument("--pyg-python", default=sys.executable, help="runs both sides of the rows that need pyg-lib")
parser.add_argument("--rows", nargs="+", choices=[*ROWS, "start"], default=[*ROWS, "start"])
parser.add_argument("--against", type=Path, help="another checkout, whose demo is the peer of the `start` rows")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--steps", type=int, default=15, help="timed in each repeat, and scaled to an epoch")
arguments = parser.parse_args()
scratch = tempfile.TemporaryDirectory(prefix="jat-bench-")


def python(interpreter: str, *words: object, checkout: Path = _ROOT, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "OMP_"))}
    environment["PYTHONPATH"] = f"{checkout}{os.pathsep}{checkout / 'pipeline'}"
    return subprocess.check_output(
        [interpreter, *map(str, words)], env=environment | variables, cwd=checkout, text=True
    )


def jat(*words: object, **options: Any) -> None:
    python(sys.executable, "-m", "jat_pipeline", *words, "--quiet", **options)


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
        words = side, prepared(row.data), arguments.repeats, arguments.steps, compiled
        return Outcome(**json.loads(python(interpreter, "-m", "benchmarks.speed.side", *words).splitlines()[-1]))

    ours = run(row.ours)
    yield [row.title, *cells(row, ours, run(row.peer))]
    if row.compiles:
        yield [f"{row.title}, compiled", *cells(row, ours, run(row.peer, compiled=True))]


def start_up() -> Iterator[list[str]]:
    """The two checkouts take turns. Each round starts with no compiled kernels."""
    checkouts = [_ROOT, *([arguments.against.resolve()] if arguments.against else [])]
    titles = "The first `jat run demo`, compiling included", "A later `jat run demo`"
    seconds: dict[tuple[str, Path], list[float]] = defaultdict(list)
    for turn, (_, checkout) in enumerate(product(range(arguments.repeats), checkouts)):
        for number, title in enumerate(titles):
            words, cache_folder = (
                ("run", "demo", "--out", f"{scratch.name}/demo{turn}-{number}"),
                f"{scratch.name}/{turn}",
            )
            demo = partial(jat, *words, checkout=checkout, JAT_CACHE=cache_folder)
            seconds[title, checkout] += timed(demo, 1, warm_up=False)[0]
    for title in titles:
        sides = [seconds[title, checkout] for checkout in checkouts]
        peer = [median_and_range(sides[1]), ratio_of(*sides)] if sides[1:] else ["", ""]
        yield [title, median_and_range(sides[0]), *peer]
    yield ["`jat --help`", median_and_range(timed(lambda: jat("--help"), arguments.repeats)[0]), "", ""]


rows = []
for name in arguments.rows:
    for line in start_up() if name == "start" else measure(ROWS[name]):
        print(*line, sep=" | ", file=sys.stderr)
        rows.append(line)
print(machine("torch", "torch-geometric", "numba", "ray", "scikit-learn", "celer"), end="\n\n")
print(table(["Work / peer", "Ours", "Peer", "Ratio"], rows))
