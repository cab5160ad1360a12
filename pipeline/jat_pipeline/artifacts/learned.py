"""What was worked out from the training files, and is not guessed again for a later graph."""

from typing import Literal

from pydantic import Field

from jat.tasks.labels import ClassName
from jat_pipeline.storage.records import Record

DecimalMark = Literal["point", "comma"]


class Learned(Record):
    """Empty without a model."""

    classes: list[ClassName] = Field(default_factory=list)
    ids_are_text: bool = False
    decimals: dict[str, DecimalMark] = Field(default_factory=dict)  # By folded column name.
