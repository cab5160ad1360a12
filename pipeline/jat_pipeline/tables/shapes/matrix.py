"""An adjacency matrix, with or without names along its top and its side."""

import re

from jat_pipeline.tables.header import is_number, is_numbering
from jat_pipeline.tables.shapes.shape import CONVERTED, Shape, pandas_reading
from jat_pipeline.tables.table import Corner, Table

_ZERO_OR_ONE = r"(?i)|false|true|[01]([.,]0*)?(e\+00)?"
_ROWS_TO_JUDGE_BY = 200


def as_matrix(table: Table, corner: Corner) -> Shape | None:
    width = len(corner.rows[-1])
    titles = corner.titles
    titles -= titles > 0 and len(corner.rows[titles - 1]) == width - 1  # R's header is one name short.
    (first, *below) = corner.rows[titles:]
    height = corner.height - titles
    if width < 3 or len(below) < 2 or any(len(row) != width for row in below):
        return None
    heads = [row[0] for row in below]
    are_distinct = len(set(first)) == len(first)
    along_the_top = first[len(first) - width + 1 :]
    same_names = are_distinct and all(map(str.__eq__, heads, along_the_top))
    is_square = abs(height - width) <= 1
    if not _holds_weights(below[:_ROWS_TO_JUDGE_BY], is_square, same_names):
        return None

    counts_rows = len(set(heads)) == len(heads) > 3 and all(map(str.isdecimal, heads)) and width > height
    has_index = same_names or counts_rows or not all(map(_is_value, heads))
    has_header = same_names or is_numbering(first) or not all(map(_is_value, first[1:]))
    has_header |= are_distinct and height == width + 1 - has_index
    has_commas = any("," in cell for row in below[:_ROWS_TO_JUDGE_BY] for cell in row[1:50])
    steps = [pandas_reading(table, has_header, has_index, ", decimal=','" if has_commas else "")]
    if table.delimiter is None and has_index:
        steps.append("table = table.set_index(table.columns[0])")
    if is_square and has_header != has_index:
        steps.append("table.columns = table.index" if has_index else "table.index = table.columns")
    steps.append("cells = table.fillna(0).stack()")
    steps.append(f"cells[cells != 0].rename_axis(['source', 'target']).rename('weight').to_csv({CONVERTED!r})")
    return Shape(f"an adjacency matrix ({height:,} rows and {width:,} columns)", "; ".join(steps))


def _is_value(cell: str) -> bool:
    return cell.lower() in ("", "true", "false") or is_number(cell)


def _may_be_ids(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and 2 * sum(cell not in ("0", "1") for cell in cells) > len(cells)


def _holds_weights(rows: list[list[str]], is_square: bool, same_names: bool) -> bool:
    """Whether weights stand where an edge list would have its second end. The outer columns may hold names."""
    width = len(rows[0])
    if not all(_is_value(cell) for row in rows[:50] for cell in row[1:-1][:50]):
        return False
    inner = [cell for row in rows for cell in row[1 : max(2, width - 1)][:3]]
    if is_square and (same_names or all(re.fullmatch(_ZERO_OR_ONE, cell) for cell in inner)):
        return same_names or width > 3 or all(row[n] == "0" for n, row in enumerate(rows, 1) if n < width)
    second, third = ([row[n] for row in rows] for n in (1, 2))
    if _may_be_ids(second):
        return is_square and width > 8 and _may_be_ids(third)
    like_weights = sum(bool(re.fullmatch(rf"{_ZERO_OR_ONE}|.*[.,]\d*[1-9].*", cell)) for cell in inner)
    return (is_square and width > 8) or (width > 20 and 2 * like_weights > len(inner))
