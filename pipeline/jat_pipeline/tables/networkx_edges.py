"""networkx's `write_edgelist`: two ends and a dictionary of attributes on each line."""

import ast
import re
import warnings
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.records import columns_of
from jat_pipeline.tables.context import Context
from jat_pipeline.tables.table import ArrowTable, Table
from jat_pipeline.tables.text_body import COMMENTS, EMPTY, note_lines
from jat_pipeline.tables.text_file import TextFile, compression_of, open_unpacked

_LINE = re.compile(r"""(?P<ends>[^{]+)(?P<delimiter>[ \t,;|])(?P<attributes>\{(?:['"\d].*)?\})""")
_WORDS = {"nan": float("nan"), "inf": float("inf"), "True_": True, "False_": False}
_TIMES = ("date", "datetime")


def is_networkx_edge_list(path: Path) -> bool:
    with open_unpacked(path, compression_of(path)) as stream:
        lines = stream.read(2**16).decode("utf-8-sig", "replace").splitlines()
    first = next((line.strip() for line in lines if line.strip() and line[0] != "#"), "")
    return _ends_and_attributes(first) is not None


def read_networkx_edges(path: Path, context: Context) -> Table:
    records = []
    numbers = []
    skipped = Counter[str]()
    with TextFile(path, context).lines() as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if found := _ends_and_attributes(line):
                attributes = _attributes(found[2], f"{path}, line {number:,}")
                records.append({"source": found[0], "target": found[1]} | attributes)
                numbers.append(number)
            elif line[:1] in ("", "#"):
                skipped[COMMENTS if line else EMPTY] += 1
            else:
                raise InputError(
                    f"{path}, line {number:,} is not two ends and their attributes, as the lines above are: "
                    f"{line[:80]!r}. Correct it or, if names hold spaces, write the file with delimiter='\\t'."
                )
    note_lines(path, skipped, context)
    table = ArrowTable(path, context, pa.table(columns_of(records)), lambda row: f"line {numbers[row]:,}")
    table.typed = False
    table.ends = "source", "target"
    return table


def _ends_and_attributes(line: str) -> tuple[str, str, str] | None:
    if (found := _LINE.fullmatch(line)) is None:
        return None
    ends = found["ends"].split(found["delimiter"])
    if pair := re.fullmatch(r"(\([^()]*\)).(\([^()]*\))", found["ends"]):  # A grid's nodes are tuples.
        ends = [pair[1], pair[2]]
    return (ends[0].strip(), ends[1].strip(), found["attributes"]) if len(ends) == 2 else None


def _attributes(text: str, where: str) -> dict[str, Any]:
    faults = SyntaxError, ValueError, TypeError, AttributeError, LookupError, RecursionError, MemoryError
    with refusing(f"{where}: the attributes cannot be read", "Write them as plain numbers and text.", *faults):
        return _parsed(text)


@lru_cache(2**12)
def _parsed(text: str) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # Python's remarks on the text as code.
        attributes = _value(ast.parse(text, mode="eval").body)
    return {f"{name} (attribute)" if name in ("source", "target") else str(name): v for name, v in attributes.items()}


def _value(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, and the prints of NumPy's values and of dates too. Nothing is called."""
    if isinstance(node, ast.Dict):
        return {_value(key): _value(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_value(node.operand)
    if isinstance(node, ast.Name | ast.Attribute) and (word := ast.unparse(node).rpartition(".")[2]) in _WORDS:
        return _WORDS[word]
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func).rpartition(".")[2]
        arguments = [_value(each) for each in node.args]
        if name in _TIMES and not node.keywords:
            return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*arguments[:6], 0, 0, 0)
        if re.fullmatch(r"(float|u?int|datetime)\d+|str_|array|tensor|Timestamp|Decimal", name):
            return arguments[0]
    if isinstance(node, ast.Constant) and not isinstance(node.value, bytes | complex):
        return node.value
    raise ValueError(f"{ast.unparse(node)[:40] if node else '**'} is no plain value")
