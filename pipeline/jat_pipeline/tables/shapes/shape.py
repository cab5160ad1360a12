"""What the shapes share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jat_pipeline.runtime.spelling import words_of
from jat_pipeline.tables.header import END_WORDS, shape_of
from jat_pipeline.tables.table import Table
from jat_pipeline.tables.text_rows import SPACES

CONVERTED = "edge-list.csv"


class Shape(NamedTuple):
    name: str
    code: str  # One line of Python that writes `CONVERTED`.


def names_two_ends(cells: list[str]) -> bool:
    words = {word for cell in cells[:1000] for word in words_of(cell)}
    return any(set(pair) <= words for pair in END_WORDS)


def spellings(cells: Iterable[str]) -> set[str]:
    return set(map(shape_of, cells))


def vary_as_ids_do(cells: Sequence[str]) -> bool:
    return len(set(cells)) > max(2, len(cells) / 4)


def pandas_reading(table: Table, has_header: bool = True, has_index: bool = False, options: str = "") -> str:
    """A line of Python that reads the file into a data frame called `table`."""
    path = repr(str(table.path))
    if table.delimiter is None:
        return f"import pandas; table = pandas.read_parquet({path})"
    separator = r"\s+" if table.delimiter == SPACES else table.delimiter
    options = f"sep={separator!r}, header={0 if has_header else None}{', index_col=0' if has_index else ''}{options}"
    return f"import pandas; table = pandas.read_csv({path}, {options})"
