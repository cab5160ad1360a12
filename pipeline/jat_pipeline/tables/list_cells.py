"""Columns whose cells are lists, in Arrow's types or as text."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.tables import spark_vectors
from jat_pipeline.tables.cells import all_match, is_list, is_text, only_matching, without_missing_words
from jat_pipeline.tables.lists import as_large_lists, with_items
from jat_pipeline.tables.printed_vectors import VECTOR_START, printed_vectors


def as_list_cells(values: pa.Array, where: Callable[[int], str], bare: bool = True) -> pa.Array | None:
    """A list column, also from vectors and from text such as `['a', 'b']`. It is None for any other column.

    `where` names a row in a message, and `bare` allows vectors without brackets, such as `0.1, 0.2`. Among text, a
    few cells that are no such list are null.
    """
    if is_list(values):
        return as_large_lists(values)
    if pa.types.is_struct(values.type):
        return spark_vectors.from_struct(values, where)
    text = only_matching(without_missing_words(values), VECTOR_START) if is_text(values) else None
    if text is None:
        return None
    if (vectors := spark_vectors.from_text(text, where)) is not None:
        return vectors
    vectors = printed_vectors(text, where, bare)
    return _bracketed_names(text) if vectors is None else vectors


def _bracketed_names(text: pa.Array) -> pa.Array | None:
    if (lists := only_matching(text, r"(?s)^(\[.*\]|\{[^:]*\})$")) is None:
        return None
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(lists, 1, -1))
    spaced = all_match(inner, r"^[-+\d.eE\snaif]*$")
    parts = pc.split_pattern_regex(inner, r"\s+" if spaced else r"""\s*,\s*|['"]\s+['"]""")
    return with_items(parts, pc.utf8_trim(parts.flatten(), "'\" "))
