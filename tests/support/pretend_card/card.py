"""The pretend card's state: which storages lie on it, what they take, and whether the host may wait for it."""

import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import _disable_current_modes


class CardError(RuntimeError):
    """A real card would raise here too, or read memory that is not the program's."""


@dataclass
class Pool:
    """torch's allocator keeps what was freed, for the same pool alone."""

    allocated: int = 0
    reserved: int = 0
    graphs: int = 0  # While one of them lives, the pool gives nothing back.

    def free(self, nbytes):
        self.allocated -= nbytes


class _Thread(threading.local):
    is_direct = False
    is_in_backward = False  # Of a loss that is on the card.
    recording = None


class Card:
    def __init__(self, capacity):
        self.capacity = capacity
        self.device = torch.device("cuda", 0)  # A process has one card, whatever its number.
        self.thread = _Thread()
        self.pools = {None: Pool()}
        self.peak = 0  # Of the bytes that were allocated.
        self.refuses_to_wait = False
        self.counts = Counter()  # Launches by their kernel's name, "replays", "bytes in" and "bytes out".

    @contextmanager
    def direct(self):
        """Inside this, all tensors are the plain CPU tensors that they really are."""
        before, self.thread.is_direct = self.thread.is_direct, True
        try:
            with _disable_current_modes():
                yield
        finally:
            self.thread.is_direct = before

    def holds(self, tensor):
        if self.thread.is_direct or tensor.layout != torch.strided:
            return False
        return getattr(tensor.untyped_storage(), "card", None) is self

    def take(self, tensor):
        """Counts a new tensor as allocated on the card, and returns it."""
        storage = tensor.untyped_storage()
        if getattr(storage, "card", None) is not self:
            recording = self.thread.recording
            pool = self.pools[recording and recording.pool]
            self._allocate(pool, storage.nbytes())
            storage.card = self
            weakref.finalize(storage, pool.free, storage.nbytes())
        return tensor

    def _allocate(self, pool, nbytes):
        if self.reserved + pool.allocated + nbytes - pool.reserved > self.capacity:
            self.empty_cache()
            if self.reserved + pool.allocated + nbytes - pool.reserved > self.capacity:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {nbytes} bytes.")
        pool.allocated += nbytes
        pool.reserved = max(pool.reserved, pool.allocated)
        self.peak = max(self.peak, self.allocated)

    def empty_cache(self):
        for pool in self.pools.values():
            if not pool.graphs:
                pool.reserved = pool.allocated

    @property
    def allocated(self):
        return sum(pool.allocated for pool in self.pools.values())

    @property
    def reserved(self):
        return sum(pool.reserved for pool in self.pools.values())

    def wait(self, what):
        if self.thread.recording or self.refuses_to_wait:
            raise CardError(f"{what} waits for the card, which a recording cannot do")


def is_pinned(tensor):
    return getattr(tensor.untyped_storage(), "is_page_locked", False)
