"""A task for each member of a model: it finishes the member's training, and gives its outputs on validation nodes."""

import gc
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jat.inference.evaluation import Evaluation
from jat.tasks.splits import sample
from jat.tasks.task import MANY_CLASSES
from jat.training.loader import GraphLoader
from jat.training.ranks import Ranks
from jat_pipeline.artifacts.graph import WHOLE, StoredGraph
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.local import local_device
from jat_pipeline.errors import RunError
from jat_pipeline.model.boosting import fit_trees
from jat_pipeline.model.builders import build_task
from jat_pipeline.model.derived import Derived, plain_inputs
from jat_pipeline.model.hardware import network_conditions, shallow_conditions
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.storage.bundle import Arrays, bundle_bytes, read_bundle
from jat_pipeline.storage.folder import Folder
from jat_pipeline.training.train_loop import Execution, TrainJob, finished_trainer

_TREES_FILE = "member-trees.safetensors"
_MOST_CELLS = 2**25


@dataclass(frozen=True)
class MemberJob:
    job: TrainJob  # For the trees, the first network's, but for its `member`.
    also_out_of_reach: bool = False
    effort: int = 1  # Of the trees.

    @property
    def work(self) -> Folder:
        return self.job.work


@dataclass(frozen=True)
class Outcome:
    outputs: np.ndarray  # For `judges`.
    out_of_reach: np.ndarray | None  # The same with them seen as `_OutOfReach`, and with no label in sight.
    execution: Execution | None = None
    fitted_on: int | None = None  # The trees' training nodes.
    memory: int = 0


def judges(graph: StoredGraph) -> np.ndarray:
    """The validation nodes or, with many classes, a sample of them."""
    nodes, classes = graph.labelled("valid"), graph.facts.classes
    return sample(nodes, _MOST_CELLS // classes) if classes > MANY_CLASSES else nodes


def member_task(given: MemberJob) -> Outcome:
    memory, is_trees = PeakMemory(), given.job.member == TREES
    try:
        with (shallow_conditions if is_trees else network_conditions)(given.job.threads):
            outcome = _trees(given) if is_trees else _network(given)
    finally:
        peak = memory.stop()
    return replace(outcome, memory=peak)


def saved_forest(work: Folder) -> Arrays:
    """What the trees' task left there."""
    if (saved := read_bundle(work, _TREES_FILE)) is None:
        raise RunError(f"{work}/{_TREES_FILE} is damaged. Check the disk, and run again.")
    return {name: array for name, array in saved[0].items() if name not in ("valid", "out_of_reach")}


class _OutOfReach(StoredGraph):
    """The graph as if all its nodes were new, and far from every known one."""

    def __init__(self, graph: StoredGraph) -> None:
        super().__init__(graph.folder, graph.cache, graph.manifest)

    @property
    def unplaced(self) -> np.ndarray:
        return np.ones(self.facts.nodes, bool)

    def features(self, view: str = WHOLE) -> np.ndarray | sparse.csr_array:
        """With zeros for the eigenvectors."""
        features, spectral = super().features(view), self.facts.spectral_features
        if not spectral:
            return features
        kept = (np.arange(self.facts.features) < self.facts.features - spectral).astype(np.float32)
        return features * kept if isinstance(features, np.ndarray) else sparse.csr_array(features * kept)


def _network(given: MemberJob) -> Outcome:
    job, graph, device = given.job, given.job.graph, local_device(given.job.device)
    trainer = finished_trainer(job, device, Ranks(), lambda news: None)
    trainer.use_best_weights()
    task, network, loader = trainer.data.task, trainer.objective.network, trainer.validation.loader
    execution = Execution.of(trainer, job.settings)
    del trainer
    gc.collect()  # A trainer's parts refer to each other, and hold a large graph's batches.

    def outputs(loader: GraphLoader) -> np.ndarray:
        return task.probabilities(Evaluation(network, loader, judges(graph), device).logits())

    as_they_are = outputs(loader)
    if not given.also_out_of_reach:
        return Outcome(as_they_are, None, execution)
    topology, values, placement = loader.graph, loader.coefficients, loader.placement
    del loader  # So that two sets of inputs are never held at once.
    survey = Survey.load(job.work)
    survey = survey and replace(survey, vectors=np.zeros_like(survey.vectors))
    derived = Derived(_OutOfReach(graph), job.coefficients, graph.training_views[1])
    no_labels = np.empty(0, int), np.empty(0, int)
    inputs = derived.inputs(job.settings, survey, no_labels, task.input_width, graph.array("scaling"))
    del derived, survey
    loader = GraphLoader(topology, inputs, values, device, placement)
    return Outcome(as_they_are, outputs(loader), execution)


def _trees(given: MemberJob) -> Outcome:
    job, graph = given.job, given.job.graph
    if saved := read_bundle(job.work, _TREES_FILE):
        return Outcome(saved[0]["valid"], saved[0].get("out_of_reach"), fitted_on=saved[1])
    task, with_structure = build_task(graph, job.settings), job.settings.model.structure != "none"
    trees, fitted_on, table = fit_trees(graph, job.coefficients, job.settings, task, given.effort, with_structure)
    found = {"valid": trees.probabilities(task, table, judges(graph))}
    del table
    if given.also_out_of_reach:
        far, view = _OutOfReach(graph), graph.training_views[1]
        inputs = plain_inputs(far, job.settings, view=view)
        table = trees.table(Derived(far, job.coefficients, view), inputs, with_structure)
        found["out_of_reach"] = trees.probabilities(task, table, judges(graph))
    job.work.write(_TREES_FILE, bundle_bytes(trees.arrays() | found, fitted_on))
    return Outcome(found["valid"], found.get("out_of_reach"), fitted_on=fitted_on)
