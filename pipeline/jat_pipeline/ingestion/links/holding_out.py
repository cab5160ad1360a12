"""Giving each edge a period: by its time, or else by a draw that depends only on its ends' ids."""

import numpy as np
import pyarrow as pa

from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.graph_records import LinkTimes
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.links.edges import Edges
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.settings.durations import round_length

_HORIZONS_IN_A_LOG = 12
_SHARES = 10  # One such share of the pairs is for validation, and one for the test.
_NO_TIMES = "set data.edge_time_column to none to hold out random links"


def link_times(log: Log, times: np.ndarray) -> LinkTimes:
    """The test is the last horizon of the links, whose `times` these are, and validation is the one before it."""
    distinct = np.unique(times[(times >= log.first) & (times <= log.present)])
    if len(distinct) < 3:
        raise InputError(
            f"The links have only {len(distinct)} different time(s), and training, validation and the test need one "
            f"each. Give a longer log, or {_NO_TIMES}."
        )
    last = distinct[-1]
    steps = np.diff(distinct[-3:])
    usual = round_length(np.ptp(distinct) / _HORIZONS_IN_A_LOG, log.dated)
    horizon = log.length_of("horizon") or max(usual, steps.max())
    ends = [last - 2 * horizon, last - horizon]
    # Where the times are whole months or years, whose lengths differ, a horizon is one step.
    if np.allclose(steps, horizon, rtol=0.1):
        ends = distinct[-3:-1].tolist()
    found = LinkTimes(dated=log.dated, horizon=horizon, ends=[*ends, log.present])
    counts = np.bincount(_periods_at(distinct, found), minlength=TEST + 1)
    if not counts[TRAIN] or not counts[VALID]:
        span = f"{log.moment_in_words(distinct[0])} to {log.moment_in_words(last)}"
        gap = "before the last two horizons" if not counts[TRAIN] else "in the horizon before the last"
        raise InputError(
            f"The links run from {span}, and with a horizon of {log.length_in_words(horizon)} there are none {gap}. "
            f"Change data.horizon or data.as_of, or {_NO_TIMES}."
        )
    return found


def _periods_at(times: np.ndarray, link_times: LinkTimes) -> np.ndarray:
    return np.searchsorted(link_times.ends[:TEST], times).astype(np.int8)


def by_time(tables: list[Edges], link_times: LinkTimes) -> None:
    for edges in tables:
        if edges.times is not None:
            edges.periods = _periods_at(edges.times, link_times)


def by_draw(links: Edges, source: Source, seed: int) -> None:
    """All the edges of a pair share their period, and so do both directions of an undirected one."""
    ids = pa.table({"key": source.keys.cast(TEXT)})
    of_nodes = links.table.engine.query(f"SELECT md5_number_lower('{seed}:' || key) FROM ids", ids=ids)[0].to_numpy()
    first, second = of_nodes[links.ends] if links.directed else np.sort(of_nodes[links.ends], axis=0)
    # The upper half of a product depends on all the bits of both factors. The shift tells the two ends apart.
    draws = ((first ^ (first >> np.uint64(29))) * (second | np.uint64(1))) >> np.uint64(32)
    shares = draws % np.uint64(_SHARES)
    links.periods = np.select([shares == 0, shares == 1], [TEST, VALID], TRAIN).astype(np.int8)


def with_the_links(further: Edges, links: Edges) -> None:
    """An undated edge of a further table waits for any link between its ends, which it may well be a copy of."""
    if sorted(further.table.kinds) != sorted(links.table.kinds):
        return
    own = pair_numbers(further.ends, directed=False)
    pairs = pair_numbers(links.ends, links.directed)
    for period in (VALID, TEST):
        is_new = (links.periods == period) & ~np.isin(pairs, pairs[links.periods < period])
        further.periods[np.isin(own, pair_numbers(links.ends[:, is_new], directed=False))] = period


def pair_numbers(ends: np.ndarray, directed: bool = True) -> np.ndarray:
    first, second = ends if directed else np.sort(ends, axis=0)
    return first.astype(np.int64) << 32 | second
