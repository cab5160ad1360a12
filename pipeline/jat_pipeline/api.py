"""The pipeline from Python. The command line calls these same functions.

They share their keywords. `preset` and `config` are `--preset` and `--config`; `settings` holds dotted keys
(`{"train.epochs": 5}`) or sections (`{"train": {"epochs": 5}}`). A mistake raises `InputError`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import PredictionsManifest
from jat_pipeline.artifacts.run import STAGES
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion import stage as ingesting
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.inspection.report.ownership import check_report_is_ours, remove_outdated_report
from jat_pipeline.prediction.compatibility import check_fits, without_effect
from jat_pipeline.results import ModelResult, PredictionsResult, RunResult, StageResult
from jat_pipeline.settings.choices import Choices, flatten
from jat_pipeline.settings.resolve import WHICH_CLASS, check_choices, needs_coefficients, resolve
from jat_pipeline.settings.schema import PATH_KEYS, Cluster
from jat_pipeline.solving import stage as solving
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import MANIFEST, stage_in
from jat_pipeline.storage.output import WORK, check_ours

Location = str | os.PathLike
Given = Mapping[str, Any] | None


@contextmanager
def _call(
    source: Any, preset: str | None, config: Location | None, settings: Given, **data: Any
) -> Iterator[tuple[str, Choices, Runner, Objects]]:
    """Yield the source, the choices, where to run, and the Python objects that the first two name."""
    flat = flatten(settings or {}) | {f"data.{name}": value for name, value in data.items() if value is not None}
    objects = Objects()
    objects.take_from(flat)
    choices = Choices.gather(preset, config, flat)
    with _runner(choices.given.cluster) as runner:
        yield objects.location_of(source, "source"), choices, runner, objects


def _runner(cluster: Cluster) -> Runner:
    if cluster.address is None and cluster.workers == 1 and cluster.ingest != "ray":
        return LocalRunner(cluster)
    import ray

    from jat_pipeline.cluster.own_ray import OwnRayRunner
    from jat_pipeline.cluster.ray_runner import RayRunner

    starts_ray = cluster.address in (None, "local") and not ray.is_initialized()
    return OwnRayRunner(cluster) if starts_ray else RayRunner(cluster)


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
    """Read a graph. `source` is a name, a path, a PyG `Data` or `HeteroData`, or a data frame of edges.

    It may also be a mapping from names to the data frames of linked tables.
    `nodes`, `features` and `labels` are the `data` settings of those names: paths, data frames, arrays or dicts.
    The tables in `data.node_tables`, `data.edge_tables` and `data.tables` may be data frames too.
    """
    with _call(source, preset, config, settings, nodes=nodes, features=features, labels=labels) as call:
        path, choices, runner, objects = call
        check_choices(Choices(values=choices.section("data")))
        return StageResult._of(ingesting.ingest(path, Folder.at(out), choices, runner, overwrite, objects=objects))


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
    with _call(graph, preset, config, settings) as (_, choices, runner, objects):
        stored = StoredGraph(Folder.at(graph), runner.cache)
        return StageResult._of(solving.solve(stored, Folder.at(out), choices, runner, overwrite, objects))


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
    with _call(graph, preset, config, settings) as (_, choices, runner, _):
        stored = StoredGraph(Folder.at(graph), runner.cache), _coefficients(coefficients, runner)
        from jat_pipeline.training.stage import train as train_stage

        return ModelResult._of(train_stage(*stored, Folder.at(out), choices, runner, overwrite))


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

    Without `coefficients`, C is solved with the model's own settings. `predict.top` and `predict.only` give a ranked
    list, and the result's `notes` name any drift.
    """
    with _call(source, preset, config, settings, nodes=nodes, features=features, labels=labels) as call:
        path, choices, runner, objects = call
        stored = StoredModel(Folder.at(model), runner.cache, positive_label=choices.given.data.positive_label)
        folder = Folder.at(out)
        given = Folder.at(path)
        if stored.description.positive_is_unclear and choices.given.predict.ranks:
            raise InputError(WHICH_CLASS)
        check_ours(folder, PredictionsManifest)
        ingested = None
        if given.has() or not {MANIFEST, WORK, "graph"} & set(given.entries()):
            ingested = StageResult._of(
                ingesting.ingest(path, folder / "_graph", choices, runner, overwrite, stored, objects=objects)
            )
        graph = StoredGraph(Folder.at(ingested or given), runner.cache)
        if coefficients is None and needs_coefficients(stored.settings):
            check_fits(stored, graph, None)
            own = Choices(values=choices.section("data", *PATH_KEYS) | stored.description.structure)
            coefficients = solving.solve(
                graph, folder / "_coefficients", own, runner, overwrite, objects
            ).folder.location
        from jat_pipeline.prediction.stage import predict as predict_stage

        solved = _coefficients(coefficients, runner)
        finished = predict_stage(stored, graph, solved, folder, choices.given, runner, overwrite)
        if not finished.skipped:
            remove_outdated_report(folder)
        # These notes are about this call, so they are not stored.
        notes = finished.manifest.notes + without_effect(choices, stored, None if ingested else graph)
        manifest = finished.manifest.model_copy(update={"notes": notes})
        return PredictionsResult(folder.location, finished.skipped, manifest, ingested)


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
    with _call(source, preset, config, settings, nodes=nodes, features=features, labels=labels) as call:
        path, choices, runner, objects = call
        check_choices(choices)
        root = Folder.at(out)
        _check_run_folder(root)
        if not stage_in(root / "model") and choices.preset != "best":  # Its members are tasks.
            runner.expect_training()
        if not (stage_in(root / "model") and stage_in(root / "predictions")):
            runner.check([root], trains=True)
        ingested = ingesting.ingest(
            path, root / "graph", choices, runner, overwrite, check=partial(resolve, choices), objects=objects
        )
        graph = StoredGraph(root / "graph", runner.cache)
        solved = None
        if needs_coefficients(choices.given):
            solved = StageResult._of(solving.solve(graph, root / "coefficients", choices, runner, overwrite, objects))
        coefficients = _coefficients(solved, runner)
        from jat_pipeline.inspection.report.page import write_report
        from jat_pipeline.prediction.stage import predict as predict_stage
        from jat_pipeline.training.stage import train as train_stage

        trained = ModelResult._of(train_stage(graph, coefficients, root / "model", choices, runner, overwrite))
        model = StoredModel(root / "model", runner.cache)
        overwrite |= not trained.skipped  # Predictions of a model that was just replaced are stale by the user's wish.
        predicted = predict_stage(model, graph, coefficients, root / "predictions", choices.given, runner, overwrite)
        report = write_report(root, runner.cache, again=False)
        return RunResult(StageResult._of(ingested), solved, trained, PredictionsResult._of(predicted), report)


def _coefficients(location: Location | None, runner: Runner) -> StoredCoefficients | None:
    return None if location is None else StoredCoefficients(Folder.at(location), runner.cache)


def _check_run_folder(root: Folder) -> None:
    if root.has():
        raise InputError(f"{root} is a file. Give a folder as --out.")
    if stage := stage_in(root):
        raise InputError(f"{root} holds {stage}, so a run cannot go there. Choose another --out.")
    for kind in STAGES:
        check_ours(root / kind.STAGE, kind)
    check_report_is_ours(root)
