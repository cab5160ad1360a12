"""source -> graph/"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from jat.training.scaling import column_scaling, sparse_scaling
from jat_pipeline.artifacts import upgrade
from jat_pipeline.artifacts.graph import WHOLE
from jat_pipeline.artifacts.graph_records import GraphDescription, GraphFacts, GraphManifest, GraphSummary
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.schema import Schema
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.encoders.text_model import check_installed
from jat_pipeline.ingestion.piecewise.reading import read_in_pieces, steps_for
from jat_pipeline.ingestion.preparation import Prepared
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import PATH_KEYS, TABLE_KEYS, Data, Settings, Values
from jat_pipeline.sources.locate import locate
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output
from jat_pipeline.storage.records import Checksum
from jat_pipeline.tables.cells import fold
from jat_pipeline.tables.reading import Learned, NumberStyle, Reading

# The settings that a model passes on for reading a later graph, besides what its profile has learned.
_CARRIED: tuple[str, ...] = ("source_column", "target_column", "id_column", "label_column", "split_column")
_CARRIED += ("label_separator", "multilabel", "missing_labels", "unknown_nodes", "source_kind", "target_kind")


def preview(source: str, settings: Settings) -> tuple[GraphSummary, list[str], GraphTraits]:
    """What `ingest` would store, with its notes."""
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        reading = Reading(settings.data)
        read = locate(source, settings.data, Path(scratch)).read(reading)
        prepared = Prepared(read, reading, _is_inductive(settings), None)
        return prepared.summary(), reading.notes, prepared.traits()


def ingest(
    source: str,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
    model: StoredModel | None = None,
    check: Callable[[GraphTraits], object] = lambda traits: None,
) -> Finished[GraphManifest]:
    """`check` may refuse the graph before anything slow is done. With a `model`, its transforms are used."""
    carried = model.carried_settings(choices.values) if model else {}
    optional = frozenset(key.removeprefix("data.") for key in carried if key not in choices.values)
    settings = choices.over(carried).given
    inductive = _is_inductive(settings) and model is None
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        located = locate(source, settings.data, Path(scratch))
        identity: Identity = {f"input.{part}": content for part, content in located.fingerprints.items()}
        identity |= {key: value for key, value in settings.flat("data").items() if key not in PATH_KEYS + TABLE_KEYS}
        if tables := settings.data.edge_tables:
            identity["data.edge_tables"] = [{k: v for k, v in table.items() if k != "path"} for table in tables]
        identity["train.inductive"] = inductive or None
        if model:
            identity["input.model"] = model.fingerprint()

        def only_the_model_changed(old: Identity) -> bool:
            return model is not None and set(changes(old, identity)) == {"input.model"}

        with Output(out, GraphManifest, identity, overwrite, only_the_model_changed) as output:
            if output.finished:
                check(output.finished.manifest.facts.traits)
                return output.finished
            if settings.data.text_model:
                check_installed()
            log(f"ingest: reading {source}")
            reading = _reading(settings.data, optional, model)
            with output.progress(10) as progress, steps_for(located, output.work, runner) as steps:
                read, workshop = read_in_pieces(located, reading, steps) if steps else (located.read(reading), None)
                progress.reach(5)
                prepared = Prepared(read, reading, inductive, model, workshop)
                del read, workshop
                check(prepared.traits())
                progress.reach(7)
                prepared.add_spectral_features()
                progress.reach(8)
                with output.work.staging() as directory:
                    files = _save(prepared, directory)
            ids = prepared.graph.ids_fingerprint()
            facts = GraphFacts(
                **dict(prepared.summary()),
                traits=prepared.traits(),
                ids_fingerprint=ids,
                from_python="(from Python)" in f"{source} {settings.data}",
            )
            del prepared
            pa.default_memory_pool().release_unused()
            shown: Values = {"source": source, "train.inductive": inductive}
            return output.commit(
                files, shown | settings.flat("data"), facts, reading.notes, steps.worker_memory if steps else 0
            )


def _is_inductive(settings: Settings) -> bool:
    """Cut-offs hide the future, unless the user says otherwise."""
    return settings.data.valid_from is not None if settings.train.inductive is None else settings.train.inductive


def _reading(data: Data, optional: frozenset[str], model: StoredModel | None) -> Reading:
    if not model:
        return Reading(data, optional)
    task: Any = "regression" if model.description.label_scale else "classification"
    data = replace(data, task=task, edge_columns=None if model.reads_edges else ())
    if model.description.multilabel and data.multilabel is None:
        data = replace(data, multilabel=True)
    schema = model.description.source_schema
    learned = Learned(model.description.classes, schema.ids_are_text)
    for table in schema.tables.values():
        for name, column in table.columns.items():
            if column.type == "number":
                learned.numbers[fold(name)] = NumberStyle(mark=column.decimal, grouped=column.grouped)
            if column.type == "time":
                learned.day_first[name] = column.date_order and column.date_order == "day first"
    return Reading(data, optional, guesses=False, learned=learned)


def _with_schema(description: GraphDescription, prepared: Prepared) -> GraphDescription:
    reading, graph = prepared.reading, prepared.graph
    learned = {
        "ids_are_text": not (graph.kinds or pa.types.is_integer(graph.ids.type)),
        "numbers": {name: style.model_dump() for name, style in reading.number_styles().items()},
        "ends": reading.ends,
    }
    content = upgrade._with_schema(description.to_json(), description.carried_settings, lambda _: {"learned": learned})
    for table in content["source_schema"]["tables"].values():
        for name, column in table["columns"].items():
            if column["type"] == "time":
                column["date_order"] = upgrade._DATE_ORDERS.get(reading.day_first.get(name))
    return description.model_copy(update={"source_schema": Schema.model_validate(content["source_schema"])})


def _save(prepared: Prepared, directory: Path) -> dict[str, Checksum]:
    graph, features, reading = prepared.graph, prepared.features, prepared.reading
    carried = {name: getattr(reading.data, name) for name in _CARRIED} | reading.used_columns
    carried.pop("time_column", None)
    since_format_2: dict[str, Any] = {
        "label_scale": prepared.label_scale,
        "edges": [table.transform for table in prepared.edge_tables if table.arrays],
        "wide_columns": features.wide_columns(),
    }
    description = GraphDescription(
        classes=graph.cases.labels.names,
        positive=prepared.positive.number,
        transforms=features.transforms,
        spectral=prepared.spectrum,
        norm_width=features.transforms.matrix_width or features.width - prepared.spectral_features or features.width,
        carried_settings={f"data.{name}": value for name, value in carried.items() if value is not None},
        **{name: value for name, value in since_format_2.items() if value},
    )
    description, profile = _with_schema(description, prepared), prepared.profile()
    views = {view: features.in_view(view) for view in (WHOLE, *features.earlier)}
    if features.is_sparse():
        matrices = {view: each.as_sparse() for view, each in views.items()}
        scaling = sparse_scaling(matrices.get("train", matrices[WHOLE]), graph.cases.seen)
        return graph.save(directory, description, matrices.items(), scaling, profile)
    scaling = column_scaling(
        views.get("train", features).dense_blocks(len(graph.ids)), graph.cases.seen, features.width
    )
    blocks = ((view, each.dense_blocks(len(graph.ids))) for view, each in views.items())
    return graph.save(directory, description, blocks, scaling, profile)
