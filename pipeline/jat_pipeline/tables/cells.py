"""Small operations on columns of cells."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables import spark_vectors
from jat_pipeline.tables.lists import as_large_lists, with_items
from jat_pipeline.tables.printed_vectors import may_be_vector, printed_vectors

_MISSING_MARKS = ("-", "--", "?", ".", "\u2013", "\u2014")
MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "nil", "<na>", "#n/a", "\\n", *_MISSING_MARKS)
WHOLE_NUMBER = r"^[-+]?\d+([.,]0+)?$"
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_LIST_TYPES = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def fold(name: str) -> str:
    """A header without the differences of case, padding and word separators."""
    return re.sub(r"[\s_\-.\ufeff]+", "", name).casefold()


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_list(values: pa.Array) -> bool:
    kind = values.type
    return isinstance(kind, _LIST_TYPES) and not pa.types.is_map(kind)


def plain(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without dictionary encoding, and with text in one type."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if is_text(values) or pa.types.is_null(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(TEXT)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def flags(mask: pa.Array) -> np.ndarray:
    return (pc.fill_null(mask, False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether there are cells and every one fits. Most columns fail within their first few."""
    text = text.drop_null()
    return len(text) > 0 and all(matches(part, pattern).all() for part in (text[:64], text))


def among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    return flags(pc.is_in(text, pa.array(list(words), text.type)))


def blanked(values: pa.Array, mask: np.ndarray) -> pa.Array:
    return pc.if_else(pa.array(mask), pa.scalar(None, values.type), values) if mask.any() else values


def without_missing_words(text: pa.Array) -> pa.Array:
    return blanked(text, among(pc.utf8_lower(text), MISSING_WORDS))


def as_text(values: pa.Array) -> pa.Array:
    """Cells as trimmed text, null where empty. Whole numbers lose any `.0`, so 1, 1.0 and "1" agree."""
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        values = pa.array(numbers, from_pandas=True)
        if np.all(np.isnan(numbers) | ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63))):
            values = values.cast(pa.int64(), safe=False)
    text = pc.utf8_trim_whitespace(values.cast(TEXT))
    text = blanked(text, flags(pc.equal(text, "")))
    if all(all_match(without_missing_words(part), WHOLE_NUMBER) for part in (text.drop_null()[:4096], text)):
        text = pc.replace_substring_regex(text, r"^([-+]?\d+)[.,]0{1,2}$|^([-+]?\d+)[.,]0{4,}$", r"\1\2")
    return text


def as_integers(text: pa.Array) -> pa.Array | None:
    """int64, if writing it back gives the same text."""
    try:
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(text.type).equals(text) else None


def starts_with_a_number(text: pa.Array) -> bool:
    """Of a column's first cell: a quick way to rule out dates, lists and words."""
    return len(text) > 0 and _PLAIN_NUMBER.fullmatch(text[0].as_py() or "") is not None


def as_plain_numbers(values: pa.Array) -> np.ndarray | None:
    """float64, if all cells are numbers as programs write them. It compiles no pattern, which wide tables feel."""
    if not (is_text(values) or pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return None
    try:
        if is_text(values) and len(values) > 4096:
            values[:64].cast(pa.float64())  # A long cast that fails is slow.
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def as_booleans(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """(1, 0 or NaN, the cells that are none of those)."""
    if (numbers := as_plain_numbers(values)) is not None:
        wrong = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
        if wrong.any() or not is_text(values) or {*pc.unique(values).to_pylist()} <= {"0", "1", "0.0", "1.0", None}:
            return np.where(wrong, np.nan, np.abs(numbers)), wrong
    text = pc.utf8_lower(without_missing_words(as_text(values)))
    true, false = among(text, ("1", "true", "t", "yes", "y")), among(text, ("0", "false", "f", "no", "n"))
    return np.select([true, false], [1.0, 0.0], np.nan), flags(text.is_valid()) & ~true & ~false


def as_list_cells(values: pa.Array, where: Callable[[int], str], bare: bool = True) -> pa.Array | None:
    """A list column, also from vectors and text such as `['a', 'b']`; None for any other column.

    `where` names a row in a message, and `bare` allows vectors without brackets, such as `0.1, 0.2`.
    """
    if is_list(values):
        return as_large_lists(values)
    if pa.types.is_struct(values.type):
        return spark_vectors.from_struct(values, where)
    if not is_text(values) or starts_with_a_number(values):
        return None
    cells = (cell.as_py() for cell in values[:64])
    first = next((cell for cell in cells if cell and cell.lower() not in MISSING_WORDS), None)
    if first is not None and not (first.startswith("{") or may_be_vector(first)):
        return None
    text = without_missing_words(values)
    if (vectors := spark_vectors.from_text(text, where)) is not None:
        return vectors
    vectors = printed_vectors(text, where, bare)
    return _bracketed_names(text) if vectors is None else vectors


def _bracketed_names(text: pa.Array) -> pa.Array | None:
    if not all_match(text, r"(?s)^(\[.*\]|\{[^:]*\})$"):
        return None
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1, -1))
    spaced = all_match(inner, r"^[-+\d.eE\snaif]*$")
    parts = pc.split_pattern_regex(inner, r"\s+" if spaced else r"""\s*,\s*|['"]\s+['"]""")
    return with_items(parts, pc.utf8_trim(parts.flatten(), "'\" "))
