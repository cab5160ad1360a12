"""A CUDA graph: calls with their numbers and addresses frozen, which run again without the Python that made them."""

import weakref
from dataclasses import dataclass
from itertools import count

import torch
from torch.utils._pytree import tree_map_only

from tests.support.pretend_card.card import CardError
from tests.support.pretend_card.operations import tensors_in

_addresses = count()


@dataclass(frozen=True)
class Pointer:
    """It keeps no memory alive, and neither does a real graph."""

    address: int
    storage: weakref.ref
    dtype: torch.dtype
    layout: tuple

    @classmethod
    def to(cls, tensor):
        storage = tensor.untyped_storage()
        if not hasattr(storage, "address"):
            storage.address = next(_addresses)
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return cls(storage.address, weakref.ref(storage), tensor.dtype, layout)

    def follow(self, made):
        """`made` holds the storages that this replay has allocated so far, by address."""
        storage = made.get(self.address, self.storage())
        if storage is None:
            what = f"a tensor of {self.dtype} and {self.layout[1]} that has been freed"
            raise CardError(f"an illegal memory access was encountered: a replay reads {what}")
        return torch.empty(0, dtype=self.dtype).set_(storage, *self.layout)


class Recording:
    def __init__(self, card, pool):
        self.card = card
        self.pool = pool
        self._calls = []
        self._own = set()  # The addresses that it allocates.
        self._before = {}

    def add(self, call, arguments, options):
        """Runs the call too, since later ones need the shapes and indices that it gives. `finish` undoes that."""
        with self.card.direct():
            # A tensor of no dimensions from the host is a number, which the graph copies.
            frozen = tree_map_only(torch.Tensor, self._freeze, (arguments, options))
            result = call(*arguments, **options)
            given = {id(tensor.untyped_storage()) for tensor in tensors_in(arguments, options)}
            new = [None if id(each.untyped_storage()) in given else Pointer.to(each) for each in tensors_in(result)]
        self._own |= {pointer.address for pointer in new if pointer}
        if not getattr(call, "is_view", False):
            self._calls.append((call, frozen, new))
        return result

    def _freeze(self, tensor):
        pointer = Pointer.to(tensor)
        if pointer.address in self._own:
            return pointer
        if not tensor.ndim and not hasattr(tensor.untyped_storage(), "card"):
            return tensor.clone()
        if pointer.address not in self._before:
            self._before[pointer.address] = pointer.storage, tensor.untyped_storage().clone()
        return pointer

    def finish(self):
        with self.card.direct():
            for reference, content in self._before.values():
                if (storage := reference()) is not None:
                    storage.copy_(content)
        self._before.clear()

    def replay(self):
        made = {}
        with self.card.direct(), torch.no_grad():
            for call, frozen, new in self._calls:
                arguments, options = tree_map_only(Pointer, lambda pointer: pointer.follow(made), frozen)
                for pointer, tensor in zip(new, tensors_in(call(*arguments, **options)), strict=True):
                    if pointer is None:
                        continue
                    storage = tensor.untyped_storage()
                    kept = pointer.storage()  # The program may have held on to what the recording gave it.
                    made[pointer.address] = storage if kept is None else kept.copy_(storage)
