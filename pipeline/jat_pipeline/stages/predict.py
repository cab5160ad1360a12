"""model/, graph/ and coefficients/ -> predictions/"""

import io
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.numpy import load, save

from jat.graph.block import as_tensor
from jat.graph.csr import cut_by_cost
from jat.inference.layerwise import Layerwise
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.predictions import METRICS, part_name
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.results import PredictionsResult
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.settings.resolve import needs_coefficients
from jat_pipeline.settings.schema import Settings
from jat_pipeline.settings.values import show
from jat_pipeline.stages.builders import build_network, build_predictor, local_device, network_conditions
from jat_pipeline.stages.scoring import decide, prediction_table, score
from jat_pipeline.storage.encoding import array_bytes, table_bytes
from jat_pipeline.storage.folder import Checksum, Folder, checksum_of
from jat_pipeline.storage.manifest import changes, fingerprint
from jat_pipeline.storage.output import Output
from jat_pipeline.storage.pieces import Receipt, finished_pieces, save_piece
from jat_pipeline.tables import spreadsheet

_ENTRIES_A_NODE = 32  # What a node costs a shard, besides its edges.
_FEWEST_SHARDS, _LEAST_COST, _MOST_COST = 8, 2**15, 2**22


@dataclass(frozen=True)
class Shard:
    """One pass over one range of nodes."""

    model: StoredModel
    graph: StoredGraph
    coefficients: StoredCoefficients | None
    settings: Settings
    work: Folder
    device: str
    threads: int
    layer: int
    number: int = 0
    start: int = 0
    stop: int = 0
    earlier: tuple[tuple[str, Checksum], ...] = ()  # The previous pass's rows, in order.

    @property
    def name(self) -> str:
        return f"pass{self.layer + 1}-{self.number:05d}"


def check_fits(model: StoredModel, graph: StoredGraph, coefficients: StoredCoefficients | None) -> None:
    ours, theirs = model.description, graph.description
    if graph.facts["features"] != ours["features"] or any(
        ours[key] != theirs[key] for key in ("transforms", "spectral")
    ):
        raise InputError(
            f"The features of {graph.folder} ({graph.facts['features']:,} wide) were not made as those of "
            f"{model.folder} were ({ours['features']:,} wide). Give `jat predict` the source in place of the graph "
            "folder, and it applies the model's own transforms."
        )
    if ours["spectral"] and not np.array_equal(
        graph.array("spectral")[(places := model.places_of(graph.ids)) >= 0],
        model.per_node("spectral", places)[places >= 0],
    ):
        raise InputError(f"{graph.folder} has eigenvectors of its own. Give `jat predict` the source in its place.")
    if coefficients is not None:
        coefficients.check_matches(graph)
        for key, trained in ours["structure"].items():
            if key != "structure.tolerance" and coefficients.structure.get(key) != trained:
                raise InputError(
                    f"The model was trained with {key} {show(trained)}, but {coefficients.folder} has "
                    f"{show(coefficients.structure.get(key))}. Leave out --coefficients, and jat solves it afresh."
                )


def predict(
    model: StoredModel,
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    out: Folder,
    settings: Settings,
    runner: Runner,
    overwrite: bool = False,
) -> PredictionsResult:
    coefficients = coefficients if needs_coefficients(model.settings) else None
    check_fits(model, graph, coefficients)
    lineage = {key: v for key, v in model.manifest.identity.items() if key not in ("train.epochs", "train.patience")}
    identity = settings.flat("predict") | {
        "input.model": fingerprint(lineage),
        "input.weights": model.fingerprint(),
        "input.graph": graph.manifest.content(),
        "input.coefficients": coefficients and coefficients.manifest.content(),
    }
    with Output(
        out, "predictions", identity, overwrite, lambda old: set(changes(old, identity)) == {"input.weights"}
    ) as output:
        if output.finished:
            return PredictionsResult(out.location, True, output.finished)
        runner.check([model.folder, graph.folder, output.work, *([coefficients.folder] if coefficients else [])])
        template = Shard(model, graph, coefficients, settings, output.work, runner.device(), runner.threads(), 0)
        try:
            receipts, memory = _run_passes(template, output, runner)
        finally:
            per_process.forget()
            runner.everywhere(partial(_tidy_cache, template))

        parts = {
            name: checksum for receipt in receipts for name, checksum in receipt["files"].items() if "part-" in name
        }
        decisions = [load(output.work.read(f"decisions-{number:05d}")) for number in range(len(receipts))]
        metrics, notes = score(model, graph, {key: np.concatenate([d[key] for d in decisions]) for key in decisions[0]})
        files = parts | {METRICS: output.work.write_json(METRICS, metrics)}
        if settings.predict.format == "csv":
            files["predictions.csv"], remarks = _write_csv(output.work, list(parts), model, graph)
            notes += remarks
        facts = {"nodes": graph.num_nodes, "metrics": metrics}
        return PredictionsResult(
            out.location, False, output.commit(files, settings.flat("predict"), facts, notes, memory)
        )


def _tidy_cache(shard: Shard) -> None:
    shard.graph.cache.drop(f"rows-{fingerprint(shard.work.location)}")
    shard.graph.cache.trim()


