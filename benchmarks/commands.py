"""Timing a whole `jat run`, in a process of its own."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def whole_command(source: Path, out: Path, settings: dict[str, str]) -> dict[str, Any]:
    """Returns the summary of a fresh run, with its `seconds`. A run that finished before is not repeated."""
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    words = [sys.executable, "-m", "jat_pipeline", "run", str(source), "--out", str(out), "--json", "--quiet", *flags]
    record = out.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(out, ignore_errors=True)
        started = time.perf_counter()
        summary = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
        record.write_text(json.dumps(summary | {"seconds": time.perf_counter() - started}))
    return json.loads(record.read_text())


def cost_in_words(summary: dict[str, Any]) -> list[str]:
    """Returns the seconds of a run and of each stage, and its peak memory."""
    stages = [summary[stage] for stage in ("graph", "coefficients", "model", "predictions")]
    memory = max(stage["peak_memory_bytes"] for stage in stages)
    return [*(f"{each['seconds']:.0f} s" for each in (summary, *stages)), f"{memory / 1e9:.1f} GB"]


def cases_and_cost(source: Path, out: Path, settings: dict[str, str]) -> list[str]:
    summary = whole_command(source, out, settings)
    return [f"{summary['graph']['cases']:,}", *cost_in_words(summary)]
