"""Runs one side in a process of its own, so that it has its own allocator and its own peak memory."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.speed.case import Case
from jat_pipeline.runtime import progress
from jat_pipeline.runtime.memory import lifetime_peak

if __name__ == "__main__":
    name, folder, repeats, steps = sys.argv[1:]
    module, function = name.split(".")
    progress.verbosity = 0
    side = getattr(import_module(f"benchmarks.speed.{module}"), function)
    seconds, check = side(Case(Path(folder), int(repeats), int(steps)))
    print(json.dumps({"seconds": seconds, "check": np.asarray(check).tolist(), "bytes": lifetime_peak()}))
