"""`torch.cuda` for the pretend card."""

import weakref
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count, cycle

import torch

from tests.support.pretend_card.card import CardError, Pool
from tests.support.pretend_card.recording import Recording

_STREAMS = 32  # torch hands these out in turn, so a "new" stream may be one that is in use.


@dataclass(unsafe_hash=True)
class Stream:
    """It runs each call at once, so there is never anything to wait for."""

    cuda_stream: int
    workspace: object = field(default_factory=object, compare=False)  # cuBLAS's.

    def wait_stream(self, stream):
        pass

    def wait_event(self, event):
        pass

    def record_event(self):
        return object()


class Graph:
    def __init__(self, card):
        self._card = card

    @contextmanager
    def capture(self, pool, stream):
        card = self._card
        card.empty_cache()
        card.pools.setdefault(pool, Pool()).graphs += 1
        weakref.finalize(self, _destroy, card.pools[pool], stream)
        self._stream = stream
        self._workspace = stream.workspace
        self._recording = card.thread.recording = Recording(card, pool)
        try:
            yield
        finally:
            card.thread.recording = None
            self._recording.finish()

    def replay(self):
        if self._stream.workspace is not self._workspace:
            raise CardError("an illegal memory access was encountered: another graph has freed cuBLAS's workspace")
        self._card.counts["replays"] += 1
        self._recording.replay()


def _destroy(pool, stream):
    """torch frees the stream's workspace with any one of its graphs: https://github.com/pytorch/pytorch/issues/193402"""
    pool.graphs -= 1
    stream.workspace = object()


def install(card, patch):
    streams = cycle([Stream(number + 1) for number in range(_STREAMS)])
    default = Stream(0)
    pools = count(1)

    def set_sync_debug_mode(mode):
        card.refuses_to_wait = mode == "error"

    def reset_peak_memory_stats(device=None):
        card.peak = card.allocated

    calls = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: card.device.index,
        "set_device": lambda device: setattr(card, "device", torch.device(device)),
        "device": nullcontext,
        "get_device_name": lambda device=None: "Pretend card",
        "is_current_stream_capturing": lambda: card.thread.recording is not None,
        "synchronize": lambda device=None: card.wait("synchronize"),
        "get_sync_debug_mode": lambda: "error" if card.refuses_to_wait else "default",
        "set_sync_debug_mode": set_sync_debug_mode,
        "mem_get_info": lambda device=None: (card.capacity - card.reserved, card.capacity),
        "memory_allocated": lambda device=None: card.allocated,
        "max_memory_allocated": lambda device=None: card.peak,
        "reset_peak_memory_stats": reset_peak_memory_stats,
        "empty_cache": card.empty_cache,
        "Stream": lambda device=None: next(streams),
        "current_stream": lambda device=None: default,
        "stream": nullcontext,
        "CUDAGraph": lambda: Graph(card),
        "graph_pool_handle": lambda: next(pools),
        "graph": lambda graph, pool, stream, capture_error_mode: graph.capture(pool, stream),
    }
    for name, call in calls.items():
        patch.setattr(torch.cuda, name, call)
    patch.setattr(torch.backends.cuda, "is_built", lambda: True)
