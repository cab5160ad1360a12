"""What a predict task does: one pass of the network over one range of nodes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import load, save
from torch import Tensor

from jat.graph.block import as_tensor
from jat.tasks.labels import Labels
from jat.tasks.task import Decisions
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import part_name, prediction_table
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.local import local_device
from jat_pipeline.errors import InputError
from jat_pipeline.settings.schema import Settings
from jat_pipeline.stages.builders import build_predictor
from jat_pipeline.stages.hardware import PREDICTION_FIX, Hardware, hardware_of, network_conditions
from jat_pipeline.storage.encoding import array_bytes, table_bytes
from jat_pipeline.storage.folder import Folder, checksum_of
from jat_pipeline.storage.pieces import Receipt, make_piece
from jat_pipeline.storage.records import Checksum, fingerprint


@dataclass(frozen=True)
class Shard:
    model: StoredModel
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    device: str
    threads: int
    pass_number: int = 0
    number: int = 0
    start: int = 0
    stop: int = 0
    earlier: tuple[tuple[str, Checksum], ...] = ()  # The previous pass's rows, in order.

    @property
    def name(self) -> str:
        return f"rows{self.pass_number}-{self.number:05d}"

    @property
    def cache_prefix(self) -> str:
        return f"rows-{fingerprint(self.work.location)}"

    def tidy_cache(self) -> None:
        self.graph.cache.drop(self.cache_prefix)
        self.graph.cache.trim()


class ShardReceipt(Receipt):
    hardware: Hardware | None = None  # None in work that was begun in format 1.


def predict_shard(shard: Shard) -> ShardReceipt:
    with network_conditions(shard.threads, PREDICTION_FIX):
        receipt = ShardReceipt(hardware=hardware_of(local_device(shard.device), shard.settings.model.backend))
        return make_piece(shard.work, shard.name, lambda: (_files(shard), receipt))


def read_decisions(work: Folder, shards: int) -> Decisions:
    parts = [load(work.read(f"decisions-{number:05d}")) for number in range(shards)]
    return Decisions(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


class _Worker:
    """The loaded model, and the rows of the pass before the current one."""

    def __init__(self, shard: Shard) -> None:
        self.model, self.graph = shard.model, shard.graph
        options = local_device(shard.device), shard.settings.cluster.placement, shard.settings.model.backend
        self.layerwise = build_predictor(self.model, self.graph, shard.coefficients, *options)
        self._pass_number, self._earlier = 0, torch.empty(0)

    def run(self, shard: Shard) -> Iterator[tuple[Tensor, Tensor | None]]:
        """What `Layerwise.run` gives for each chunk."""
        number = shard.pass_number
        if shard.earlier and number != self._pass_number:
            self._earlier = torch.empty(0)  # Freed before the next is built.
            self._earlier, self._pass_number = as_tensor(_earlier_rows(shard)), number
        for chunk in self.layerwise.chunks(number, np.arange(shard.start, shard.stop)):
            prepared = self.layerwise.prepare(number, chunk)
            yield self.layerwise.run(number, prepared, lambda nodes: self._earlier.index_select(0, nodes.cpu()))


def _earlier_rows(shard: Shard) -> np.ndarray:
    shard.graph.cache.drop(f"{shard.cache_prefix}-{shard.pass_number - 1}-")
    key = f"{shard.cache_prefix}-{shard.pass_number}-{fingerprint(shard.earlier)}"
    shape = (shard.graph.facts.nodes, _read_rows(shard.work, *shard.earlier[0]).shape[1])
    return shard.graph.cache.derive(key, shape, lambda: (_read_rows(shard.work, *part) for part in shard.earlier))


def _read_rows(work: Folder, name: str, checksum: Checksum | None = None) -> np.ndarray:
    data = work.read(name)
    if checksum is not None and checksum_of(data) != checksum:
        raise InputError(f"{work}/{name} is damaged. Run again, which makes it afresh.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _files(shard: Shard) -> dict[str, bytes]:
    worker, wanted = per_process.once(shard.work, lambda: _Worker(shard)), shard.settings.predict
    chunks, embeddings, embedding_name = [], [], f"embeddings-{shard.number:05d}.npy"
    for chunk, embedding in worker.run(shard):
        chunks.append(chunk.cpu())
        if wanted.embeddings and embedding is not None:
            embeddings.append(embedding.cpu().numpy())
    rows = torch.cat(chunks)
    if shard.pass_number < len(worker.layerwise.passes) - 1:
        kept = {embedding_name: array_bytes(np.concatenate(embeddings))} if embeddings else {}
        return {f"{shard.name}.npy": array_bytes(rows.numpy())} | kept

    if not torch.isfinite(rows).all():
        raise InputError("The model's outputs overflow on this graph. Check that its features are on the same scale.")
    task, description = worker.model.task, worker.model.description
    probabilities = task.probabilities(rows)
    decisions = task.decide(probabilities, description.threshold)
    outputs = task.output_columns(probabilities, decisions)
    if wanted.probabilities:
        outputs["probabilities"] = probabilities
    if wanted.embeddings:
        outputs["embedding"] = np.concatenate(embeddings) if embeddings else _read_rows(shard.work, embedding_name)
    predictions = Labels(description.classes, decisions.predictions)
    table = prediction_table(worker.graph, slice(shard.start, shard.stop), predictions, outputs)
    return {
        part_name(shard.number, hidden=wanted.format == "csv"): table_bytes(table),
        f"decisions-{shard.number:05d}": save({name: v for name, v in vars(decisions).items() if v is not None}),
    }
