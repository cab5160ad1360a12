"""The sparse shapes that the kernels work on."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self
from warnings import catch_warnings, filterwarnings

import numpy as np
import torch
from torch import Tensor

from jat.graph.by_target import by_target
from jat.runtime.compiled import kernel


@dataclass(eq=False)
class Pattern:
    """Row t holds the entries `indptr[t]:indptr[t + 1]`, and entry e reads source `sources[e]`. All int64.

    A `padded` one ends in spare rows, which are empty, and in spare entries, which are in no row. Only the Triton
    back end takes those.
    """

    indptr: Tensor  # [T + 1]
    sources: Tensor  # [E]
    num_sources: int
    padded: bool = field(default=False, kw_only=True)
    longest: int | None = field(default=None, kw_only=True)  # A bound on a row's entries, if the host knows one.

    @property
    def num_targets(self) -> int:
        return self.indptr.shape[0] - 1

    @cached_property
    def targets(self) -> Tensor:
        """The row of each entry, [E]. Spare entries count to the last row."""
        return self.find_targets()

    def find_targets(self) -> Tensor:
        """`targets` without its cache, whose lock `torch.compile` cannot follow."""
        if self.padded:
            entries = torch.arange(len(self.sources), device=self.indptr.device)
            return torch.searchsorted(self.indptr[1:-1], entries, right=True)
        rows = torch.arange(self.num_targets, device=self.indptr.device)
        return rows.repeat_interleave(self.indptr.diff(), output_size=self.sources.shape[0])

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The pattern by source, and each of its entries' place in this one."""
        if self.sources.device.type == "cpu":
            arrays = _transpose(self.indptr.numpy(), self.sources.numpy(), self.num_sources)
            indptr, targets, order = map(torch.from_numpy, arrays)
        else:
            ascending, order = self.sources.sort(stable=True)
            indptr = torch.searchsorted(ascending, torch.arange(self.num_sources + 1, device=order.device))
            targets = self.targets[order]
        return Pattern(indptr, targets, self.num_targets), order

    def to(self, device: torch.device) -> Self:
        if self.indptr.device == device:
            return self
        moved: dict[str, Any] = {}
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), Tensor):
                moved[each.name] = move(value, device)
        return replace(self, **moved)


@dataclass(eq=False)
class Block(Pattern):
    """One layer's messages. The T targets are the first T sources, and each row starts with its self-loop."""

    node_ids: Tensor  # [S]: each source's number in the whole graph.
    edge_ids: Tensor  # [E]: where each entry's C stands in the array that goes with the block.
    size: Tensor  # float32 [S]: |N_i| in the whole graph, self included.
    boost: Tensor  # float32 [T]: added to the neighbours' logits, to make up for those not sampled.


@dataclass(eq=False)
class SparseRows:
    """A sparse matrix [T, pattern.num_sources] of features."""

    pattern: Pattern
    values: Tensor  # float32 [E]

    def to(self, device: torch.device) -> "SparseRows":
        return SparseRows(self.pattern.to(device), move(self.values, device))


def as_tensor(array: np.ndarray) -> Tensor:
    """A view for reading, also of a read-only memory map."""
    with catch_warnings():
        filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def move(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to a device without waiting for it, which takes pinned memory."""
    if tensor.device.type == "cpu" and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def move_rows(rows: Tensor | SparseRows, device: torch.device) -> Tensor | SparseRows:
    return move(rows, device) if isinstance(rows, Tensor) else rows.to(device)


def block_from_edges(
    edge_index: Tensor, num_nodes: int, degree: Tensor | None = None, node_ids: Tensor | None = None
) -> Block:
    """Every node of a PyG graph as a target, with exactly one self-loop.

    `edge_ids` are columns of `edge_index` [2, E]; a self-loop that it did not list has the id E.
    """
    indptr, sources, places, listed = by_target(edge_index, num_nodes, num_nodes, self_loops=True)
    used, device = int(indptr[-1]), edge_index.device
    return Block(
        indptr=indptr,
        sources=sources[:used],
        num_sources=num_nodes,
        node_ids=torch.arange(num_nodes, device=device) if node_ids is None else node_ids.long().contiguous(),
        edge_ids=places[:used].index_copy_(0, indptr[:-1], listed),
        size=(indptr.diff() if degree is None else degree + 1).float(),
        boost=torch.zeros(num_nodes, dtype=torch.float32, device=device),
    )


@kernel
def _transpose(indptr: np.ndarray, sources: np.ndarray, num_sources: int) -> tuple[np.ndarray, ...]:
    starts = np.zeros(num_sources + 2, np.int64)
    for source in sources:
        starts[source + 2] += 1
    for source in range(num_sources):
        starts[source + 2] += starts[source + 1]
    targets, order = np.empty_like(sources), np.empty_like(sources)
    for target in range(len(indptr) - 1):
        for entry in range(indptr[target], indptr[target + 1]):
            place = starts[sources[entry] + 1]
            targets[place], order[place] = target, entry
            starts[sources[entry] + 1] += 1
    return starts[:-1], targets, order
