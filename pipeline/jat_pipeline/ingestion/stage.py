"""source -> graph/"""

import tempfile
from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from jat.training.scaling import column_scaling, sparse_scaling
from jat_pipeline.artifacts.graph import WHOLE
from jat_pipeline.artifacts.graph_records import GraphDescription, GraphFacts, GraphManifest, GraphSummary
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.profile import PROFILE
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.encoders.text_model import check_installed
from jat_pipeline.ingestion.piecewise.reading import read_in_pieces, steps_for
from jat_pipeline.ingestion.preparation import Prepared
from jat_pipeline.runtime.progress import log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.schema import PATH_KEYS, TABLE_KEYS, Data, Settings, Values
from jat_pipeline.sources.formats.npz import EDGE_VALUES
from jat_pipeline.sources.locate import locate
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import Identity, changes
from jat_pipeline.storage.output import Finished, Output
from jat_pipeline.storage.records import Checksum
from jat_pipeline.tables.reading import Reading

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
    carried = carried_settings(model, choices.values) if model else {}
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
        if earlier := _made_before_format_3(out, identity):
            identity = earlier.identity

        def only_the_model_changed(old: Identity) -> bool:
            return model is not None and set(changes(old, identity)) == {"input.model"}

        with Output(out, GraphManifest, identity, overwrite, only_the_model_changed) as output:
            if output.finished:
                check(output.finished.manifest.facts.traits)
                return output.finished
            if settings.data.text_model:
                check_installed()
            log(f"ingest: reading {source}")
            reading = _reading(settings.data, optional, model, earlier)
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
                    files = _save(prepared, directory, with_profile=not earlier)
            ids = prepared.graph.ids_fingerprint()
            facts = GraphFacts(**dict(prepared.summary()), traits=prepared.traits(), ids_fingerprint=ids)
            del prepared
            pa.default_memory_pool().release_unused()
            shown: Values = {"source": source, "train.inductive": inductive}
            return output.commit(
                files, shown | settings.flat("data"), facts, reading.notes, steps.worker_memory if steps else 0
            )


def _is_inductive(settings: Settings) -> bool:
    """Cut-offs hide the future, unless the user says otherwise."""
    return settings.data.valid_from is not None if settings.train.inductive is None else settings.train.inductive


def carried_settings(model: StoredModel, chosen: Container[str] = ()) -> Values:
    """The edges' two ends are passed on together, unless one is among the `chosen` keys."""
    ends, keys = model.learned.ends, ("data.source_column", "data.target_column")
    found: Values = dict(zip(keys, ends, strict=True)) if ends and not any(key in chosen for key in keys) else {}
    return found | model.description.data_settings


def _made_before_format_3(out: Folder, identity: Identity) -> GraphManifest | None:
    """The folder's manifest, if this same command wrote it when there was no profile.

    A repair gives the same files again, so that the model beside them stays valid.
    """
    found = None if out.has() else GraphManifest.find(out)
    if found is None or PROFILE in found.files:
        return None
    unread = {f"input.{EDGE_VALUES}"} if found.format_version == 1 else set()  # A PyG graph's edge columns.
    return found if set(changes(found.identity, identity)) <= unread else None


def _reading(data: Data, optional: frozenset[str], model: StoredModel | None, earlier: GraphManifest | None) -> Reading:
    if model:
        task: Any = "regression" if model.description.label_scale else "classification"
        data = replace(data, task=task, edge_columns=None if model.reads_edges else ())
        if model.description.multilabel and data.multilabel is None:
            data = replace(data, multilabel=True)
        return Reading(data, optional, guesses=False, learned=model.learned)
    if earlier and earlier.facts.edge_tables is None:  # As format 1 read it.
        dates = [name for name, words in earlier.facts.columns.items() if words == "left out: a date"]
        data = replace(data, directed=False, edge_columns=(), text_columns=(), task="classification")
        return Reading(replace(data, ignore_columns=(*data.ignore_columns, *dates)), optional, guesses=False)
    return Reading(data, optional)


def _save(prepared: Prepared, directory: Path, with_profile: bool) -> dict[str, Checksum]:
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
    profile = prepared.profile() if with_profile else None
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
