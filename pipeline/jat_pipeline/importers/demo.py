"""The generated graph behind `jat run demo`."""

import numpy as np

from jat.graph.generate import citation_graph, noisy_features
from jat_pipeline.importers.imported import ImportedEdges, ImportedGraph, ImportedNodes

FIELDS = ["algorithms", "databases", "graphics", "networks", "robotics", "security", "vision"]
_PAPERS = 5000
_CITATIONS_A_PAPER = 5.0
_FEATURES = 32
VERSION = "demo 1"  # Stands for the content in fingerprints; change it with anything above or in the generator.


def read() -> ImportedGraph:
    papers = citation_graph(_PAPERS, _CITATIONS_A_PAPER, len(FIELDS))
    features = noisy_features(papers.labels, _FEATURES)
    return ImportedGraph(
        {"": ImportedNodes(_PAPERS, features=features, labels=np.array(FIELDS)[papers.labels])},
        [ImportedEdges(papers.citing, papers.cited)],
        ["This graph is generated, so its scores say nothing about real data."],
    )
