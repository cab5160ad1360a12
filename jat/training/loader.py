"""A graph with its inputs and C, held on the device when they fit and on the host otherwise."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block, as_tensor, move
from jat.graph.csr import Graph
from jat.kernels.dense import take_rows
from jat.runtime.mapped import let_go
from jat.sampling import make_sampler
from jat.training.inputs import Inputs
from jat.training.placement import Placement

CPU = torch.device("cpu")
_WORTH_LETTING_GO = 2**29  # Bytes.

Job = TypeVar("Job")
Prepared = TypeVar("Prepared")


class GraphLoader:
    """Samples and gathers at `data_device`. `coefficients` is laid out by `jat.structure.rows.align`."""

    def __init__(
        self,
        graph: Graph,
        inputs: Inputs,
        coefficients: np.ndarray | None,
        device: torch.device = CPU,
        placement: Placement = "host",
        sampler: str = "auto",
    ) -> None:
        self.graph, self.inputs, self.placement = graph, inputs, placement
        self.data_device = CPU if placement == "host" else device
        self.sampler = make_sampler(sampler, graph, self.data_device)
        self.use_coefficients(coefficients)
        inputs.place_on(self.data_device, pinned=placement == "split")

    def use_coefficients(self, coefficients: np.ndarray | None) -> None:
        self.coefficients = coefficients
        self._coefficients = None if coefficients is None else as_tensor(coefficients).to(self.data_device)

    def let_go(self) -> None:
        """Unmaps what has been read of large files. A pass over the graph reads each part once, and need keep none."""
        for array in (self.coefficients, self.inputs.dense_features):
            if array is not None and array.nbytes >= _WORTH_LETTING_GO:
                let_go(array)

    def tensor(self, nodes: np.ndarray) -> Tensor:
        return move(torch.from_numpy(np.array(nodes, np.int64)), self.data_device)

    def c(self, block: Block, device: torch.device = CPU) -> Tensor | None:
        """A value, or a row of channels, for each entry of a block that is still at `data_device`."""
        if self._coefficients is None:
            return None
        if self._coefficients.ndim == 2:
            return move(take_rows(self._coefficients, block.edge_ids), device)
        return move(self._coefficients.index_select(0, block.edge_ids), device)


def prefetched(prepare: Callable[[Job], Prepared], jobs: Iterable[Job], device: torch.device) -> Iterator[Prepared]:
    """`map(prepare, jobs)`, one job ahead: on a thread and, for CUDA, on a stream of its own."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def work(job: Job) -> tuple[Prepared, Any]:
        if stream is None:
            return prepare(job), None
        with torch.cuda.device(device), torch.cuda.stream(stream):
            return prepare(job), stream.record_event()

    def receive(prepared: Prepared, copied: Any) -> Prepared:
        if copied is not None:
            computing = torch.cuda.current_stream(device)
            computing.wait_event(copied)
            # Otherwise the allocator hands this memory back to the copying stream too early.
            for tensor in tensors_in(prepared):
                tensor.record_stream(computing)
        return prepared

    with ThreadPoolExecutor(1) as thread:
        ahead = None
        for job in jobs:
            ready, ahead = ahead, thread.submit(work, job)
            if ready is not None:
                yield receive(*ready.result())
        if ahead is not None:
            yield receive(*ahead.result())


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif is_dataclass(value):
        yield from tensors_in([getattr(value, field.name) for field in fields(value)])
