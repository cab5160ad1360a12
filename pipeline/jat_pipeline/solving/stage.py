"""graph/ -> coefficients/"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jat.graph.csr import Graph, cut_by_cost
from jat.structure import similarity
from jat.structure.rows import RowSolver
from jat.structure.self_expression import SelfExpression, row_costs
from jat_pipeline.artifacts.coefficients import (
    CoefficientFacts,
    CoefficientsManifest,
    PartReceipt,
    factors_name,
    part_bytes,
    part_prefix,
)
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.snapshots import LATEST, Snapshot
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.ingestion.inputs import content_of, find_input
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.runtime.progress import duration, log
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.resolve import LOW_RANK, check_choices, resolve_structure, structure_identity
from jat_pipeline.settings.schema import FIELDS, Settings, Structure
from jat_pipeline.solving.given_structure import read_given
from jat_pipeline.storage.encoding import array_bytes, map_array
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Finished, Output, identity_to_continue
from jat_pipeline.storage.pieces import finished_pieces, make_piece, save_piece
from jat_pipeline.storage.records import Checksum

_COST_OF_A_SHARD = 1.5e8  # A fraction of a second.
_FEWEST_SHARDS = 16  # Of each snapshot, unless those are many.
_FEWEST_SHARDS_IN_ALL = 48
_MOST_SHARDS = 512
_LEAST_COST = 2e5
_GIVEN = "_given"
_LEAST_COST_TO_ESTIMATE = 10**8  # Below this, compiling the estimate would take longer than the solve does.
_HOURS = 2 * 3600  # Core-seconds from which the stage offers a cheaper way.
_CAPS = (1000, 300, 100, 30)


@dataclass(frozen=True)
class Shard:
    graph: StoredGraph
    structure: Structure
    work: Folder
    snapshot: Snapshot
    name: str
    start: int
    stop: int
    cost: float
    array: tuple[str, Checksum] | None  # V, or the user's scores or embeddings.


def solve(
    graph: StoredGraph,
    out: Folder,
    choices: Choices,
    runner: Runner,
    overwrite: bool = False,
    objects: Objects | None = None,
) -> Finished[CoefficientsManifest]:
    check_choices(choices)
    if not overwrite:
        earlier = identity_to_continue(out, CoefficientsManifest)
        choices = choices.over({key: value for key, value in earlier.items() if key in FIELDS})
    structure = resolve_structure(choices, graph.facts.traits)
    with tempfile.TemporaryDirectory(prefix="jat-") as scratch:
        identity = {"input.topology": graph.manifest.topology(), **structure_identity(structure)}
        given = None
        if location := structure.scores or structure.embeddings:
            kind = "scores" if structure.scores else "embeddings"
            given = find_input(location, f"structure.{kind}", objects or Objects(), choices.given.data, Path(scratch))
            identity |= {f"input.{kind}_file": content_of(given), "input.node_ids": graph.facts.ids_fingerprint}
        with Output(out, CoefficientsManifest, identity, overwrite) as output:
            if output.finished:
                return output.finished
            notes: list[str] = []
            if given:
                array, notes = read_given(given, graph, choices.given)
                save_piece(output.work, _GIVEN, {f"{_GIVEN}.npy": array_bytes(array)}, PartReceipt())
            runner.check([graph.folder, output.work])
            try:
                pieces = _solve_all(graph, structure, output, runner)
            finally:
                per_process.forget()
                runner.everywhere(runner.cache.trim)
            files = {name: checksum for receipt in pieces.values() for name, checksum in receipt.files.items()}
            facts = coefficient_facts(graph, pieces)
            memory = max(receipt.memory for receipt in pieces.values())
            settings = Settings(structure=structure).flat("structure")
            notes += _restriction(graph, structure) + _warnings(structure, facts)
            return output.commit(files, settings, facts, notes, memory)


def cut_into_shards(graph: Graph, structure: Structure, snapshots: int = 1) -> list[tuple[int, int, float]]:
    """Returns the start, stop and cost of each shard of one snapshot. They do not depend on the number of workers."""
    costs = row_costs(graph) if structure.method == "self-expression" else 20.0 * (graph.degrees() + 1)
    if structure.method == "self-expression" and structure.support == "all":
        costs *= 100
    fewest = min(_FEWEST_SHARDS, max(_FEWEST_SHARDS_IN_ALL // snapshots, 1))
    budget = max(min(costs.sum() / fewest, _COST_OF_A_SHARD), costs.sum() / _MOST_SHARDS, _LEAST_COST)
    return [(start, stop, float(costs[start:stop].sum())) for start, stop in cut_by_cost(costs, budget)]


def reusable_pieces(output: Output[CoefficientsManifest]) -> dict[str, PartReceipt]:
    """Returns the pieces that an interrupted solve finished, and the sound ones of a result that is being repaired."""
    done = finished_pieces(output.work, PartReceipt)
    for piece, receipt in (output.previous.facts.pieces if output.previous else {}).items():
        if piece not in done and not output.folder.damaged(receipt.files):
            files = {name: output.folder.read(name) for name in receipt.files}
            done[piece] = save_piece(output.work, piece, files, receipt)
    return done


def _solve_all(
    graph: StoredGraph, structure: Structure, output: Output[CoefficientsManifest], runner: Runner
) -> dict[str, PartReceipt]:
    work = output.work
    done = reusable_pieces(output)
    if structure.method == "self-expression" and structure.support == "all" and graph.facts.edges > 100_000:
        log(
            "solve: structure.support all reads nodes up to four hops from each row. On a graph this large that is "
            "far slower than `neighbors`, and attention reads only the neighbours' entries."
        )
    shards = []
    for snapshot in graph.facts.snapshots:
        topology = graph.topology(snapshot)
        piece = factors_name(snapshot.name) if structure.method in LOW_RANK else _GIVEN
        if structure.method in LOW_RANK and piece not in done:
            from jat.structure.low_rank import factor

            log(f"solve: factorising at rank {structure.rank}")
            factors = factor(topology, structure.method, structure.rank or 1)
            done[piece] = save_piece(work, piece, {f"{piece}.npy": array_bytes(factors)}, PartReceipt())
        array = next(iter(done[piece].files.items())) if piece in done else None
        for number, cut in enumerate(cut_into_shards(topology, structure, len(graph.facts.snapshots))):
            name = f"{part_prefix(snapshot.name)}{number:05d}"
            shards.append(Shard(graph, structure, work, snapshot, name, *cut, array))

    # Largest first, so that no worker ends alone on a hub.
    waiting = [shard for shard in shards if shard.name not in done]
    waiting.sort(key=lambda shard: (-shard.snapshot.start, -shard.cost))
    total = sum(shard.cost for shard in shards)
    log(f"solve: {len(waiting)} of {len(shards)} shards to do")
    is_quick = total < _LEAST_COST_TO_ESTIMATE and structure.support == "neighbors"
    if waiting and structure.method == "self-expression" and not is_quick:
        _announce_cost(shards, waiting, runner)
    with output.progress(total, total - sum(shard.cost for shard in waiting)) as progress:
        for shard, receipt in runner.map(solve_shard, waiting):
            done[shard.name] = receipt
            progress.advance(shard.cost)
    return {name: done[name] for name in sorted(done) if name != _GIVEN}


def _announce_cost(shards: list[Shard], waiting: list[Shard], runner: Runner) -> None:
    """A task makes the estimate, since it needs the solver's tables, which that process then keeps for its shards."""
    ((first, of_its_snapshot),) = runner.map(estimate_snapshot, waiting[:1])
    its_cost = sum(shard.cost for shard in shards if shard.snapshot == first.snapshot)
    seconds = np.array(of_its_snapshot) * sum(shard.cost for shard in waiting) / its_cost
    if seconds[0] >= 1:
        log(f"solve: roughly {duration(seconds[0])} of work for one core; more cores share it")
    if seconds[0] >= _HOURS:
        enough = max(_HOURS / 2, 2 * seconds[-1])
        cap, capped = next(pair for pair in zip(_CAPS, seconds[1:], strict=True) if pair[1] <= enough)
        structure = shards[0].structure
        condition = ", with structure.support neighbors," if structure.support == "all" else ""
        log(
            "solve: that is HOURS of work. structure.max_neighbors restricts each larger row to that many neighbours; "
            f"at {min(cap, structure.max_neighbors or cap)}{condition} it would be roughly {duration(capped)}. "
            "A solve that is stopped resumes, with any number of workers."
        )


