"""The ingest stage: a source in, graph/ out. The source is read in this process or as one Ray task."""

import os
import tempfile
from collections.abc import Callable
from contextlib import chdir, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from jat_pipeline.artifacts.graph_records import GraphFacts, GraphManifest, GraphSummary
from jat_pipeline.artifacts.recommender import AnyModel, StoredRecommender
from jat_pipeline.artifacts.schema import TableSchema
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.encoders.text_model import Embedding, check_installed
from jat_pipeline.errors import InputError, SetupError, listed
from jat_pipeline.ingestion.from_imported import read_imported
from jat_pipeline.ingestion.from_tables import read_tables
from jat_pipeline.ingestion.inputs import HISTORY, Inputs, locate
from jat_pipeline.ingestion.linked.reading import LinkedFiles, read_linked
from jat_pipeline.ingestion.linked.source import read_linked_source
from jat_pipeline.ingestion.linked.wording import settings_file
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.ingestion.preparation import PreparedGraph, is_inductive
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.building import build_snapshots
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import FIELDS, PATH_KEYS, TABLE_KEYS, Settings, Values
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output, identity_to_continue
from jat_pipeline.storage.pieces import Receipt
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.engine import Engine

_BYTES_WORTH_A_TASK = 256_000_000
_READ = "_read.done"


@dataclass(frozen=True)
class _Job:
    work: Folder
    source: str
    objects: Objects
    settings: Settings
    optional: frozenset[str]  # The settings that came from the model, whose columns this source may lack.
    model: AnyModel | None
    check: Callable[[GraphTraits], object]
    fingerprints: dict[str, str]
    directory: str  # The driver's, against which the paths are meant.


class _Result(Receipt):
    """What reading the source gives."""

    facts: GraphFacts
    notes: list[str]


def read_source(inputs: Inputs, context: Context) -> Source:
    if context.model_schema and context.model_schema.is_linked != (inputs.tables is not None):
        trained = f"the linked tables {listed(context.model_schema.tables, 20)}"
        raise InputError(
            f"The model was trained on {trained if context.model_schema.is_linked else 'one graph or table of edges'}, "
            f"and {inputs.path} is not that. Give a source like training's."
        )
    if HISTORY in inputs.files and not (context.model_schema and context.model_schema.labels_edges):
        raise InputError(
            "data.history is for `jat predict` with a model of labels on edges. Leave it out, and give all the edges "
            "as the source."
        )
    if inputs.tables is not None:
        return read_linked_source(LinkedFiles(inputs.tables, inputs.files), context)
    if context.data.tables:
        raise InputError(f"data.tables is for linked tables, and {inputs.path} is one graph or table. Remove it.")
    if inputs.importer and context.model_schema and context.model_schema.labels_edges:
        raise InputError(f"The model scores the rows of a table of edges, and {inputs.path} is not that. Give one.")
    if inputs.importer:
        return read_imported(inputs.importer(), inputs.path, inputs.files, context)
    return read_tables(inputs.files, context)


def preview(source: str, settings: Settings) -> tuple[GraphSummary, list[str], GraphTraits]:
    """What `ingest` would store, with its notes."""
    with Engine(settings.cluster) as engine:
        context = Context(settings.data, engine, device=settings.cluster.device)
        inputs = locate(source, settings.data, Objects(), engine.scratch)
        graph = PreparedGraph(read_source(inputs, context), context, settings.train.inductive, None)
        return graph.summary(), context.notes, graph.traits()


def schema_file(source: str, settings: Settings) -> tuple[dict[str, TableSchema], str]:
    """Returns the keys, links and times of linked tables, and the same as a settings file."""
    with Engine(settings.cluster) as engine:
        inputs = locate(source, settings.data, Objects(), engine.scratch)
        if inputs.tables is None:
            raise InputError(f"{source} is not several linked tables. `jat ingest --dry-run` shows how it is read.")
        reading = read_linked(LinkedFiles(inputs.tables, inputs.files), Context(settings.data, engine))
        return {table.name: table.schema() for table in reading.tables}, settings_file(
            reading, settings.data.tables or {}
        )


def ingest(
    source: str,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
    model: AnyModel | None = None,
    check: Callable[[GraphTraits], object] = lambda traits: None,
    objects: Objects | None = None,
) -> Finished[GraphManifest]:
    """`check` may refuse the graph before anything slow is done. With a `model`, its schema and transforms are used."""
    if not (overwrite or model):
        choices = choices.over(_settings_to_continue(out))
    carried = model.description.carried_settings(choices.values) if model else {}
    optional = frozenset(key.removeprefix("data.") for key in carried if key not in choices.values)
    settings = choices.over(carried).given
    objects = objects or Objects()
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        inputs = locate(source, settings.data, objects, Path(scratch))
        identity = _identity(inputs, settings, model)

        def only_the_model_changed(old: Identity) -> bool:
            return model is not None and set(changes(old, identity)) == {"input.model"}

        with Output(out, GraphManifest, identity, overwrite, only_the_model_changed) as output:
            if output.finished:
                check(output.finished.manifest.facts.traits)
                return output.finished
            job = _Job(output.work, source, objects, settings, optional, model, check, inputs.fingerprints, os.getcwd())
            result = _read(job, inputs, runner, output)
            if result.facts.traits.has_moments:
                result = _with_snapshots(result, runner, output)
            shown: Values = {"source": source, "train.inductive": bool(identity["train.inductive"])}
            return output.commit(result.files, shown | settings.flat("data"), result.facts, result.notes, result.memory)


