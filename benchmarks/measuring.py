"""Timing, and what it was measured on."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil


def timed(work: Callable[[], Any], repeats: int, warm_up: bool = True) -> tuple[list[float], Any]:
    """(each repeat's seconds, the last result)"""
    seconds, result = [], work() if warm_up else None
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return seconds, result


def median_and_range(seconds: Sequence[float]) -> str:
    median = statistics.median(seconds)
    scale, unit = (1, "s") if median >= 1 else (1000, "ms")
    middle, low, high = (
        f"{value * scale:.{int(value * scale < 100)}f}" for value in (median, min(seconds), max(seconds))
    )
    return f"{middle} {unit} ({low} to {high})"


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", info)), platform.processor())
    vectors = ", AVX-512" if "avx512f" in info else ", AVX2" if "avx2" in info else ""
    vectors += ", AMX" if "amx_bf16" in info else " with BF16" if "avx512_bf16" in info else ""
    hardware = f"{psutil.cpu_count()} cores ({name}{vectors}), {psutil.virtual_memory().total / 2**30:.0f} GiB"
    software = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{hardware}, {platform.system()}; Python {platform.python_version()}, {software}"
