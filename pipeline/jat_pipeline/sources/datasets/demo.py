"""The generated graph behind `jat run demo`."""

import numpy as np
import pyarrow as pa

from jat.graph.generate import citation_graph, noisy_features
from jat.tasks.labels import Labels
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading

FIELDS = ["algorithms", "databases", "graphics", "networks", "robotics", "security", "vision"]
_PAPERS, _CITATIONS, _WIDTH = 5000, 5.0, 32
VERSION = "demo 1"  # Stands for the content in fingerprints; change it with anything above or in the generator.


def read(reading: Reading) -> Source:
    papers = citation_graph(_PAPERS, _CITATIONS, len(FIELDS))
    reading.note("This graph is generated, so its scores say nothing about real data.")
    return Source(
        pa.array(np.arange(_PAPERS)),
        papers.citing,
        papers.cited,
        matrix=noisy_features(papers.labels, _WIDTH),
        labels=Labels(list(FIELDS), papers.labels),
    )
