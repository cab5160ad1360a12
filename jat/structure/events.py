"""A table of events in order of time, and the search for any node's events up to any moment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

SOURCE, TARGET = 0, 1


def places_in(keys: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """Gives what `np.searchsorted` does. It sorts the searches, which among millions of keys is much faster."""
    order = np.argsort(sought)
    places = np.empty_like(order)
    places[order] = np.searchsorted(keys, sought[order])
    return places


@dataclass(frozen=True)
class Events:
    """Event e joins `ends[0, e]` to `ends[1, e]` at `times[e]`, and has the numbers `values[:, e]`. The times ascend.

    An edge of a `lasting` table holds from its time on, as a friendship does. Its time may be minus infinity.
    """

    ends: np.ndarray
    times: np.ndarray
    values: np.ndarray  # NaN is an empty cell.
    directed: bool = True
    lasting: bool = False

    @classmethod
    def in_order(cls, ends: np.ndarray, times: np.ndarray, values: np.ndarray) -> Self:
        """Sorts events that come in any order."""
        order = np.argsort(times, kind="stable")
        return cls(ends[:, order], times[order], values[:, order])

    def among(self, marked: np.ndarray) -> Self:
        return replace(self, ends=self.ends[:, marked], times=self.times[marked], values=self.values[:, marked])

    def count_until(self, moments: np.ndarray | float) -> np.ndarray:
        """Counts the events up to and including each moment."""
        return np.searchsorted(self.times, moments, side="right")

    def recent(self, moment: float, window: float) -> slice:
        """The events in (moment - window, moment], or all lasting edges up to the moment."""
        return slice(0 if self.lasting else int(self.count_until(moment - window)), int(self.count_until(moment)))

    @cached_property
    def by_end(self) -> tuple["EventIndex", "EventIndex"]:
        return EventIndex(self, (SOURCE,)), EventIndex(self, (TARGET,))


class EventIndex:
    """The events, sorted by the node at some of their ends and then by time. A node's events are a run of entries."""

    def __init__(self, events: Events, ends: tuple[int, ...]) -> None:
        self.events = events
        self.ends = ends
        self._stride = len(events.times) + 1
        numbers = np.arange(len(events.times))
        self._keys = np.concatenate([events.ends[end].astype(np.int64) * self._stride + numbers for end in ends])
        self._keys.sort()

    @cached_property
    def order(self) -> np.ndarray:
        """Each entry's event."""
        return self._keys % self._stride

    def starts_run(self) -> np.ndarray:
        """Marks each node's first entry."""
        return np.diff(self._keys // self._stride, prepend=-1) > 0

    def stops(self, nodes: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """For each node and moment, the entry just past the node's events up to that moment."""
        return places_in(self._keys, nodes.astype(np.int64) * self._stride + self.events.count_until(moments))

    def starts(self, nodes: np.ndarray) -> np.ndarray:
        """Each node's first entry."""
        return places_in(self._keys, nodes.astype(np.int64) * self._stride)
