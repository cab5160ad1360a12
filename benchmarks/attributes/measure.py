"""Run what is not yet recorded, then print the table. Stop it at any time. After a change of code, use a new --out."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

import jat_pipeline
from benchmarks.attributes import peers, tasks
from benchmarks.attributes.tasks import Task
from benchmarks.defaults.models import NETWORK_ALONE, Score
from benchmarks.markdown import table
from jat_pipeline.experiments.statistics import spread
from jat_pipeline.runtime import progress
from jat_pipeline.storage.folder import Folder

_TEXT_MODEL = {"data.text_model": "sentence-transformers/all-MiniLM-L6-v2"}
_NO_EDGES = {"model.edges": False}


@dataclass(frozen=True)
class Row:
    task: Callable[[int], Task]
    runs: int
    peer: Callable[[Task, pd.DataFrame], Score] | None = None  # It runs in place of jat, on jat's split.
    unit: int = 100


ROWS = {
    "fifths": Row(partial(tasks.arxiv_year, fifths=True), 3),
    "fifths-undirected": Row(lambda run: tasks.arxiv_year(run, fifths=True).but(_NO_EDGES), 3),
    "year": Row(tasks.arxiv_year, 3, unit=1),
    "year-trees": Row(tasks.arxiv_year, 3, peers.years, unit=1),
    "text": Row(tasks.cora_text, 5),
    "text-model": Row(lambda run: tasks.cora_text(run).but(_TEXT_MODEL), 5),
    "text-unread": Row(lambda run: tasks.cora_text(run).but({"data.text_columns": "none"}), 5),
    "bitcoin": Row(tasks.bitcoin, 10),
    "bitcoin-trees": Row(tasks.bitcoin, 10, peers.fraud),
    "bitcoin-unread": Row(lambda run: tasks.bitcoin(run).but(_NO_EDGES), 10),
    "kinds": Row(partial(tasks.cora, as_kinds=True, standard_split=True), 3),
    "kinds-matrix": Row(partial(tasks.cora, as_kinds=False, standard_split=True), 3),
    "kinds-60": Row(partial(tasks.cora, as_kinds=True, standard_split=False), 3),
    "kinds-60-matrix": Row(partial(tasks.cora, as_kinds=False, standard_split=False), 3),
}


def measure(row: Row, run: int, out: Path) -> Score:
    task = row.task(run)
    if row.peer:
        graph = jat_pipeline.ingest(task.edges, out, settings=task.settings | {"data.spectral": 0})
        return row.peer(task, pd.read_parquet(Path(graph.path, "nodes.parquet")))
    result = jat_pipeline.run(task.edges, out, settings=task.settings | NETWORK_ALONE | {"predict.baselines": False})
    metrics, metric = result.predictions.metrics, result.model.facts["metric"]
    return Score.model_validate({split: metrics[split][metric] for split in ("valid", "test")})


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.attributes", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/attributes"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--runs", type=int, help="at most so many of each")
    parser.add_argument("--split", choices=("valid", "test"), default="test", help="choose settings by valid alone")
    given, lines, progress.verbosity = parser.parse_args(words), [], 0
    for name in given.rows:
        row, folder, scores = ROWS[name], Folder.at(given.out / name), []
        for run in range(min(row.runs, given.runs or row.runs)):
            if (score := folder.read_json(f"{run}.json", Score)) is None:
                folder.write_json(f"{run}.json", score := measure(row, run, given.out / name / str(run)))
            scores.append(row.unit * getattr(score, given.split))
        found = spread(scores) if len(scores) > 1 else None
        lines.append(
            [name, f"{found.mean:.2f} ± {found.deviation:.2f}" if found else f"{scores[0]:.2f}", str(len(scores))]
        )
    print(table(["", given.split, "runs"], lines))
