"""Measuring this process's memory."""

import resource
import sys
import threading

import psutil


def lifetime_peak() -> int:
    """The most resident bytes that this process has ever had, mapped files included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class PeakMemory:
    """The most resident bytes since it was made: exact if that is a lifetime record, else sampled."""

    def __init__(self) -> None:
        self._record, self._sampled = lifetime_peak(), 0
        self._stopped = threading.Event()
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        process = psutil.Process()
        while True:
            self._sampled = max(self._sampled, process.memory_info().rss)
            if self._stopped.wait(0.05):
                return

    def stop(self) -> int:
        self._stopped.set()
        return lifetime_peak() if lifetime_peak() > self._record else self._sampled
