"""Exact logits for some nodes, in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from jat.graph.block import Block
from jat.inference.layerwise import NO_ROWS, Features, Layerwise, Lookup
from jat.nn.network import Network
from jat.runtime.allocator import HeapGuard
from jat.tasks.task import MANY_CLASSES, Task
from jat.training.loader import CPU, GraphLoader
from jat.training.ranks import Ranks

_MOST_CACHED_ENTRIES = 4_000_000


class Evaluation:
    """Computes each pass only where `nodes` (ascending) need it.

    The ranks share each pass's chunks and then exchange their rows. A new chunk starts at each node in `cuts`.
    """

    def __init__(
        self,
        network: Network,
        loader: GraphLoader,
        nodes: np.ndarray,
        device: torch.device = CPU,
        ranks: Ranks | None = None,
        cuts: Sequence[int] = (),
    ) -> None:
        self.layerwise, self.loader, self.ranks = Layerwise(network, loader, device), loader, ranks or Ranks()
        self.needed = [np.asarray(nodes, np.int64)]  # By pass.
        while len(self.needed) < len(self.layerwise.passes):
            self.needed.insert(0, loader.graph.neighborhood(self.needed[0]))
        self.chunks = []
        for number, needed in enumerate(self.needed):
            parts = np.split(needed, np.searchsorted(needed, cuts))
            self.chunks.append([chunk for part in parts for chunk in self.layerwise.chunks(number, part)])
        attended = (needed for needed, each in zip(self.needed, self.layerwise.passes, strict=True) if each.block_step)
        entries = sum(int(loader.graph.degrees()[needed].sum()) + len(needed) for needed in attended)
        spare = _MOST_CACHED_ENTRIES * self.layerwise.scale - entries
        # By pass. Blocks have the first claim, since they take longer to make than features do to read.
        self._keeps_prepared = [
            spare >= (0 if each.block_step else loader.inputs.nbytes // 32) for each in self.layerwise.passes
        ]
        self._prepared: dict[tuple[int, int], Block | Features] = {}

    def logits(self) -> Tensor:
        last = len(self.needed) - 1
        return self._pass(last, self.before(last))

    def digests(self, task: Task, labels: np.ndarray) -> np.ndarray:
        """`Task.digest` of the nodes, whose `labels` these are. With many classes, a few nodes at a time."""
        last, classes = len(self.needed) - 1, task.target.num_classes
        if classes <= MANY_CLASSES:
            return task.digest(self.logits(), labels)
        nodes, earlier = self.needed[last], self.before(last)

        def digest(chunk: np.ndarray) -> Tensor:
            logits, _ = self.layerwise.run(last, self.layerwise.prepare(last, chunk), earlier)
            return torch.from_numpy(task.digest(logits, labels[np.searchsorted(nodes, chunk)]))

        chunks = self.layerwise.chunks(last, nodes, classes)
        return self._shared(chunks, digest(nodes[:0]), lambda number: digest(chunks[number])).cpu().numpy()

    def before(self, stop: int) -> Lookup:
        """The rows that pass `stop` reads."""
        return next(islice(self.lookups(), stop, None))

    def lookups(self) -> Iterator[Lookup]:
        """The rows that each pass reads. A pass runs when the one after it is asked for."""
        self.layerwise.network.eval()
        lookup = NO_ROWS
        for number in range(len(self.needed)):
            yield lookup
            lookup = self._lookup(number, self._pass(number, lookup))

    def _lookup(self, number: int, rows: Tensor) -> Lookup:
        device = self.loader.data_device
        places = torch.empty(self.loader.graph.num_nodes, dtype=torch.int32, device=device)
        places[self.loader.tensor(self.needed[number])] = torch.arange(len(rows), dtype=torch.int32, device=device)
        return Lookup(rows, partial(places.index_select, 0))

    def _pass(self, number: int, earlier: Lookup) -> Tensor:
        if len(self.chunks[number]) == 1:
            return self._chunk(number, 0, earlier).to(self.loader.data_device)  # Too little to be worth an exchange.
        no_rows, _ = self.layerwise.run(number, self.layerwise.prepare(number, self.needed[number][:0]), earlier)
        return self._shared(self.chunks[number], no_rows, lambda chunk: self._chunk(number, chunk, earlier))

    def _shared(self, chunks: list[np.ndarray], no_rows: Tensor, rows_of: Callable[[int], Tensor]) -> Tensor:
        """All chunks' rows, of which each rank makes its part."""
        lengths = [len(chunk) for chunk in chunks]
        shape = sum(lengths), no_rows.shape[1]
        device = self.layerwise.device_for(math.prod(shape) * no_rows.element_size())
        rows = torch.empty(shape, dtype=no_rows.dtype, device=device)
        parts = rows.split(lengths)
        owners = [number * self.ranks.count // len(chunks) for number in range(len(chunks))]
        heap = HeapGuard()
        for number, (part, owner) in enumerate(zip(parts, owners, strict=True)):
            if owner == self.ranks.rank:
                part.copy_(rows_of(number))
                heap.after_step()
        if self.ranks.count > 1:
            for part, owner in zip(parts, owners, strict=True):  # NCCL exchanges only what is on the card.
                part.copy_(self.ranks.broadcast_(part.to(self.layerwise.device), owner))
        return rows

    def _chunk(self, number: int, chunk: int, earlier: Lookup) -> Tensor:
        prepared = self._prepared.get((number, chunk)) or self.layerwise.prepare(number, self.chunks[number][chunk])
        if self._keeps_prepared[number]:
            self._prepared[number, chunk] = prepared
        return self.layerwise.run(number, prepared, earlier)[0]
