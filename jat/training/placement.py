"""Where a run on a GPU keeps its graph, C and features."""

import gc
from typing import Literal

import psutil
import torch

from jat.kernels.dense import gpu_kernels
from jat.training.inputs import Inputs

Placement = Literal["device", "split", "host"]  # Under split, only the features are on the host.

_SHARE_OF_FREE_MEMORY = 0.5  # The rest is for activations and validation.
_SHARE_TO_PIN = 0.25  # Of the host's free memory. torch rounds a pinned buffer up to a power of two.


def choose_placement(wanted: str, sampler: str, device: torch.device, inputs: Inputs, graph_bytes: int) -> Placement:
    """`wanted` is a placement or "auto"."""
    if device.type == "cpu" or wanted == "host" or sampler in ("builtin", "pyg-lib"):
        return "host"
    nbytes = inputs.nbytes + graph_bytes
    if wanted == "device" or (wanted == "auto" and has_room(device, nbytes)):
        return "device"
    # Each of the machine's GPUs may have a worker that pins a copy.
    pins = inputs.dense_bytes < _SHARE_TO_PIN * psutil.virtual_memory().available / torch.cuda.device_count()
    fits = wanted == "split" or (pins and has_room(device, nbytes - inputs.dense_bytes))
    return "split" if fits and not inputs.is_sparse and gpu_kernels(torch.empty(0, device=device)) else "host"


def has_room(device: torch.device, nbytes: int) -> bool:
    """Tells whether so many bytes fit in half of the card's free memory."""

    def fits() -> bool:
        return nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]

    if fits():
        return True
    # The driver counts as used whatever an earlier network left in torch's cache, or in a cycle of references.
    gc.collect()
    torch.cuda.empty_cache()
    return fits()
