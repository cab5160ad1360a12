"""Run what is not yet recorded, then print the tables. Stop it at any time; it goes on where it was."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from joblib import cpu_count

from benchmarks.accuracy import plan
from benchmarks.accuracy.baselines import baseline_identity, run_baseline
from benchmarks.accuracy.tables import render
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.errors import InputError
from jat_pipeline.experiments.trial import Trial, run_trial
from jat_pipeline.experiments.workbench import Workbench, trial_identity
from jat_pipeline.model.setup import Setup
from jat_pipeline.runtime import progress
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.schema import Cluster, Values
from jat_pipeline.storage.folder import Folder

_AUTHORS_FOLDERS = {"cora": "cora", "citeseer": "cite", "pubmed": "pubmed"}


@cache
def workbench(out: Path, data: str, preset: str, spectral: bool, threads: int) -> Workbench:
    source, values = data, Values()
    if data.startswith(plan.AUTHORS):
        name = _AUTHORS_FOLDERS[data.removeprefix(plan.AUTHORS)]
        found = sorted(Path(os.environ.get("JAT_DATA", ".")).glob(f"cat-authors/**/{name}*.content*"))
        if not found:
            raise InputError(f"The authors' {name}.content is not under JAT_DATA/cat-authors. See --parts.")
        source = str(found[0])
    if data == "coauthor-cs":
        values["data.train_per_class"] = 20
    if spectral:
        values["data.spectral"] = workbench(out, data, preset, False, threads).graph.facts.classes
    folder = Folder.at(out / (data + "-spectral" * spectral))
    bench = Workbench(source, folder, Choices(preset, values), LocalRunner(Cluster(cpus_per_worker=threads)))
    if bench.graph.facts.traits.feature_kind == "none":
        raise InputError(f"This copy of {data} has no features, so it cannot reproduce the papers' figures.")
    return bench


def prepare(run: plan.Run, out: Path, threads: int) -> tuple[Workbench, Setup]:
    bench = workbench(out, run.data, "tuned" if run.part == "tuned" else "paper", "Lap" in run.model, threads)
    return bench, bench.setup(plan.SETTINGS.get(run.model, plan.MAIN["GAT"]) | {"train.seed": run.seed})


def recorded(run: plan.Run, bench: Workbench, setup: Setup) -> Trial | None:
    is_baseline = run.model in plan.BASELINES
    return bench.recall(baseline_identity(setup, run.model, run.seed) if is_baseline else trial_identity(setup), Trial)


def execute(run: plan.Run, bench: Workbench, setup: Setup) -> None:
    if run.model not in plan.BASELINES:
        run_trial(bench, setup)
    elif recorded(run, bench, setup) is None:
        run_baseline(bench, setup, run.model, run.seed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--parts", nargs="*", choices=plan.PARTS, default=plan.PARTS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--few-seeds", type=int, default=3, help="for the PyG baselines and the sweeps")
    parser.add_argument("--arxiv", action="store_true", help="add ogbn-arxiv, which needs its real features")
    parser.add_argument("--processes", type=int, default=cpu_count(), help="0 only prints the tables")
    arguments = parser.parse_args()
    threads = max(1, cpu_count() // max(arguments.processes, 1))
    wanted = plan.runs(arguments.seeds, arguments.few_seeds, arguments.arxiv)
    prepared = {run: prepare(run, arguments.out, threads) for run in wanted if run.part in arguments.parts}
    waiting = [(run, *parts) for run, parts in prepared.items() if recorded(run, *parts) is None]
    progress.log(f"{len(waiting)} of {len(prepared)} runs to do")
    if waiting and arguments.processes:
        pool = ProcessPoolExecutor(arguments.processes, get_context("spawn"))
        try:
            with progress.Progress("accuracy", len(waiting)) as bar:
                for _ in pool.map(execute, *zip(*waiting, strict=True)):
                    bar.advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    print(render({run: result for run, parts in prepared.items() if (result := recorded(run, *parts))}))
