"""What the readers of one source share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jat.tasks.labels import ClassName
from jat_pipeline.artifacts.schema import ColumnType, Schema, TableSchema
from jat_pipeline.settings.schema import Data
from jat_pipeline.tables.engine import Engine


@dataclass(frozen=True)
class Context:
    """The settings, the engine and the notes for the user; and what a model knows, if the source is read for one."""

    data: Data
    engine: Engine
    notes: list[str] = field(default_factory=list)
    model_schema: Schema | None = None
    classes: Sequence[ClassName] = ()
    optional: frozenset[str] = frozenset()  # The settings that name a column which this source may lack.
    table: str = ""  # The name in the schema of the table that is being read.
    types: dict[str, ColumnType] = field(default_factory=dict)  # Of that table's columns, as they are inferred.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def for_table(self, table: str) -> "Context":
        return replace(self, table=table, types={})

    def may_lack(self, *settings: str) -> "Context":
        return replace(self, optional=self.optional.union(settings))

    @property
    def stored(self) -> TableSchema:
        """The model's schema of the table that is being read. It is empty without a model."""
        return (self.model_schema or Schema()).table(self.table)
