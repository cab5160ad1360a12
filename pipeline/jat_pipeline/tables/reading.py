"""One read of a source."""

from dataclasses import dataclass, field

from jat.tasks.labels import ClassName
from jat_pipeline.artifacts.schema import DecimalMark
from jat_pipeline.settings.schema import Data
from jat_pipeline.storage.records import Record


class NumberStyle(Record):
    mark: DecimalMark | None
    grouped: bool = False


@dataclass
class Learned:
    classes: list[ClassName] = field(default_factory=list)
    ids_are_text: bool = False
    numbers: dict[str, NumberStyle] = field(default_factory=dict)
    day_first: dict[str, bool | None] = field(default_factory=dict)  # Of each column of times.


@dataclass
class Reading:
    """Its settings, and what it has to tell the user.

    `optional` names the column settings that came from a model, whose columns a new graph may lack.
    """

    data: Data
    optional: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    used_columns: dict[str, str] = field(default_factory=dict)  # By setting, as found.
    task_reason: list[str] = field(default_factory=list)  # Filled if a rule chose between classes and numbers.
    guesses: bool = True  # False where an earlier reading has settled what the edges mean.
    learned: Learned = field(default_factory=Learned)
    numbers: dict[str, set[NumberStyle]] = field(default_factory=dict)  # By folded column name, as found.
    ends: list[str] = field(default_factory=list)  # The source's two columns, as found.

    day_first: dict[str, bool | None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def number_styles(self) -> dict[str, NumberStyle]:
        """Columns of one name in two files may disagree, and then teach nothing about the mark."""
        styles = {}
        for name, found in sorted(self.numbers.items()):
            marks = {style.mark for style in found} - {None}
            grouped = any(style.grouped for style in found)
            styles[name] = NumberStyle(mark=marks.pop() if len(marks) == 1 else None, grouped=grouped)
        return styles
