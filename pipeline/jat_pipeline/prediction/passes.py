"""Running a model over all nodes. Each task is one pass of one member over one range of them."""

import io
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import psutil
import torch
from safetensors.numpy import load, save

from jat.graph.block import as_tensor
from jat.graph.csr import cut_by_cost
from jat.inference.evaluation import Evaluation
from jat.inference.layerwise import NO_ROWS, Lookup, passes_of
from jat.nn.steps import embedding as embedding_step
from jat.tasks.blend import Outputs
from jat.tasks.labels import Labels, Quantities
from jat.tasks.task import MANY_CLASSES, Decisions
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.predictions import part_name, prediction_table
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.gpus import local_device
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.model.hardware import PREDICTION_FIX, Hardware, hardware_of, network_conditions
from jat_pipeline.model.inputs import has_sparse_inputs
from jat_pipeline.model.networks import build_network, build_predictor
from jat_pipeline.model.setup import SavedSetup
from jat_pipeline.model.trees import saved_trees
from jat_pipeline.prediction.job import PredictJob
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.encoding import array_bytes, table_bytes
from jat_pipeline.storage.folder import Folder, checksum_of
from jat_pipeline.storage.output import Output
from jat_pipeline.storage.pieces import Receipt, finished_pieces, make_piece
from jat_pipeline.storage.records import Checksum, fingerprint

_BLEND = "blend"  # The last pass of a model with several members. It blends their outputs.
_ENTRIES_A_NODE = 32  # What a node costs a shard, besides its edges.
_CLASSES_AN_ENTRY = 8  # Where they are many.
_FEWEST_SHARDS = 8
_LEAST_COST = 2**15
_MOST_COST = 2**22
_MOST_BYTES_IN_MEMORY = 2**31
RowFiles = tuple[tuple[str, Checksum], ...]  # Arrays of rows in the work folder, by name.


@dataclass(frozen=True)
class Shard:
    job: PredictJob
    member: str
    pass_number: int
    number: int
    nodes: slice
    # The previous pass's rows, in order. For the blend, the outputs of each of the graph's `members` for this range.
    # A later pass of a network that is given none runs the passes before it by itself, in its memory.
    earlier: RowFiles

    @property
    def work(self) -> Folder:
        return self.job.work

    @property
    def name(self) -> str:
        return f"rows-{self.member}-{self.pass_number}-{self.number:05d}"

    @property
    def embedding_name(self) -> str:
        return f"embeddings-{self.number:05d}.npy"


class ShardReceipt(Receipt):
    hardware: Hardware


def run_passes(
    job: PredictJob, runs_lead: bool, runner: Runner, output: Output
) -> tuple[dict[str, list[ShardReceipt]], int]:
    """Returns each member's last receipts, and the workers' peak memory. The last member's hold the predictions.

    With `runs_lead`, the heaviest network runs even if it has no weight.
    """
    graph = job.graph
    members = graph.members
    if runs_lead and graph.model.lead not in members:
        members.append(graph.model.lead)
    passes = {member: _count_passes(graph, member) for member in members}
    if len(graph.model.members) > 1:
        passes[_BLEND] = 1
    ranges = _node_ranges(graph)
    log(f"predict: {sum(passes.values())} passes of {len(ranges)} shard(s)")
    done = finished_pieces(job.work, ShardReceipt)
    latest: dict[str, list[ShardReceipt]] = {}
    with output.progress(sum(passes.values()) * len(ranges), len(done)) as progress:
        for member, count in passes.items():
            own_job = replace(job, device="cpu") if member in (TREES, _BLEND) else job
            last_pass = [Shard(own_job, member, count - 1, number, nodes, ()) for number, nodes in enumerate(ranges)]
            first_pass = 0 if _needs_earlier_passes(last_pass, done, runner) else count - 1
            progress.advance(first_pass * len(ranges))
            for pass_number in range(first_pass, count):
                shards = []
                earlier = row_files(latest.get(member, []))
                for shard in last_pass:
                    if member == _BLEND:
                        earlier = row_files(latest[name][shard.number] for name in graph.members)
                    shards.append(replace(shard, pass_number=pass_number, earlier=earlier))
                waiting = [shard for shard in shards if shard.name not in done]
                for shard, receipt in runner.map(predict_shard, waiting, own_job.device):
                    done[shard.name] = receipt
                    progress.advance(1)
                latest[member] = [done[shard.name] for shard in shards]
    return latest, max(receipt.memory for receipt in done.values())


def _node_ranges(graph: ScoredGraph) -> list[slice]:
    start = first_row(graph)
    costs = graph.topology().degrees()[start:] + _ENTRIES_A_NODE
    if (classes := len(graph.model.description.classes)) > MANY_CLASSES:
        costs += classes // _CLASSES_AN_ENTRY
    ranges = cut_by_cost(costs, np.clip(costs.sum() / _FEWEST_SHARDS, _LEAST_COST, _MOST_COST))
    return [slice(start + first, start + stop) for first, stop in ranges]


