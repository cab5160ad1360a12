"""Telling a folder of different tables from a folder of the parts of one."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.storage.manifest import MANIFEST
from jat_pipeline.storage.output import WORK
from jat_pipeline.tables.containers import workbook
from jat_pipeline.tables.names import forms_of_table, link_stems
from jat_pipeline.tables.parquet import is_parquet, parts_of

_TABLE_SUFFIXES = "|".join((".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", *workbook.SUFFIXES))
_TABLE_FILE = re.compile(rf"(?is)(.+?)(?=\.)({_TABLE_SUFFIXES})(\.(gz|bz2|zst|lz4))?")
_NO_TABLE = re.compile(r"(?i)[._]|~\$|(readme|licen[cs]e)\b.*txt$")  # Excel's lock files start with ~$.
_PART = re.compile(r"part[-.](?:[mr]-)?\d|.*=")


def table_name(path: Path) -> str:
    """The name of a table's file without its suffixes."""
    found = _TABLE_FILE.fullmatch(path.name)
    return found[1] if found else path.name


def tables_in(folder: Path) -> dict[str, Path] | None:
    """Returns a folder's tables by name, or None unless it holds several different ones."""
    entries = [entry for entry in sorted(folder.iterdir()) if _is_table(entry)]
    if len(entries) < 2 or any(_PART.match(entry.name) for entry in entries) or _are_parquet_parts(entries):
        return None
    tables: dict[str, Path] = {}
    for entry in entries:
        if (first := tables.setdefault(table_name(entry), entry)) != entry:
            raise InputError(f"{folder} has both {first.name} and {entry.name}. Move or rename one.")
    return tables


def _is_table(entry: Path) -> bool:
    if _NO_TABLE.match(entry.name):
        return False
    if not entry.is_dir():
        return bool(_TABLE_FILE.fullmatch(entry.name))
    if any(next(entry.glob(f"{level}{name}"), None) for level in ("", "*/") for name in (MANIFEST, WORK)):
        return False  # It is the output of a run.
    parts = parts_of(entry)
    return bool(parts) and all(_PART.match(part.name) or is_parquet(part) for part in parts)


def _are_parquet_parts(entries: list[Path]) -> bool:
    """Parts share at least an edge's two ends, and have no column that is named after another of them."""
    firsts = [parts_of(entry)[0] for entry in entries]
    if not all(map(is_parquet, firsts)):
        return False
    if len({re.sub(r"[\da-f-]{8,}|\d+", "", entry.name) for entry in entries}) == 1:
        return True
    columns = []
    for file in firsts:
        with refusing(f"{file} cannot be read as Parquet", "Export it again.", pa.ArrowException, OSError):
            columns.append(set(pq.read_schema(file).names))
    shared = set.intersection(*columns)
    forms = set().union(*(forms_of_table(table_name(entry)) for entry in entries))
    return len(shared) >= 2 and not any(forms.intersection(link_stems(name)) for name in set.union(*columns) - shared)
