"""One read of a source."""

from dataclasses import dataclass, field

from jat_pipeline.artifacts.learned import DecimalMark, Learned
from jat_pipeline.settings.schema import Data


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
    decimals: dict[str, DecimalMark] = field(default_factory=dict)  # By folded column name, as found.
    ends: list[str] = field(default_factory=list)  # The source's two columns, as found.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
