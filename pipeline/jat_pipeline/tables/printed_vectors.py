"""Vectors as text, as Python, NumPy, PyTorch, R and DGL print them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError
from jat_pipeline.tables.cells import only_matching
from jat_pipeline.tables.lists import have_one_length, lengths_of, with_items

_WORDS = {"True": "1", "true": "1", "False": "0", "false": "0", "None": "nan", "null": "nan", "NA": "nan"}
_ITEM = rf"([-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|nan))|{'|'.join(_WORDS)})"
_PRINTER = r"(?:(?:\w+\.)*(?:[aA]rray|[tT]ensor|DenseVector|SparseVector|c)\()"
VECTOR_START = rf"^(?:[\[({{]|{_PRINTER}|{_ITEM}[,;\s])"
_CALL = rf"(?s)^{_PRINTER}(\[.*\])[^\[\]]*\)$|^c(\(.*\))$"  # After the brackets come dtype, device and the like.
_SCALAR = r"(?:np\.(?:float|u?int)\d+|tensor)\(([^(),]*)(?:, \w+=[^()]*)?\)"
_CUT_SHORT = rf"^{_PRINTER}?[\[(\s]+({_ITEM}[\[\](),\s]+){{2,}}[-\d.]*\.\.\."
# Without brackets, a comma may as well stand in a number, a date or a phone number.
_NOT_VECTORS = (
    r"^-?\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?$|^-?\d{1,3}( \d{3})+\.\d+$",
    r"^-?[\d.]+,\d+([eE][-+]?\d+)?$",
    r"^(19|20)\d\d(, ?[0-3]?\d){2}(, ?[0-5]?\d){0,3}$|^([0-3]?\d, ?){2}(19|20)\d\d$",
    r"^(\d{1,3}, ?)?\d{3}, ?\d{3}, ?\d{4}$",
    r"^\D*$",
)
_CODE = r"(^|[,;\s])(\+|0\d)"  # A plus sign or a leading zero.


def _share(text: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0


def _has(text: pa.Array, part: str) -> bool:
    return bool(pc.any(pc.match_substring(text, part)).as_py())


def printed_vectors(text: pa.Array, where: Callable[[int], str], bare: bool) -> pa.Array | None:
    """Lists of numbers as text, or None unless nearly every cell is one. `bare` allows them without brackets."""
    inner = text
    if _has(text, "("):
        inner = pc.replace_substring_regex(pc.replace_substring_regex(text, _CALL, r"\1\2"), _SCALAR, r"\1")
    if _has(inner, "..."):
        _refuse_cut_prints(inner, where)
    if (bracketed := only_matching(inner, r"(?s)^(\[.*\]|\((.*, .*|.*,|)\))$")) is None:
        return _bare_vectors(pc.replace_substring_regex(inner, r"^\((.*)\)$", r"\1")) if bare else None
    is_nested = _has(inner, "[[")
    inner = pc.utf8_slice_codeunits(bracketed, 1, -1)
    lists = _split(pc.replace_substring_regex(inner, r"[\[\]]", "") if is_nested else inner)
    if lists is None or have_one_length(lists):
        return lists
    are_tags = _share(text, r"^\[") == 1 and (is_nested or not _share(inner, r"\.\d"))
    return None if are_tags else lists


def _refuse_cut_prints(text: pa.Array, where: Callable[[int], str]) -> None:
    cut = pc.match_substring_regex(text, _CUT_SHORT)
    if pc.any(cut).as_py() and _share(text, rf"^{_PRINTER}?[\[(]") == 1:
        row = pc.index(cut, True).as_py()
        raise InputError(
            f"{where(row)} holds a vector that was cut short with '...' when it was printed: {text[row].as_py()[:60]!r}"
            ". Save the table as Parquet or the vectors with .tolist(), or list the column in data.ignore_columns."
        )


def _split(inner: pa.Array) -> pa.Array | None:
    """Split each cell into its numbers. Returns None unless nearly all hold numbers, with one separator."""
    mark = next((mark for mark in ",;" if _share(inner, mark) > 0.2), None)
    between = rf"\s*{mark}\s*" if mark else r"\s+"
    pattern = rf"^\s*({_ITEM}({between}{_ITEM})*,?)?\s*$"
    if (numbers := only_matching(inner, pattern)) is None:
        return None
    parts = pc.split_pattern(numbers, mark) if mark else pc.ascii_split_whitespace(numbers)
    items = pc.ascii_rtrim(pc.ascii_trim_whitespace(parts.flatten()), ".")  # NumPy prints 1.0 as `1.`.
    words = pc.index_in(items, pa.array(list(_WORDS), items.type))
    if words.null_count < len(words):
        items = pc.coalesce(pa.array(list(_WORDS.values()), items.type).take(words), items)
    return with_items(parts, items)


def _bare_vectors(text: pa.Array) -> pa.Array | None:
    sample = text.drop_null()[:2000]
    if _share(sample, _CODE) or any(_share(sample, pattern) > 0.8 for pattern in _NOT_VECTORS):
        return None
    if (lists := _split(text)) is None:
        return None
    has_fractions = _share(sample, r"\.\d") > 0
    has_commas = _has(sample, ",")
    width = np.median(lengths_of(lists.drop_null()))
    if width < (2 if has_commas else 3) or not (has_commas or has_fractions):
        return None
    # Whole numbers of several lengths are names. Fractions with a few odd lengths are a damaged vector.
    return lists if have_one_length(lists, 0.9 if has_fractions else 0.99) else None
