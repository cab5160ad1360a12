"""From what the user typed as SOURCE to its files, their fingerprint and their reader."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.runtime.arrow import TEXT
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import edge_settings
from jat_pipeline.sources import edge_table
from jat_pipeline.sources.datasets import catalog, demo
from jat_pipeline.sources.formats import FORMATS
from jat_pipeline.sources.formats.npz import EDGE_VALUES
from jat_pipeline.sources.joining.node_data import NodeData
from jat_pipeline.sources.joining.nodes import Nodes
from jat_pipeline.sources.source import Source
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.manifest import MANIFEST
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.tables.parquet import parts_of
from jat_pipeline.tables.reading import Reading

_TABLE_SETTINGS: tuple[str, ...] = ("nodes", "source_column", "target_column", "edges_header")
_TABLE_SETTINGS += ("source_kind", "target_kind", "node_tables", "edge_tables")


@dataclass(frozen=True)
class Located:
    read: Callable[[Reading], Source]
    fingerprints: dict[str, str]  # By the part that each file plays.


def local_path(location: str, scratch: Path, what: str) -> Path:
    """An s3:// file or folder is copied under `scratch` first."""
    folder = Folder.at(location)
    if folder.is_local:
        path = Path(location).expanduser()
    else:
        parent, name = folder.location.rsplit("/", 1)
        path = scratch / fingerprint(location) / name
        if folder.has():
            Folder(parent).download(name, path)
        for name, info in ({} if folder.has() else folder.entries(recursive=True)).items():
            if info.is_file and ".." not in name.split("/"):
                folder.download(name, path / name)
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
    return path


def content_of(*paths: Path) -> str:
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} is missing. Fetch the data set again.")
        for file in parts_of(path):
            # A partition's folder name is data too.
            found.append([str(file.relative_to(path).parent), checksum_file(file)])
    return fingerprint(found)


def locate(source: str, data: Data, scratch: Path) -> Located:
    """A name is taken for a name unless a file is called that; write `./cora` for a folder."""
    given = {part: getattr(data, part) for part in ("nodes", "features", "labels")}
    side = {part: local_path(location, scratch, f"data.{part}") for part, location in given.items() if location}
    prints = {f"{part}_file": content_of(path) for part, path in side.items()}
    listed = {edge_table.nodes_part(kind): location for kind, location in (data.node_tables or {}).items()}
    listed |= (
        {edge_table.edges_part(n): each.path for n, each in enumerate(edge_settings(data)) if each.path}
        if data.edge_tables
        else {}
    )
    tables = {part: local_path(location, scratch, f"the table of {part}") for part, location in listed.items()}
    prints |= {f"table of {part}": content_of(path) for part, path in tables.items()}
    name = source.lower().replace("_", "-")
    if name in catalog.NAMES and not Path(source).is_file() and (name == source or not Path(source).exists()):
        if name == "demo":
            return Located(partial(_with_side_files, demo.read, side, Path(name)), {"source": demo.VERSION} | prints)
        path = catalog.find(name)
    else:
        path = local_path(source, scratch, "the source")

    for layout in FORMATS:
        if files := layout.find_files(path, data):
            read = partial(_with_side_files, partial(layout.read, files), side, path)
            prints |= {EDGE_VALUES: content_of(files[EDGE_VALUES])} if EDGE_VALUES in files else {}
            main = [file for part, file in files.items() if part != EDGE_VALUES]
            return Located(read, {"source": content_of(*main)} | prints)
    if texts := [file.name for file in parts_of(path) if path.is_dir() and {".csv", ".tsv", ".txt"} & {*file.suffixes}]:
        raise InputError(f"{path} is a folder of text files, such as {texts[0]}. Give the one edge file as the source.")
    if (path / MANIFEST).exists() or (path / "graph" / MANIFEST).exists():
        raise InputError(f"{source} is a folder that jat wrote, not a source. Give it to `jat solve` or `jat train`.")
    return Located(partial(edge_table.read, {"edges": path} | side | tables), {"source": content_of(path)} | prints)


def _with_side_files(read: Callable[[Reading], Source], files: dict[str, Path], path: Path, reading: Reading) -> Source:
    for setting in _TABLE_SETTINGS:
        if getattr(reading.data, setting) is not None and setting not in reading.optional:
            raise InputError(
                f"data.{setting} is for edge tables, and {path} has a layout of its own. Remove the setting."
            )
    source = read(reading)
    if source.by_kind:
        if files:
            raise InputError(
                f"data.{next(iter(files))} does not go with a HeteroData. Put x and y on its kinds of node."
            )
        return source
    node_data = NodeData(reading)
    if files:
        node_data.join_files(files, Nodes(source.ids.cast(TEXT), path, reading, can_grow=False))
    node_data.fill(source, has_own_order=True)
    return source
