"""Ingest on a three-node Ray on this machine, beside one process. Run nothing else meanwhile. Linux only."""

import argparse
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.markdown import table
from benchmarks.measuring import machine
from benchmarks.scale import apart
from jat.runtime.cache import cache_root

EDGES_A_NODE = 14.5  # As in ogbn-papers100M.
_ROWS_AT_ONCE = 2_000_000


def write_source(edges: int, with_amounts: bool, folder: Path) -> None:
    """Sources are even, and targets have a heavy tail. Some edges repeat."""
    random, count = np.random.default_rng(0), int(edges / EDGES_A_NODE)
    ids = pc.binary_join_element_wise("user-", pa.array(10**8 + random.permutation(count)).cast(pa.string()), "")
    nodes = {"id": ids, "label": random.integers(10, size=count), "age": random.integers(18, 80, count)}
    pq.write_table(
        pa.table(nodes | {"plan": pa.array(["free", "paid"]).take(random.integers(2, size=count))}),
        folder / "nodes.parquet",
    )
    with (folder / "edges.csv").open("wb") as file:
        file.write(b"source,target" + b",amount" * with_amounts + b"\n")
        for start in range(0, edges, _ROWS_AT_ONCE):
            rows = min(_ROWS_AT_ONCE, edges - start)
            ends = np.stack([random.integers(count, size=rows), (count * random.random(rows) ** 3).astype(int)])
            ends[:, -(rows // 50) :] = ends[:, : rows // 50]
            columns = [*map(ids.take, ends), *[pa.array(random.lognormal(3, 1, rows).round(2))] * with_amounts]
            options = csv.WriteOptions(include_header=False, quoting_style="none")
            csv.write_csv(pa.table(columns, [""] * len(columns)), file, options)


@contextmanager
def three_nodes() -> Iterator[str]:
    """The tests' cluster. Gives its address."""
    with ExitStack() as stack:
        ports = [str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for _ in range(3)]
    command = [sys.executable, "-m", "tests.support.cluster", *ports]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        assert cluster.stdout and "ready\n" in cluster.stdout
        yield f"127.0.0.1:{ports[0]}"


def peak_of(process: psutil.Process) -> int:
    """The kernel's own record of its resident bytes, mapped files included."""
    with suppress(OSError):
        return sum(
            1024 * int(peak) for peak in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        )
    return 0


def ingest(folder: Path, out: str, *flags: str) -> tuple[float, int, int]:
    """(seconds, the driver's peak, the largest of any other process)"""
    words = ["ingest", "edges.csv", "--data.nodes", "nodes.parquet", "--out", out, *flags]
    started, peaks = time.perf_counter(), dict[int, int]()
    with subprocess.Popen([sys.executable, "-m", "jat_pipeline", *words], cwd=folder, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            for process in psutil.Process().children(recursive=True):
                peaks[process.pid] = max(peaks.get(process.pid, 0), peak_of(process))
            with suppress(subprocess.TimeoutExpired):
                driver.wait(0.5)
    assert driver.returncode == 0
    return time.perf_counter() - started, peaks.pop(driver.pid), max(peaks.values(), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ingest", description=__doc__)
    parser.add_argument("--edges", nargs="+", type=int, default=[10_000_000, 100_000_000])
    parser.add_argument("--amounts", action="store_true", help="give the edges a column")
    given, rows = parser.parse_args(), []
    os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(16), JAT_CACHE=str(cache_root()), no_proxy="127.0.0.1")
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    for edges in [10_000, *given.edges]:  # The first only compiles.
        with tempfile.TemporaryDirectory(prefix="jat-ingest-") as scratch:
            apart(write_source, edges, given.amounts, folder := Path(scratch))
            with three_nodes() as address:
                seconds, driver, other = ingest(folder, "ray", "--cluster.address", address, "--cluster.ingest", "ray")
            alone, memory, _ = ingest(folder, "driver")
            ours, theirs = (json.loads((folder / out / "_manifest.json").read_text()) for out in ("ray", "driver"))
        assert all(ours[key] == theirs[key] for key in ("files", "facts", "notes"))
        on_ray = [f"{seconds:.1f} s", f"{driver / 1e9:.2f} GB", f"{other / 1e9:.2f} GB"]
        rows.append([f"{edges:,}", f"{ours['facts']['nodes']:,}", *on_ray, f"{alone:.1f} s, {memory / 1e9:.2f} GB"])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    print(machine("ray", "pyarrow"), end="\n\n")
    print(table(["Edges", "Nodes", "On Ray", "The driver", "The largest other process", "One process"], rows[1:]))


if __name__ == "__main__":
    main()
