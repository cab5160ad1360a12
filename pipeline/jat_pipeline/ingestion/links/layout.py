"""The layout of a graph whose links are to be recommended. Its rows are its nodes, and each edge has a period."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from jat.tasks.labels import Labels
from jat.tasks.splits import NO_SPLIT, SPLITS, TRAIN
from jat_pipeline.artifacts.cases import Cases
from jat_pipeline.artifacts.edges import EdgeArrays, EdgeColumn, EdgeTableFacts, EdgeTransform
from jat_pipeline.artifacts.graph_records import TOPOLOGY, LinkTimes
from jat_pipeline.artifacts.recommender import RecommenderDescription
from jat_pipeline.artifacts.snapshots import whole_graph_snapshots
from jat_pipeline.encoders.encoder import Cells, Encoder, Moment
from jat_pipeline.encoders.profiles import Profiles
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.adjacency import adjacency
from jat_pipeline.ingestion.edge_table import EdgeTable
from jat_pipeline.ingestion.edge_times import find_time_columns
from jat_pipeline.ingestion.edge_transforms import PreparedTable, tables_as_trained
from jat_pipeline.ingestion.filled_later import leave_out_running_totals
from jat_pipeline.ingestion.layout import Layout
from jat_pipeline.ingestion.links import holding_out, rules
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.runtime.matrices import Matrix
from jat_pipeline.runtime.memory import in_blocks
from jat_pipeline.storage.encoding import save_rows
from jat_pipeline.storage.folder import checksum_file
from jat_pipeline.storage.records import Checksum
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.inference import type_of


class LinkLayout(Layout):
    def __init__(self, source: Source, context: Context, model: RecommenderDescription | None) -> None:
        """A `model` fixes the rules, and nothing is held out for it."""
        self._source = source
        self._context = context
        if source.linkage:
            raise InputError(
                "data.task links needs one table of edges as its source, and these are several linked tables. Give "
                "the table of links (in a database, as FILE#TABLE), and any others as data.edge_tables or "
                "data.node_tables."
            )
        if model:
            source.edges = tables_as_trained(source, model.edges or [])
        number = model.links.table if model else rules.table_of_links(source, context)
        links = source.edges[number]
        if not links.count(links.kept):
            raise InputError(f"{links.rows.table.path} has no link between two nodes. Check that it is the right file.")
        log = self._log(links, model)
        edges = [_edges_of(table, has_times=log is not None) for table in source.edges]
        if model:
            directions = [(each.directed, "as in training") for each in model.edges or []]
        else:
            directions = [rules.direction(table, source, has_times=log is not None) for table in source.edges]
        periods = [np.zeros(ends.shape[1], np.int8) for ends, _ in edges]

        if model:
            times = rules.at_the_present(model.links.times, log) if log and model.links.times else None
            self.links = model.links.model_copy(update={"times": times, "holds_out": False})
            self.split_origin, self.protocol = "none", "nothing is held out"
        else:
            times = holding_out.link_times(log, edges[number][1][0]) if log else None
            periods = self._hold_out(edges, number, directions[number][0], times)
            self.links = rules.link_rules(
                links, number, directions[number][0], edges[number][0], periods[number], times
            )
            self.split_origin = "time" if times else "random"
            self.protocol = (
                "links split by time" if times else f"links split at random (seed {context.data.split_seed})"
            )
        self.about_time = rules.in_words(self.links, links, directions[number][0])
        self._sizes = np.bincount(periods[number], minlength=len(SPLITS))

        self.tables = [
            _prepared(table, EdgeArrays(*arrays, its_periods), *direction)
            for table, arrays, its_periods, direction in zip(source.edges, edges, periods, directions, strict=True)
        ]
        self.edges = [table.transform for table in self.tables]
        self.edge_arrays = [table.arrays for table in self.tables if table.arrays]
        count = len(source.ids)
        self.cases = Cases(Labels.none(count), np.full(count, NO_SPLIT, np.int8))
        self.snapshots = whole_graph_snapshots(count, inductive=False)
        self.whole = adjacency(context.engine, source.edges, count)
        self.whole_graphs = []  # So that no feature is made of the edges, among which are the held-out ones.
        self.training_edges = int(self._sizes[TRAIN])

    def _log(self, links: EdgeTable, model: RecommenderDescription | None) -> Log | None:
        """Returns None if the links have no times. Those of further tables are then not read either."""
        source = self._source
        if model:
            return Log(source, self._context, True, None) if model.links.times else None
        find_time_columns(source)
        if links.time_column is None:
            for setting in ("horizon", "repeats", "as_of"):
                if getattr(self._context.data, setting):
                    raise InputError(
                        f"data.{setting} needs the links' times, and no column of {links.rows.table.path} looks like "
                        f"one. Name it as data.edge_time_column, or remove data.{setting}."
                    )
            return None
        _leave_out_later_columns(source)
        return Log(source, self._context, False, None)

    def _hold_out(
        self, edges: list[tuple[np.ndarray, np.ndarray]], number: int, directed: bool, times: LinkTimes | None
    ) -> list[np.ndarray]:
        """Returns the periods of each table's edges. The links are the table of that `number`."""
        source = self._source
        links, link_times = edges[number]
        if times:
            of_links = holding_out.periods_by_time(link_times[0], times)
        else:
            engine = self._context.engine
            of_links = holding_out.periods_by_draw(links, source, directed, engine, self._context.data.split_seed)
        periods = []
        for table, (ends, its_times) in zip(source.edges, edges, strict=True):
            if table is source.edges[number]:
                periods.append(of_links)
            elif times and len(its_times):
                periods.append(holding_out.periods_by_time(its_times[0], times))
            else:
                periods.append(holding_out.periods_of_same_pairs(ends, links, of_links))
        return periods

    def split_sizes(self) -> dict[str, int]:
        return dict(zip(SPLITS, self._sizes.tolist(), strict=True))

    def training_labels(self) -> tuple[Labels, np.ndarray]:
        return self.cases.labels, self.cases.train

    def training_moment(self, kind: slice) -> Moment | None:
        return None

    def encoded_by_row(self, kind: slice, encoder: Encoder, cells: Cells) -> Matrix:
        return np.pad(encoder.transform(cells)[0], ((kind.start, self.whole.num_nodes - kind.stop), (0, 0)))

    def edge_profiles(self) -> Profiles:
        return Profiles()

    def save_files(self, directory: Path) -> dict[str, Checksum]:
        for name, array in zip(TOPOLOGY, (self.whole.indptr, self.whole.indices), strict=True):
            save_rows(directory / name, array.shape, array.dtype, in_blocks(array))
        return {name: checksum_file(directory / name) for name in TOPOLOGY}