def _needs_earlier_passes(last_pass: list[Shard], done: Container[str], runner: Runner) -> bool:
    """Tells whether a member's other passes must be stored as shards. A GPU or a lone process can often do without."""
    job = last_pass[0].job
    if all(shard.name in done for shard in last_pass) and not job.settings.predict.embeddings:
        return False
    if last_pass[0].member in (TREES, _BLEND) or (job.device == "cpu" and not isinstance(runner, LocalRunner)):
        return True
    return not runner.call(_stays_in_memory, last_pass[0], job.device)


def first_row(graph: ScoredGraph) -> int:
    """The passes begin here, since the snapshots before it have no case."""
    return graph.facts.snapshots[int(graph.snapshot_of(graph.cases.scored_rows[0]))].start


def _count_passes(graph: ScoredGraph, member: str) -> int:
    if member == TREES:
        return 1
    setup = SavedSetup.of(graph, member)
    return len(passes_of(build_network(setup), has_sparse_inputs(setup)))


def row_files(receipts: Iterable[ShardReceipt]) -> RowFiles:
    return tuple(file for receipt in receipts for file in receipt.files.items() if file[0].startswith("rows"))


def read_rows_of(work: Folder, files: RowFiles, nodes: np.ndarray) -> np.ndarray:
    """Returns the rows of these ascending `nodes`, from the files of a whole pass."""
    found = []
    start = 0
    for file in files:
        rows = _read_rows(work, *file)
        found.append(rows[nodes[(nodes >= start) & (nodes < start + len(rows))] - start])
        start += len(rows)
    return np.concatenate(found)


