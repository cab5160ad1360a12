"""Parquet's rarer types, as the text, integers and lists that the rest of jat reads."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.tables.cells import as_text

Conversion = Callable[[pa.Array], pa.Array]

_UUID_BYTES = pa.binary(16)
_HEX_PAIRS = np.array([f"{byte:02x}" for byte in range(256)], "S2")
_DATABASE_PRECISION = 38  # What a database's NUMBER without a size is exported with, often with decimal places.


def conversion_for(kind: pa.DataType, chunks: Iterator[pa.Array]) -> Conversion | None:
    """One for the whole column, so that all batches get one type. `chunks` are read only as far as it takes."""
    if kind == pa.uuid():
        return lambda values: _uuid_text(values.storage)
    if isinstance(kind, pa.BaseExtensionType):  # Arrow's and Ray's tensors are stored as flat lists.
        return (lambda values: values.storage) if kind.storage_type.num_fields == 1 else None
    if kind in (_UUID_BYTES, pa.binary(), pa.large_binary()):
        return _uuid_text if _holds_uuids(chunks) else None
    if pa.types.is_decimal(kind) and (kind.scale == 0 or kind.precision >= _DATABASE_PRECISION):
        return _to_whole_numbers(chunks)
    return None


def _holds_uuids(chunks: Iterator[pa.Array]) -> bool:
    """Hive and Impala save text as binary too, which may happen to be 16 bytes long."""
    first: list[bytes] = []
    for chunk in (chunk.drop_null() for chunk in chunks):
        if pc.any(pc.not_equal(pc.binary_length(chunk), 16)).as_py():
            return False
        first = first or chunk[:1000].to_pylist()
    return not all(cell.decode(errors="surrogateescape").isprintable() for cell in first)


def _uuid_text(values: pa.Array) -> pa.Array:
    filled = pc.fill_null(values.cast(_UUID_BYTES), bytes(16))
    octets = np.frombuffer(filled.buffers()[1], np.uint8, 16 * len(filled), 16 * filled.offset).reshape(-1, 16)
    letters = np.insert(_HEX_PAIRS[octets].view(np.uint8), [8, 12, 16, 20], ord("-"), axis=1)
    text = pa.Array.from_buffers(pa.binary(36), len(values), [None, pa.py_buffer(letters.ravel())])
    return pc.if_else(values.is_valid(), text.cast(pa.large_binary()).cast(TEXT), None)


def _to_whole_numbers(chunks: Iterator[pa.Array]) -> Conversion | None:
    """To integers, or to text if some need more than 64 bits. None if there are fractions."""
    whole, fit = pa.decimal256(76, 0), True
    for chunk in chunks:
        try:
            least, most = (end.as_py() or 0 for end in pc.min_max(chunk.cast(whole)).values())
        except pa.ArrowInvalid:
            return None
        fit = fit and -(2**63) <= least <= most < 2**63
    return (lambda values: values.cast(pa.int64())) if fit else (lambda values: as_text(values.cast(whole)))
