"""Timing a command in a process of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.releases import ROOT


class Timed(NamedTuple):
    seconds: float
    summary: dict[str, Any]


def run_python(python: str, code: Path, words: list[object], one_core: bool = False, **variables: str) -> Timed:
    """Runs a module that prints JSON, with the two packages under `code`."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, (code, code / "pipeline")))
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    started = time.perf_counter()
    printed = subprocess.check_output(
        [python, "-P", "-m", *map(str, words)],
        env=environment | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    return Timed(time.perf_counter() - started, json.loads(printed))


@dataclass(frozen=True)
class Side:
    """One version of `jat`, with a folder of its own."""

    folder: Path
    code: Path = ROOT

    def jat(self, name: str, *words: object, cache: str = "", one_core: bool = False, **variables: str) -> Timed:
        """Writes to the folder `name`. It finds no derived files but those of the run that `cache` names."""
        places = "--out", self.folder / name, "--cluster.cache_dir", self.folder / f"{cache or name}-cache"
        command = ["jat_pipeline", *words, *places, "--json", "--quiet"]
        return run_python(sys.executable, self.code, command, one_core, **variables)
