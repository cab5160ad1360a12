"""From what the user gave as the source and in the settings to its files, and their fingerprints."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from jat_pipeline.artifacts.schema import node_table
from jat_pipeline.errors import InputError, listed, nearest
from jat_pipeline.importers import catalog, demo
from jat_pipeline.importers.formats import find_graph
from jat_pipeline.importers.imported import ImportedGraph
from jat_pipeline.importers.objects import fingerprint_of
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import edge_settings, is_none
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.manifest import MANIFEST
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.tables.containers import container_at, section_of
from jat_pipeline.tables.containers.container import Section
from jat_pipeline.tables.folders import table_name, tables_in
from jat_pipeline.tables.logged_tables import refuse_logged_table
from jat_pipeline.tables.opening import Input
from jat_pipeline.tables.parquet import is_parquet, parts_of
from jat_pipeline.tables.table import InMemory

SIDE_FILES = ("labels", "nodes", "features")
HISTORY = "history"


def edges_part(number: int) -> str:
    """The key of an edge table among the files."""
    return f"edges {number + 1}" if number else "edges"


@dataclass(frozen=True)
class Inputs:
    path: Path  # Of the source, for messages.
    importer: Callable[[], ImportedGraph] | None  # It is None if the source is an edge table.
    files: dict[str, Input]  # By the part that each plays.
    fingerprints: dict[str, str]
    size: int  # In bytes, of the source's own files.
    tables: dict[str, Input] | None = None  # By name, if the source is linked tables.


def locate(source: str, data: Data, objects: Objects, scratch: Path) -> Inputs:
    """A name is taken for a name unless a file is called that; write `./cora` for a folder."""
    side = {part: location for part in SIDE_FILES if (location := getattr(data, part))}
    if data.history and not is_none(data.history, ()):
        side[HISTORY] = data.history
    tables = {node_table(kind): location for kind, location in (data.node_tables or {}).items()}
    if data.edge_tables:
        tables |= {edges_part(number): each.path for number, each in enumerate(edge_settings(data)) if each.path}
    files = {part: find_input(location, f"data.{part}", objects, data, scratch) for part, location in side.items()}
    files |= {part: find_input(place, f"the table of {part}", objects, data, scratch) for part, place in tables.items()}
    prints = {f"{part}_file" if part in side else f"table of {part}": content_of(file) for part, file in files.items()}

    name = source.lower().replace("_", "-")
    is_a_name = name in catalog.NAMES and not Path(source).is_file() and (name == source or not Path(source).exists())
    if is_a_name and name == "demo":
        return Inputs(Path(name), demo.read, files, {"source": demo.VERSION} | prints, 0)
    if frames := objects.tables_of(source, data):
        return _linked(Path(source), frames, files, prints, data, objects, scratch)
    main = catalog.find(name) if is_a_name else find_input(source, "the source", objects, data, scratch)
    if isinstance(main, Section):
        return Inputs(Path(source), None, {"edges": main} | files, {"source": content_of(main)} | prints, _size(main))
    if isinstance(main, InMemory):
        prints = {"source": content_of(main)} | prints
        if isinstance(graph := main.content, ImportedGraph):
            return Inputs(Path(source), lambda: graph, files, prints, 0)
        return Inputs(Path(source), None, {"edges": main} | files, prints, 0)
    found = find_graph(main, data)
    if not (found or (main / MANIFEST).exists()) and (linked := _tables_at(main, data)):
        return _linked(main, linked, files, prints, data, objects, scratch)
    if not found and ((main / MANIFEST).exists() or (main / "graph" / MANIFEST).exists()):
        raise InputError(f"{source} is a folder that jat wrote, not a source. Give it to `jat solve` or `jat train`.")
    paths = found.paths if found else [main]
    prints = {"source": content_of(*paths)} | prints
    size = sum(map(_size, paths))
    return (
        Inputs(main, found.read, files, prints, size)
        if found
        else Inputs(main, None, {"edges": main} | files, prints, size)
    )


def _tables_at(path: Path, data: Data) -> Mapping[str, Input] | None:
    """Returns None if the path is one table of edges."""
    if container := container_at(path):
        sections = {name or "(unnamed)": Section(container, name) for name in container.names()}
        return sections if len(sections) > 1 or data.tables else None
    tables = tables_in(path) if path.is_dir() else None
    return tables or ({table_name(path): path} if data.tables else None)


def _linked(
    path: Path,
    found: Mapping[str, Input],
    files: dict[str, Input],
    prints: dict[str, str],
    data: Data,
    objects: Objects,
    scratch: Path,
) -> Inputs:
    """A table of labels may lie among the others, and must not be read as events too."""
    tables = {name: table for name, table in found.items() if not any(_are_one(table, file) for file in files.values())}
    for name, entry in (data.tables or {}).items():
        if name not in found and "path" not in entry:
            raise InputError(
                f"data.tables names {name!r}, and {path} has the tables {listed(found, 20)}.{nearest(name, found)}"
            )
        if entry.get("ignore"):
            tables.pop(name, None)
        elif "path" in entry:
            tables[name] = find_input(str(entry["path"]), f"the table {name!r}", objects, data, scratch)
    # A database is summed once, however many tables it has.
    holders = {name: table.container.path if isinstance(table, Section) else table for name, table in tables.items()}
    on_disk = {holder: content_of(holder) for holder in {each for each in holders.values() if isinstance(each, Path)}}
    contents = {name: on_disk[each] if isinstance(each, Path) else content_of(each) for name, each in holders.items()}
    return Inputs(path, None, files, {"source": fingerprint(contents)} | prints, sum(map(_size, on_disk)), tables)


def _are_one(first: Input, second: Input) -> bool:
    """A copy counts too, as that of a file which was downloaded twice or a data frame that was converted twice."""
    if isinstance(first, Section) and isinstance(second, Section) and first.table != second.table:
        return False
    return type(first) is type(second) and _size(first) == _size(second) and content_of(first) == content_of(second)


def _files_of(given: Path) -> list[Path]:
    return container.files() if (container := container_at(given)) else parts_of(given)


def _size(given: Input) -> int:
    if isinstance(given, InMemory):
        return len(given.content) if isinstance(given.content, pa.Table) else 0
    return sum(file.stat().st_size for file in _files_of(given.container.path if isinstance(given, Section) else given))


def find_input(location: str, what: str, objects: Objects, data: Data, scratch: Path) -> Input:
    """The object of that name, or a local path. An s3:// file or folder is copied under `scratch` first."""
    if location in objects:
        return objects.read(location, data)
    path = _local_copy(location, scratch)
    if not path.exists() and "#" in location and (section := _find_section(location, scratch)):
        return section
    if not path.exists():
        siblings = os.listdir(path.parent) if path.parent.is_dir() else []
        names = catalog.NAMES if what == "the source" else ()
        known = f" The names that jat knows are {', '.join(names)}." if names else ""
        raise InputError(
            f"There is no file or folder {location} ({what}).{nearest(path.name, [*siblings, *names])}{known}"
        )
    if not (path.is_dir() or path.is_file()) or not os.access(path, os.R_OK):
        raise InputError(
            f"{location} ({what}) is not a file that can be read, and read twice. Save it as a plain file."
        )
    if is_parquet(path):
        refuse_logged_table(Folder.at(location), path)
    return path


