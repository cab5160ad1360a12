"""Ingest's time and peak memory on a generated CSV file of payments, each with an amount, a channel and a time."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.markdown import table

_BY_TIME = "--data.time_column time --data.valid_from 2024-09-01 --data.test_from 2024-11-01 --train.inductive"


def write_tables(edges: int, folder: Path) -> None:
    random, nodes = np.random.default_rng(0), edges // 10
    columns = {end: random.integers(nodes, size=edges) for end in ("source", "target")}
    payments = pa.table(columns).append_column("amount", [random.lognormal(3, 1.5, edges).round(2)])
    payments = payments.append_column(
        "channel", pa.array(["card", "wire", "cash"]).take(random.integers(3, size=edges))
    )
    times = np.datetime64("2024-01-01", "s") + (365 * 86_400 * random.random(edges) ** 0.2).astype(int)
    csv.write_csv(payments.append_column("time", [times]), folder / "edges.csv")
    accounts = {"id": np.arange(nodes), "balance": random.normal(size=nodes), "label": random.integers(2, size=nodes)}
    csv.write_csv(pa.table(accounts), folder / "nodes.csv")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.payments", description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    edges, rows = parser.parse_args().edges, []
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1) as pool:  # So that its memory is gone before ingest starts.
            pool.submit(write_tables, edges, Path(scratch)).result()
        for number, (title, flags) in enumerate({"No setting": "", "Inductive, by time": _BY_TIME}.items()):
            words = f"-m jat_pipeline ingest edges.csv --data.nodes nodes.csv --out {number} --json --quiet {flags}"
            facts = json.loads(subprocess.check_output([sys.executable, *words.split()], cwd=scratch))["graph"]
            rows.append([title, f"{facts['seconds']:.0f} s", f"{facts['peak_memory_bytes'] / 1e9:.1f} GB"])
    print(table([f"{edges:,} edges", "time", "peak memory"], rows))


if __name__ == "__main__":
    main()
