"""Ways in which linked tables give the labels away: by a column of the label's name, or by a link itself."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from jat.tasks.labels import Labels
from jat.tasks.leaks import LeakCheck
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.linked.events import paths_from
from jat_pipeline.ingestion.linked.table import LinkedTable
from jat_pipeline.ingestion.linked.times import RowTimes
from jat_pipeline.ingestion.screening import NAMED_AS_LABEL
from jat_pipeline.ingestion.source import LinkTrait, NodeSet, Source
from jat_pipeline.runtime.spelling import fold

_FEW_NODES = 0.1  # As a share.


def leave_out_namesakes(labelled: LinkedTable, nodes: NodeSet, times: Mapping[LinkedTable, RowTimes | None]) -> None:
    """Leaves out the other tables' columns that are named as the label or the split.

    Cases at moments may read such a column of passing events, such as a driver's past positions, if it changes.
    """
    taken = {fold(nodes.claimed[setting]) for setting in ("label_column", "split_column") if setting in nodes.claimed}
    for table, own in times.items():
        is_past = nodes.cases is not None and own is not None and not (own.is_start or table.lasts)
        for name in (name for name in table.samples if fold(name) in taken and table is not labelled):
            if not (is_past and _changes(table, name, labelled)):
                table.context.left_out[name] = NAMED_AS_LABEL


def _changes(table: LinkedTable, name: str, labelled: LinkedTable) -> bool:
    """Whether a labelled node's rows differ in a column. A final label that was copied into all of them does not."""
    values = table.column(name).values
    for path in (path for path in paths_from(table) if path.target is labelled):
        cells = pa.table({"node": path.rows, "value": values}).filter(path.rows >= 0)
        counts = cells.group_by("node").aggregate([("value", "count_distinct")])["value_count_distinct"].to_numpy()
        if np.count_nonzero(counts > 1) <= _FEW_NODES * len(counts):
            return False
    return True


def link_traits(
    labelled: LinkedTable, times: Mapping[LinkedTable, RowTimes | None], nodes_of_rows: np.ndarray
) -> Iterator[LinkTrait]:
    """Yields what each link says about each labelled node. A table that is set not to be ignored is trusted."""
    rows = np.argsort(nodes_of_rows)
    for name, link in labelled.links.items():
        if link.target.is_trusted:
            continue
        codes = link.rows if link.target.is_small else link.rows >= 0
        fix = f"Leave it out with data.ignore_columns {labelled.name}.{name}"
        yield LinkTrait(codes[rows], f"The link {name!r} of {labelled.name!r}", fix, link.target.name, is_dated=False)
    for table, own in times.items():
        for path in paths_from(table) if not table.is_trusted else ():
            if path.target is labelled:
                has_rows = np.isin(rows, path.rows)
                subject = f"Whether a row of {labelled.name!r} has rows in {table.name!r}"
                fix = "Leave that table out with `ignore: true` in data.tables"
                yield LinkTrait(has_rows, subject, fix, table.name, is_dated=bool(own and not own.is_start))


def refuse_giveaways(source: Source, labels: Labels, train: np.ndarray, has_moments: bool) -> None:
    """`train` are the nodes whose labels may be looked at. With moments, dated rows are checked as histories."""
    if source.linkage is None or source.label_kind is None or not len(train):
        return
    check = LeakCheck.on(labels, train)
    nodes = check.nodes - source.rows[source.label_kind].start
    for trait in source.linkage.traits:
        if not (has_moments and trait.is_dated) and check.copied_by_names(trait.codes[nodes].astype(np.float64)):
            raise InputError(
                f"{trait.subject} gives the label away, so the score would not hold for new rows. {trait.fix}. If it "
                f"is known before the label is, give {trait.table!r} `ignore: false` in data.tables."
            )
