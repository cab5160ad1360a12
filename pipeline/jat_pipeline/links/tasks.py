"""Running a stage as pieces. Each is a task of one core, and is kept once it is finished."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from jat.links.columns import ColumnVectors
from jat.links.known import Known
from jat.links.recommender import Embedding, Recommender
from jat.links.signals import Signal, signals_of
from jat.links.sparse_rows import lengths
from jat.links.spectrum import Spectrum
from jat.tasks.splits import sample
from jat_pipeline.artifacts.links import SolvedLinks, column_vectors_name, eigenvectors_name, likes_prefix
from jat_pipeline.cluster import per_process
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Output
from jat_pipeline.storage.pieces import R, make_piece


@dataclass(frozen=True)
class Piece(ABC, Generic[R]):
    work: Folder
    name: str

    @abstractmethod
    def make(self) -> tuple[dict[str, bytes], R]:
        """Returns its files and its receipt."""


def _task(piece: Piece[R]) -> R:
    return make_piece(piece.work, piece.name, piece.make)


def make_pieces(pieces: Sequence[Piece[R]], done: dict[str, R], runner: Runner, output: Output) -> dict[str, R]:
    """Makes those that are not `done`, and returns the receipts of all, in their order."""
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which can be limited only once it is loaded.

    waiting = [piece for piece in pieces if piece.name not in done]
    log(f"{output.kind.COMMAND}: {len(waiting)} of {len(pieces)} shards to do")
    try:
        with output.progress(len(pieces), len(pieces) - len(waiting)) as progress, threadpool_limits(1, "blas"):
            for piece, receipt in runner.map(_task, waiting):
                done[piece.name] = receipt
                progress.advance(1)
    finally:
        per_process.forget()
        runner.everywhere(runner.cache.trim)
    return {piece.name: done[piece.name] for piece in pieces}


@dataclass(frozen=True)
class Evidence:
    """All that speaks for links at the end of a period. A process builds it once for all its tasks."""

    known: Known
    signals: list[Signal]
    embeddings: list[Embedding]
    _recommenders: dict[tuple[str, ...], Recommender] = field(default_factory=dict)

    @classmethod
    def at(cls, solved: SolvedLinks, period: int) -> "Evidence":
        def build() -> Evidence:
            known = solved.graph.known(period)
            prefixes = (likes_prefix(period, *each) for each in enumerate(known.descriptions))
            signals = signals_of(known, [solved.alike(prefix) for prefix in prefixes])
            embeddings: list[Embedding] = [Spectrum(known.links, solved.coefficients.array(eigenvectors_name(period)))]
            if known.columns:
                embeddings.append(ColumnVectors(solved.coefficients.array(column_vectors_name(period))))
            return cls(known, signals, embeddings)

        key = solved.graph.stored.manifest.content(), solved.coefficients.manifest.content(), period
        return per_process.once(key, build)

    def recommender(self, groups: Sequence[str]) -> Recommender:
        if (key := tuple(groups)) not in self._recommenders:
            self._recommenders[key] = Recommender(self.known, self.signals, self.embeddings, groups)
        return self._recommenders[key]


def sources_of(links: csr_array, most: int, among: np.ndarray | bool = True) -> np.ndarray:
    """Returns the sources that have any of these links, or a fixed sample of them."""
    return sample(np.flatnonzero((lengths(links) > 0) & among), most)
