"""The pipeline from Python. The command line calls these same functions.

They share their keywords. `preset` and `config` are `--preset` and `--config`; `settings` holds dotted keys
(`{"train.epochs": 5}`) or sections (`{"train": {"epochs": 5}}`). A mistake raises `InputError`.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.cluster.runner import Runner, make_runner
from jat_pipeline.errors import InputError
from jat_pipeline.results import ModelResult, PredictionsResult, RunResult, StageResult
from jat_pipeline.settings.choices import Choices, flatten
from jat_pipeline.settings.resolve import check_choices, needs_coefficients, resolve
from jat_pipeline.settings.schema import PATH_KEYS
from jat_pipeline.sources.in_memory import as_file
from jat_pipeline.stages import ingest as ingesting
from jat_pipeline.stages import solve as solving
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import COMMANDS, Manifest
from jat_pipeline.storage.output import check_ours

Location = str | os.PathLike
Given = Mapping[str, Any] | None


@contextmanager
def prepared_call(
    source: Any, preset: str | None, config: Location | None, settings: Given, **data: Any
) -> Iterator[tuple[str, Choices]]:
    """The source and the choices, with any Python objects among them saved to scratch files."""
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        flat = flatten(settings or {}) | {f"data.{name}": value for name, value in data.items() if value is not None}
        for key in (key for key in PATH_KEYS if flat.get(key) is not None):
            flat[key] = as_file(flat[key], Path(scratch), key.partition(".")[2])
        yield as_file(source, Path(scratch), "source"), Choices.gather(preset, config, flat)


def ingest(
    source: Any,
    out: Location,
    *,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Given = None,
    overwrite: bool = False,
) -> StageResult:
    """Read a graph. `source` is a name, a path, a PyG `Data` or a data frame of edges.

    `nodes`, `features` and `labels` are the `data` settings of those names: paths, data frames, arrays or dicts.
    """
    with prepared_call(source, preset, config, settings, nodes=nodes, features=features, labels=labels) as (
        path,
        choices,
    ):
        check_choices(Choices(values=choices.section("data")))
        return ingesting.ingest(path, Folder.at(out), choices, overwrite)


def solve(
    graph: Location,
    out: Location,
    *,
    preset: str | None = None,
    config: Location | None = None,
    settings: Given = None,
    overwrite: bool = False,
) -> StageResult:
    """Compute the coefficients C of an ingested graph."""
    with prepared_call(graph, preset, config, settings) as (_, choices), make_runner(choices.given.cluster) as runner:
        return solving.solve(StoredGraph(Folder.at(graph), runner.cache), Folder.at(out), choices, runner, overwrite)


def train(
    graph: Location,
    out: Location,
    *,
    coefficients: Location | None = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Given = None,
    overwrite: bool = False,
) -> ModelResult:
    """Train a model, or go on from its last checkpoint."""
    with prepared_call(graph, preset, config, settings) as (_, choices), make_runner(choices.given.cluster) as runner:
        stored = StoredGraph(Folder.at(graph), runner.cache), _coefficients(coefficients, runner)
        from jat_pipeline.stages.train import train as train_stage

        return train_stage(*stored, Folder.at(out), choices, runner, overwrite)


def predict(
    model: Location,
    source: Any,
    out: Location,
    *,
    coefficients: Location | None = None,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Given = None,
    overwrite: bool = False,
) -> PredictionsResult:
    """Score every node of a graph folder, or of a new source, which is read with the model's own transforms.

    Without `coefficients`, C is solved with the model's own settings.
    """
    call = prepared_call(source, preset, config, settings, nodes=nodes, features=features, labels=labels)
    with call as (path, choices), make_runner(choices.given.cluster) as runner:
        stored, folder, given = StoredModel(Folder.at(model), runner.cache), Folder.at(out), Folder.at(path)
        check_ours(folder, "predictions")
        ingested = None
        if given.has() or not {"_manifest.json", "_work", "graph"} & set(given.entries()):
            ingested = ingesting.ingest(path, folder / "_graph", choices, overwrite, stored)
        graph = StoredGraph(Folder.at(ingested or given), runner.cache)
        from jat_pipeline.stages.predict import check_fits
        from jat_pipeline.stages.predict import predict as predict_stage

        if coefficients is None and needs_coefficients(stored.settings):
            check_fits(stored, graph, None)
            files = {key: value for key, value in choices.values.items() if key.startswith("data.") or key in PATH_KEYS}
            own = Choices(values=files | stored.description["structure"])
            coefficients = solving.solve(graph, folder / "_coefficients", own, runner, overwrite)
        solved = _coefficients(coefficients, runner)
        return replace(predict_stage(stored, graph, solved, folder, choices.given, runner, overwrite), graph=ingested)


def run(
    source: Any,
    out: Location,
    *,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    preset: str | None = None,
    config: Location | None = None,
    settings: Given = None,
    overwrite: bool = False,
) -> RunResult:
    """All stages into `out`/{graph,coefficients,model,predictions}, then report.html. See `ingest` for sources."""
    call = prepared_call(source, preset, config, settings, nodes=nodes, features=features, labels=labels)
    with call as (path, choices), make_runner(choices.given.cluster) as runner:
        check_choices(choices)
        root = Folder.at(out)
        _check_run_folder(root)
        if not all(Manifest.find(root / stage) for stage in ("model", "predictions")):
            runner.check([root], trains=True)
        ingested = ingesting.ingest(
            path, root / "graph", choices, overwrite, check=lambda traits: resolve(choices, traits)
        )
        graph, solved = StoredGraph(root / "graph", runner.cache), None
        if needs_coefficients(choices.given):
            solved = solving.solve(graph, root / "coefficients", choices, runner, overwrite)
        coefficients = _coefficients(solved, runner)
        from jat_pipeline.inspection.report.page import write_report
        from jat_pipeline.stages.predict import predict as predict_stage
        from jat_pipeline.stages.train import train as train_stage

        trained = train_stage(graph, coefficients, root / "model", choices, runner, overwrite)
        model = StoredModel(root / "model", runner.cache)
        # Predictions of a model that this run has just replaced are stale by the user's own wish.
        predicted = predict_stage(
            model, graph, coefficients, root / "predictions", choices.given, runner, overwrite or not trained.skipped
        )
        return RunResult(ingested, solved, trained, predicted, write_report(root, runner.cache, again=False))


def _coefficients(location: Location | None, runner: Runner) -> StoredCoefficients | None:
    return None if location is None else StoredCoefficients(Folder.at(location), runner.cache)


def _check_run_folder(root: Folder) -> None:
    if root.has():
        raise InputError(f"{root} is a file. Give a folder as --out.")
    if manifest := Manifest.find(root):
        raise InputError(f"{root} holds {manifest.stage}, so a run cannot go there. Choose another --out.")
    for stage in COMMANDS:
        check_ours(root / stage, stage)
    from jat_pipeline.inspection.report.ownership import check_report_is_ours

    check_report_is_ours(root)
