"""Steps whose pieces are tasks. Each piece is one file of named Arrow tables, which later tasks read one at a time.

Pieces meet in the output's store, and not in Ray's object store, whose content ends with the driver that made it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, SetupError
from jat_pipeline.runtime.code import code_hash
from jat_pipeline.runtime.progress import Progress, log
from jat_pipeline.storage.encoding import map_array, save_rows
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.pieces import Receipt, finished_pieces, make_piece, save_piece

F = TypeVar("F")
Tables = Mapping[Any, pa.Table]
Made = tuple[Tables, F]  # With a few facts, which must fit in JSON.

_PIECES = "_pieces"


def table_of(*columns: np.ndarray | pa.Array) -> pa.Table:
    return pa.table(list(columns), [str(number) for number in range(len(columns))])


def arrays_of(table: pa.Table) -> list[np.ndarray]:
    return [column.to_numpy() for column in table.columns]


def cut_at(table: pa.Table, sizes: Sequence[int] | np.ndarray) -> dict[Any, pa.Table]:
    """Consecutive rows under the keys 0, 1, and so on."""
    starts = np.cumsum(sizes) - sizes
    return {key: table.slice(start, size) for key, (start, size) in enumerate(zip(starts, sizes, strict=True))}


@dataclass(frozen=True)
class Part:
    """Where one table is."""

    folder: Folder
    name: str
    offset: int
    size: int

    def table(self) -> pa.Table:
        return pa.ipc.open_stream(self.folder.read(self.name)[self.offset : self.offset + self.size]).read_all()

    def arrays(self) -> list[np.ndarray]:
        return arrays_of(self.table())


def gathered(parts: Sequence[Part]) -> tuple[pa.Table, list[int]]:
    """(the tables end to end, the rows of each)"""
    tables = [part.table() for part in parts]
    return pa.concat_tables(tables), [len(table) for table in tables]


class _Receipt(Receipt):
    spans: dict[str, tuple[int, int]]
    facts: Any


@dataclass(frozen=True)
class Done(Generic[F]):
    folder: Folder
    name: str
    spans: dict[str, tuple[int, int]]
    facts: F

    def __getitem__(self, key: object) -> Part:
        return Part(self.folder, self.name, *self.spans[str(key)])


def across(pieces: Sequence[Done[F]], key: object) -> list[Part]:
    return [piece[key] for piece in pieces]


@dataclass(frozen=True)
class _Job:
    work: Folder
    folder: Folder
    number: int
    make: Callable[[], Made[Any]]


def _packed(name: str, make: Callable[[], Made[Any]]) -> tuple[dict[str, bytes], _Receipt]:
    (tables, facts), sink, spans = make(), pa.BufferOutputStream(), {}
    for key, table in tables.items():
        start = sink.tell()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        spans[str(key)] = start, sink.tell() - start
    del tables
    return {name: sink.getvalue().to_pybytes()}, _Receipt(spans=spans, facts=facts)


def _make(job: _Job) -> _Receipt | InputError:
    try:
        return make_piece(job.folder, str(job.number), partial(_packed, str(job.number), job.make))
    except SetupError:
        raise
    except InputError as error:
        return error
    finally:
        pa.default_memory_pool().release_unused()


class Steps:
    """The same code, inputs and settings ask for the same steps in the same order, so a number names each."""

    def __init__(self, work: Folder, runner: Runner, scratch: Path) -> None:
        self.work, self.runner, self._numbers = work, runner, count()
        self.folder, self.worker_memory = work / _PIECES / code_hash(), 0
        self._scratch = self.folder.path() if work.is_local else scratch
        for other in (work / _PIECES).entries().keys() - {code_hash()}:
            (work / _PIECES / other).remove_all()
        save_piece(work, _PIECES, {}, Receipt())  # Tells `Output` that this work is worth keeping.

    def discard(self) -> None:
        self.work.remove(f"{_PIECES}.done")
        (self.work / _PIECES).remove_all()

    def run(self, title: str, makers: Sequence[Callable[[], Made[F]]], kind: Any = None) -> list[Done[F]]:
        """`kind` is the type of the facts. Of several pieces that refuse their input, the first is heard."""
        folder = self._next()
        found: dict[int, _Receipt | InputError] = {int(n): r for n, r in finished_pieces(folder, _Receipt).items()}
        jobs = [_Job(self.work, folder, number, make) for number, make in enumerate(makers) if number not in found]
        if found:
            log(f"ingest: {title}: {len(found)} of {len(makers)} pieces are done already")
        done, adapter = [], TypeAdapter[Any](kind)
        results: Any = self.runner.map(_make, jobs)
        with Progress(f"ingest: {title}", len(makers), len(found)) as progress, closing(results):
            for number in range(len(makers)):
                while number not in found:
                    job, found[job.number] = next(results)
                    progress.advance(1)
                if isinstance(receipt := found[number], InputError):
                    raise receipt
                self.worker_memory = max(self.worker_memory, receipt.memory)
                done.append(Done(folder, str(number), receipt.spans, adapter.validate_python(receipt.facts)))
        return done

    def put(self, pieces: Iterable[tuple[Tables, F]]) -> list[Done[F]]:
        """Pieces that this process makes."""
        folder, done = self._next(), []
        found = finished_pieces(folder, _Receipt)
        for number, made in enumerate(pieces):
            name = str(number)
            receipt = found.get(name) or save_piece(folder, name, *_packed(name, lambda: made))  # noqa: B023
            done.append(Done(folder, name, receipt.spans, made[1]))
        return done

    def share(self, table: pa.Table) -> Part:
        return self.put([({0: table}, None)])[0][0]

    def mapped(self, shape: tuple[int, ...], dtype: Any, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """An array that is a file of this machine, so that it need not fit in memory."""
        save_rows(path := self._scratch / f"{next(self._numbers)}.npy", shape, dtype, blocks)
        return map_array(path)

    def _next(self) -> Folder:
        return self.folder / str(next(self._numbers))
