"""What `--cluster.workers 2` adds to a whole run of one epoch, beside one process. Run nothing else meanwhile."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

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
    parser.add_argument("--against", type=Path, help="another checkout, to time in the same rounds")
    parser.add_argument("--repeats", type=int, default=3)
    given, here = parser.parse_args(), Path(__file__).parents[1]
    source = str(Path(given.source).resolve()) if Path(given.source).exists() else given.source
    sides = [(place.resolve(), workers) for place in filter(None, [here, given.against]) for workers in (1, 2)]
    rounds = [{side: whole_run(side[0], source, side[1]) for side in sides} for _ in range(given.repeats)]
    medians = {side: np.median([runs[side] for runs in rounds], axis=0) for side in sides}
    rows = [
        [place.name, str(workers), *(f"{value:.1f} s" for value in (*seconds, seconds[-1] - medians[place, 1][-1]))]
        for (place, workers), seconds in medians.items()
    ]
    print(machine("torch", "ray"), end="\n\n")
    print(table(["Checkout", "Workers", "ingest", "solve", "train", "predict", "The command", "Added"], rows))


if __name__ == "__main__":
    main()
