"""Training steps when memory holds a quarter of the features. Linux only; run nothing else meanwhile.

It needs no privileges, so it stands in for a limit: after each batch's gather, all of the features' file but its first
part is dropped from the page cache, and must be read from the disk again. That part is what one batch's pages
leave of a quarter of the file. A real cache would keep the hubs' pages instead. The graph and C stay in memory.
"""

import argparse
import ctypes
import math
import mmap
import os
import statistics
import tempfile
from itertools import count
from pathlib import Path
from typing import Any, cast
from unittest import mock

import numpy as np
import psutil
import torch

from benchmarks.markdown import table
from benchmarks.measuring import machine, median_and_range, timed
from benchmarks.sizes import SIZES, Size
from jat.graph.csr import Graph
from jat.graph.generate import citation_graph, noisy_features
from jat.inference.evaluation import Evaluation
from jat.nn.paper import Paper
from jat.runtime.allocator import reusing_memory
from jat.tasks import task_for
from jat.tasks.task import Target
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.trainer import Trainer, TrainingData, View

_BATCH = 1024


class Forgetful(Inputs):
    """Only the first `kept` bytes of the file stay in memory from one gather to the next."""

    def __init__(self, path: Path) -> None:
        self.path, self.features = path, np.load(path, mmap_mode="r")
        self.kept: int | None = None
        super().__init__(self.features.view(np.ndarray))

    def take(self, *arguments: Any, **options: Any) -> Any:
        rows = super().take(*arguments, **options)
        self.forget()
        return rows

    def pick(self, *arguments: Any) -> Any:
        if not self.pager.is_short:  # They will be read in place, with no gather to follow.
            self.forget()
        return super().pick(*arguments)

    def forget(self) -> None:
        if self.kept is None:
            return
        start, size = self.features.ctypes.data - self.features.offset, self.path.stat().st_size
        place = ctypes.c_void_p(start + self.kept), ctypes.c_size_t(size - self.kept)
        assert ctypes.CDLL(None).madvise(*place, mmap.MADV_DONTNEED) == 0  # The cache keeps what is still mapped.
        with self.path.open("rb") as file:
            os.posix_fadvise(file.fileno(), self.kept, 0, os.POSIX_FADV_DONTNEED)


def trainer_on(size: Size, steps: int, path: Path) -> Trainer:
    """The paper's model, with a random C."""
    papers, random = (
        citation_graph(size.nodes, size.citations, size.classes, copied=size.copied),
        np.random.default_rng(0),
    )
    graph = Graph.from_edges(papers.citing, papers.cited, size.nodes)[0]
    with path.open("wb") as file:
        np.save(file, noisy_features(papers.labels, size.features))
        os.fsync(file.fileno())
    c = random.random(len(graph.indices) + size.nodes, np.float32)
    train = View(graph, c, np.sort(random.permutation(size.nodes)[: _BATCH * steps]))
    valid = train.nodes[:1]
    data = TrainingData(task_for(Target(size.classes)), Forgetful(path), papers.labels, train, valid, train.nodes)
    torch.manual_seed(0)
    network = Paper(size.features, 256, size.classes, heads=3, epsilon="learned", dropout=0.05)
    return Trainer(network, data, Hyperparameters((15, 10), batch_size=_BATCH), Evaluation)


@reusing_memory()
def measure(size: Size, steps: int, repeats: int, path: Path) -> list[str]:
    trainer, epochs = trainer_on(size, steps, path), count(1)
    inputs, row_bytes = cast(Forgetful, trainer.data.inputs), 4 * size.features
    ample, _ = timed(lambda: trainer.train_epoch(next(epochs)), repeats)

    rows = max(batch.blocks[0].num_sources for _, batch in trainer.batches.epoch(1))
    batch_bytes = rows * (row_bytes + mmap.PAGESIZE)  # With the pages that the rows begin and end in.
    inputs.kept = max(math.floor((inputs.nbytes / 4 - batch_bytes) / 2**21), 0) * 2**21
    inputs.forget()
    with mock.patch.object(inputs.pager, "announce"):
        unasked, _ = timed(lambda: trainer.train_epoch(next(epochs)), 1, warm_up=False)
    trainer.train_epoch(next(epochs))
    before = psutil.Process().io_counters().read_bytes
    short, _ = timed(lambda: trainer.train_epoch(next(epochs)), repeats, warm_up=False)
    read = (psutil.Process().io_counters().read_bytes - before) / (repeats * steps)
    if read < rows * row_bytes / 2:
        raise SystemExit(f"Hardly anything was read from a disk. Is {path.parent} in memory? Set TMPDIR.")
    return [
        f"{size.nodes:,} x {size.features:,}, {inputs.nbytes / 1e9:.1f} GB",
        *(median_and_range([value / steps for value in seconds]) for seconds in (ample, short)),
        f"{read / 1e6:.0f} MB",
        *(f"{statistics.median(ample) / statistics.median(seconds):.2f}" for seconds in (short, unasked)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.short_memory", description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["10x", "mapped"])
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    given, rows = parser.parse_args(), []
    for name in given.sizes:
        with tempfile.TemporaryDirectory(prefix="jat-memory-") as scratch:
            rows.append(measure(SIZES[name], given.steps, given.repeats, Path(scratch, "features.npy")))
    print(machine("torch", "numba"), end="\n\n")
    titles = ["Features", "A step, all in memory", "With a quarter", "Read a step", "Speed kept", "Without requests"]
    print(table(titles, rows))


if __name__ == "__main__":
    main()
