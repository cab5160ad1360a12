"""Workbooks. A sheet is read as the CSV file that it would be saved as, so titles and empty rows mean the same."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from jat_pipeline.errors import refusing
from jat_pipeline.tables.containers.container import DeclaredKeys, Section
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import Table, starts_with
from jat_pipeline.tables.text import TextTable

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_EXACT_BELOW = 1e15  # A spreadsheet keeps 15 digits.


class Workbook:
    """Formulas count as the values that were saved with them. Nothing is calculated, and no macro runs."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Many programs give a text file the suffix of a workbook."""
        return path.suffix.lower() in SUFFIXES and starts_with(path, 4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[Path]:
        return [self.path]

    @contextmanager
    def _opened(self) -> Iterator[CalamineWorkbook]:
        fix = "Save it again, with no password and no stray cell far from its tables."
        faulty = refusing(f"{self.path} cannot be read as a workbook", fix, CalamineError, OSError)
        with faulty, CalamineWorkbook.from_path(self.path) as book:
            yield book

    @cached_property
    def _filled_sheets(self) -> list[str]:
        with self._opened() as book:
            sheets = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            return [name for name in sheets if len(sheets) == 1 or _sheet(book, name).height]

    def names(self) -> list[str]:
        return self._filled_sheets

    def declared_keys(self, name: str) -> DeclaredKeys:
        return DeclaredKeys()

    def open(self, name: str, context: Context, named: Sequence[str]) -> Table:
        with self._opened() as book:
            rows = _sheet(book, name).to_python(skip_empty_area=False)  # So a line's number is its row's.
        filled = [number for number, column in enumerate(zip(*rows, strict=True)) if any(cell != "" for cell in column)]
        saved = context.engine.scratch / context.engine.new_name()
        with saved.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerows([_as_text(row[number]) for number in filled] for row in rows)
        return TextTable(saved, context, named, shown_as=Path(str(Section(self, name))))


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _as_text(cell: object) -> str:
    """A number that may have been rounded keeps its exponent, by which it is refused as an id."""
    if isinstance(cell, float | int) and abs(cell) >= _EXACT_BELOW:
        return f"{cell:.14E}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
