"""Work on a GPU that is recorded once, as a CUDA graph, and then replayed with one call."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from warnings import catch_warnings, filterwarnings
from weakref import WeakKeyDictionary

import torch

_POOLED_STREAMS = 32  # torch hands out the same ones in turn.
_streams: dict[torch.device, list[torch.cuda.Stream]] = {}  # All that have been recorded on.
_stream_of: WeakKeyDictionary[torch.cuda.CUDAGraph, torch.cuda.Stream] = WeakKeyDictionary()


class Recorder:
    """Its recordings share their memory, so none may leave a result in a tensor that it allocated.

    They also share cuBLAS's workspace, which is freed with any one of them. So they must be dropped together.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = _unused_stream(device)

    def record(self, work: Callable[[], None], rehearsal: Callable[[], None]) -> Callable[[], None]:
        """`rehearsal` runs once and must launch the same kernels, since none can be compiled during a recording."""
        stream = self._stream
        graph = torch.cuda.CUDAGraph()
        _stream_of[graph] = stream
        stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(stream):
            with _refusing_to_wait():
                rehearsal()
            gc.collect()  # An older graph that was freed in mid-recording would spoil it.
            # Other threads, such as NCCL's watchdog, may go on calling CUDA meanwhile.
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                work()
        return graph.replay


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """A wait would also spoil the recording, but that leaves torch's allocator and generator unusable."""
    before = torch.cuda.get_sync_debug_mode()
    with catch_warnings():
        filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _unused_stream(device: torch.device) -> torch.cuda.Stream:
    """Returns a stream that no living graph was recorded on, since its workspace would be freed with that graph.

    An earlier stream is taken if one is free, because older versions of torch never free a workspace.
    """
    earlier = _streams.setdefault(device, [])
    taken = set(_stream_of.values())
    for stream in earlier:
        if stream not in taken:
            return stream
    for _ in range(_POOLED_STREAMS):
        if (stream := torch.cuda.Stream(device)) not in taken:
            earlier.append(stream)
            return stream
    raise RuntimeError(f"other recordings hold all {_POOLED_STREAMS} of torch's streams")


@contextmanager
def tf32_products(device: torch.device) -> Iterator[None]:
    """On a GPU, matrix products round their inputs to 10 bits of mantissa, and still sum in float32."""
    # torch refuses to read the older flag once a caller has set the newer one.
    if device.type != "cuda" or getattr(torch.backends.cuda.matmul, "fp32_precision", None) == "tf32":
        yield
        return
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before
