"""The command line of a benchmark whose parts each give one table."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.measuring import machine
from jat_pipeline.runtime import progress


def print_parts(functions: Sequence[Callable[[Path, int], str]], description: str | None, out: Path) -> None:
    """Each function takes a folder for its runs and the number of seeds. `out` is the default of --out."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=out)
    arguments = parser.parse_args()
    progress.verbosity = 0
    print(machine("torch", "scikit-learn", "duckdb"))
    for name in arguments.parts:
        print("", parts[name](arguments.out / name, arguments.seeds), sep="\n", flush=True)
