"""What a node had done by a moment: counts, means and ages of its events, over windows that end at that moment.

After one sort, running sums give each of these in constant time for any node and moment.
"""

from functools import cached_property

import numpy as np

from jat.runtime.compiled import kernel, read_only
from jat.structure.events import EventIndex, places_in

ALL_TIME = np.inf


class Histories:
    """Row r is `nodes[r]` at `moments[r]`. Each method gives one number a row, which is NaN where there is none.

    A window w covers (moment - w, moment]. Methods that take `values` take one for each event of the table.
    """

    def __init__(self, index: EventIndex, nodes: np.ndarray, moments: np.ndarray) -> None:
        self._index = index
        self._nodes = nodes
        self._moments = moments
        self._stops = index.stops(nodes, moments)
        self._starts = {ALL_TIME: index.starts(nodes)}
        self._starts_of_last: dict[int, np.ndarray] = {}
        self._starts_run = index.starts_run()
        self._times = index.events.times[index.order]

    def counts(self, window: float) -> np.ndarray:
        return (self._stops - self._starts_of(window)).astype(np.float64)

    def occasions(self, window: float) -> np.ndarray:
        """Counts the different times of the events, so that the lines of one order count once."""
        return (self._occasions_before[self._stops] - self._occasions_before[self._starts_of(window)]).astype(float)

    def time_since_first(self) -> np.ndarray:
        return self._age_of(self._starts[ALL_TIME])

    def time_since_last(self) -> np.ndarray:
        return self._age_of(self._stops - 1)

    def sums_of(self, values: np.ndarray) -> "RunningSums":
        return RunningSums(values[self._index.order], self._starts_run, self._starts[ALL_TIME], self._stops)

    def mean(self, sums: "RunningSums", window: float) -> np.ndarray:
        return sums.mean_from(self._starts_of(window))

    def total(self, sums: "RunningSums", window: float) -> np.ndarray:
        return sums.total_from(self._starts_of(window))

    def last(self, sums: "RunningSums", occasions: int = 1) -> np.ndarray:
        """The mean over the events of the latest so many times, which does not depend on their order in a file."""
        if occasions not in self._starts_of_last:
            first = self._occasions_before[self._stops] - occasions + 1
            starts = places_in(self._occasions_before, first) - 1
            self._starts_of_last[occasions] = np.maximum(starts, self._starts[ALL_TIME])
        return sums.mean_from(self._starts_of_last[occasions])

    def _starts_of(self, window: float) -> np.ndarray:
        if window not in self._starts:
            self._starts[window] = self._index.stops(self._nodes, self._moments - window)
        return self._starts[window]

    @cached_property
    def _occasions_before(self) -> np.ndarray:
        """For each entry, and for the end, the number of occasions that began before it."""
        begins_one = self._starts_run | (self._times != np.roll(self._times, 1))
        return np.concatenate([[0], np.cumsum(begins_one)])

    def _age_of(self, entries: np.ndarray) -> np.ndarray:
        ages = np.full(len(entries), np.nan)
        has_events = self._stops > self._starts[ALL_TIME]
        ages[has_events] = self._moments[has_events] - self._times[entries[has_events]]
        return ages


class RunningSums:
    """The sums of one column's filled cells, from any entry of a row's node up to that row's stop."""

    def __init__(self, values: np.ndarray, starts_run: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> None:
        is_filled = ~np.isnan(values)
        self._firsts = firsts
        self._stops = stops
        self._sums = _sums_within_runs(read_only(np.where(is_filled, values, 0.0)), read_only(starts_run))
        self._counts = np.concatenate([[0], np.cumsum(is_filled)])

    def total_from(self, starts: np.ndarray) -> np.ndarray:
        return self._sum_before(self._stops) - self._sum_before(starts)

    def mean_from(self, starts: np.ndarray) -> np.ndarray:
        counts = self._counts[self._stops] - self._counts[starts]
        return self.total_from(starts) / np.where(counts, counts, np.nan)

    def _sum_before(self, entries: np.ndarray) -> np.ndarray:
        return np.where(entries > self._firsts, self._sums[entries], 0.0)


@kernel
def _sums_within_runs(values: np.ndarray, starts_run: np.ndarray) -> np.ndarray:
    """Entry e + 1 sums its run up to value e. One sum over all runs would round by other nodes' later events."""
    sums = np.zeros(len(values) + 1)
    for entry in range(len(values)):
        sums[entry + 1] = values[entry] + (0.0 if starts_run[entry] else sums[entry])
    return sums
