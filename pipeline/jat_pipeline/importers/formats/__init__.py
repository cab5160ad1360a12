"""Layouts that hold a whole graph, one module each. Any other source is an edge table."""

from pathlib import Path

from jat_pipeline.importers.formats import gml, graphml, linqs, npz, ogb, planetoid
from jat_pipeline.importers.imported import GraphFiles
from jat_pipeline.settings.schema import Data

FINDERS = [planetoid.find, ogb.find, linqs.find, npz.find, graphml.find, gml.find]


def find_graph(path: Path, data: Data) -> GraphFiles | None:
    """Recognises a file or folder that holds a whole graph, without reading it."""
    return next(filter(None, (find(path, data) for find in FINDERS)), None)
