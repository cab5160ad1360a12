"""Giving each edge a period: by its time, or else by a draw that depends only on its ends' ids."""

import numpy as np
import pyarrow as pa

from jat.tasks.splits import TEST, TRAIN, VALID
from jat_pipeline.artifacts.graph_records import LinkTimes
from jat_pipeline.errors import InputError
from jat_pipeline.ingestion.source import Source
from jat_pipeline.ingestion.timed.log import Log
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.settings.durations import round_length
from jat_pipeline.tables.engine import Engine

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
    usual = round_length(np.ptp(distinct) / _HORIZONS_IN_A_LOG, log.dated)
    horizon = log.length_of("horizon") or max(usual, np.diff(distinct[-3:]).max())
    last = distinct[-1]
    ends = [last - 2 * horizon, last - horizon, log.present]
    found = LinkTimes(dated=log.dated, horizon=horizon, ends=ends)
    counts = np.bincount(periods_by_time(distinct, found), minlength=TEST + 1)
    if not counts[TRAIN] or not counts[VALID]:
        span = f"{log.moment_in_words(distinct[0])} to {log.moment_in_words(last)}"
        gap = "before the last two horizons" if not counts[TRAIN] else "in the horizon before the last"
        raise InputError(
            f"The links run from {span}, and with a horizon of {log.length_in_words(horizon)} there are none {gap}. "
            f"Change data.horizon or data.as_of, or {_NO_TIMES}."
        )
    return found


def periods_by_time(times: np.ndarray, link_times: LinkTimes) -> np.ndarray:
    return np.searchsorted(link_times.ends[:TEST], times).astype(np.int8)


def periods_by_draw(ends: np.ndarray, source: Source, directed: bool, engine: Engine, seed: int) -> np.ndarray:
    """All the edges of a pair share their period, and so do both directions of an undirected one."""
    ids = pa.table({"key": source.keys.cast(TEXT)})
    hashes = engine.query(f"SELECT md5_number_lower('{seed}:' || key) FROM ids", ids=ids)[0].to_numpy()[ends]
    first, second = hashes if directed else np.sort(hashes, axis=0)
    shares = ((first ^ (first >> np.uint64(29))) * (second | np.uint64(1)) >> np.uint64(32)) % np.uint64(_SHARES)
    return np.select([shares == 0, shares == 1], [TEST, VALID], TRAIN).astype(np.int8)


def pair_numbers(ends: np.ndarray, directed: bool = True) -> np.ndarray:
    first, second = ends if directed else np.sort(ends, axis=0)
    return first.astype(np.int64) << 32 | second


def periods_of_same_pairs(ends: np.ndarray, links: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """An undated edge of a further table waits for the link between its ends, which it may well be a copy of."""
    found = np.zeros(ends.shape[1], np.int8)
    pairs = pair_numbers(links)
    for period in (VALID, TEST):
        is_new = (periods == period) & ~np.isin(pairs, pairs[periods < period])
        found[np.isin(pair_numbers(ends, directed=False), pair_numbers(links[:, is_new], directed=False))] = period
    return found
