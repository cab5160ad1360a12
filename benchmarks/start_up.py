"""What `--cluster.workers 2` adds to a whole run of one epoch, beside one process. Run nothing else meanwhile."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.markdown import table
from benchmarks.measuring import machine

_STAGES = "graph", "coefficients", "model", "predictions"


def whole_run(checkout: Path, source: str, workers: int) -> list[float]:
    """Each stage's seconds, and then the command's."""
    environment = os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'pipeline'}"}
    flags = f"--preset paper --train.epochs 1 --predict.baselines false --cluster.workers {workers} --json --quiet"
    with tempfile.TemporaryDirectory(prefix="jat-start-") as scratch:
        command, started = [sys.executable, "-m", "jat_pipeline", "run", source, "--out", "run"], time.perf_counter()
        summary = json.loads(subprocess.check_output([*command, *flags.split()], env=environment, cwd=scratch))
        return [*(summary[stage]["seconds"] for stage in _STAGES), time.perf_counter() - started]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.start_up", description=__doc__)
    parser.add_argument("--source", default="ogbn-arxiv", help="run it once beforehand, so that kernels are compiled")
    parser.add_argument("--against", type=Path, help="another checkout, whose two workers are timed too")
    parser.add_argument("--repeats", type=int, default=3)
    given, here = parser.parse_args(), Path(__file__).parents[1]
    source = str(Path(given.source).resolve()) if Path(given.source).exists() else given.source
    sides = {"One process": (here, 1), "Two workers": (here, 2)}
    if given.against:
        sides[f"Two workers of {given.against}"] = given.against.resolve(), 2
    rounds = [[whole_run(place, source, workers) for place, workers in sides.values()] for _ in range(given.repeats)]
    medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
    rows = [
        [title, *(f"{value:.1f} s" for value in (*seconds, seconds[-1] - medians[0][-1]))]
        for title, seconds in zip(sides, medians, strict=True)
    ]
    print(machine("torch", "ray"), end="\n\n")
    print(table(["", "ingest", "solve", "train", "predict", "The command", "Added"], rows))


if __name__ == "__main__":
    main()
