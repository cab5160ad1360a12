"""Runs one side in a process of its own, so that it has its own allocator and its own peak memory."""

import json
import os
import pkgutil
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed.case import Case
from jat_pipeline.runtime import progress
from jat_pipeline.runtime.memory import lifetime_peak

if __name__ == "__main__":
    name, folder, repeats, steps, compiled, precision = sys.argv[1:]
    progress.verbosity = 0
    os.environ.setdefault("CONDA_PREFIX", sys.prefix)  # conda-forge's torch cannot compile without it.
    side = pkgutil.resolve_name(f"benchmarks.speed.{name}")
    outcome = side(Case(Path(folder), int(repeats), int(steps), compiled == "True", precision))
    print(json.dumps(asdict(outcome) | {"peak_bytes": lifetime_peak()}, default=float))
