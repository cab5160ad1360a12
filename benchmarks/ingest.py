"""This tree's ingest beside a release's, each in one process, on the same generated files. Run nothing else."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.markdown import table
from benchmarks.measuring import machine
from benchmarks.releases import RELEASE, ROOT, unpack

CASES = ("text", "payments", "by-time", "small")
EDGES_A_NODE = 14.5  # As in ogbn-papers100M.
_ROWS_AT_ONCE = 2_000_000
_WARM_UP_EDGES = 10_000
_BY_TIME = "--data.time_column time --data.valid_from 2024-09-01 --data.test_from 2024-11-01 --train.inductive"
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Case:
    title: str
    write: Callable[[int, Path], None]
    edges: int
    flags: str
    repeats: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: float


def write_text_ids(edges: int, folder: Path, with_amounts: bool) -> None:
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


def write_payments(edges: int, folder: Path) -> None:
    """Each payment has an amount, a channel and a time."""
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


def chosen_cases(given: argparse.Namespace) -> Iterator[Case]:
    if "text" in given.cases:
        write = partial(write_text_ids, with_amounts=given.amounts)
        title = "Text ids, with amounts" if given.amounts else "Text ids"
        for edges in given.edges:
            yield Case(title, write, edges, "--data.nodes nodes.parquet", given.repeats)
    nodes = "--data.nodes nodes.csv"
    if "payments" in given.cases:
        yield Case("Payments, no setting", write_payments, given.payments, nodes, given.repeats)
    if "by-time" in given.cases:
        yield Case("Payments, by time", write_payments, given.payments, f"{nodes} {_BY_TIME}", given.repeats)
    if "small" in given.cases:
        yield Case("A small file of payments", write_payments, given.small, nodes, given.small_repeats)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def ingest(tree: Path, folder: Path, out: Path, flags: str) -> Cost:
    """Time the whole command. The peak is the kernel's record of its resident bytes, mapped files included."""
    environment = os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{tree / 'pipeline'}"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    words = ["ingest", "edges.csv", "--out", str(out), "--quiet", *flags.split()]
    if tree == ROOT and "--data.valid_from" in words:
        words += ["--data.wait", "period"]  # The release knows no other way to treat dated nodes.
    command = [sys.executable, "-P", "-m", "jat_pipeline", *words]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(seconds, usage.ru_maxrss * _MAXRSS_UNIT)


def graph_summary(graph: Path) -> dict[str, int]:
    """Count and hash the stored nodes and edges. The hashes do not depend on how the nodes are numbered."""
    facts = json.loads((graph / "_manifest.json").read_text())["facts"]
    ids = pq.read_table(graph / "nodes.parquet", columns=["id"])["id"].cast(pa.large_string()).combine_chunks()
    order = pc.sort_indices(ids).to_numpy()
    names = zlib.crc32("\n".join(ids.take(order).to_pylist()).encode())
    source_keys, target_keys = keys = np.empty((2, len(ids)), np.uint64)
    keys[:, order] = np.random.default_rng(0).integers(2**64, size=keys.shape, dtype=np.uint64)
    indptr, indices = (np.load(graph / f"{name}.npy", mmap_mode="r") for name in ("indptr", "indices"))
    first_row = len(indptr) - 1 - len(ids)  # The whole graph is the last snapshot.
    indptr = indptr[first_row:]
    pairs, rows_at_once = 0, 100_000
    for start in range(0, len(ids), rows_at_once):
        bounds = indptr[start : start + rows_at_once + 1]
        sources = np.repeat(source_keys[start : start + rows_at_once], np.diff(bounds))
        pairs += int(sources @ target_keys[indices[bounds[0] : bounds[-1]] - first_row])
    return {"nodes": facts["nodes"], "edges": facts["edges"], "ids": names, "pairs": pairs % 2**64}


def measure(case: Case, trees: dict[str, Path]) -> tuple[int, list[Cost]]:
    """Return the number of nodes and each tree's median cost. The trees take turns, and must find the same graph."""
    costs: dict[str, list[Cost]] = {name: [] for name in trees}
    found = {}
    with tempfile.TemporaryDirectory(prefix="jat-ingest-") as scratch:
        folder = Path(scratch)
        apart(case.write, case.edges, folder)
        for _ in range(case.repeats):
            for name, tree in trees.items():
                costs[name].append(ingest(tree, folder, folder / "graph", case.flags))
                if name not in found:
                    found[name] = apart(graph_summary, folder / "graph")
                shutil.rmtree(folder / "graph")
    ours, *others = found.values()
    assert all(other == ours for other in others), f"{case.title}: the graphs differ: {found}"
    return ours["nodes"], [median_cost(each) for each in costs.values()]


def median_cost(costs: list[Cost]) -> Cost:
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, statistics.median(cost.peak_bytes for cost in costs))


def cells(costs: list[Cost]) -> list[str]:
    shown = [f"{cost.seconds:.{2 if cost.seconds < 10 else 1}f} s, {cost.peak_bytes / 1e9:.2f} GB" for cost in costs]
    ours, *others = costs
    for theirs in others:
        shown += [f"{ours.seconds / theirs.seconds:.2f}", f"{ours.peak_bytes / theirs.peak_bytes:.2f}"]
    return shown


def parse_arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.ingest", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--release", default=RELEASE, metavar="REV", help="the revision to compare with, or none")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="what to measure")
    parser.add_argument("--edges", nargs="+", type=int, default=[10_000_000, 100_000_000], help="between text ids")
    parser.add_argument("--amounts", action="store_true", help="give the edges between text ids a column")
    parser.add_argument("--payments", type=int, default=10_000_000, help="the rows of payments and by-time")
    parser.add_argument("--small", type=int, default=5_000, help="the rows of the small file")
    parser.add_argument("--repeats", type=int, default=1, help="the runs of each large case")
    parser.add_argument("--small-repeats", type=int, default=7, help="the runs of the small case")
    return parser.parse_args(words)


def main(words: list[str] | None = None) -> None:
    given, trees, rows = parse_arguments(words), {"This tree": ROOT}, []
    with tempfile.TemporaryDirectory(prefix="jat-release-") as release:
        if given.release != "none":
            if unpack(given.release, Path(release)):
                trees[given.release] = Path(release)
            else:
                print(f"git has no revision {given.release} here, so only this tree is measured.", file=sys.stderr)
        for case in chosen_cases(given):
            measure(replace(case, edges=min(case.edges, _WARM_UP_EDGES), repeats=1), trees)  # This only compiles.
            nodes, costs = measure(case, trees)
            rows.append([case.title, f"{case.edges:,}", f"{nodes:,}", *cells(costs)])
            print(*rows[-1], sep=" | ", file=sys.stderr)
    ratios = ["Ratio of time", "Ratio of memory"] if len(trees) > 1 else []
    print(machine("duckdb", "pyarrow"), end="\n\n")
    print(table(["Case", "Edges", "Nodes", *trees, *ratios], rows))


if __name__ == "__main__":
    main()
