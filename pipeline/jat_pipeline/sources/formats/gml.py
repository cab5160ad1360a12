"""GML, plain or compressed, as networkx, igraph and Gephi write it."""

import re
from pathlib import Path

from jat_pipeline.errors import refusing
from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.formats.attributed import has_suffix, names_every_node, source_of, unpacked
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading
from jat_pipeline.tables.text_file import TextFile

# Strings and comments come first, so that nothing within them is changed.
_DIALECT = re.compile(
    r'"[^"]*"|#.*|\b(?P<start>graph\s*\[)|(?<=\s)(?:(?P<whole>[-+]?\d+)(?=[eE])|(?P<word>-?Inf|NaN)\b)'
)


def find_files(path: Path, data: Data) -> dict[str, Path] | None:
    return {"graph": path} if has_suffix(path, ".gml") else None


def read(files: dict[str, Path], reading: Reading) -> Source:
    import networkx as nx

    path = files["graph"]
    text = unpacked(path).decode(TextFile(path, reading).encoding).removeprefix("\ufeff")
    lines = re.split(r"\r\n?|\n", _DIALECT.sub(_as_networkx_writes, text))
    faults = nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError
    with refusing(f"{path} cannot be read as GML", "Export it again, or as GraphML.", *faults):
        graph = nx.parse_gml(lines, label=None)
    # GML's ids only count the nodes. Their names, if they have any, are their labels.
    return source_of(graph, path, reading, "label" if names_every_node(graph, "label") else None)


def _as_networkx_writes(found: re.Match[str]) -> str:
    if found["start"]:
        return f"{found[0]} multigraph 1 "  # Other writers repeat an edge without saying so.
    if found["whole"]:
        return f"{found[0]}.0"  # networkx would read 1e-05 as 1, and an attribute `e` of -5.
    return found[0].upper() if found["word"] else found[0]
