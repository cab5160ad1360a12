"""GraphML, plain or compressed, as networkx, igraph, Gephi, yEd and graph-tool write it."""

from collections import Counter
from copy import deepcopy
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from jat_pipeline.errors import InputError, refusing
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.formats.attributed import has_suffix, names_every_node, source_of, unpacked
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.table import starts_with

_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"
_GRAPH, _NODE, _EDGE, _KEY, _DEFAULT = (_NAMESPACE + tag for tag in ("graph", "node", "edge", "key", "default"))
_TYPES = ("boolean", "int", "integer", "long", "float", "double")


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    is_xml = has_suffix(path, ".xml") and b"<graphml" in starts_with(path, 4096)
    return {"graph": path} if is_xml or has_suffix(path, ".graphml") or has_suffix(path, ".graphmlz") else None


def read(files: dict[str, Path], reading: Reading) -> Source:
    import networkx as nx

    path = files["graph"]
    faults = nx.NetworkXError, expat.ExpatError, SyntaxError, ValueError, LookupError, TypeError, AttributeError
    with refusing(f"{path} cannot be read as GraphML", "Export it again, or as tables.", *faults, RecursionError):
        root = _parsed(path)
        _check_structure(root, path)
        _complete(root)
        document = ElementTree.tostring(root)
        del root
        graph = nx.parse_graphml(document, force_multigraph=True)
    # igraph numbers its nodes n0, n1 and so on, and keeps the user's ids in `name`.
    is_igraphs = all(node == f"n{place}" for place, node in enumerate(graph)) and names_every_node(graph, "name")
    return source_of(graph, path, reading, "name" if is_igraphs else None)


def _parsed(path: Path) -> ElementTree.Element:
    def refuse_entity(name: str, *declaration: object) -> None:
        raise InputError(
            f"{path} declares the XML entity {name!r}, which could swell without bound or name another file. "
            "Remove its DOCTYPE, and write out any entity."
        )

    document, scout = unpacked(path), expat.ParserCreate()
    scout.EntityDeclHandler = refuse_entity
    scout.Parse(document, True)
    root = ElementTree.fromstring(document)
    if not root.tag.endswith("graphml"):
        raise ValueError(f"it starts with <{root.tag}>")
    own = root.tag.removesuffix("graphml")  # Some writers give an older namespace, or none.
    for element in root.iter() if own != _NAMESPACE else ():
        if element.tag.startswith(own) and "}" not in (tag := element.tag.removeprefix(own)):
            element.tag = _NAMESPACE + tag
    return root


def _check_structure(root: ElementTree.Element, path: Path) -> None:
    """networkx would pass over each of these without a word."""
    groups = sum(node.get("yfiles.foldertype") == "group" for node in root.iter(_NODE))
    if (graphs := sum(1 for _ in root.iter(_GRAPH)) - groups) != 1:
        raise InputError(f"{path} holds {graphs} graphs, side by side or nested. Export just one, without nesting.")
    ids = Counter(node.get("id") for node in root.iter(_NODE))
    if None in ids:
        raise InputError(f"{path} has a node without an id. Give it one.")
    for repeated in (name for name, count in ids.items() if count > 1):
        raise InputError(f"{path} has several nodes with the id {repeated!r}. Keep one.")
    for end in (edge.get(side) for edge in root.iter(_EDGE) for side in ("source", "target")):
        if end not in ids:
            raise InputError(f"{path} has an edge to {end!r}, which is not among its nodes. Add it or remove the edge.")


def _complete(root: ElementTree.Element) -> None:
    """Spells out what GraphML lets a file leave unsaid, and networkx needs."""
    for number, edge in enumerate(root.iter(_EDGE)):
        edge.set("id", str(number))  # Parallel edges with one id, or one `key`, would be merged.
    for key in root.findall(_KEY):
        key.attrib.setdefault("attr.name", key.get("id", ""))
        if key.get("attr.type") not in _TYPES:  # Such as graph-tool's vectors, which the encoders read from text.
            key.set("attr.type", "string")
        default = key.find(_DEFAULT)
        if default is not None and not default.text:
            key.remove(default)
        elif default is not None and key.get("for", "all") == "all":
            root.append(of_edges := deepcopy(key))
            of_edges.attrib |= {"for": "edge", "id": f"{key.get('id')} of edges"}
            key.set("for", "node")


def save(graph: Any, path: Path) -> None:
    """A networkx graph. Values that GraphML has no type for, such as vectors and dates, are saved as text."""
    import networkx as nx

    def cells(attributes: dict[Any, Any], part: str) -> dict[str, Any]:
        given = graph.graph.get(f"{part}_default", {}) | attributes
        values = {str(name): value.tolist() if hasattr(value, "tolist") else value for name, value in given.items()}
        return {n: v if type(v) in (bool, int, float) else str(v) for n, v in values.items() if v is not None}

    copy = nx.MultiDiGraph() if graph.is_directed() else nx.MultiGraph()
    copy.add_nodes_from((node, cells(attributes, "node")) for node, attributes in graph.nodes(data=True))
    copy.add_edges_from((*ends, cells(attributes, "edge")) for *ends, attributes in graph.edges(data=True))
    nx.write_graphml_xml(copy, path, prettyprint=False)
