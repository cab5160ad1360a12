"""An edge list on its side, as PyG's `edge_index` is."""

import re

from jat_pipeline.tables.header import is_numbering
from jat_pipeline.tables.shapes.shape import CONVERTED, Shape, names_two_ends, pandas_reading, spellings
from jat_pipeline.tables.table import Corner, Table

_MOST_ROWS = 4
_MOST_LABELLED_ROWS = 20


def as_transposed(table: Table, corner: Corner) -> Shape | None:
    top, *_ = rows = corner.rows[corner.titles :]
    has_header = table.delimiter is None or is_numbering(top) or is_numbering(top[1:])
    has_header |= all(re.fullmatch(r"[VX]\d+", cell) for cell in top[1:])  # R's names.
    body = rows[has_header:]
    width = len(rows[-1])
    labelled = names_two_ends([row[0] for row in body])
    if not 2 <= len(body) <= (_MOST_LABELLED_ROWS if labelled else _MOST_ROWS) or any(len(r) != width for r in body):
        return None
    if has_header and len(spellings(top[1:])) > 1:
        return None  # Its columns have real names.
    sources = body[0][1:]
    targets = body[1][1:]
    alike = len(spellings(sources + targets)) == 1 or (width > 20 and len(set(sources) & set(targets)) > 1)
    if not (width > 2 if labelled else alike and width > 2 * len(body) + 1):
        return None
    has_index = labelled or (has_header and (not top[0] or len(top) < width))
    code = pandas_reading(table, has_header, has_index, ", dtype=str")
    code += f"; table.T.to_csv({CONVERTED!r}, index=False, header={labelled})"
    return Shape(f"a transposed edge list ({len(body)} rows and {width:,} columns)", code)
