"""The comparisons, and what makes one count."""

import statistics
from dataclasses import dataclass, field

import numpy as np

from benchmarks.measuring import median_and_range


@dataclass
class Outcome:
    seconds: list[float]  # One for each repeat.
    answer: list[float] = field(default_factory=list)  # What the other side must also arrive at.
    work: float = 0  # Edges attended over, or rows gathered.
    peak_bytes: int = 0


@dataclass(frozen=True)
class Row:
    title: str
    ours: str
    peer: str
    target: float  # The peer's time over ours.
    agreement: float  # Relative.
    data: str = "large"
    pyg_lib: bool = False
    compiles: bool = False  # The peer runs a second time, through `torch.compile`.


_SAME_WORK = 0.1  # Each side draws its own samples.
ROWS = {
    "solve": Row("Solve / scikit-learn or celer, extrapolated", "ours.solve", "lasso_peers.solve", 20, 1e-3),
    "epoch": Row("Epoch / PyG", "ours.epoch", "pyg_peers.epoch", 4, 0.15, pyg_lib=True, compiles=True),
    "floor": Row("Epoch / its matrix products alone", "ours.epoch", "ours.matrix_products", 1 / 1.8, 0),
    "sampling": Row("Sampling and gather / pyg-lib", "ours.sampling", "pyg_peers.sampling", 2, 0, pyg_lib=True),
    "inference": Row("Inference / PyG", "ours.inference", "pyg_peers.inference", 6, 1e-3, pyg_lib=True, compiles=True),
    "cora": Row("Cora epoch / PyG", "ours.full_batch", "pyg_peers.full_batch", 3, 0.03, "cora", compiles=True),
    "pubmed": Row("PubMed epoch / PyG", "ours.full_batch", "pyg_peers.full_batch", 3, 0.03, "pubmed", compiles=True),
    "ray": Row("Solve, 2 Ray workers / our 1 thread", "ours.solve_on_ray", "ours.solve_on_one_thread", 1.7, 0),
    "ddp": Row("Epoch, 2 DDP workers / our 1 thread", "ours.epoch_on_two", "ours.epoch_on_one", 1.6, 0.01),
}


def cells(row: Row, ours: Outcome, peer: Outcome) -> list[str]:
    """Raises unless the two did the same work and came to the same answer."""
    np.testing.assert_allclose(ours.work, peer.work, _SAME_WORK, err_msg=f"{row.title}: the work differs")
    if peer.answer:
        tolerance = row.agreement * np.abs(peer.answer).mean()
        np.testing.assert_allclose(ours.answer, peer.answer, row.agreement, tolerance, err_msg=f"{row.title}: answers")
    ratio = statistics.median(peer.seconds) / statistics.median(ours.seconds)
    reached, target = (f"{x:.2f}x" if row.target > 1 else f"{1 / x:.2f}x as long" for x in (ratio, row.target))
    sides = [f"{median_and_range(side.seconds)}, {side.peak_bytes / 1e9:.1f} GB" for side in (ours, peer)]
    return [*sides, reached, verdict(target, ratio >= row.target)]


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"
