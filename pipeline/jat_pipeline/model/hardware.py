"""What a network really ran on. Workers report it, since their warnings reach no user."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from jat.kernels.backends import choose, triton_fault
from jat.runtime.allocator import reusing_memory
from jat.runtime.threads import torch_threads
from jat_pipeline.errors import RunError
from jat_pipeline.storage.records import Record

_GPU_IS_FULL = ("CUDA error: out of memory", "[CUDA]: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
_SMALLER = "Lower train.batch_size, train.fanout, model.hidden or model.heads"
_TRAINING_FIX = f"{_SMALLER}; or set cluster.placement to split or host, or train.precision to bf16."
PREDICTION_FIX = "Set cluster.placement to host, or cluster.device to cpu."


class Hardware(Record):
    gpu: str | None
    backend: str
    notes: list[str]


def hardware_of(device: torch.device, backend: str) -> Hardware:
    """`backend` is the value of `model.backend`."""
    on_gpu = device.type == "cuda"
    notes = []
    if backend == "auto":
        backend = choose(torch.empty(0, device=device))
        if on_gpu and (fault := triton_fault(device)):
            notes.append(f"The Triton kernels failed ({fault}), so the much slower reference ran.")
    return Hardware(gpu=torch.cuda.get_device_name(device) if on_gpu else None, backend=backend, notes=notes)


def backend_runs_on(backend: str, device: str) -> bool:
    return (backend, device) not in (("triton", "cpu"), ("numba", "cuda"))


@contextmanager
def shallow_conditions(threads: int) -> Iterator[None]:
    """The survey and the trees run under this, since BLAS rounds by its number of threads, which Ray would set."""
    with torch_threads(threads), threadpool_limits(threads, "blas"):
        yield


@contextmanager
def network_conditions(threads: int, gpu_fix: str = _TRAINING_FIX) -> Iterator[None]:
    """Every network is trained and run under this."""
    try:
        with torch_threads(threads), reusing_memory():
            yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _GPU_IS_FULL):
            raise RunError(f"The GPU ran out of memory. {gpu_fix} ({str(error)[:200]})") from None
        if "DefaultCPUAllocator" in str(error):
            raise RunError(f"Out of memory. {_SMALLER}.") from None
        raise
