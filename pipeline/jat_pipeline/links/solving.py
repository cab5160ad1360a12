"""graph/ -> coefficients/: each node's likes with its row of C, and the dense vectors, once for each period."""

from dataclasses import dataclass

import numpy as np

from jat.graph.csr import cut_by_cost
from jat.links.columns import column_vectors
from jat.links.likeness import Likeness
from jat.links.spectrum import link_eigenvectors
from jat.tasks.splits import TEST
from jat_pipeline.artifacts.coefficients import CoefficientsManifest, PartReceipt
from jat_pipeline.artifacts.links import LinkGraph, column_vectors_name, eigenvectors_name, likes_bytes, likes_prefix
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.links.tasks import Piece, make_pieces
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.links import LINKS, SOLVER_KEYS
from jat_pipeline.settings.schema import Structure
from jat_pipeline.solving.stage import coefficient_facts, reusable_pieces
from jat_pipeline.storage.encoding import array_bytes
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Finished, Output, identity_to_continue

_COST_OF_A_ROW = 30  # Besides its edges, which cost 1 each up to `_MOST_COST`.
_MOST_COST = 1000
_LEAST_COST_OF_A_SHARD = 30_000
_MOST_COST_OF_A_SHARD = 1_000_000  # About two seconds.
_FEWEST_SHARDS = 16


@dataclass(frozen=True)
class _Rows(Piece[PartReceipt]):
    """The likes of some nodes, by one description."""

    graph: LinkGraph
    structure: Structure
    period: int
    description: int
    start: int
    stop: int

    def make(self) -> tuple[dict[str, bytes], PartReceipt]:
        solver = per_process.once((self.work, self.period, self.description), self._solver)
        likes = solver.solve(self.start, self.stop)
        rows = likes.row[likes.value != 0]
        receipt = PartReceipt(nonzeros=len(rows), filled_rows=len(np.unique(rows)))
        return {f"{self.name}.parquet": likes_bytes(likes)}, receipt

    def _solver(self) -> Likeness:
        description = self.graph.known(self.period).descriptions[self.description]
        ridge = None if description.is_further else self.structure.ridge
        return Likeness(description.matrix(), self.structure.likes, ridge, self.structure.lasso)


@dataclass(frozen=True)
class _Eigenvectors(Piece[PartReceipt]):
    graph: LinkGraph
    period: int

    def make(self) -> tuple[dict[str, bytes], PartReceipt]:
        vectors = link_eigenvectors(self.graph.known(self.period).links)
        return {f"{self.name}.npy": array_bytes(vectors)}, PartReceipt()


@dataclass(frozen=True)
class _ColumnVectors(Piece[PartReceipt]):
    graph: LinkGraph
    period: int

    def make(self) -> tuple[dict[str, bytes], PartReceipt]:
        known = self.graph.known(self.period)
        vectors = column_vectors(known.links, known.marks())
        return {f"{self.name}.npy": array_bytes(vectors)}, PartReceipt()


def solve(
    graph: LinkGraph, out: Folder, choices: Choices, runner: Runner, overwrite: bool
) -> Finished[CoefficientsManifest]:
    if not overwrite:
        earlier = identity_to_continue(out, CoefficientsManifest)
        choices = choices.over({key: earlier.get(key) for key in SOLVER_KEYS})
    settings = {key: value for key, value in choices.given.flat("structure").items() if key in SOLVER_KEYS}
    identity = {"data.task": LINKS, "input.graph": graph.stored.manifest.content()} | settings
    with Output(out, CoefficientsManifest, identity, overwrite) as output:
        if output.finished:
            return output.finished
        runner.check([graph.stored.folder, output.work])
        pieces = _pieces(graph, choices.given.structure, output.work)
        receipts = make_pieces(pieces, reusable_pieces(output), runner, output)
        files = {name: checksum for receipt in receipts.values() for name, checksum in receipt.files.items()}
        memory = max(receipt.memory for receipt in receipts.values())
        return output.commit(files, settings, coefficient_facts(graph.stored, receipts), [], memory)


def _pieces(graph: LinkGraph, structure: Structure, work: Folder) -> list[Piece[PartReceipt]]:
    """Lists the pieces, which do not depend on the number of workers. Those of one solver are adjacent."""
    costs = _COST_OF_A_ROW + np.minimum(graph.stored.topology().degrees(), _MOST_COST)
    cuts = cut_by_cost(costs, np.clip(costs.sum() / _FEWEST_SHARDS, _LEAST_COST_OF_A_SHARD, _MOST_COST_OF_A_SHARD))
    known = graph.known(TEST)
    pieces: list[Piece[PartReceipt]] = []
    for period in graph.periods:
        pieces.append(_Eigenvectors(work, eigenvectors_name(period), graph, period))
        if known.columns:
            pieces.append(_ColumnVectors(work, column_vectors_name(period), graph, period))
        for number, description in enumerate(known.descriptions):
            if description.is_constant and period != TEST:
                continue
            prefix = likes_prefix(period, number, description)
            for shard, (start, stop) in enumerate(cuts):
                pieces.append(_Rows(work, f"{prefix}{shard:05d}", graph, structure, period, number, start, stop))
    return pieces