def _run_passes(template: Shard, output: Output, runner: Runner) -> tuple[list[Receipt], int]:
    """The last pass's receipts in order, and the workers' peak memory."""
    model, graph = template.model, template.graph
    classes = model.task.num_classes
    width = graph.facts["features"] + classes * bool(model.settings.model.label_inputs)
    network = build_network(model.settings, width, classes, 1)
    passes = range(-network.must_encode(not graph.has("features.npy")), network.depth)
    costs = graph.topology().degrees() + _ENTRIES_A_NODE
    ranges = cut_by_cost(costs, np.clip(costs.sum() / _FEWEST_SHARDS, _LEAST_COST, _MOST_COST))

    log(f"predict: {len(passes)} passes of {len(ranges)} shard(s)")
    done, receipts = finished_pieces(output.work), list[Receipt]()
    with Progress("predict", len(passes) * len(ranges), len(done)) as progress:
        for layer in passes:
            earlier = tuple(
                item for receipt in receipts for item in receipt["files"].items() if item[0].startswith("pass")
            )
            shards = [
                replace(template, layer=layer, number=number, start=start, stop=stop, earlier=earlier)
                for number, (start, stop) in enumerate(ranges)
            ]
            for shard, receipt in runner.map(predict_shard, [s for s in shards if s.name not in done], uses_torch=True):
                done[shard.name] = receipt
                progress.advance(1)
                output.lease.progress = progress.done / progress.total
            receipts = [done[shard.name] for shard in shards]
    return receipts, max(receipt["memory"] for receipt in done.values())


class _Worker:
    """The loaded model, and the rows of the pass before the current one."""

    def __init__(self, shard: Shard) -> None:
        device = local_device(shard.device)
        self.model, self.graph = shard.model, shard.graph
        self.layerwise = build_predictor(
            self.model, self.graph, shard.coefficients, device, shard.settings.cluster.placement
        )
        self._earlier: tuple[int, torch.Tensor] | None = None

    def earlier_rows(self, shard: Shard) -> torch.Tensor:
        if shard.earlier and (self._earlier is None or self._earlier[0] != shard.layer):
            self._earlier = None
            cache, prefix = self.graph.cache, f"rows-{fingerprint(shard.work.location)}"
            cache.drop(f"{prefix}-{shard.layer - 1}-")
            shape = (self.graph.num_nodes, _read_rows(shard.work, *shard.earlier[0]).shape[1])
            key = f"{prefix}-{shard.layer}-{fingerprint(shard.earlier)}"
            rows = cache.derive(key, shape, lambda: (_read_rows(shard.work, *part) for part in shard.earlier))
            self._earlier = shard.layer, as_tensor(rows)
        return self._earlier[1] if self._earlier else torch.empty(0)


def _read_rows(work: Folder, name: str, checksum: Checksum | None = None) -> np.ndarray:
    data = work.read(name)
    if checksum is not None and checksum_of(data) != checksum:
        raise InputError(f"{work}/{name} is damaged. Run again, which makes it afresh.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def predict_shard(shard: Shard) -> Receipt:
    memory = PeakMemory()
    try:
        with network_conditions(shard.threads):
            worker = per_process.once(shard.work, lambda: _Worker(shard))
            files = _files(shard, worker, *_compute(shard, worker.layerwise, worker.earlier_rows(shard)))
    finally:
        peak = memory.stop()
    return save_piece(shard.work, shard.name, files, memory=peak)


def _compute(shard: Shard, layerwise: Layerwise, earlier: torch.Tensor) -> tuple[torch.Tensor, np.ndarray | None]:
    """(rows, and the embeddings if this pass gives them and they are wanted)."""
    embeds = shard.settings.predict.embeddings and shard.layer == layerwise.network.embedding_layer
    rows, embeddings = [], []
    for chunk in layerwise.chunks(shard.layer, np.arange(shard.start, shard.stop)):
        prepared = layerwise.prepare(shard.layer, chunk)
        out, embedding = layerwise.run(shard.layer, prepared, lambda nodes: earlier.index_select(0, nodes.cpu()))
        rows.append(out.cpu())
        embeddings += [embedding.cpu()] if embeds else []
    return torch.cat(rows), torch.cat(embeddings).numpy() if embeds else None


def _files(shard: Shard, worker: _Worker, rows: torch.Tensor, embeddings: np.ndarray | None) -> dict[str, bytes]:
    embedding_name, wanted = f"embeddings-{shard.number:05d}.npy", shard.settings.predict
    if shard.layer != worker.layerwise.passes[-1]:
        extra = {} if embeddings is None else {embedding_name: array_bytes(embeddings)}
        return {f"{shard.name}.npy": array_bytes(rows.numpy())} | extra
    if not torch.isfinite(rows).all():
        raise InputError("The model's outputs overflow on this graph. Check that its features are on the same scale.")
    if wanted.embeddings and embeddings is None:
        embeddings = _read_rows(shard.work, embedding_name)
    probabilities = worker.model.task.probabilities(rows)
    decisions = decide(worker.model, probabilities)
    nodes = slice(shard.start, shard.stop)
    table = prediction_table(
        worker.model, worker.graph, nodes, probabilities, decisions, wanted.probabilities, embeddings
    )
    return {
        part_name(shard.number, hidden=wanted.format == "csv"): table_bytes(table),
        f"decisions-{shard.number:05d}": save(decisions),
    }


def _write_csv(work: Folder, parts: list[str], model: StoredModel, graph: StoredGraph) -> tuple[Checksum, list[str]]:
    tables = (pq.read_table(pa.BufferReader(work.read(name))) for name in parts)
    titles: dict[str, Any] = {"probabilities": [f"probability_{name}" for name in model.description["classes"]]}
    with work.staging() as directory:
        with (directory / "predictions.csv").open("wb") as stream:
            guarded = spreadsheet.write_csv(tables, stream, titles)
        checksum = Folder.at(directory).checksum("predictions.csv") or {}
    notes = [f"{guarded:,} cells start with an apostrophe, so that a spreadsheet keeps them as text."] * bool(guarded)
    if graph.num_nodes > spreadsheet.MOST_ROWS:
        notes.append(f"A spreadsheet shows only the first {spreadsheet.MOST_ROWS:,} rows of predictions.csv.")
    return checksum, notes
