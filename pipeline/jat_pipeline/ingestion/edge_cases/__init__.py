"""Cases that are edges. Each is a one-way row of a snapshot, which lists its two ends."""

from jat_pipeline.ingestion.edge_cases.cases import DatedEdges, EdgeCases
from jat_pipeline.ingestion.edge_cases.dated import DatedEdgeLayout
from jat_pipeline.ingestion.edge_cases.undated import UndatedEdgeLayout
from jat_pipeline.ingestion.layout import Layout


def edge_layout(cases: EdgeCases) -> Layout:
    return DatedEdgeLayout(cases) if isinstance(cases, DatedEdges) else UndatedEdgeLayout(cases)