def _edges_of(table: EdgeTable, has_times: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ends [2, E], and the times [1, E] or, if the table has none, [0, E]."""
    names = ["source", "target", *(["time"] if has_times and table.time_column else [])]
    rows = table.engine.query(f"SELECT {', '.join(names)} FROM {table.name} WHERE {table.kept}")
    sources, targets, *times = (column.to_numpy() for column in rows.columns)
    return np.stack([sources, targets]), np.array(times, np.float64).reshape(len(times), len(sources))


def _prepared(table: EdgeTable, arrays: EdgeArrays, directed: bool, reason: str) -> PreparedTable:
    time = [table.time_column] if len(arrays.values) and table.time_column else []
    columns = [EdgeColumn(column=name, kind="time") for name in time]
    transform = EdgeTransform(
        name=table.title, kinds=table.kinds, ends=table.ends, directed=directed, parallel=False, columns=columns
    )
    direction = f"{'directed' if directed else 'undirected'}, {reason}"
    if table.kinds[0] != table.kinds[1]:
        direction = f"from {table.kinds[0]} to {table.kinds[1]}"
    treatments = dict.fromkeys(table.samples, "left out: every edge counts as a link, whatever its columns say")
    treatments |= dict.fromkeys(time, "the time of each event")
    facts = EdgeTableFacts(
        name=table.title, rows=table.count(), directed=directed, direction=direction, parallel=False, columns=treatments
    )
    return PreparedTable(transform, facts, arrays, {})


def _leave_out_later_columns(source: Source) -> None:
    """Leaves out the node columns that may have been written after a held-out link."""
    leave_out_running_totals(source)
    for nodes in source.nodes.values():
        for column in nodes.columns:
            with suppress(InputError):  # Reading it as an input says why it cannot be read.
                if type_of(column).type == "time":
                    nodes.context.left_out.setdefault(column.name, "a node's date may lie after a held-out link")
