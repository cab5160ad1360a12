"""Time, memory and occupation of a card."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import DeviceType

from benchmarks.measuring import timed

REPEATS = 7


def seconds(work: Callable[[], Any], device: torch.device) -> tuple[list[float], Any]:
    """(each repeat's seconds after a warm-up, the last result)"""
    if device.type != "cuda":
        return timed(work, 1)
    return timed(lambda: (work(), torch.cuda.synchronize(device))[0], REPEATS)  # type: ignore[func-returns-value]


def peak_bytes(work: Callable[[], object], device: torch.device) -> float:
    """The most that is allocated beyond what already is."""
    if device.type != "cuda":
        return float("nan")
    torch.cuda.reset_peak_memory_stats(device)
    resting = torch.cuda.memory_allocated(device)
    work()
    return torch.cuda.max_memory_allocated(device) - resting


def busy_share(work: Callable[[], object], device: torch.device) -> float:
    """The time in kernels and copies, by the profiler, over that from the first one's start to the last one's end."""
    if device.type != "cuda":
        return float("nan")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiled:
        work()
    spans = [event.time_range for event in profiled.events() if event.device_type == DeviceType.CUDA]
    return sum(span.elapsed_us() for span in spans) / (max(s.end for s in spans) - min(s.start for s in spans))
