"""The settings that list tables, in the forms that a flag, a settings file and Python give them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jat_pipeline.errors import InputError, nearest
from jat_pipeline.settings.schema import Data

SHAPES = {
    "data.node_tables": "kind=path,kind=path or a mapping",
    "data.types": "column=type,column=type or a mapping",
    "data.date_format": "a strptime format, or column=format,column=format or a mapping",
    "data.edge_tables": "a list of paths, or of mappings such as {path: cites.csv, source_kind: paper, ...}",
    "data.tables": "a mapping such as {orders: {key: id, links: {buyer: customers}, time: placed}}",
}
UNANSWERED = "?"  # What `jat schema` writes where it cannot tell.
_OF_A_LINKED_TABLE = ("path", "key", "links", "time", "ignore")
_OWN: tuple[str, ...] = ("source_column", "target_column", "source_kind", "target_kind")
_OWN += ("edge_columns", "edge_time_column", "directed", "edges_header")


def _from_text(key: str, text: str) -> object:
    import yaml

    if not text.lstrip().startswith(("[", "{")):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise InputError(f"{key} cannot be {text!r}: it takes {SHAPES[key]}.") from None


def mapping_entries(key: str, given: object) -> Mapping[str, Any]:
    """Parses a setting that maps names to values."""
    found = _from_text(key, given) if isinstance(given, str) else {} if given is None else given
    if isinstance(found, list) and all(isinstance(item, str) and "=" in item for item in found):
        pairs = [item.split("=", 1) for item in found]
        if len(found := dict(pairs)) < len(pairs):
            raise InputError(f"{key} has a name twice. Give one value for each.")
    if not isinstance(found, Mapping) or any(path is None for path in found.values()):
        raise InputError(f"{key} cannot be {given!r}: it takes {SHAPES[key]}.")
    return found


def edge_entries(given: object) -> list[dict[str, Any]]:
    """Each entry has a `path`, which from Python may be a data frame."""
    found = _from_text("data.edge_tables", given) if isinstance(given, str) else [] if given is None else given
    if isinstance(found, Mapping) and "path" not in found:
        found = [{"name": name} | _entry(inner) for name, inner in found.items()]
    return [_entry(each) for each in (found if isinstance(found, list | tuple) else [found])]


def _entry(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {"path": given}
    entry = dict(given)
    known = ("path", "name", *_OWN)
    for name in entry.keys() - known:
        raise InputError(f"data.edge_tables has no {name!r}.{nearest(str(name), known)} It takes {', '.join(known)}.")
    if entry.get("path") is None:
        raise InputError("Each of data.edge_tables needs a path. Add one.")
    return entry


def linked_entries(given: object) -> dict[str, dict[str, Any]]:
    """Parses `data.tables`. A table's `path` may stand alone, and from Python it may be a data frame."""
    entries = {}
    for name, own in mapping_entries("data.tables", given).items():
        entries[str(name)] = entry = dict(own) if isinstance(own, Mapping) else {"path": own}
        for part in entry.keys() - _OF_A_LINKED_TABLE:
            hint = nearest(str(part), _OF_A_LINKED_TABLE)
            raise InputError(f"data.tables has no {part!r}.{hint} A table takes {', '.join(_OF_A_LINKED_TABLE)}.")
    return entries


def is_none(value: str, names: Container[str]) -> bool:
    """Whether a setting says `none`, and does not mean a column or a table of that name."""
    return value.lower() == "none" and value not in names


@dataclass(frozen=True)
class EdgeSettings:
    name: str  # Empty for a graph's only table.
    path: str | None  # None for the source.
    data: Data  # With this table's own values.

    @property
    def kinds(self) -> tuple[str, str]:
        return self.data.source_kind or "", self.data.target_kind or ""


def edge_settings(data: Data) -> list[EdgeSettings]:
    """Lists the source, then data.edge_tables. A table is named after its kinds, since files get new names."""
    found = [EdgeSettings("", None, data)]
    for entry in data.edge_tables or ():
        own: dict[str, Any] = {name: entry.get(name) for name in _OWN}
        own["edge_columns"] = None if own["edge_columns"] is None else tuple(own["edge_columns"])
        if own["directed"] is None and data.directed is False:
            own["directed"] = False
        if data.source_kind == data.target_kind and not (own["source_kind"] or own["target_kind"]):
            own["source_kind"] = own["target_kind"] = data.source_kind
        found.append(EdgeSettings(str(entry.get("name", "")), str(entry["path"]), replace(data, **own)))
    kinds = [kind for each in found for kind in each.kinds]
    if not all(kinds) and (any(kinds) or data.node_tables or data.label_kind):
        raise InputError(
            "With kinds of node, every edge table needs the kinds of both its ends. Set data.source_kind and "
            "data.target_kind, and the same two in each of data.edge_tables."
        )
    names: list[str] = []
    for each in found if len(found) > 1 else ():
        stem = each.name or ("-".join(each.kinds) if all(kinds) else "edges")
        candidates = [stem, *(f"{stem} {number + 1}" for number in range(1, len(found)))]
        names.append(next(name for name in candidates if name not in names))
    return [replace(each, name=name) for each, name in zip(found, names or [""], strict=True)]
