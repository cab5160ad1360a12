"""Several kinds of node, each read as a source of its own, as one source."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from jat.tasks.labels import Labels, Quantities
from jat_pipeline.artifacts.kinds import kind_rows
from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.sources.joining.ids import as_stored
from jat_pipeline.sources.source import EdgeRows, Source

NO_EDGES = np.empty(0, np.int32), np.empty(0, np.int32)


def combined(parts: dict[str, Source], tables: list[tuple[EdgeRows, np.ndarray, np.ndarray]]) -> Source:
    """Each table's ends are places within their own kinds. The one kind "" stands for a graph without kinds."""
    source = parts[""] if "" in parts else _all_nodes(parts)
    starts = {name: rows.start for name, rows in kind_rows(source.kinds or {"": 0}).items()}
    source.edge_tables, done = [], 0
    for table, *ends in tables:
        for kind, end in zip(table.settings.kinds, ends, strict=True):
            end += starts[kind]
        table.rows = slice(done, done := done + len(ends[0]))
        source.edge_tables.append(table)
    if len(tables) == 1:  # Spares a copy.
        _, source.first, source.second = tables[0]
    elif tables:
        source.first = np.concatenate([first for _, first, _ in tables])
        source.second = np.concatenate([second for _, _, second in tables])
    return source


def _all_nodes(parts: dict[str, Source]) -> Source:
    ids = [part.ids for part in parts.values()]
    if all(pa.types.is_integer(each.type) for each in ids):
        source = Source(pa.concat_arrays(ids), *NO_EDGES, by_kind=parts)
    else:
        source = Source(as_stored(pa.concat_arrays([each.cast(TEXT) for each in ids]), True), *NO_EDGES, by_kind=parts)

    def stacked(of: Callable[[Source], np.ndarray | None]) -> np.ndarray | None:
        found = [(of(part), len(part.ids)) for part in parts.values()]
        if all(values is None for values, _ in found):
            return None
        return np.concatenate([np.full(count, -1, np.int8) if values is None else values for values, count in found])

    source.split, source.periods = stacked(lambda part: part.split), stacked(lambda part: part.periods)
    source.labels = _all_labels(parts, kind_rows(source.kinds or {}))
    return source


def _all_labels(parts: dict[str, Source], rows: dict[str, slice]) -> Labels | None:
    found = {name: part.labels for name, part in parts.items() if part.labels and part.labels.present.any()}
    if not found:
        return None
    if len({(type(labels), labels.multilabel) for labels in found.values()}) > 1:
        raise InputError(f"The kinds {listed(found)} have labels of different sorts. Choose one with data.label_kind.")
    names = list({str(name): name for labels in found.values() for name in labels.names}.values())
    if len({type(name) for name in names}) > 1:
        names = list(map(str, names))
    found = {kind: labels.renumbered(names) for kind, labels in found.items()}
    first, count = next(iter(found.values())), sum(len(part.ids) for part in parts.values())
    if isinstance(first, Quantities):
        values = np.full(count, np.nan)
    else:
        values = np.full((count, *first.values.shape[1:]), -1, np.int8 if first.multilabel else np.int32)
    for kind, labels in found.items():
        values[rows[kind]] = labels.values
    return first.like(values)
