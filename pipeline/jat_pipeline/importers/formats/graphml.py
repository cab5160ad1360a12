"""GraphML, plain or compressed, as networkx, igraph, Gephi, yEd, Neo4j and graph-tool write it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring
from xml.parsers import expat

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.importers.formats.documents import has_suffix, unpacked
from jat_pipeline.importers.imported import GraphFiles, ImportedGraph
from jat_pipeline.importers.records import Edge, Record, graph_of_records, igraph_id_attribute
from jat_pipeline.settings.schema import Data

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[str | None, Callable[[str], Any]] = {
    "boolean": lambda text: _BOOLEANS[text.strip().lower()],
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
}
# What yEd's drawing says about a node or an edge: the column, the element, and its attribute or None for its text.
_DRAWING = (
    ("x", "Geometry", "x"),
    ("y", "Geometry", "y"),
    ("shape_type", "GenericNode", "configuration"),
    ("shape_type", "Shape", "type"),
    ("label", "NodeLabel", None),
    ("label", "EdgeLabel", None),
)


def find(path: Path, data: Data) -> GraphFiles | None:
    start = b""
    if has_suffix(path, ".xml"):
        with path.open("rb") as file:
            start = file.read(4096)
    if b"<gexf" in start or has_suffix(path, ".gexf"):
        raise InputError(f"{path} is in GEXF, which jat does not read. Export it as GraphML, from Gephi or networkx.")
    if b"<graphml" in start or has_suffix(path, ".graphml", ".graphmlz"):
        return GraphFiles([path], partial(_read, path, data))
    return None


def _read(path: Path, data: Data) -> ImportedGraph:
    root = _parsed(path)
    namespace = root.tag.removesuffix("graphml")  # Some writers give an older one, or none.
    graphs, nodes, edges, hyperedges = (
        list(root.iter(namespace + tag)) for tag in ("graph", "node", "edge", "hyperedge")
    )
    # yEd nests a graph in each group of nodes, only to draw a box around them.
    count = len(graphs) - sum(len(node.findall("{*}graph")) for node in nodes if node.get("yfiles.foldertype"))
    if count != 1:
        raise InputError(f"{path} holds {count} graphs, side by side or nested. Export just one, without nesting.")
    if hyperedges:
        raise InputError(f"{path} has hyperedges. Export each as a node with an edge to each of its members.")

    records: dict[str, Record] = {}
    for node, record in zip(nodes, _records(nodes, root, "node"), strict=True):
        name = node.get("id")
        if name is None:
            raise InputError(f"{path} has a node without an id. Give it one.")
        if name in records:
            raise InputError(f"{path} has several nodes with the id {name!r}. Keep one.")
        records[name] = record

    by_default = graphs[0].get("edgedefault") == "directed"
    directions = [_BOOLEANS.get(edge.get("directed", "").strip().lower(), by_default) for edge in edges]
    directed = any(directions) if edges else by_default
    rows: list[Edge] = []
    for edge, record, has_direction in zip(edges, _records(edges, root, "edge"), directions, strict=True):
        source, target = map(edge.get, ("source", "target"))
        rows.append((source, target, record))
        if directed and not has_direction and source != target:
            rows.append((target, source, record))

    graph = graph_of_records(records, rows, directed, path, igraph_id_attribute(records, prefix="n"), data.id_column)
    if mirrored := len(rows) - len(edges):
        graph.notes.append(f"{mirrored:,} edges have no direction and others do, so each of those was read both ways.")
    return graph


def _parsed(path: Path) -> Element:
    def refuse_entity(name: str, *declaration: object) -> None:
        raise InputError(
            f"{path} declares the XML entity {name!r}, which could swell without bound or name another file. "
            "Remove its DOCTYPE, and write out any entity."
        )

    document = unpacked(path)
    scout = expat.ParserCreate()
    scout.EntityDeclHandler = refuse_entity
    faults = expat.ExpatError, SyntaxError, ValueError, LookupError
    with refusing(f"{path} cannot be read as GraphML", "Export it again, or as tables.", *faults):
        scout.Parse(document, True)
        root = fromstring(document)
        if not root.tag.endswith("graphml"):
            raise ValueError(f"it starts with <{root.tag}>")
    return root


def _records(elements: list[Element], root: Element, domain: str) -> list[Record]:
    """Gives the attributes of each node or edge. A key that was never declared holds text, under its id."""
    declared = root.findall("{*}key")
    own = [key for key in declared if key.get("for", "all") in (domain, "all")]
    keys = {key.get("id"): key.attrib for key in [*declared, *own]}  # Nodes and edges may use one id for two keys.

    def entry(key_id: str | None, text: str | None) -> tuple[str | None, Any]:
        key = keys.get(key_id, {})
        return key.get("attr.name", key_id), _value(text or "", key.get("attr.type"))

    defaults = dict(entry(key.get("id"), text) for key in own if (text := key.findtext("{*}default")))
    tag = root.tag.removesuffix("graphml") + "data"
    cells = [element.findall(tag) for element in elements]
    records = [defaults | dict(entry(cell.get("key"), cell.text) for cell in row if not len(cell)) for row in cells]

    taken = set().union(*records)  # A drawing never adds to a column of the user's.
    for record, row in zip(records, cells, strict=True):
        for drawing in filter(len, row):
            for name, part, attribute in _DRAWING:
                if name not in taken and (found := drawing.find(f".//{{*}}{part}")) is not None:
                    record[name] = found.get(attribute) if attribute else found.text
    return list(records)


def _value(text: str, declared_type: str | None) -> Any:
    """A value that is not of its declared type stays text, so that it is judged as any table's cell is."""
    try:
        return _PARSERS.get(declared_type, str)(text)
    except (KeyError, ValueError):
        return text.strip()
