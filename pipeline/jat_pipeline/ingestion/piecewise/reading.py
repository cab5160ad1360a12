"""Choosing to read a source in pieces, and doing so."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError, SetupError
from jat_pipeline.features.edge_list import EdgeList
from jat_pipeline.features.held_edges import HeldEdges
from jat_pipeline.ingestion.piecewise.edges import EdgesInPieces
from jat_pipeline.ingestion.piecewise.node_columns import EncodingInPieces
from jat_pipeline.ingestion.piecewise.numbering import RowsInPieces
from jat_pipeline.ingestion.piecewise.piece import StoredRows, piece_bytes, tables_of_ends
from jat_pipeline.ingestion.piecewise.steps import Made, Steps
from jat_pipeline.ingestion.preparation import Workshop
from jat_pipeline.runtime.memory import let_go
from jat_pipeline.runtime.progress import log
from jat_pipeline.sources.kinds import NO_EDGES
from jat_pipeline.sources.locate import Located
from jat_pipeline.sources.source import Source
from jat_pipeline.storage.folder import Folder
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table

_BYTES_WORTH_TASKS = 256_000_000
_BYTES_AN_EDGE = 16  # As text, so that pieces have as many rows as a table's.


def _goes_in_pieces(located: Located, work: Folder, runner: Runner) -> bool:
    asked = runner.settings.ingest
    is_worth_it = located.size >= _BYTES_WORTH_TASKS and not isinstance(runner, LocalRunner)
    if asked == "driver" or (asked == "auto" and not is_worth_it):
        return False
    try:
        runner.check([work])
    except SetupError as error:
        if asked == "ray":
            raise
        log(f"ingest: the driver reads all the edges, since Ray cannot. {error}")
        return False
    return True


@contextmanager
def steps_for(located: Located, work: Folder, runner: Runner) -> Iterator[Steps | None]:
    """None if the driver is to read the source alone."""
    if not _goes_in_pieces(located, work, runner):
        yield None
        return
    steps = Steps(work, runner, located.scratch)
    try:
        yield steps
    except InputError as error:
        if not isinstance(error, SetupError):
            steps.discard()  # They would stand in the way of the corrected command.
        raise


def read_in_pieces(located: Located, reading: Reading, steps: Steps) -> tuple[Source, Workshop]:
    tables: list[RowsInPieces] = []

    def read_rows(table: Table, ends: tuple[str, str], others: list[str]) -> RowsInPieces:
        tables.append(RowsInPieces(steps, table, ends, others))
        return tables[-1]

    source = located.read(reading, read_rows if located.has_edge_tables else None)
    listed = source.listed_edges(reading.data)
    edges: EdgeList
    if tables:
        edges = EdgesInPieces(steps, source, zip(listed, (table.stored for table in tables), strict=True))
    elif len(listed) == 1 and not (listed[0].columns or source.kinds):
        edges = EdgesInPieces(steps, source, [(listed[0], _handed_over(source, steps))])
    else:
        log("ingest: the driver keeps this layout's edges. Ray takes edges with columns or kinds from tables")
        edges = HeldEdges(source, reading.data)
    return source, Workshop(edges, EncodingInPieces(steps))


def _handed_over(source: Source, steps: Steps) -> StoredRows:
    """The edges of a layout whose ends are nodes already. The source is left without them."""
    size = max(piece_bytes(_BYTES_AN_EDGE * len(source.first)) // _BYTES_AN_EDGE, 1)
    starts = range(0, max(len(source.first), 1), size)

    def pieces() -> Iterator[Made[int]]:
        for start in starts:
            first, second = (ends[start : start + size].astype(np.int32) for ends in (source.first, source.second))
            let_go(source.first)
            yield tables_of_ends(first, second), len(first)

    stored = StoredRows.of(steps.put(pieces()), [()] * len(starts), starts)
    source.first, source.second = NO_EDGES
    return stored
