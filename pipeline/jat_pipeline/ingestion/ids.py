"""Node ids. They are compared as text, so 7 in one file is "7" in another, and "007" is neither."""

import re
from collections.abc import Callable, Collection, Container
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jat_pipeline.errors import InputError, listed
from jat_pipeline.runtime.arrow import indices_in
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.cells import as_integers, as_plain_numbers, as_text, flags, is_list, is_text, matches
from jat_pipeline.tables.header import LABEL_NAMES
from jat_pipeline.tables.names import is_named_like_id, is_row_counter
from jat_pipeline.tables.spreadsheet import unguarded
from jat_pipeline.tables.table import Column, Table
from jat_pipeline.tables.unicode_forms import decomposed

_TOTALS = ("total", "totals", "grandtotal", "sum", "subtotal")
_FEWEST_RIVAL_IDS = 20  # Fewer whole numbers may well be classes or folds, which are among any ids.
_UUID = r"\{?[\da-fA-F]{8}(-?[\da-fA-F]{4}){4}[\da-fA-F]{8}\}?"


def id_text(values: pa.Array, where: Callable[[int], str]) -> pa.Array:
    """Ids as text; null where a cell is empty. Refuses ids that have been rounded on their way here."""
    if pa.types.is_floating(values.type):
        numbers = np.nan_to_num(values.to_numpy(zero_copy_only=False), posinf=0.5, neginf=0.5)
        rounded = (np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)) | (numbers != np.floor(numbers))
    elif is_text(values):
        rounded = matches(values, r"^-?\d([.,]\d+)?[eE]\+\d\d$|^-?\d{16,}\.0$")
        if rounded.any() and matches(values, r"^\d\.\d{18}e\+(0\d|1[0-4])$").sum() == len(values) - values.null_count:
            return id_text(values.cast(pa.float64()), where)  # numpy.savetxt's default, which is exact.
        if rounded.any():
            values, rounded = _written_out(values, rounded)
    else:
        rounded = np.zeros(0, bool)
    if rounded.any():
        row = int(rounded.argmax())
        raise InputError(
            f"{where(row)}: the id {values[row].as_py()!r} was saved as a floating-point number, which can merge "
            "different ids. Export the ids as integers or text (in R, after options(scipen = 999))."
        )
    try:
        return as_text(values)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"{where(0)}: ids must be integers or text, not {values.type}.") from None