def read_decisions(work: Folder, shards: int) -> Decisions:
    parts = [load(work.read(f"decisions-{number:05d}")) for number in range(shards)]
    return Decisions(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def tidy_cache(job: PredictJob) -> None:
    job.graph.cache.drop(_cache_prefix(job))
    job.graph.cache.trim()


def _cache_prefix(job: PredictJob) -> str:
    return f"rows-{fingerprint(job.work.location)}"


def _read_rows(work: Folder, name: str, checksum: Checksum | None = None) -> np.ndarray:
    data = work.read(name)
    if checksum is not None and checksum_of(data) != checksum:
        raise InputError(f"{work}/{name} is damaged. Run again, which makes it afresh.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _worker_for(shard: Shard) -> "_Worker":
    kind = {_BLEND: _Worker, TREES: _TreeWorker}.get(shard.member, _NetworkWorker)
    return per_process.once((shard.work, shard.member), lambda: kind(shard))


def _stays_in_memory(shard: Shard) -> bool:
    with network_conditions(shard.job.threads, PREDICTION_FIX):
        return cast(_NetworkWorker, _worker_for(shard)).stays_in_memory()


def predict_shard(shard: Shard) -> ShardReceipt:
    with network_conditions(shard.job.threads, PREDICTION_FIX):
        receipt = ShardReceipt(hardware=hardware_of(local_device(shard.job.device), shard.job.settings.model.backend))
        return make_piece(shard.work, shard.name, lambda: (_worker_for(shard).files(shard), receipt))


class _Worker:
    """What a process keeps for all the shards of one member. This base class does the blend's pass."""

    def __init__(self, shard: Shard) -> None:
        self.graph = shard.job.graph  # It works out only once how its nodes relate to the model's.

    def files(self, shard: Shard) -> dict[str, bytes]:
        files = zip(self.graph.members, shard.earlier, strict=True)
        return self.predictions(shard, {name: _read_rows(shard.work, *file) for name, file in files}, None)

    def predictions(self, shard: Shard, outputs: Outputs, embedding: np.ndarray | None) -> dict[str, bytes]:
        """Returns the range's part of the table and its decisions. An earlier pass saved any missing `embedding`."""
        graph = self.graph
        task = graph.model.task
        stored = graph.model.description
        wanted = shard.job.settings.predict
        is_case = graph.cases.is_scored[shard.nodes]
        cases = np.r_[shard.nodes][is_case]
        blended, further = graph.blended({name: rows[is_case] for name, rows in outputs.items()}, cases)
        if graph.comparable is None:
            decisions = task.decide(blended, stored.threshold)
        else:
            decisions = task.decide_against(blended, stored.threshold, graph.comparable.values[cases])
        columns = task.output_columns(blended, decisions) | further
        if wanted.probabilities and stored.classes:
            columns["probabilities"] = blended
        if wanted.embeddings:
            embedding = _read_rows(shard.work, shard.embedding_name) if embedding is None else embedding
            columns["embedding"] = embedding[is_case]
        predictions = (Quantities if stored.label_scale else Labels)(stored.classes, decisions.predictions)
        table = prediction_table(graph, cases, predictions, columns, stored.labelled_kinds)
        arrays = {name: array for name, array in vars(decisions).items() if array is not None}
        return {
            part_name(shard.number, hidden=wanted.format == "csv" or wanted.ranks): table_bytes(table),
            f"decisions-{shard.number:05d}": save(arrays),
        }


class _TreeWorker(_Worker):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self._trees, self._table = saved_trees(self.graph)

    def files(self, shard: Shard) -> dict[str, bytes]:
        rows = self._trees.probabilities(self.graph.model.task, self._table, np.r_[shard.nodes])
        return {f"{shard.name}.npy": array_bytes(rows)}


class _NetworkWorker(_Worker):
    """Keeps the loaded network, and the rows of the pass before the current one."""

    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        settings = shard.job.settings
        device = local_device(shard.job.device)
        self._layerwise = build_predictor(
            self.graph, shard.member, device, settings.cluster.placement, settings.model.backend
        )
        self._keeps_embedding = settings.predict.embeddings and shard.member == self.graph.model.lead
        self._pass_number = 0
        self._earlier = NO_ROWS

    def stays_in_memory(self) -> bool:
        """Tells whether this worker can run all passes but the last with no files between them.

        It then does so for the whole graph, which takes less time than writing the rows and reading them back.
        """
        passes = self._layerwise.passes
        if self._keeps_embedding and embedding_step not in passes[-1].steps:
            return False
        widest = max(sum(each.block_step.widths) for each in passes if each.block_step)
        floats = 2 * widest * (self.graph.facts.rows - first_row(self.graph))  # A pass reads rows and writes others.
        if self._layerwise.device.type == "cpu":
            return 4 * floats <= min(_MOST_BYTES_IN_MEMORY, psutil.virtual_memory().available / 4)
        return self._layerwise.device_for(4 * floats).type == "cuda"

    def files(self, shard: Shard) -> dict[str, bytes]:
        rows, embedding = self._run(shard)
        if shard.pass_number < len(self._layerwise.passes) - 1:
            found = rows.numpy()
        elif torch.isfinite(rows).all():
            found = self.graph.model.task.probabilities(rows)
            if len(self.graph.model.members) == 1:
                return self.predictions(shard, {shard.member: found}, embedding)
        else:
            raise InputError(
                "The model's outputs overflow on this graph. Check that its features are on the same scale."
            )
        files = {f"{shard.name}.npy": array_bytes(found)}
        if embedding is not None:
            files[shard.embedding_name] = array_bytes(embedding)
        return files

    def _run(self, shard: Shard) -> tuple[torch.Tensor, np.ndarray | None]:
        """Returns the range's rows, and any embedding that is wanted."""
        number = shard.pass_number
        if number != self._pass_number:
            self._earlier = NO_ROWS  # They are freed before the next are built.
            self._earlier = self._rows_before(shard)
            self._pass_number = number
        chunks = []
        embeddings = []
        for nodes in self._layerwise.chunks(number, np.r_[shard.nodes]):
            prepared = self._layerwise.prepare(number, nodes)
            chunk, embedding = self._layerwise.run(number, prepared, self._earlier)
            chunks.append(chunk.cpu())
            if embedding is not None and self._keeps_embedding:
                embeddings.append(embedding.cpu().numpy())
        return torch.cat(chunks), np.concatenate(embeddings) if embeddings else None

    def _rows_before(self, shard: Shard) -> Lookup:
        layerwise = self._layerwise
        if shard.pass_number == 0:
            return NO_ROWS
        if not shard.earlier:
            nodes = np.arange(first_row(self.graph), self.graph.facts.rows)
            # BLAS rounds by a chunk's shape. Cutting where the shards do gives exactly a cluster's results.
            cuts = [each.start for each in _node_ranges(self.graph)] if layerwise.device.type == "cpu" else []
            evaluation = Evaluation(layerwise.network, layerwise.loader, nodes, layerwise.device, cuts=cuts)
            return evaluation.before(shard.pass_number)
        stored = _earlier_rows(shard)
        return Lookup(as_tensor(stored).to(layerwise.device_for(stored.nbytes)))


def _earlier_rows(shard: Shard) -> np.ndarray:
    shard.job.graph.cache.drop(f"{_cache_prefix(shard.job)}-{shard.pass_number - 1}-")
    key = f"{_cache_prefix(shard.job)}-{shard.pass_number}-{fingerprint(shard.earlier)}"
    width = _read_rows(shard.work, *shard.earlier[0]).shape[1]

    def blocks() -> Iterator[np.ndarray]:
        yield np.zeros((first_row(shard.job.graph), width), np.float32)
        yield from (_read_rows(shard.work, *part) for part in shard.earlier)

    return shard.job.graph.cache.derive(key, (shard.job.graph.facts.rows, width), blocks)
