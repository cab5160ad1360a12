"""What every file of several tables is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import Table


class ForeignKey(NamedTuple):
    table: str
    column: str | None  # None stands for that table's primary key.


@dataclass(frozen=True)
class DeclaredKeys:
    """What a database says about one of its tables."""

    primary: tuple[str, ...] = ()
    foreign: dict[str, ForeignKey] = field(default_factory=dict)  # By column.
    compound: tuple[tuple[str, ...], ...] = ()  # The foreign keys that have several columns.


class Container(Protocol):
    """A database or a workbook. It is only ever read."""

    path: Path

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a file is of this format."""

    def __init__(self, path: Path) -> None: ...

    def files(self) -> list[Path]:
        """The files that hold its content."""

    def names(self) -> list[str]:
        """The names of its tables."""

    def declared_keys(self, name: str) -> DeclaredKeys:
        """Returns the primary and foreign keys that the file declares for a table. A workbook declares none."""

    def open(self, name: str, context: Context, named: Sequence[str]) -> Table:
        """`named` are the columns that settings expect in the table."""


@dataclass(frozen=True)
class Section:
    """One table of a container. The user writes it as `FILE#TABLE`."""

    container: Container
    table: str

    @property
    def name(self) -> str:
        return f"{self.container.path.name}#{self.table}"

    def __str__(self) -> str:
        return f"{self.container.path}#{self.table}"


def quoted(name: str) -> str:
    """A name as an SQL identifier, which cannot be passed as a parameter. SQLite and DuckDB share this rule."""
    return '"' + name.replace('"', '""') + '"'
