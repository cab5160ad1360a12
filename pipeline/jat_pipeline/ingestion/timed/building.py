"""Building each snapshot's adjacency and pairs as a task, and putting the results side by side."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jat.runtime.mapped import let_go
from jat.structure.events import Events
from jat.structure.snapshot import Rows, connect
from jat_pipeline.artifacts.cases import CASES
from jat_pipeline.artifacts.edges import edge_array_name
from jat_pipeline.artifacts.graph_records import TOPOLOGY
from jat_pipeline.artifacts.snapshots import Snapshot, stacked_indptr
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.storage.encoding import array_bytes, map_array, map_table, save_rows
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.node_cache import NodeCache
from jat_pipeline.storage.pieces import Receipt, finished_pieces, make_piece
from jat_pipeline.storage.records import Checksum, Record, json_bytes

_EVENTS = "_events.json"
_VIEWS = "_events_seen_until.npy"
_EVENT_ARRAYS = ("ends", "times", "values")


class _EventTables(Record):
    window: float
    directed: list[bool]
    lasting: list[bool]


def save_events(directory: Path, tables: list[Events], window: float, views: np.ndarray) -> dict[str, Checksum]:
    """Each row of the graph sees the events up to its entry in `views`.

    The files' names start with `_`, as do those of all the files that only the tasks need.
    """
    save_rows(directory / _VIEWS, views.shape, views.dtype, [views])
    for number, events in enumerate(tables):
        for part in _EVENT_ARRAYS:
            array = getattr(events, part)
            save_rows(directory / f"_events{number}_{part}.npy", array.shape, array.dtype, in_blocks(array))
    directed = [events.directed for events in tables]
    lasting = [events.lasting for events in tables]
    (directory / _EVENTS).write_bytes(json_bytes(_EventTables(window=window, directed=directed, lasting=lasting)))
    return {path.name: checksum_file(path) for path in directory.glob("_events*")}


@dataclass(frozen=True)
class _Files:
    """Checked files of the work folder, from wherever that is."""

    work: Folder
    cache: NodeCache
    checksums: dict[str, Checksum]

    def path(self, name: str) -> Path:
        return self.cache.fetch(self.work, name, self.checksums[name], "Run again, which makes it afresh.")

    def array(self, name: str) -> np.ndarray:
        return map_array(self.path(name))

    def tables(self) -> _EventTables:
        return _EventTables.model_validate_json(self.path(_EVENTS).read_bytes())


@dataclass(frozen=True)
class SnapshotJob:
    files: _Files
    snapshot: Snapshot

    @property
    def work(self) -> Folder:
        return self.files.work

    @property
    def name(self) -> str:
        return f"_snapshot-{self.snapshot.name or 'latest'}"


def build_snapshots(
    work: Folder, read: dict[str, Checksum], snapshots: list[Snapshot], runner: Runner, progress: Progress
) -> tuple[dict[str, Checksum], int]:
    """`read` are the files that reading the source left. Returns all the graph's files, and the tasks' peak memory."""
    files = _Files(work, runner.cache, read)
    jobs = [SnapshotJob(files, snapshot) for snapshot in snapshots]
    done = finished_pieces(work, Receipt)
    waiting = [job for job in jobs if job.name not in done]
    log(f"ingest: {len(waiting)} of {len(jobs)} snapshots to build")
    progress.advance(len(jobs) - len(waiting))
    for job, receipt in runner.map(build_snapshot, waiting):
        done[job.name] = receipt
        progress.advance(1)
    built = {name: checksum for job in jobs for name, checksum in done[job.name].files.items()}
    with work.staging() as directory:
        joined = _join(directory, replace(files, checksums=read | built), jobs)
    kept = {name: checksum for name, checksum in read.items() if not name.startswith("_")}
    return kept | joined, max(done[job.name].memory for job in jobs)


def build_snapshot(job: SnapshotJob) -> Receipt:
    def make() -> tuple[dict[str, bytes], Receipt]:
        moment = job.snapshot.moment or 0.0
        cases = map_table(job.files.path(CASES))[job.snapshot.rows]
        targets = cases["target"].to_numpy() if "target" in cases.column_names else np.full(len(cases), -1)
        views = job.files.array(_VIEWS)[job.snapshot.rows]
        rows = Rows(cases["node"].to_numpy(), views, cases["one_way"].to_numpy(), targets)
        about = job.files.tables()
        tables = []
        for number, flags in enumerate(zip(about.directed, about.lasting, strict=True)):
            ends, times, values = (job.files.array(f"_events{number}_{part}.npy") for part in _EVENT_ARRAYS)
            whole = Events(ends, times, values, *flags)
            needed = slice(whole.recent(moment, about.window).start, int(whole.count_until(rows.moments.max())))
            tables.append(Events(ends[:, needed], times[needed], values[:, needed], *flags))
        graph, pairs = connect(tables, moment, about.window, rows)
        arrays = dict(zip(TOPOLOGY, (graph.indptr, graph.indices), strict=True))
        for number, own in enumerate(pairs):
            arrays[f"{edge_array_name(number, 'ends')}.npy"] = own.ends
            arrays[f"{edge_array_name(number, 'values')}.npy"] = own.values.astype(np.float32)
        return {f"{job.name}-{name}": array_bytes(array) for name, array in arrays.items()}, Receipt()

    return make_piece(job.work, job.name, make)


def _join(directory: Path, files: _Files, jobs: list[SnapshotJob]) -> dict[str, Checksum]:
    """Writes the whole graph's arrays, one snapshot's part at a time."""
    checksums = {}

    def parts(name: str) -> list[np.ndarray]:
        return [files.array(f"{job.name}-{name}") for job in jobs]

    def save(name: str, shape: tuple[int, ...], dtype: type, blocks: Iterable[np.ndarray]) -> None:
        save_rows(directory / name, shape, dtype, blocks)
        checksums[name] = checksum_file(directory / name)

    def save_joined(name: str, are_rows: bool) -> None:
        own = parts(name)

        def blocks() -> Iterable[np.ndarray]:
            for line in np.ndindex(own[0].shape[:-1]):
                for job, part in zip(jobs, own, strict=True):
                    yield part[line] + job.snapshot.start if are_rows else part[line]
                    let_go(part)

        save(name, (*own[0].shape[:-1], sum(part.shape[-1] for part in own)), own[0].dtype.type, blocks())

    indptr_name, indices_name = TOPOLOGY
    indptr = stacked_indptr(parts(indptr_name))
    save(indptr_name, indptr.shape, np.int64, [indptr])
    save_joined(indices_name, are_rows=True)
    for number in range(len(files.tables().directed)):
        save_joined(f"{edge_array_name(number, 'ends')}.npy", are_rows=True)
        save_joined(f"{edge_array_name(number, 'values')}.npy", are_rows=False)
    return checksums
