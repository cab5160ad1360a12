"""Small operations on columns of cells."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT

_MISSING_MARKS = ("-", "--", "?", ".", "\u2013", "\u2014")
MISSING_WORDS = ("na", "n/a", "nan", "null", "none", "nil", "<na>", "#n/a", "\\n", *_MISSING_MARKS)
MOSTLY = 0.8  # A column is of a type if this share of its filled cells are.
WHOLE_NUMBER = r"^[-+]?\d+([.,]0+)?$"
_LIST_TYPES = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_list(values: pa.Array) -> bool:
    kind = values.type
    return isinstance(kind, _LIST_TYPES) and not pa.types.is_map(kind)


def is_dated(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def plain(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, with text in one type, and with Arrow's rarer types as the common ones that they stand for."""
    if pa.types.is_dictionary(values.type):
        chunks = getattr(values, "chunks", [values])
        values = pa.chunked_array([chunk.dictionary.take(chunk.indices) for chunk in chunks], values.type.value_type)
    if values.type == pa.uuid():
        values = pa.array([cell and str(cell) for cell in values.to_pylist()], TEXT)
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.cast(values.type.storage_type)
    if is_text(values) or pa.types.is_null(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(TEXT)
    if pa.types.is_duration(values.type):
        values = values.cast(pa.int64())
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    if pa.types.is_decimal(values.type):
        # Whole decimals may be ids, which must not pass through floats.
        text = as_text(values)
        integers = as_integers(text)
        values = text if integers is None else integers
        if matches(text, r"[.E]").any():
            values = text.cast(pa.float64())
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def flags(mask: pa.Array) -> np.ndarray:
    return (pc.fill_null(mask, False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether there are cells and every one fits. Most columns fail within their first few."""
    text = text.drop_null()
    return len(text) > 0 and all(matches(part, pattern).all() for part in (text[:64], text))


def only_matching(text: pa.Array, pattern: str) -> pa.Array | None:
    """The text with nulls for the few cells that do not fit a pattern, or None if over a fifth of them do not."""
    for part in (text.drop_null()[:64], text):  # Most columns fail within their first few.
        fitting = matches(part, pattern)
        if not fitting.any() or fitting.sum() < MOSTLY * (len(part) - part.null_count):
            return None
    return blanked(text, ~fitting)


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


def as_plain_numbers(values: pa.Array) -> np.ndarray | None:
    """float64, if all cells are numbers as programs write them. It compiles no pattern, which wide tables feel."""
    if not (is_text(values) or is_numeric(values.type)):
        return None
    try:
        if is_text(values) and len(values) > 4096:
            values[:64].cast(pa.float64())  # A long cast that fails is slow.
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