def _written_out(text: pa.Array, marked: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Return the text with R's `1e+05` as 100000, and those of the `marked` cells that may have been rounded.

    R uses an exponent just where that is shorter, and keeps 15 digits. C's `%g` looks alike and keeps 6, so the column
    must prove its writer: by `e+05`, which `%g` never writes, or by an id as long that is written in full.
    """
    in_full = pc.utf8_ltrim(text.filter(matches(text, r"^-?[1-9]\d*$")), "-")
    kept_digits = pc.max(pc.utf8_length(in_full)).as_py() or 0
    limit = 10 ** (15 if matches(text, r"^-?\de\+05$").any() else min(kept_digits, 15))

    def whole(cell: str) -> str | None:
        if not re.fullmatch(r"-?[1-9]([.,]\d*[1-9])?e\+\d\d", cell):
            return None
        number = Decimal(cell.replace(",", "."))
        is_exact = abs(number) < limit and number == int(number) and len(cell) < len(str(int(number)))
        return str(int(number)) if is_exact else None

    cells = pc.dictionary_encode(text.filter(marked))
    found = pa.array([whole(cell) for cell in cells.dictionary.to_pylist()], text.type).take(cells.indices)
    written = pc.replace_with_mask(text, pa.array(marked), found)
    return pc.coalesce(written, text), marked & flags(written.is_null())


def comparable(text: pa.Array) -> pa.Array:
    """Equal for the spellings of one id: its Unicode forms, and a UUID in either case, with or without hyphens."""
    if not (len(text) and re.fullmatch(_UUID, text[0].as_py() or "")):
        return decomposed(text)
    bare = pc.ascii_lower(pc.replace_substring_regex(text, "[-{}]", ""))
    return pc.if_else(matches(text, f"^{_UUID}$"), bare, decomposed(text))


def as_stored(text: pa.Array, keep_text: bool) -> pa.Array:
    """Integers where that loses nothing, unless the source's own type is text."""
    integers = None if keep_text else as_integers(text)
    if integers is not None:
        return integers
    return text.cast(pa.string()) if text.nbytes < 2**31 else text


def require_ids(column: Column, unique: bool) -> pa.Array:
    text = id_text(column.values, column.at)
    column.refuse(flags(text.is_null()), "has no id. Fill it in, or remove the row.")
    if unique and (repeat := _first_repeat(decomposed(text), column.table)):
        first, again = repeat
        form = "" if text[first] == text[again] else ", in another Unicode form"
        raise InputError(
            f"{column.at(again)}: the id {text[again].as_py()!r} is repeated (first at {column.table.place(first)}"
            f"{form}). Keep one row for each node."
        )
    return text


def _first_repeat(text: pa.Array, table: Table) -> list[int] | None:
    """The first two rows of the first value that occurs again."""
    query = "SELECT min(row, 2) AS rows FROM cells WHERE cell IS NOT NULL GROUP BY cell HAVING count(*) > 1"
    cells = pa.table({"cell": text, "row": np.arange(len(text))})
    found = table.context.engine.query(f"{query} ORDER BY rows[2] LIMIT 1", cells=cells)
    return found[0][0].as_py() if len(found) else None


def _coverages(columns: dict[str, Column], ends: pa.Array) -> dict[str, int]:
    """How many of the ends each column holds. One that plainly cannot come near the best is spared the work."""
    found = dict.fromkeys(columns, 0)
    have_points = matches(ends, r"\.").any()
    most = 0
    for name in sorted(columns, key=lambda name: not is_named_like_id(name)):
        values = columns[name].values
        first = None if have_points and is_text(values) else as_plain_numbers(values[:256])
        if first is None or not ((np.floor(first) < first).any() or len(values.unique()) < 0.9 * most):
            found[name] = _coverage(columns[name], ends)
            most = max(most, found[name])
    return found


def _coverage(column: Column, ends: pa.Array) -> int:
    """How many of the `comparable` ids `ends` the column holds."""
    values = column.values
    if pa.types.is_nested(values.type) or pa.types.is_boolean(values.type):
        return 0
    try:
        try:
            text = id_text(values, column.at)
        except InputError:
            text = as_text(values)
    except pa.ArrowException:
        return 0
    held = np.zeros(len(ends) + 1, bool)
    held[indices_in(unguarded(comparable(text.drop_null()), ends), ends)] = True
    return int(np.count_nonzero(held[:-1]))


def find_id_column(table: Table, known: pa.Array, taken: Container[str | None], given: str | None) -> Column:
    """The column that holds the most of the `known` ids, which may be a sample. Those that are `taken` hold none."""
    ends = known if (spelled := comparable(known)) is known else pc.unique(spelled)
    columns = {name: column for name, column in table.columns.items() if name not in taken or name == given}
    if not columns:
        raise InputError(f"{table.path} has no column left for the nodes' ids. Add one, or set data.id_column.")
    if given is not None and 2 * (held := _coverage(columns[given], ends)) >= len(ends):
        return columns[given]
    coverage = _coverages(columns, ends)
    most = max(coverage.values())
    best = [name for name in columns if coverage[name] == most]
    if given is not None:
        if most > 2 * held:
            raise InputError(
                f"{table.path}: column {given!r} holds only {held:,} of the {len(ends):,} ids that the edges use, "
                f"but {best[0]!r} holds {most:,}. Set data.id_column to {best[0]!r}."
            )
        return columns[given]
    # One missing node must not hand the choice to a column that merely counts the rows.
    close = [name for name in columns if coverage[name] >= 0.9 * most and is_named_like_id(name)]
    if close and all(is_row_counter(name) or fold(name) in ("index", "row") for name in best):
        best = [name for name in close if coverage[name] == max(coverage[other] for other in close)]
    if len(ends) and not most:
        raise InputError(f"No column of {table.path} holds the ids that the edges use. {compare_ids(known, table)}")
    for preferred in (
        ()
        if len(best) == 1
        else (
            lambda name: not is_row_counter(name),
            lambda name: _first_repeat(as_text(columns[name].values), table) is None,
            is_named_like_id,
        )
    ):
        best = [name for name in best if not is_list(columns[name].values) and preferred(name)] or best
    texts = [as_text(columns[name].values) for name in best if len(best) > 1]
    if table.has_header and len(ends) and not all(text.equals(texts[0]) for text in texts):
        raise InputError(f"{table.path}: {listed(best)} match the edges' ends equally well. Set data.id_column.")
    return columns[best[0]]


def find_repeating_id_column(table: Table, known: pa.Array, taken: Collection[str | None], given: str | None) -> Column:
    """Finds the ids in a table that may list a node several times.

    If ids are whole numbers, a column that only counts the rows can hold more of the `known` ones than the real ids do.
    So a counter is weighed against its best rival.
    """
    counters = [name for name in table.columns if is_row_counter(name) and table.has_header]
    if given is not None:
        return find_id_column(table, known, [*taken, *counters], given)
    found = find_id_column(table, known, taken, None)
    others = [column for name, column in table.columns.items() if name not in counters]
    if found.name not in counters or len(others) < 2:
        return found
    ends = pc.unique(comparable(known))
    free = [column for column in others if column.name not in taken and fold(column.name) not in LABEL_NAMES]
    rival = max(free, key=lambda column: _coverage(column, ends), default=None)
    if rival is None or (held := _coverage(rival, ends)) < max(0.9 * len(rival.values.unique()), 1):
        return found
    if fold(rival.name) in ("id", "node", "nodeid"):
        return rival
    counted = _coverage(found, ends)
    lists_the_nodes = counted == len(found.values) and counted >= 0.9 * len(ends)
    if held < _FEWEST_RIVAL_IDS or lists_the_nodes:
        return found
    if counted < 0.9 * len(found.values):  # The counter runs past the known ids.
        return rival
    raise InputError(
        f"{table.path}: the ids could be in {rival.name!r} or in {found.name!r}, which may only count the rows. "
        "Set data.id_column."
    )


def is_total(cell: str) -> bool:
    return fold(cell).rstrip(":") in _TOTALS


def drop_total_row(table: Table, id_column: str, known: pa.Array) -> None:
    """Drop the row of totals with which a spreadsheet often ends."""
    if table.typed:
        return
    last = as_text(table.columns[id_column].values[-1:])
    if is_total(last[0].as_py() or "") and indices_in(last, known)[0] < 0:
        table.context.note(f"{table.path.name}: skipped the last row, {last[0].as_py()!r}.")
        for column in table.columns.values():
            column.values = column.values[:-1]


def compare_ids(ends: pa.Array, table: Table) -> str:
    name = next((name for name in table.names if is_named_like_id(name)), table.names[0])
    theirs = table.columns[name].values[:3].to_pylist()
    return (
        f"The edges have {listed(ends[:3].to_pylist())}, and column {name!r} has {listed(theirs)}. "
        "Export both files with the same ids, leading zeros and case included."
    )
