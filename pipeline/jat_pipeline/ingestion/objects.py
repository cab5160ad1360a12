"""Python objects that stand where files would. Settings hold only their names, under which they are kept here."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from jat_pipeline.errors import InputError
from jat_pipeline.importers.objects import as_array, import_graph
from jat_pipeline.settings.schema import PATH_KEYS, Data
from jat_pipeline.settings.tables import edge_entries, linked_entries, mapping_entries
from jat_pipeline.tables.table import InMemory

_WITHOUT_ROW_IDS = (
    "source",
    "history",
    "scores",
    "edges",
    "table ",
)  # The parts whose index only counts if it has a name.


class Objects(dict[str, Any]):
    def location_of(self, value: Any, part: str) -> str:
        """A path as it is, or the name under which an object is kept from now on."""
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        name = f"{part} (from Python)"
        self[name] = value
        return name

    def take_from(self, settings: dict[str, Any]) -> None:
        """Replace each object among these flat settings by its name."""
        for key in PATH_KEYS:
            if settings.get(key) is not None:
                settings[key] = self.location_of(settings[key], key.partition(".")[2])
        if tables := mapping_entries("data.node_tables", settings.get("data.node_tables")):
            settings["data.node_tables"] = {
                kind: self.location_of(each, f"nodes of {kind}") for kind, each in tables.items()
            }
        if entries := edge_entries(settings.get("data.edge_tables")):
            settings["data.edge_tables"] = [
                entry | {"path": self.location_of(entry["path"], f"edges {number}")}
                for number, entry in enumerate(entries, start=2)
            ]
        if linked := linked_entries(settings.get("data.tables")):
            for name, entry in linked.items():
                if entry.get("path") is not None:
                    entry["path"] = self.location_of(entry["path"], f"table {name}")
            settings["data.tables"] = linked

    def tables_of(self, name: str, data: Data) -> dict[str, InMemory] | None:
        """Returns None unless the object of that name is a mapping of data frames."""
        value = self.get(name)
        if not (isinstance(value, Mapping) and value and all(hasattr(each, "columns") for each in value.values())):
            return None
        frames = Objects({f"table {table} (from Python)": frame for table, frame in value.items()})
        return {str(table): frames.read(own, data) for table, own in zip(value, frames, strict=True)}

    def read(self, name: str, data: Data) -> InMemory:
        """Convert an object to an imported graph, an Arrow table, a dict of plain cells or an array."""
        value = self[name]
        part = name.removesuffix(" (from Python)")
        try:
            return InMemory(name, _converted(value, part, data))
        except InputError:
            raise
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"Cannot use this {type(value).__name__} as {part}: {error}") from None


def _converted(value: Any, part: str, data: Data) -> Any:
    if part == "source" and (graph := import_graph(value, data)):
        return graph
    if hasattr(value, "to_frame") and hasattr(value, "index"):
        value = value.to_frame("label")
    if hasattr(value, "columns") and hasattr(value, "index"):
        return _from_pandas(value.rename(columns=str), holds_pairs=part.startswith(_WITHOUT_ROW_IDS))
    if hasattr(value, "columns"):
        return pa.table(value)
    if part == "source":
        raise TypeError("give a path, a PyG Data with edge_index, a networkx graph, a data frame or a mapping of them")
    if isinstance(value, Mapping):
        return {str(key): None if cell is None else as_array(cell).tolist() for key, cell in value.items()}
    return as_array(value)


def _from_pandas(frame: Any, holds_pairs: bool) -> pa.Table:
    """The index becomes a column if it may hold ids: if it has a name of its own, or is that of a node table."""
    names = [name for name in frame.index.names if name is not None]
    if not (all(name in frame.columns for name in names) if names else holds_pairs):
        frame = frame.reset_index(names=[name or "__index_level_0__" for name in frame.index.names])
    return pa.Table.from_pandas(frame, preserve_index=False)
