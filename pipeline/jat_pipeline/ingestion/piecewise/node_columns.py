"""The `Encoding` whose columns are tasks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from jat.tasks.leaks import LeakCheck
from jat_pipeline.artifacts.graph_records import ColumnTransform
from jat_pipeline.encoders import restored
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.encoders.text_model import Embedding
from jat_pipeline.features.encoding import Encoded, EncodingHere, Moments, Training
from jat_pipeline.ingestion.piecewise.outline import Outline, Styles, learn, naming_lines, with_line
from jat_pipeline.ingestion.piecewise.steps import Done, Made, Part, Steps, table_of
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.tables.table import Column, Table

T = TypeVar("T")
_MOST_TASKS = 64
_PRESENT = "present"  # Beside the views of earlier moments.


@dataclass(frozen=True)
class _StoredCells:
    table: Outline
    name: str
    part: Part
    decimal: str | None
    categorical: bool
    text: bool | None

    def load(self) -> Cells:
        values, *rows = (column.combine_chunks() for column in self.part.table().columns)
        return Cells(Column(self.name, values, self.table, *rows), self.decimal, self.categorical, self.text)


@dataclass(frozen=True)
class _StoredMoment:
    seen: Part
    cutoff: float | None

    def load(self) -> Moment:
        return Moment(self.seen.arrays()[0], self.cutoff)


@dataclass(frozen=True)
class _Results(Generic[T]):
    columns: list[T]
    styles: Styles


@dataclass(frozen=True)
class _Applied:
    treatment: str
    profiles: Profiles
    shape: tuple[int, int]
    is_sparse: bool
    earlier: list[str]


class EncodingInPieces:
    """A task takes whole columns. Dense results come back as mapped files."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._outlines = steps, dict[Table, Outline]()

    def fit(self, columns: Iterable[tuple[Cells, bool]], training: Training) -> Iterator[Encoder | str]:
        asked = list(columns)
        if not _can_travel(asked):
            yield from EncodingHere().fit(asked, training)
            return
        labelled = table_of(training.check.nodes, training.check.labels)
        task = partial(_fit, self._stored(training.moment) if training.moment else None, self._steps.share(labelled))
        done = self._run("fitting encoders", task, asked, _Results[str | dict[str, Any]])
        for (cells, _), found in zip(asked, (each for piece in done for each in piece.facts.columns), strict=True):
            if isinstance(found, str):  # A reason may start with a place.
                start = f"{cells.column.table.path}, "
                yield with_line(start + found, cells.column.table).removeprefix(start)
            else:
                yield restored(ColumnTransform(**found))

    def apply(self, columns: Iterable[tuple[Cells, Encoder]], moments: Moments) -> Iterator[Encoded]:
        asked = list(columns)
        if not _can_travel(asked):
            yield from EncodingHere().apply(asked, moments)
            return
        task = partial(_apply, {view: self._stored(moment) for view, moment in moments.items()})
        for piece in self._run("applying encoders", task, asked, _Results[_Applied]):
            for number, found in enumerate(piece.facts.columns):
                parts = {view: self._matrix(piece, f"{number} {view}", found) for view in (_PRESENT, *found.earlier)}
                yield Encoded(parts.pop(_PRESENT), found.treatment, found.profiles, parts)

    def _run(
        self, title: str, task: Callable[[list[Any]], Made[_Results[Any]]], asked: list[tuple[Cells, Any]], kind: Any
    ) -> list[Done[_Results[Any]]]:
        size = -(-len(asked) // _MOST_TASKS)
        groups = [asked[start : start + size] for start in range(0, len(asked), size)]
        stored = self._steps.put(({n: _as_table(c.column) for n, (c, _) in enumerate(group)}, None) for group in groups)
        tasks = [
            partial(task, [(self._stored_cells(cells, piece[n]), more) for n, (cells, more) in enumerate(group)])
            for group, piece in zip(groups, stored, strict=True)
        ]
        with naming_lines(*self._outlines):
            done: list[Done[_Results[Any]]] = self._steps.run(title, tasks, kind)
        learn(asked[0][0].column.table.reading, (piece.facts.styles for piece in done))
        return done

    def _stored_cells(self, cells: Cells, part: Part) -> _StoredCells:
        if (table := cells.column.table) not in self._outlines:
            self._outlines[table] = Outline(table, self._steps)
        return _StoredCells(
            self._outlines[table], cells.column.name, part, cells.decimal, cells.categorical, cells.text
        )

    def _stored(self, moment: Moment) -> _StoredMoment:
        return _StoredMoment(self._steps.share(table_of(moment.seen)), moment.cutoff)

    def _matrix(self, piece: Done[Any], key: str, found: _Applied) -> Matrix:
        arrays = piece[key].arrays()
        if found.is_sparse:
            (indptr,) = piece[f"{key} starts"].arrays()
            return sparse.csr_array((*arrays, indptr), found.shape, copy=True)
        return self._steps.mapped(found.shape, arrays[0].dtype, arrays)


def _can_travel(asked: list[tuple[Cells, Any]]) -> bool:
    """A text model's folder, and the code of a custom Arrow type, may be on this machine alone."""
    return bool(asked) and not any(
        cells.text_model or isinstance(more, Embedding) or isinstance(cells.column.values.type, pa.ExtensionType)
        for cells, more in asked
    )


def _as_table(column: Column) -> pa.Table:
    return table_of(column.values, *([] if column.rows is None else [column.rows]))


def _styles(columns: list[tuple[_StoredCells, Any]]) -> Styles:
    return [style for table in {cells.table for cells, _ in columns} for style in table.styles()]


def _fit(moment: _StoredMoment | None, labelled: Part, columns: list[tuple[_StoredCells, bool]]) -> Made[_Results[Any]]:
    training = Training(moment.load() if moment else None, LeakCheck(*labelled.arrays()))
    fitted = EncodingHere().fit(((cells.load(), insisted) for cells, insisted in columns), training)
    return {}, _Results([each if isinstance(each, str) else each.to_json() for each in fitted], _styles(columns))


def _apply(moments: dict[str, _StoredMoment], columns: list[tuple[_StoredCells, Encoder]]) -> Made[_Results[_Applied]]:
    tables, found, loaded = {}, [], {view: moment.load() for view, moment in moments.items()}
    for number, encoded in enumerate(EncodingHere().apply(((c.load(), encoder) for c, encoder in columns), loaded)):
        for view, part in {_PRESENT: encoded.part, **encoded.earlier}.items():
            if isinstance(part, np.ndarray):
                tables[f"{number} {view}"] = table_of(part.ravel())
            else:
                tables[f"{number} {view}"] = table_of(part.data, part.indices)
                tables[f"{number} {view} starts"] = table_of(part.indptr)
        is_sparse = not isinstance(encoded.part, np.ndarray)
        found.append(_Applied(encoded.treatment, encoded.profiles, encoded.part.shape, is_sparse, [*encoded.earlier]))
    return tables, _Results(found, _styles(columns))
