"""Choosing to read a source in pieces, and doing so."""

from collections.abc import Iterator
from contextlib import contextmanager

from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import InputError
from jat_pipeline.runtime.progress import log
from jat_pipeline.sources.locate import Located
from jat_pipeline.sources.source import Source
from jat_pipeline.stages.piecewise.edges import EdgesInPieces
from jat_pipeline.stages.piecewise.node_columns import EncodingInPieces
from jat_pipeline.stages.piecewise.numbering import RowsInPieces
from jat_pipeline.stages.piecewise.steps import Steps
from jat_pipeline.stages.preparation import Workshop
from jat_pipeline.storage.folder import Folder
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import Table

_BYTES_WORTH_TASKS = 256_000_000


def _goes_in_pieces(located: Located, work: Folder, runner: Runner) -> bool:
    asked = runner.settings.ingest
    if located.edge_bytes is None:
        if asked == "ray":
            log("ingest: this source holds a whole graph, so the driver reads it; Ray reads only edge tables")
        return False
    is_worth_it = located.edge_bytes >= _BYTES_WORTH_TASKS and not isinstance(runner, LocalRunner)
    if asked == "driver" or (asked == "auto" and not is_worth_it):
        return False
    try:
        runner.check([work])
    except InputError as error:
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
    except InputError:
        steps.discard()  # They would stand in the way of the corrected command.
        raise


def read_in_pieces(located: Located, reading: Reading, steps: Steps) -> tuple[Source, Workshop]:
    tables: list[RowsInPieces] = []

    def read_rows(table: Table, ends: tuple[str, str], others: list[str]) -> RowsInPieces:
        tables.append(RowsInPieces(steps, table, ends, others))
        return tables[-1]

    source = located.read(reading, read_rows)
    return source, Workshop(EdgesInPieces(steps, source, tables), EncodingInPieces(steps))
