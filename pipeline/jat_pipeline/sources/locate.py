"""From what the user typed as SOURCE to its files, their fingerprint and their reader."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.settings.schema import Data
from jat_pipeline.settings.tables import edge_settings
from jat_pipeline.sources import edge_table
from jat_pipeline.sources.datasets import catalog, demo
from jat_pipeline.sources.formats import FORMATS
from jat_pipeline.sources.formats.npz import EDGE_VALUES
from jat_pipeline.sources.joining.edge_rows import RowReader
from jat_pipeline.sources.joining.whole_graph import with_side_files
from jat_pipeline.sources.logged_tables import refuse_logged_table
from jat_pipeline.sources.source import Source
from jat_pipeline.sources.text_parts import as_one_table
from jat_pipeline.storage.folder import Folder, checksum_file
from jat_pipeline.storage.manifest import MANIFEST
from jat_pipeline.storage.records import fingerprint
from jat_pipeline.tables.parquet import ParquetTable, parts_of
from jat_pipeline.tables.reading import Reading


@dataclass(frozen=True)
class Located:
    reader: Callable[..., Source]
    files: dict[str, Path]
    fingerprints: dict[str, str]  # By the part that each file plays.
    size: int  # In bytes, of the files that hold the edges.
    scratch: Path

    @property
    def has_edge_tables(self) -> bool:
        return edge_table.edges_part(0) in self.files

    def read(self, reading: Reading, read_rows: RowReader | None = None) -> Source:
        """Only edge tables take `read_rows`."""
        files = {part: as_one_table(file, self.scratch) for part, file in self.files.items()}
        return self.reader(files, reading, read_rows) if read_rows else self.reader(files, reading)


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
    if ParquetTable.accepts(path):
        refuse_logged_table(folder, path)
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

    def located(read: Callable[..., Source], files: dict[str, Path], *main: Path) -> Located:
        more = [path for part, path in tables.items() if part.startswith(edge_table.edges_part(0))]
        size = sum(file.stat().st_size for path in (*main, *more) if path.exists() for file in parts_of(path))
        return Located(read, files, {"source": content_of(*main) if main else demo.VERSION} | prints, size, scratch)

    name = source.lower().replace("_", "-")
    if name in catalog.NAMES and not Path(source).is_file() and (name == source or not Path(source).exists()):
        if name == "demo":
            return located(partial(with_side_files, demo.read, Path(name)), side)
        path = catalog.find(name)
    else:
        path = local_path(source, scratch, "the source")

    for layout in FORMATS:
        if files := layout.find_files(path, data):
            prints |= {EDGE_VALUES: content_of(files[EDGE_VALUES])} if EDGE_VALUES in files else {}
            main = [file for part, file in files.items() if part != EDGE_VALUES]
            return located(partial(with_side_files, partial(layout.read, files), path), side, *main)
    if (path / MANIFEST).exists() or (path / "graph" / MANIFEST).exists():
        raise InputError(f"{source} is a folder that jat wrote, not a source. Give it to `jat solve` or `jat train`.")
    return located(edge_table.read, {"edges": path} | side | tables, path)
