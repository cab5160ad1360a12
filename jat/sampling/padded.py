"""The built-in sampler's blocks, drawn on a GPU into buffers of fixed size, with no wait for it."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from jat.graph.block import Block
from jat.runtime import triton_shared
from jat.runtime.keys import Key, key_tensor, subkey
from jat.runtime.room import Room
from jat.runtime.triton_shared import padded
from jat.sampling import triton_kernels as kernels
from jat.sampling.on_device import TorchSampler
from jat.sampling.sampler import ALL

_BLOCK = 256
_SLOTS_FOR_ALL = 64


class PaddedSampler:
    """Each array starts with what `BuiltinSampler` gives. Spare sources are node 0, and no entry reads them."""

    def __init__(self, graph: TorchSampler, room: Room) -> None:
        self.indptr, self.indices, self.room = graph.indptr, graph.indices, room
        self._owners = self.indices.new_empty(graph.graph.num_nodes)
        self.clear()

    def clear(self) -> None:
        """Call this after a sample that did not fit."""
        self._owners.fill_(kernels.NOBODY.value)

    def sample(self, seeds: Tensor, count: Tensor, fanouts: Sequence[int], key: Key) -> list[Block]:
        """As `Sampler.sample`, around the first `count` of `seeds`."""
        blocks = []
        for hop, fanout in enumerate(fanouts):
            block, count = self._hop(hop, seeds, count, fanout, key_tensor(subkey(key, "sample", hop), seeds.device))
            blocks.append(block)
            seeds = block.node_ids
        return blocks[::-1]

    def _hop(self, hop: int, targets: Tensor, count: Tensor, fanout: int, key: Tensor) -> tuple[Block, Tensor]:
        """The block, and its number of real sources."""
        rows, owners, new = len(targets), self._owners, targets.new_empty
        over = partial(_launch_over, targets.device)
        lengths, boost = new(rows + 1), new(rows, dtype=torch.float32)
        most = len(owners) if fanout == ALL else fanout
        over(rows + 1, kernels.count_entries, self.indptr, targets, count, owners, lengths, boost, rows, most)
        indptr = lengths.cumsum(0)
        room = self.room.claim(f"entries {hop}", indptr[-1])
        indptr.clamp_(max=room - 1)

        neighbors, sources, edge_ids = new(room), new(room), new(room)
        slots = _SLOTS_FOR_ALL if fanout == ALL else padded(fanout)
        together = max(_BLOCK // slots, 1)
        triton_shared.start(
            kernels.draw_entries,
            (-(-rows // together),),
            targets.device,
            *(self.indptr, self.indices, targets, indptr, owners, neighbors, edge_ids, key, rows, len(self.indices)),
            FANOUT=fanout,
            ROWS=together,
            SLOTS=slots,
        )

        owner_of, is_first = new(room, dtype=torch.int32), new(room)
        over(room, kernels.find_owners, indptr, neighbors, owners, owner_of, is_first, rows, room)
        firsts_so_far = is_first.cumsum(0)
        found = count + firsts_so_far[-1]
        num_sources = max(self.room.claim(f"sources {hop}", found), rows)
        node_ids, size = targets.new_zeros(num_sources), boost.new_ones(num_sources)
        over(
            room,
            kernels.number_sources,
            *(self.indptr, indptr, count, owners, owner_of, firsts_so_far, neighbors),
            *(sources, edge_ids, node_ids, size, rows, room, num_sources),
        )
        longest = None if fanout == ALL else fanout + 1
        block = Block(indptr, sources, num_sources, node_ids, edge_ids, size, boost, padded=True, longest=longest)
        return block, found.clamp_(max=num_sources)


def _launch_over(device: torch.device, items: int, kernel: object, *arguments: Tensor | int) -> None:
    triton_shared.start(kernel, (-(-items // _BLOCK),), device, *arguments, BLOCK=_BLOCK)
