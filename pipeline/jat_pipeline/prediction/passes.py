"""What a predict task does: one pass of one member of the model, over one range of nodes."""

import io
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np
import torch
from safetensors.numpy import load, save

from jat.graph.block import as_tensor
from jat.inference.layerwise import passes_of
from jat.tasks.blend import Outputs
from jat.tasks.task import MANY_CLASSES, Decisions
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES, StoredModel
from jat_pipeline.artifacts.predictions import part_name, prediction_table
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.local import local_device
from jat_pipeline.errors import InputError
from jat_pipeline.model.boosting import saved_trees
from jat_pipeline.model.builders import build_predictor, saved_network
from jat_pipeline.model.derived import has_sparse_inputs
from jat_pipeline.model.hardware import PREDICTION_FIX, Hardware, hardware_of, network_conditions
from jat_pipeline.settings.schema import Settings
from jat_pipeline.storage.encoding import array_bytes, table_bytes
from jat_pipeline.storage.folder import Folder, checksum_of
from jat_pipeline.storage.pieces import Receipt, make_piece
from jat_pipeline.storage.records import Checksum, fingerprint

BLEND = "blend"  # The last pass of a model with several members: it blends their outputs.
RowFiles = tuple[tuple[str, Checksum], ...]  # Arrays of rows in the work folder, by name.


@dataclass(frozen=True)
class Shard:
    model: StoredModel
    graph: ScoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    device: str
    threads: int
    member: str = ""
    pass_number: int = 0
    number: int = 0
    start: int = 0
    stop: int = 0
    # The previous pass's rows, in order. For the blend, the outputs of each of the graph's `members` for this range.
    earlier: RowFiles = ()

    @property
    def name(self) -> str:
        """With many classes the ranges were longer before format 5, and work begun then must not be taken up."""
        short = "-short" * (len(self.model.description.classes) > MANY_CLASSES)
        return f"rows{self.pass_number}-{self.number:05d}{short}{self.member and '-' + self.member}"

    @property
    def embedding_name(self) -> str:
        return f"embeddings-{self.number:05d}.npy"

    @property
    def cache_prefix(self) -> str:
        return f"rows-{fingerprint(self.work.location)}"

    def tidy_cache(self) -> None:
        self.graph.cache.drop(self.cache_prefix)
        self.graph.cache.trim()


class ShardReceipt(Receipt):
    hardware: Hardware | None = None  # None in work that was begun in format 1.


def count_passes(model: StoredModel, member: str, graph: StoredGraph) -> int:
    if member in (TREES, BLEND):
        return 1
    is_sparse = has_sparse_inputs(graph, model.settings_of(member), model.task.input_width)
    return len(passes_of(saved_network(model, member), is_sparse))


def predict_shard(shard: Shard) -> ShardReceipt:
    with network_conditions(shard.threads, PREDICTION_FIX):
        receipt = ShardReceipt(hardware=hardware_of(local_device(shard.device), shard.settings.model.backend))
        return make_piece(shard.work, shard.name, lambda: (_files(shard), receipt))


def read_decisions(work: Folder, shards: int) -> Decisions:
    parts = [load(work.read(f"decisions-{number:05d}")) for number in range(shards)]
    # Work that was begun before format 6 has no errors.
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return Decisions(**{name: np.concatenate([part[name] for part in parts]) for name in names})


class _Worker(Protocol):
    model: StoredModel
    graph: ScoredGraph

    def run(self, shard: Shard) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """(the range's rows, any embedding that is wanted, whether the rows are probabilities)"""


class _NetworkWorker:
    """The loaded network, and the rows of the pass before the current one."""

    def __init__(self, shard: Shard) -> None:
        self.model, self.graph = shard.model, shard.graph
        options = local_device(shard.device), shard.settings.cluster.placement, shard.settings.model.backend
        self.layerwise = build_predictor(self.model, self.graph, shard.coefficients, shard.member, *options)
        self._pass_number, self._earlier = 0, torch.empty(0)

    def run(self, shard: Shard) -> tuple[np.ndarray, np.ndarray | None, bool]:
        number, chunks, embeddings = shard.pass_number, [], []
        if shard.earlier and number != self._pass_number:
            self._earlier = torch.empty(0)  # Freed before the next is built.
            self._earlier, self._pass_number = as_tensor(_earlier_rows(shard)), number
        for nodes in self.layerwise.chunks(number, np.arange(shard.start, shard.stop)):
            prepared = self.layerwise.prepare(number, nodes)
            chunk, embedding = self.layerwise.run(
                number, prepared, lambda ids: self._earlier.index_select(0, ids.cpu())
            )
            chunks.append(chunk.cpu())
            if embedding is not None and shard.settings.predict.embeddings and shard.member == self.model.lead:
                embeddings.append(embedding.cpu().numpy())
        rows, is_last = torch.cat(chunks), number == len(self.layerwise.passes) - 1
        if is_last and not torch.isfinite(rows).all():
            raise InputError(
                "The model's outputs overflow on this graph. Check that its features are on the same scale."
            )
        found = self.model.task.probabilities(rows) if is_last else rows.numpy()
        return found, np.concatenate(embeddings) if embeddings else None, is_last


