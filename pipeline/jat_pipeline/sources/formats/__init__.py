"""Layouts that hold a whole graph, one module each. Any other source is an edge table."""

from pathlib import Path
from typing import Protocol

from jat_pipeline.settings.schema import Data
from jat_pipeline.sources.formats import gml, graphml, hetero, linqs, npz, ogb, planetoid
from jat_pipeline.sources.source import Source
from jat_pipeline.tables.reading import Reading


class Format(Protocol):
    def find_files(self, path: Path, data: Data) -> dict[str, Path] | None:
        """All that `read` opens, by the part that each file plays. None if `path` is not in this format."""

    def read(self, files: dict[str, Path], reading: Reading) -> Source: ...


FORMATS: list[Format] = [planetoid, ogb, linqs, hetero, npz, graphml, gml]
