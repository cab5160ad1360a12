"""Names that look the same and are saved differently: `é` is one character in NFC, and two in NFD."""

import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.runtime.arrow import indices_in
from jat_pipeline.tables.context import Context


def _is_ascii(text: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(text), min_count=0).as_py()


def decomposed(text: pa.Array) -> pa.Array:
    return text if _is_ascii(text) else pc.utf8_normalize(text, "NFD")


def in_one_form(text: pa.Array) -> pa.Array:
    """A name that occurs in several forms takes the shortest of them. All others stay as they are."""
    if _is_ascii(text):
        return text
    cells = pc.dictionary_encode(text)
    names = pa.table({"name": cells.dictionary, "bytes": pc.binary_length(cells.dictionary)})
    preferred = names.sort_by([("bytes", "ascending"), ("name", "ascending")])["name"].combine_chunks()
    return preferred.take(indices_in(decomposed(cells.dictionary), decomposed(preferred))).take(cells.indices)


def note_merged(names: pa.Array, what: str, context: Context) -> None:
    if len(names := pc.unique(names)):
        context.note(
            f"{len(names):,} {what}, such as {names[0].as_py()!r}, are spelled in two Unicode forms (NFC and NFD). "
            "Both forms count as one."
        )