class _TreeWorker:
    def __init__(self, shard: Shard) -> None:
        self.model, self.graph = shard.model, shard.graph
        self._trees, self._table = saved_trees(self.model, self.graph, shard.coefficients)

    def run(self, shard: Shard) -> tuple[np.ndarray, None, bool]:
        return self._trees.probabilities(self.model.task, self._table, np.arange(shard.start, shard.stop)), None, True


def _earlier_rows(shard: Shard) -> np.ndarray:
    shard.graph.cache.drop(f"{shard.cache_prefix}-{shard.pass_number - 1}-")
    key = f"{shard.cache_prefix}-{shard.pass_number}-{fingerprint(shard.earlier)}"
    shape = (shard.graph.facts.nodes, _read_rows(shard.work, *shard.earlier[0]).shape[1])
    return shard.graph.cache.derive(key, shape, lambda: (_read_rows(shard.work, *part) for part in shard.earlier))


def read_rows_of(work: Folder, files: RowFiles, nodes: np.ndarray) -> np.ndarray:
    """The rows of these ascending `nodes`, from the files of a whole pass."""
    found, start = [], 0
    for file in files:
        rows = _read_rows(work, *file)
        found.append(rows[nodes[(nodes >= start) & (nodes < start + len(rows))] - start])
        start += len(rows)
    return np.concatenate(found)


def _read_rows(work: Folder, name: str, checksum: Checksum | None = None) -> np.ndarray:
    data = work.read(name)
    if checksum is not None and checksum_of(data) != checksum:
        raise InputError(f"{work}/{name} is damaged. Run again, which makes it afresh.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _files(shard: Shard) -> dict[str, bytes]:
    if shard.member == BLEND:
        # The graph is kept, since it works out once how its nodes relate to the model's.
        graph = per_process.once((shard.work, BLEND), lambda: shard.graph)
        outputs = {name: _read_rows(shard.work, *file) for name, file in zip(graph.members, shard.earlier, strict=True)}
        return _predictions(shard, graph, outputs, None)
    kind = _TreeWorker if shard.member == TREES else _NetworkWorker
    worker = cast(_Worker, per_process.once((shard.work, shard.member), lambda: kind(shard)))
    rows, embedding, are_outputs = worker.run(shard)
    if are_outputs and not worker.model.description.members:
        return _predictions(shard, worker.graph, {"": rows}, embedding)
    kept = {} if embedding is None else {shard.embedding_name: array_bytes(embedding)}
    return {f"{shard.name}.npy": array_bytes(rows)} | kept


def _predictions(shard: Shard, graph: ScoredGraph, outputs: Outputs, embedding: np.ndarray | None) -> dict[str, bytes]:
    """The range's part of the table, and its decisions. Without an `embedding`, an earlier pass has saved it."""
    model, wanted, nodes = graph.model, shard.settings.predict, slice(shard.start, shard.stop)
    task, description = model.task, model.description
    blended, further = graph.blended(outputs, nodes)
    if graph.comparable is None:
        decisions = task.decide(blended, description.threshold)
    else:
        decisions = task.decide_against(blended, description.threshold, graph.comparable.values[nodes])
    columns = task.output_columns(blended, decisions) | further
    if wanted.probabilities and description.classes:
        columns["probabilities"] = blended
    if wanted.embeddings:
        columns["embedding"] = _read_rows(shard.work, shard.embedding_name) if embedding is None else embedding
    table = prediction_table(graph, nodes, model.as_labels(decisions.predictions), columns, description.labelled_kinds)
    return {
        part_name(shard.number, hidden=wanted.format == "csv" or wanted.ranks): table_bytes(table),
        f"decisions-{shard.number:05d}": save({name: v for name, v in vars(decisions).items() if v is not None}),
    }