def estimate_snapshot(shard: Shard) -> list[float]:
    """Returns the core-seconds for all the rows of the shard's snapshot: as asked, and under each of `_CAPS`."""
    solver = _solver(shard)
    assert isinstance(solver, SelfExpression)
    seconds = solver.core_seconds()
    return [seconds, *(solver.core_seconds(cap) if seconds >= _HOURS / 10 else seconds for cap in _CAPS)]


def _solver(shard: Shard) -> RowSolver:
    return per_process.once((shard.work, shard.snapshot.name), lambda: _new_solver(shard))


def _new_solver(shard: Shard) -> RowSolver:
    structure = shard.structure
    graph = shard.graph.topology(shard.snapshot)
    if shard.array is not None:
        array = map_array(shard.graph.cache.fetch(shard.work, *shard.array, "Run again to make it afresh."))
        if structure.scores:
            return similarity.Listed(graph, shard.graph.topology(shard.graph.latest), array)
        return similarity.InnerProducts(graph, array)
    if structure.method == "self-expression":
        return SelfExpression(
            graph, structure.beta, structure.tolerance, structure.self_loops, structure.support, structure.max_neighbors
        )
    return similarity.Overlap(graph, structure.method, structure.self_loops)


def solve_shard(shard: Shard) -> PartReceipt:
    def make() -> tuple[dict[str, bytes], PartReceipt]:
        rows = _solver(shard).solve(shard.start, shard.stop)
        off_diagonal = rows.row[rows.row != rows.col]
        counts = {"nonzeros": len(rows.value), "filled_rows": np.count_nonzero(np.diff(off_diagonal, prepend=-1))}
        if rows.violations is not None and rows.objectives is not None:
            counts["objective"] = rows.objectives.sum()
            counts["worst_violation"] = rows.violations.max()
            counts["unsolved_rows"] = np.count_nonzero(rows.violations > shard.structure.tolerance)
        return {f"{shard.name}.parquet": part_bytes(rows)}, PartReceipt.model_validate(counts)

    return make_piece(shard.work, shard.name, make)


