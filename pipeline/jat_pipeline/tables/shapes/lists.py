"""An adjacency list: a node and then its neighbours, in cells of their own or all in one."""

import re

from jat_pipeline.tables.shapes.shape import CONVERTED, Shape, pandas_reading, spellings, vary_as_ids_do
from jat_pipeline.tables.table import Corner, Table

_NAME = r"""[^\s,;:|"'\[\]]+"""
_FEWEST_ROWS = 4
_FEWEST_EQUAL_ROWS = 8


def as_lists(table: Table, corner: Corner) -> Shape | None:
    rows = [row for row in corner.rows if row[0][:1] != "#"]
    path = repr(str(table.path))
    in_one_cell = max(map(len, rows), default=0) <= 2 or all(re.search(":( |$)", row[0]) for row in rows[1:])
    lists = [re.findall(_NAME, " ".join(row)) if in_one_cell else list(filter(None, row)) for row in rows]
    if len(lists) < _FEWEST_ROWS or not all(lists):
        return None
    if len(lists[0]) == 2 and lists[0][1].isdecimal() and any(re.search(r"\{.*\}$", " ".join(row)) for row in rows):
        graph = f"networkx.read_multiline_adjlist({path}, create_using=networkx.DiGraph)"
        return Shape("a multi-line adjacency list", f"import networkx; networkx.write_edgelist({graph}, {CONVERTED!r})")
    top, *below = lists
    has_header = table.delimiter is None or set(top).isdisjoint(name for names in below for name in names)
    is_whole = corner.height <= len(corner.rows) + 2
    is_ragged = len(set(map(len, rows))) > 2
    if not _are_neighbors(below, top if has_header else None, is_whole, is_ragged):
        return None
    if table.delimiter is None:
        code = f"{pandas_reading(table)}; table.set_index(table.columns[0]).stack().explode().dropna().droplevel(1)"
        code += f".rename_axis('source').rename('target').to_csv({CONVERTED!r})"
    else:
        name = _NAME if in_one_cell else f'[^"{re.escape(table.delimiter)}\\r\\n]+'
        code = (
            f"import csv, re; lines = [line for line in open({path}) if line.strip() and line[0] != '#']; "
            f"rows = [re.findall({name!r}, line) for line in lines[{int(has_header)}:]]; "
            f"out = open({CONVERTED!r}, 'w', newline=''); "
            "csv.writer(out).writerows([('source', 'target'), *((r[0], n) for r in rows for n in r[1:])]); out.close()"
        )
    return Shape("an adjacency list (a node and all its neighbours in each row)", code)


def _are_neighbors(lists: list[list[str]], header: list[str] | None, is_whole: bool, is_ragged: bool) -> bool:
    heads = {names[0] for names in lists}
    others = [name for names in lists for name in names[1:]]
    lengths = set(map(len, lists))
    if len(heads) < len(lists) or max(lengths) < 3:
        return False
    listed = sum(name in heads for name in others) / len(others)
    spelled = spellings([*heads, *others])
    if len(lengths) > 2 or is_ragged:
        return listed > 0.7 or (len(spelled) <= 2 and all("0" in each for each in spelled))
    # Such as the k nearest. An edge's attributes would not be spread over the nodes as these are.
    columns = list(zip(*(names[1:] for names in lists), strict=False))
    if len(columns) < 2 or not all(map(vary_as_ids_do, columns)) or (header and len(spellings(header[1:])) > 1):
        return False
    if is_whole:
        return len(lists) >= _FEWEST_EQUAL_ROWS and listed > 0.85 and len(set(others)) > 0.7 * len(heads)
    return len(columns) > 2 and len(spelled) == 1 and len({max(map(len, column)) for column in columns}) == 1
