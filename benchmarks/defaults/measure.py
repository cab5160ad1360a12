"""Run what is not yet recorded, then print the table. Stop it at any time. After a change of code, use a new --out."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from joblib import cpu_count

from benchmarks.defaults.graphs import GRAPHS
from benchmarks.defaults.models import MODELS, Run, Score
from benchmarks.markdown import table
from jat_pipeline.experiments.statistics import spread
from jat_pipeline.runtime import progress
from jat_pipeline.storage.folder import Folder


def measure(model: str, runs: list[Run]) -> None:
    progress.verbosity = 0
    for run in runs:
        score = run.recorded(model, partial(MODELS[model][1], run))
        print(f"{run.folder.name} {model} {run.number}: valid {score.valid:.4f}", flush=True)


def cell(model: str, runs: list[Run], split: str) -> str:
    found = (Folder.at(run.place).read_json(f"{model}.json", Score) for run in runs)
    scores = [100 * getattr(score, split) for score in found if score]
    if len(scores) < 2:
        return f"{scores[0]:.1f} (1 run)" if scores else "not run"
    summary = spread(scores)
    return f"{summary.mean:.1f} ± {summary.deviation:.1f}" + f" ({len(scores)} runs)" * (len(scores) < len(runs))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/defaults"))
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS)[:6])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--split", choices=("valid", "test"), default="test", help="choose settings by valid alone")
    parser.add_argument("--processes", type=int, default=cpu_count(), help="0 only prints the table")
    given = parser.parse_args(words)
    runs = {name: [Run(GRAPHS[name], given.out / name, n) for n in range(given.runs)] for name in given.graphs}
    if given.processes:
        if missing := [name for name in runs if not GRAPHS[name].path().exists()]:
            parser.error(f"{GRAPHS[missing[0]].source} is not under JAT_DATA. See --graphs.")
        for run in (run for each in runs.values() for run in each):
            run.stages()
        with ProcessPoolExecutor(given.processes, get_context("spawn")) as pool:
            list(pool.map(measure, *zip(*((m, each) for m in given.models for each in runs.values()), strict=True)))
    rows = [[MODELS[m][0], *(cell(m, each, given.split) for each in runs.values())] for m in given.models]
    print(table(["", *runs], rows))