def coefficient_facts(graph: StoredGraph, pieces: dict[str, PartReceipt]) -> CoefficientFacts:
    parts = [receipt for name, receipt in pieces.items() if name.startswith(part_prefix(LATEST))]
    return CoefficientFacts(
        nonzeros=sum(part.nonzeros for part in parts),
        empty_row_share=1 - sum(part.filled_rows for part in parts) / (graph.latest.stop - graph.latest.start),
        objective=None if parts[0].objective is None else sum(part.objective or 0.0 for part in parts),
        worst_violation=max(receipt.worst_violation for receipt in pieces.values()),
        unsolved_rows=sum(receipt.unsolved_rows for receipt in pieces.values()),
        pieces={name: receipt.model_copy(update={"memory": 0}) for name, receipt in pieces.items()},
    )


def _restriction(graph: StoredGraph, structure: Structure) -> list[str]:
    if not (most := structure.max_neighbors):
        return []
    degrees = graph.topology(graph.latest).degrees()
    if not (rows := np.count_nonzero(degrees > most)):
        return []
    return [
        f"structure.max_neighbors restricted {rows:,} of {len(degrees):,} rows to {most:,} of their neighbours, "
        "drawn at random. C is 0 on those rows' other edges."
    ]


def _warnings(structure: Structure, facts: CoefficientFacts) -> list[str]:
    notes = []
    if facts.unsolved_rows:
        notes.append(
            f"{facts.unsolved_rows:,} rows did NOT reach the tolerance (worst violation "
            f"{facts.worst_violation:.3g}). C is stored as float32: raise structure.tolerance, or "
            "lower structure.beta."
        )
    if facts.empty_row_share > 0.9 and structure.method in ("self-expression", "cosine", "jaccard"):
        remedy = "" if structure.self_loops else " Set structure.self_loops to true to give them values."
        notes.append(
            f"C is nearly empty: {facts.empty_row_share:.0%} of nodes are in no triangle, or have no entry.{remedy}"
        )
    return notes
