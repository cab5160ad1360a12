"""CSV files for spreadsheets, in which users' text stays text."""

import codecs
from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jat_pipeline.runtime.arrow import indices_in
from jat_pipeline.tables.cells import matches

MOST_ROWS = 1_048_575
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FORMULA = r"^[\s]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r\n']"
# What a spreadsheet would turn into a number or a date, and show differently.
_CONVERTED = (
    rf"(?i)^\s*[$(]?[.,]?\d[\d\s.,:/-]*(e[-+]?\d+|[%)]|[ap]m)?\s*$|^({_MONTHS})[a-z]*[- ]?\d+$|^\d+[- ]({_MONTHS})"
)
_KEPT_AS_IT_IS = r"^(0|-?[1-9]\d{0,10})$"


def guarded(text: pa.Array) -> tuple[pa.Array, int]:
    """An apostrophe before each cell that a spreadsheet would run or convert, and how many got one."""
    risky = (matches(text, _FORMULA) | matches(text, _CONVERTED)) & ~matches(text, _KEPT_AS_IT_IS)
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text), int(risky.sum())


def unguarded(text: pa.Array, known: pa.Array) -> pa.Array:
    """Without the apostrophe that `guarded` adds, wherever only that keeps a cell from being one of the `known`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    bare = pc.replace_substring_regex(text, "^'", "")
    return pc.if_else((indices_in(text, known) < 0) & (indices_in(bare, known) >= 0), bare, text)


def write_csv(tables: Iterable[pa.Table], stream: BinaryIO, list_names: dict[str, list[str]]) -> int:
    """Returns the number of guarded cells. A list column becomes the columns `list_names` gives, or one with `;`."""
    stream.write(codecs.BOM_UTF8)  # Without it, Excel takes UTF-8 for Latin-1.
    count = 0
    for number, table in enumerate(tables):
        columns: dict[str, pa.Array] = {}
        for name in table.column_names:
            column = table[name].combine_chunks()
            if name in list_names:
                columns |= {title: pc.list_element(column, place) for place, title in enumerate(list_names[name])}
            elif pa.types.is_floating(column.type):
                columns[name] = column
            elif pa.types.is_timestamp(column.type):
                columns[name] = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
            else:
                is_list = pa.types.is_list(column.type)
                text = pc.binary_join(column.cast(pa.list_(pa.string())), "; ") if is_list else column.cast(pa.string())
                holds_numbers = is_list and pa.types.is_floating(column.type.value_type)
                columns[name], guards = (text, 0) if holds_numbers else guarded(text)
                count += guards
        csv.write_csv(pa.table(columns), stream, csv.WriteOptions(include_header=number == 0))
    return count
