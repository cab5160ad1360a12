"""Searching settings. Trials are ranked on validation data, and no test label is read."""

import io
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import yaml

from jat.tasks.task import LOWER_IS_BETTER
from jat_pipeline.cluster.ray_runner import RayRunner
from jat_pipeline.errors import InputError, RunError
from jat_pipeline.experiments.space import Space, combinations
from jat_pipeline.experiments.tuning import COMPLETE, DIVERGED, STOPPED, Outcome, run_on_tune
from jat_pipeline.experiments.workbench import Workbench, trial_identity
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import check_choices, resolve
from jat_pipeline.settings.schema import Values, nested
from jat_pipeline.settings.values import show
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.records import Record
from jat_pipeline.tables import spreadsheet

TABLE = "trials.csv"
CONFIG = "best.yaml"


class Ranked(Outcome):
    settings: Values


class Sweep(Record):
    metric: str
    best: Values
    ranking: list[Ranked]
    table: str
    config: str


def sweep(
    source: str,
    out: Folder,
    choices: Choices,
    space: Space,
    seeds: int = 1,
    trials: int | None = None,
    overwrite: bool = False,
) -> Sweep:
    if seeds < 1:
        raise InputError(f"--seeds must be at least 1, not {seeds}.")
    first = choices.given.train.seed
    cluster = choices.given.cluster
    tried = combinations(space, trials, first)
    for changes in tried:
        check_choices(choices.but(changes))
    with RayRunner(replace(cluster, workers=1, cpus_per_worker=cluster.cpus_per_worker or 1)) as runner:
        workbench = Workbench(source, out, choices.but(tried[0]), runner, overwrite)
        graph = workbench.graph
        if not len(graph.labelled("valid")):
            raise InputError("A sweep ranks on validation nodes, and this graph has none. Label more nodes.")
        resolved = [resolve(choices.but(changes), graph.facts.traits) for changes in tried]  # Before any solve.
        metric = resolved[0].train.metric or ""
        setups = [
            [workbench.setup(changes | {"train.seed": first + offset}) for offset in range(seeds)] for changes in tried
        ]
        identities = [list(map(trial_identity, group)) for group in setups]
        outcomes = {n: found for n, each in enumerate(identities) if (found := workbench.recall(each, Outcome))}
        waiting = {n: group for n, group in enumerate(setups) if n not in outcomes}
        log(f"sweep: {len(waiting)} of {len(tried)} trials to do, {seeds} seed(s) each")
        with Progress("sweep", len(waiting)) as progress:

            def record(number: int, outcome: Outcome) -> None:
                workbench.remember(identities[number], outcome)
                outcomes[number] = outcome
                progress.advance(1)

            if waiting:
                runner.check([out], trains=True)
                run_on_tune(runner, waiting, record)
    rows = [Ranked(settings=changes, **dict(outcomes[number])) for number, changes in enumerate(tried)]
    return _write_results(out, choices, metric, rank(rows, metric))


def rank(rows: list[Ranked], metric: str) -> list[Ranked]:
    """The best comes first. A trial that was stopped early never outranks one that ran to its end."""
    sign = 1 if metric in LOWER_IS_BETTER else -1
    states = (COMPLETE, STOPPED, DIVERGED)
    return sorted(rows, key=lambda row: (states.index(row.state), row.valid is None, sign * (row.valid or 0)))


def _write_results(out: Folder, choices: Choices, metric: str, ranking: list[Ranked]) -> Sweep:
    best = ranking[0].settings
    if ranking[0].valid is None:
        raise RunError(f"No trial has a valid {metric}. Lower train.lr, or choose another train.metric.")
    columns: dict[str, Iterable[object]] = {"rank": range(1, len(ranking) + 1)}
    for key in best:
        values = [row.settings[key] for row in ranking]
        columns[key] = values if all(type(value) is float for value in values) else list(map(show, values))
    columns[f"valid_{metric}"] = [row.valid for row in ranking]
    columns |= {name: [getattr(row, name) for row in ranking] for name in ("deviation", "epochs", "state")}
    table = io.BytesIO()
    spreadsheet.write_csv([pa.table({name: list(values) for name, values in columns.items()})], table, {})
    out.write(TABLE, table.getvalue())
    kept = {key: value for key, value in choices.values.items() if not key.startswith("cluster.")}
    out.write(CONFIG, yaml.safe_dump({"preset": choices.preset} | nested(kept | best), sort_keys=False).encode())
    return Sweep(metric=metric, best=best, ranking=ranking, table=f"{out}/{TABLE}", config=f"{out}/{CONFIG}")