def _read(job: _Job, inputs: Inputs, runner: Runner, output: Output) -> _Result:
    """Where snapshots are still to be built, the result is kept, so that a run that is stopped need not read again."""
    if (earlier := job.work.read_json(_READ, _Result)) and not job.work.damaged(earlier.files):
        job.check(earlier.facts.traits)
        return earlier
    log(f"ingest: reading {job.source}")
    with output.progress(1):
        result = _run_on_ray(job, inputs, runner) or _run(job, inputs)
    pa.default_memory_pool().release_unused()
    if result.facts.traits.has_moments:
        job.work.write_json(_READ, result)
    return result


def _with_snapshots(result: _Result, runner: Runner, output: Output) -> _Result:
    if runner.settings.ingest == "driver" or not _can_use_ray(output.work, runner):
        runner = LocalRunner(runner.settings)
    snapshots = result.facts.snapshots
    try:
        with output.progress(len(snapshots)) as progress:
            files, memory = build_snapshots(output.work, result.files, snapshots, runner, progress)
    finally:
        runner.everywhere(runner.cache.trim)
    return result.model_copy(update={"files": files, "memory": max(memory, result.memory)})


def _settings_to_continue(out: Folder) -> Values:
    """What a command leaves unset comes from the folder that it continues. Files must be named each time."""
    earlier = identity_to_continue(out, GraphManifest)
    values = {key: value for key, value in earlier.items() if key in FIELDS and key not in TABLE_KEYS}
    if earlier.get("data.valid_from"):  # Beside cut-offs, it takes a setting not to be inductive.
        values["train.inductive"] = bool(earlier.get("train.inductive"))
    return values


def _identity(inputs: Inputs, settings: Settings, model: AnyModel | None) -> Identity:
    identity: Identity = {f"input.{part}": content for part, content in inputs.fingerprints.items()}
    identity |= {key: value for key, value in settings.flat("data").items() if key not in PATH_KEYS + TABLE_KEYS}
    if tables := settings.data.edge_tables:
        identity["data.edge_tables"] = [{key: value for key, value in each.items() if key != "path"} for each in tables]
    entries = (settings.data.tables or {}).items()
    if linked := {name: {key: each[key] for key in each if key != "path"} for name, each in entries}:
        identity["data.tables"] = linked
    identity["train.inductive"] = (is_inductive(settings.data, settings.train.inductive) and model is None) or None
    if model:
        identity["input.model"] = model.fingerprint()
    return identity


def _can_use_ray(work: Folder, runner: Runner) -> bool:
    if isinstance(runner, LocalRunner):
        return False
    try:
        runner.check([work])
    except SetupError as error:
        if runner.settings.ingest == "ray":
            raise
        log(f"ingest: running on the driver, since Ray cannot. {error}")
        return False
    return True


def _run_on_ray(job: _Job, inputs: Inputs, runner: Runner) -> _Result | None:
    """Return None if the driver is to do the work itself."""
    asked = runner.settings.ingest
    if isinstance(runner, LocalRunner) or asked == "driver" or (asked == "auto" and inputs.size < _BYTES_WORTH_A_TASK):
        return None
    if not _can_use_ray(job.work, runner):
        return None
    log("ingest: running as a Ray task")
    embeds_text = job.settings.data.text_model or (job.model and job.model.description.transforms.uses(Embedding.KIND))
    if embeds_text and runner.device() == "cuda":
        result = runner.call(_task, job, "cuda")
        runner.release()
    else:
        # Ray lets a task see the GPUs that it has not reserved.
        ((_, result),) = runner.map(_task, [replace(job, settings=job.settings.but({"cluster.device": "cpu"}))])
    if result is None:
        log("ingest: running on the driver, since the task does not see the same source. Put it on S3 or a shared disk")
    return result


def _task(job: _Job) -> _Result | None:
    """Return None on a machine that lacks the source, or has other files under its names."""
    memory = PeakMemory()
    with (
        chdir(job.directory) if Path(job.directory).is_dir() else nullcontext(),
        tempfile.TemporaryDirectory() as scratch,
    ):
        try:
            inputs = locate(job.source, job.settings.data, job.objects, Path(scratch))
        except InputError:
            inputs = None
        result = _run(job, inputs) if inputs and inputs.fingerprints == job.fingerprints else None
    peak = memory.stop()
    return result and result.model_copy(update={"memory": peak})


def _run(job: _Job, inputs: Inputs) -> _Result:
    if job.settings.data.text_model:
        check_installed()
    # The engine's files lie beside the unfinished output, so that the next run clears what a killed one left.
    with job.work.staging() as directory, Engine(job.settings.cluster, directory) as engine:
        context = replace(_context(job, engine), device=job.settings.cluster.device)
        graph = PreparedGraph(read_source(inputs, context), context, job.settings.train.inductive, job.model)
        job.check(graph.traits())
        graph.add_spectral_features()
        facts = GraphFacts(
            **dict(graph.summary()),
            traits=graph.traits(),
            snapshots=graph.layout.snapshots,
            ids_fingerprint=graph.content.ids_fingerprint(),
            from_python=bool(job.objects),
        )
        return _Result(files=graph.save(directory), facts=facts, notes=context.notes)


def _context(job: _Job, engine: Engine) -> Context:
    data = job.settings.data
    if job.model is None:
        return Context(data, engine)
    if isinstance(job.model, StoredRecommender):
        return Context(data, engine, model_schema=job.model.description.source_schema, optional=job.optional)
    stored = job.model.description
    data = replace(data, task="regression" if stored.label_scale else "classification")
    data = replace(data, edge_columns=None if job.model.reads_edges or stored.timeline else ())
    if stored.multilabel and data.multilabel is None:
        data = replace(data, multilabel=True)
    if stored.multilabel and not stored.timeline:  # Rows of one node at several times are its several labels.
        data = replace(data, label_time_column="none")
    return Context(data, engine, model_schema=stored.source_schema, classes=stored.classes, optional=job.optional)
