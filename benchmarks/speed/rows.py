"""The comparisons, and what makes one count."""

import statistics
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.measuring import median_and_range


@dataclass
class Outcome:
    seconds: list[float]  # One for each repeat.
    answer: list[float] = field(default_factory=list)  # What the other side must also arrive at.
    work: float = 0  # Edges attended over, or rows gathered.
    peak_bytes: int = 0
    step_bytes: int = 0  # Of those, what the steps add to the program and its data.
    precision: str = ""  # Where several were tried.


@dataclass(frozen=True)
class Row:
    title: str
    ours: str
    peer: str
    agreement: float  # Relative.
    data: str = "large"
    pyg_lib: bool = False
    compiles: bool = False  # The peer runs a second time, through `torch.compile`.
    precisions: tuple[str, ...] = ("float32",)  # Each side runs in each of them, and its fastest counts.


_SAME_WORK = 0.1  # Each side draws its own samples.
_WITH_PYG_LIB: dict[str, Any] = {"pyg_lib": True, "compiles": True}
ROWS = {
    "solve": Row("Solve / scikit-learn or celer, extrapolated", "ours.solve", "lasso_peers.solve", 1e-3),
    "epoch": Row("The paper's epoch / PyG", "ours.epoch", "pyg_peers.epoch", 0.15, **_WITH_PYG_LIB),
    "floor": Row("The paper's epoch / its matrix products alone", "ours.epoch", "ours.matrix_products", 0),
    "default": Row(
        "The default's epoch / PyG",
        "default_network.ours",
        "default_network.pyg",
        1e-3,
        precisions=("float32", "bf16"),
        **_WITH_PYG_LIB,
    ),
    "sampling": Row("An epoch's batches / pyg-lib", "ours.sampling", "pyg_peers.sampling", 0, pyg_lib=True),
    "copying": Row(
        "The same, rows copied / pyg-lib", "ours.sampling_and_copying", "pyg_peers.sampling", 0, pyg_lib=True
    ),
    "inference": Row("Inference / PyG", "ours.inference", "pyg_peers.inference", 1e-3, **_WITH_PYG_LIB),
    "cora": Row("Cora epoch / PyG", "ours.full_batch", "pyg_peers.full_batch", 0.03, "cora", compiles=True),
    "pubmed": Row("PubMed epoch / PyG", "ours.full_batch", "pyg_peers.full_batch", 0.03, "pubmed", compiles=True),
    **{
        f"{kind}-layer{suffix}": Row(
            f"`JATConv`, {kind} layer{where} / `GATConv`",
            f"layers.our_{kind}",
            f"layers.pyg_{kind}",
            1e-3,
            data,
            compiles=True,
        )
        for suffix, where, data in (("", "", "large"), ("-cora", " on Cora", "cora"))
        for kind in ("first", "hidden")
    },
    "ray": Row("Solve, 2 Ray workers / our 1 thread", "ours.solve_on_ray", "ours.solve_on_one_thread", 0),
    "ddp": Row("Epoch, 2 DDP workers / our 1 thread", "ours.epoch_on_two", "ours.epoch_on_one", 0.01),
}


def cells(row: Row, ours: Outcome, peer: Outcome) -> list[str]:
    """Raises unless the two did the same work and came to the same answer."""
    np.testing.assert_allclose(ours.work, peer.work, _SAME_WORK, err_msg=f"{row.title}: the work differs")
    if peer.answer:
        tolerance = row.agreement * np.abs(peer.answer).mean()
        np.testing.assert_allclose(ours.answer, peer.answer, row.agreement, tolerance, err_msg=f"{row.title}: answers")
    return [_cell(ours), _cell(peer), ratio_of(ours.seconds, peer.seconds)]


def ratio_of(ours: list[float], peer: list[float]) -> str:
    ratio = statistics.median(peer) / statistics.median(ours)
    return f"{ratio:.2f}x" if ratio >= 1 else f"{1 / ratio:.2f}x as long"


def _cell(side: Outcome) -> str:
    steps = f", of which steps {side.step_bytes / 1e9:.2f}" if side.step_bytes else ""
    return f"{median_and_range(side.seconds)}, {side.peak_bytes / 1e9:.1f} GB{steps} {side.precision}".strip()
