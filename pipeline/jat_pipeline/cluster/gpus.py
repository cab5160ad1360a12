"""Whether torch can use a GPU. Ray and the driver's tools count cards without asking it."""

import socket
from typing import TYPE_CHECKING

from jat_pipeline.errors import SetupError

if TYPE_CHECKING:
    import torch


def local_device(kind: str) -> "torch.device":
    """Returns the CPU, or the GPU that this process was given."""
    import torch

    if kind != "cuda":
        return torch.device("cpu")
    if fault := gpu_fault():
        raise unusable_gpu(fault)
    return torch.device("cuda", torch.cuda.current_device())


def gpu_fault() -> str | None:
    """Says why torch cannot use a GPU in this process, or returns None if it can."""
    import torch

    cannot = f"torch {torch.__version__} cannot use a GPU on {socket.gethostname()}"
    if not torch.backends.cuda.is_built():
        return f"{cannot}: it was built without CUDA"
    try:
        torch.ones(1, device="cuda").item()  # Only a kernel shows whether the build supports this card.
    except Exception as error:  # What torch raises depends on how far CUDA got.
        if "out of memory" not in str(error):  # A full card is no reason to spend hours on the CPUs.
            return f"{cannot}: {str(error).splitlines()[0].rstrip('.')}"
    return None


def unusable_gpu(fault: str) -> SetupError:
    return SetupError(
        f"{fault}. Install a CUDA build of torch and a driver that suits it, or set cluster.device to cpu."
    )
