"""Whether whole rows that start with `# ` or `% ` are comments, or have ids such as `# 5`."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.tables.cells import matches
from jat_pipeline.tables.header import shape_of
from jat_pipeline.tables.text_rows import COMMENT

_MOST_ROWS = 10_000


def are_data(batches: Iterable[list[pa.Array]], elsewhere: Iterator[pa.Array] | None) -> bool:
    """`batches` are the table's cells with those rows, and `elsewhere` those of the other file that names nodes."""
    firsts = list[str]()
    seconds = list[str]()
    known = set[str]()
    ids = set[str]()
    marked_count = count = 0
    for cells in batches:
        marked = matches(cells[0], COMMENT)
        marked_count = marked_count + int(marked.sum())
        count = count + len(marked)
        known.update(*map(_marked_spellings, cells[1:]))
        if marked.any() and len(firsts) < _MOST_ROWS:
            firsts += cells[0].filter(marked)[:_MOST_ROWS].to_pylist()
            seconds += cells[:2][-1].filter(marked)[:_MOST_ROWS].to_pylist()
            ids.update(*(pc.unique(column.filter(~marked)).to_pylist() for column in cells[:2]))
    known.update(*map(_marked_spellings, elsewhere or ()))
    if not known.isdisjoint(map(shape_of, firsts)):
        return True
    # Without its mark, a row that was commented out starts with a known id. In a remark, neither cell is one.
    if 2 * sum(cell.lstrip("#% \t") in ids for cell in firsts) >= len(firsts):
        return False
    join_known_ids = elsewhere is None and 2 * sum(cell in ids for cell in seconds) > len(seconds)
    return join_known_ids or 2 * marked_count > count > 4


def _marked_spellings(column: pa.Array) -> set[str]:
    return set(map(shape_of, pc.unique(column.filter(matches(column, COMMENT))).to_pylist()))
