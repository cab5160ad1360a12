"""Progress on stderr: bars on a terminal, plain lines anywhere else."""

import re
import sys
import time
from typing import Any, Self

_SECONDS_BETWEEN_LINES = 10.0
verbosity = 1  # 0 is silent; 2 lets Ray speak too.


def printable(text: str) -> str:
    """Users' text, with any character that a terminal would obey spelled out."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def log(message: str) -> None:
    if verbosity:
        from tqdm import tqdm

        tqdm.write(printable(message), file=sys.stderr)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """`total` is in any unit that is proportional to time."""

    def __init__(self, name: str, total: float, done: float = 0) -> None:
        self.name = name
        self.total = total or 1
        self.done = done
        self._last_line = time.monotonic()
        self._first: tuple[float, float] | None = None  # The rate counts from here: the first piece may compile.
        self._bar: Any = None
        if verbosity and sys.stderr.isatty():
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
            self._bar = tqdm(desc=name, total=self.total, initial=done, bar_format=layout, leave=False, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float, detail: str = "") -> None:
        self.reach(self.done + amount, detail)

    def reach(self, done: float, detail: str = "") -> None:
        self.done = min(done, self.total)
        now = time.monotonic()
        if self._bar is not None:
            self._bar.set_postfix_str(detail, refresh=False)
            self._bar.update(self.done - self._bar.n)
        elif self._first is None:
            self._first = now, self.done
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES and self.done > self._first[1]:
            self._last_line = now
            left = (now - self._first[0]) * (self.total - self.done) / (self.done - self._first[1])
            log(f"{self.name}: {self.done / self.total:.0%}, about {duration(left)} left{detail and ', ' + detail}")
