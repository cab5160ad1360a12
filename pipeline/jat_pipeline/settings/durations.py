"""Lengths of time as users write them: `30d` or `12 hours` beside dates, and a bare number beside plain times."""

import math
import re
from typing import NamedTuple

from jat_pipeline.errors import InputError

MAY_BE_ZERO = ("wait", "label_delay")  # Of the `data` settings.
_DAY = 86_400
_UNITS = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": _DAY,
    "w|wks?|weeks?": 7 * _DAY,
    "y|yrs?|years?": 365 * _DAY,
}
_SHOWN = {"d": _DAY, "h": 3600, "min": 60, "s": 1}
_ROUND_LENGTHS = (1, 60, 600, 3600, 6 * 3600, *(days * _DAY for days in (1, 3, 7, 14, 30, 90, 365)))


class Duration(NamedTuple):
    key: str  # The setting that gave it.
    number: float
    seconds_a_unit: int | None

    @classmethod
    def parse(cls, key: str, text: str, may_be_zero: bool = False) -> "Duration":
        parts = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*([a-z]*)", text.strip().lower())
        unit = parts and next((length for words, length in _UNITS.items() if re.fullmatch(words, parts[2])), None)
        if not parts or (parts[2] and not unit):
            raise InputError(
                f"{key} cannot be {text!r}. Give a number and one of the units s, min, h, d, w and y, such as 30d. "
                "Months differ in length, so write them in days."
            )
        if not (float(parts[1]) or may_be_zero):
            raise InputError(f"{key} cannot be {text!r}. Give a length above zero, such as 30d.")
        return cls(key, float(parts[1]), unit)

    def length(self, dated: bool) -> float:
        """Returns it in seconds if the times are `dated`, and else in their own unit."""
        if self.number and dated and not self.seconds_a_unit:
            raise InputError(f"The times are dates, so {self.key} needs a unit, such as {self.number:g}d.")
        if self.number and self.seconds_a_unit and not dated:
            raise InputError(f"The times are plain numbers, so {self.key} must be one too, in their unit.")
        return self.number * (self.seconds_a_unit or 1)


def duration_in_words(length: float, dated: bool) -> str:
    if not (dated and length):
        return f"{length:.6g}"
    whole = (name for name, unit in _SHOWN.items() if length % unit == 0 or length >= 10 * unit)
    name = next(whole, "s")
    return f"{length / _SHOWN[name]:.6g}{name}"


def rounded_up(length: float, dated: bool) -> float:
    """Rounds a length between dates up to whole days or, if it is under a day, to whole hours, minutes or seconds."""
    unit = next((unit for unit in _SHOWN.values() if length >= 0.9 * unit), None) if dated else None
    return length if unit is None else float(math.ceil(length / unit) * unit)


def round_length(length: float, dated: bool) -> float:
    """Rounds a length to read well in an input's name: down to a usual span for dates, else to one digit."""
    if dated and length >= 1:
        return float(max(each for each in _ROUND_LENGTHS if each <= length))
    return float(f"{length:.0e}")
