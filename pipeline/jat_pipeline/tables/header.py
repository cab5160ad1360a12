"""Whether a text table's first row names its columns."""

import re
from collections.abc import Callable, Sequence

from jat_pipeline.runtime.spelling import fold, words_of
from jat_pipeline.tables.cells import MISSING_WORDS

# The words that mark an edge's two ends, as whole names or as parts of them.
END_WORDS = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("source", "destination"),
    ("from", "to"),
    ("start", "end"),
    ("head", "tail"),
    ("citing", "cited"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("follower", "followee"),
    ("payer", "payee"),
    ("caller", "callee"),
    ("rater", "ratee"),
)
LABEL_NAMES = ("label", "labels", "class", "target", "y")
_HEADER_WORDS = {*(word for pair in END_WORDS for word in pair), *LABEL_NAMES[:-1]}
_HEADER_WORDS |= {"id", "node", "vertex", "index", "name", "split", "weight", "score", "category", "group"}
NUMBERED_NAMES = {f"{stem}{n}" for stem in ("node", "id", "vertex") for n in "12"}


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def is_numbering(cells: list[str]) -> bool:
    """Whether the cells are 0, 1 and so on, as pandas calls columns that have no name."""
    return cells == [str(number) for number in range(len(cells))]


def _below(rows: Sequence[list[str]], column: int, first: list[str]) -> list[str]:
    cells = (row[column] for row in rows if column < len(row) and row != first)
    return [cell for cell in cells if cell and cell.lower() not in MISSING_WORDS]


def shape_of(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def names_columns(first: list[str], rows: Sequence[list[str]], named: Sequence[str]) -> bool:
    """Whether the row holds a name that the user gave, or that headers commonly have."""
    wanted = {fold(name) for name in named if not name.isdecimal()}
    for column, cell in enumerate(first):
        words = words_of(cell)
        common = len(words) <= 3 and not any(map(str.isdecimal, words)) and bool(_HEADER_WORDS.intersection(words))
        if fold(cell) in wanted or common or fold(cell) in NUMBERED_NAMES:
            below = _below(rows, column, first)
            # `node1` above `node7`, or `group_a` above `group_b`, is a value.
            alike = any(
                shape_of(other) == shape_of(cell) or set(words) & _HEADER_WORDS & set(words_of(other))
                for other in below[:200]
            )
            if cell not in below and (fold(cell) in wanted or not alike):
                return True
    return False


def has_header(
    first: list[str], rows: Sequence[list[str]], named: Sequence[str], is_id: Callable[[list[str]], bool | None]
) -> bool | None:
    """Whether the first row is a header, or None if the file does not show it.

    `is_id` tells whether any of some cells is a node in the other file.
    """
    if names_columns(first, rows, named):
        return True
    columns = [(cell, _below(rows, column, first)) for column, cell in enumerate(first)]
    if is_numbering(first):
        return len(first) > 3 or any(below and not any(map(is_number, below)) for _, below in columns)
    if not first[0] and len(first) > 1 and _below(rows, 0, first)[:3] in (["0", "1", "2"], ["1", "2", "3"]):
        return True  # A data frame's unnamed index.
    words = [cell for cell in first if cell and not is_number(cell)]
    if not words:
        return False
    elsewhere = {cell for row in rows if row != first for cell in row}
    if any(cell in elsewhere for cell in words):
        return False
    known = is_id(words)
    if known:
        return False
    for cell, below in columns:
        if cell in words and cell.lower() not in MISSING_WORDS and below and all(map(is_number, below)):
            return True
    if len(words) < sum(map(bool, first)):
        return False  # It holds numbers, above numbers.
    shapes = [(shape_of(cell), {shape_of(other) for other in below}) for cell, below in columns if below]
    if any("0" in shape and shape in others for shape, others in shapes):
        return False
    numbered = any("0" not in shape and all("0" in other for other in others) for shape, others in shapes)
    repeats = any(len(below) >= 3 * len(set(below)) > 0 for _, below in columns)
    return True if numbered or (known is False and (repeats or len(words) > 1)) else None


def may_be_an_edge(header: list[str], rows: Sequence[list[str]], named: Sequence[str]) -> bool:
    """Whether a row that was taken for a header could be an edge, as `hub,5` or `a1,a2` above numbers could."""
    ends = header[:2]
    if not header[0] or is_numbering(header):
        return False
    has_digits = any(character.isdecimal() for character in "".join(ends))
    return sum(map(is_number, ends)) == 1 or (has_digits and not names_columns(header, rows, named))
