"""Links that give the labels away by themselves, as a table of cancellations does by having a row for a customer."""

from collections.abc import Iterator, Mapping

import numpy as np

from jat.tasks.labels import Labels
from jat.tasks.leaks import LeakCheck
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.linked.events import paths_from
from jat_pipeline.ingestion.linked.table import LinkedTable
from jat_pipeline.ingestion.linked.times import RowTimes
from jat_pipeline.ingestion.source import LinkTrait, Source


def link_traits(
    labelled: LinkedTable, times: Mapping[LinkedTable, RowTimes | None], nodes_of_rows: np.ndarray
) -> Iterator[LinkTrait]:
    """Yields what each link says about each labelled node. Links that the user has listed are not doubted."""
    rows = np.argsort(nodes_of_rows)
    for name, link in labelled.links.items() if "links" not in labelled.given else ():
        codes = link.rows if link.target.is_small else link.rows >= 0
        fix = f"Leave it out with data.ignore_columns {labelled.name}.{name}"
        yield LinkTrait(codes[rows], f"The link {name!r} of {labelled.name!r}", fix, is_dated=False)
    for table, own in times.items():
        for path in paths_from(table) if "links" not in table.given else ():
            if path.target is labelled:
                has_rows = np.isin(rows, path.rows)
                subject = f"Whether a row of {labelled.name!r} has rows in {table.name!r}"
                fix = "Leave that table out with `ignore: true` in data.tables"
                yield LinkTrait(has_rows, subject, fix, is_dated=bool(own and not own.is_start))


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
                "is known before the label is, list that table's links in data.tables."
            )
