"""Files that hold several tables, one module for each format."""

from pathlib import Path

from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.runtime.spelling import fold
from jat_pipeline.tables.containers.container import Container, Section
from jat_pipeline.tables.containers.duckdb_file import DuckdbFile
from jat_pipeline.tables.containers.sqlite_file import SqliteFile
from jat_pipeline.tables.containers.workbook import Workbook

_FORMATS: tuple[type[Container], ...] = (SqliteFile, DuckdbFile, Workbook)


def container_at(path: Path) -> Container | None:
    """Returns None for a folder, or for a file of any other format."""
    return next((each(path) for each in _FORMATS if path.is_file() and each.recognises(path)), None)


def section_of(container: Container, wanted: str | None = None) -> Section:
    """Returns the table of that name, or else the container's only one."""
    names = container.names()
    if not names:
        raise InputError(f"{container.path} holds no table. Check that it is the right file.")
    found = [wanted] if wanted in names else [name for name in names if wanted is None or fold(name) == fold(wanted)]
    if len(found) != 1:
        problem = "holds several tables." if wanted is None else f"has no table {wanted!r}.{nearest(wanted, names)}"
        example = str(Section(container, names[0]))
        raise InputError(f"{container.path} {problem} Name one of {listed(names, 20)}, as in {example!r}.")
    return Section(container, str(found[0]))
