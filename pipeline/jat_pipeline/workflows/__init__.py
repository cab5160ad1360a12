"""What the stages after ingest do, for labels and for links. The commands go through one interface for both."""

from typing import Any

from jat_pipeline.settings.links import LINKS
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.manifest import task_in
from jat_pipeline.workflows.labels import LabelWorkflow
from jat_pipeline.workflows.links import LinkWorkflow
from jat_pipeline.workflows.workflow import Workflow


def workflow_for(graph: GraphTraits) -> Workflow[Any]:
    return LinkWorkflow() if graph.recommends else LabelWorkflow()


def workflow_in(folder: Folder) -> Workflow[Any]:
    """Returns the workflow that made a model's folder, a scored one or a whole run's."""
    is_links = not folder.has() and LINKS in (task_in(folder), task_in(folder / "model"))
    return LinkWorkflow() if is_links else LabelWorkflow()
