"""Work on a GPU that is recorded once, as a CUDA graph, and then replayed with one call."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from warnings import catch_warnings, filterwarnings

import torch


class Recorder:
    """Its recordings share their memory, so none may leave a result in a tensor that it allocated."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None

    def record(self, work: Callable[[], None], rehearsal: Callable[[], None]) -> Callable[[], None]:
        """`rehearsal` runs once and must launch the same kernels, since none can be compiled during a recording.

        Without a GPU nothing is recorded, and `work` itself comes back.
        """
        if self._pool is None:
            rehearsal()
            return work
        stream, graph = _recording_stream(self.device), torch.cuda.CUDAGraph()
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


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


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