def _find_section(location: str, scratch: Path) -> Section | None:
    """Reads `FILE#TABLE`. Either name may hold a # of its own."""
    for mark in re.finditer("#", location):
        file = location[: mark.start()]
        if file and (container := container_at(_local_copy(file, scratch))):
            return section_of(container, location[mark.end() :])
    return None


def _local_copy(location: str, scratch: Path) -> Path:
    folder = Folder.at(location)
    return Path(location).expanduser() if folder.is_local else _download(folder, scratch / fingerprint(location))


def _download(remote: Folder, into: Path) -> Path:
    parent, name = remote.location.rsplit("/", 1)
    if remote.has():
        Folder(parent).download(name, into / name)
    else:
        for file, info in remote.entries(recursive=True).items():
            if info.is_file and ".." not in file.split("/"):
                remote.download(file, into / name / file)
    return into / name


def content_of(*inputs: Input) -> str:
    """A fingerprint of the content. A partition's folder name is part of that."""
    found: list[object] = []
    for given in inputs:
        if isinstance(given, InMemory):
            found.append(fingerprint_of(given.content))
        elif isinstance(given, Section):
            found.append([given.table, content_of(given.container.path)])
        elif given.is_dir():
            found += [[str(file.relative_to(given).parent), checksum_file(file)] for file in parts_of(given)]
        elif given.exists():
            found += [[".", checksum_file(file)] for file in _files_of(given)]
        else:
            raise InputError(f"{given} is missing. Fetch the data set again.")
    return fingerprint(found)
