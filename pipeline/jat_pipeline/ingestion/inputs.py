"""From what the user gave as the source and in the settings to its files, and their fingerprints."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jat_pipeline.artifacts.schema import node_table
from jat_pipeline.errors import InputError, nearest
from jat_pipeline.importers import catalog, demo
from jat_pipeline.importers.formats import find_graph
from jat_pipeline.importers.imported import ImportedGraph
from jat_pipeline.importers.objects import fingerprint_of
from jat_pipeline.ingestion.objects import Objects
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import edge_settings
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.manifest import MANIFEST
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.tables.logged_tables import refuse_logged_table
from jat_pipeline.tables.parquet import is_parquet, parts_of
from jat_pipeline.tables.table import InMemory

Input = Path | InMemory
SIDE_FILES = ("labels", "nodes", "features")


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


def locate(source: str, data: Data, objects: Objects, scratch: Path) -> Inputs:
    """A name is taken for a name unless a file is called that; write `./cora` for a folder."""
    side = {part: location for part in SIDE_FILES if (location := getattr(data, part))}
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
    main = catalog.find(name) if is_a_name else find_input(source, "the source", objects, data, scratch)
    if isinstance(main, InMemory):
        prints = {"source": content_of(main)} | prints
        if isinstance(graph := main.content, ImportedGraph):
            return Inputs(Path(source), lambda: graph, files, prints, 0)
        return Inputs(Path(source), None, {"edges": main} | files, prints, 0)
    found = find_graph(main, data)
    if not found and ((main / MANIFEST).exists() or (main / "graph" / MANIFEST).exists()):
        raise InputError(f"{source} is a folder that jat wrote, not a source. Give it to `jat solve` or `jat train`.")
    paths = found.paths if found else [main]
    prints = {"source": content_of(*paths)} | prints
    size = sum(file.stat().st_size for path in paths for file in parts_of(path))
    return (
        Inputs(main, found.read, files, prints, size)
        if found
        else Inputs(main, None, {"edges": main} | files, prints, size)
    )


def find_input(location: str, what: str, objects: Objects, data: Data, scratch: Path) -> Input:
    """The object of that name, or a local path. An s3:// file or folder is copied under `scratch` first."""
    if location in objects:
        return objects.read(location, data)
    folder = Folder.at(location)
    path = Path(location).expanduser() if folder.is_local else _download(folder, scratch / fingerprint(location))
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
        refuse_logged_table(folder, path)
    return path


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
        elif given.exists():
            found += [[str(file.relative_to(given).parent), checksum_file(file)] for file in parts_of(given)]
        else:
            raise InputError(f"{given} is missing. Fetch the data set again.")
    return fingerprint(found)
