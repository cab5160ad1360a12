"""GML, plain or compressed, as networkx, igraph and Gephi write it."""

import re
from functools import partial
from pathlib import Path

from jat_pipeline.errors import listed, refusing
from jat_pipeline.importers.formats.documents import decoded, has_suffix, unpacked
from jat_pipeline.importers.imported import GraphFiles, ImportedGraph
from jat_pipeline.importers.records import graph_of_records, igraph_id_attribute, names_every_node
from jat_pipeline.settings.schema import Data

# Strings and comments come first, so that nothing within them is changed.
_DIALECT = re.compile(
    r'"[^"]*"|#.*|\b(?P<start>graph\s*\[)|(?<=\s)(?:(?P<whole>[-+]?\d+)(?=[eE])|(?P<word>-?Inf|NaN)\b)'
)


def find(path: Path, data: Data) -> GraphFiles | None:
    return GraphFiles([path], partial(_read, path, data)) if has_suffix(path, ".gml") else None


def _read(path: Path, data: Data) -> ImportedGraph:
    import networkx as nx

    notes: list[str] = []
    text = decoded(unpacked(path), data.encoding, path, notes)
    lines = re.split(r"\r\n?|\n", _DIALECT.sub(_as_networkx_writes, text))
    faults = nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError
    with refusing(f"{path} cannot be read as GML", "Export it again, or as GraphML.", *faults):
        parsed = nx.parse_gml(lines, label=None)
    nodes = dict(parsed.nodes(data=True))
    edges = list(parsed.edges(data=True))
    nested = set()
    for record in [*nodes.values(), *(record for *_, record in edges)]:
        for name in [name for name, value in record.items() if isinstance(value, dict)]:
            nested.add(name)
            del record[name]
    if nested:
        notes.append(f"Nested attributes of {path.name} were left out: {listed(sorted(nested))}.")
    # GML's ids only count the nodes. Their names, if they have any, are their labels.
    id_attribute = "label" if names_every_node(nodes, "label") else igraph_id_attribute(nodes, prefix="")
    graph = graph_of_records(nodes, edges, parsed.is_directed(), path, id_attribute, data.id_column)
    graph.notes.extend(notes)
    return graph


def _as_networkx_writes(found: re.Match[str]) -> str:
    if found["start"]:
        return f"{found[0]} multigraph 1 "  # Other writers repeat an edge without saying so.
    if found["whole"]:
        return f"{found[0]}.0"  # networkx would read 1e-05 as 1, and an attribute `e` of -5.
    return found[0].upper() if found["word"] else found[0]
