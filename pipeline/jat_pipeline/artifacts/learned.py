"""What was worked out from the training files, and is not guessed again for a later graph."""

from typing import Literal

from pydantic import Field

from jat.tasks.labels import ClassName
from jat_pipeline.storage.records import Record

DecimalMark = Literal["point", "comma"]


class NumberStyle(Record):
    mark: DecimalMark | None  # None if the column did not show one.
    grouped: bool = False  # It had thousands separators.


class Learned(Record):
    """Empty without a model."""

    classes: list[ClassName] = Field(default_factory=list)
    ids_are_text: bool = False
    numbers: dict[str, NumberStyle] = Field(default_factory=dict)  # The columns that held numbers, by folded name.
    ends: list[str] = Field(default_factory=list)  # The edge table's two columns.
