"""Fitting a model's members. A task for each gives its outputs on the validation nodes."""

import gc
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from jat.shallow.trees import MOST_CLASSES
from jat.tasks.splits import sample
from jat.tasks.task import MANY_CLASSES
from jat.training.ranks import Ranks
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import TREES
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.cluster.gpus import local_device
from jat_pipeline.cluster.runner import Runner
from jat_pipeline.errors import RunError
from jat_pipeline.model.hardware import network_conditions, shallow_conditions
from jat_pipeline.model.networks import build_evaluation, build_network, build_structure, with_weights
from jat_pipeline.model.setup import OutOfReachSetup, Setup
from jat_pipeline.model.trees import fit_trees
from jat_pipeline.runtime.memory import PeakMemory
from jat_pipeline.runtime.progress import log
from jat_pipeline.storage.bundle import Arrays, bundle_bytes, read_bundle, under
from jat_pipeline.storage.folder import Folder
from jat_pipeline.storage.output import Output
from jat_pipeline.training.train_loop import Execution, TrainJob, train_on_all_ranks, training_loop

_TREES_FILE = "trees.safetensors"
_MOST_CELLS = 2**25


@dataclass(frozen=True)
class MemberResult:
    # For `validation_nodes`: as they are and then, if that was asked for, as if they were out of reach.
    outputs: list[np.ndarray]
    execution: Execution | None = None
    fitted_on: int | None = None  # The trees' training nodes.
    memory: int = 0


def validation_nodes(graph: StoredGraph) -> np.ndarray:
    """With many classes, this is only a sample of them."""
    classes = graph.facts.classes
    return sample(graph.cases.valid, _MOST_CELLS // classes) if classes > MANY_CLASSES else graph.cases.valid


def trees_effort(networks: list[TrainJob]) -> int:
    """The preset best, whose networks have names, gives its trees twice the trees and nodes."""
    return 2 if networks[0].member else 1


def fit_members(
    networks: list[TrainJob], survey: Survey | None, runner: Runner, output: Output
) -> dict[str, MemberResult]:
    """A lone network, whose name is empty, trains on all the ranks. Named ones train as a task each.

    Whatever can be resumed is already in the work folder.
    """
    first = networks[0]
    rival_loss = None
    jobs = list(networks)
    if first.setup.settings.model.trees and first.setup.graph.facts.classes <= MOST_CLASSES:
        jobs.append(replace(first, member=TREES, device="cpu"))
    if first.member:
        log(f"train: {len(jobs)} members, each with {first.threads} thread(s) on {first.device}")
    else:
        execution, memory = train_on_all_ranks(first, runner, output)
        rival_loss = first.checkpoint().history.best.valid["loss"]
        trees = " and fitting boosted trees" if len(jobs) > 1 else ""
        log(f"train: scoring the validation {first.setup.graph.facts.noun}s{trees}")
    also_far = _rests_on_known_nodes(networks, survey)
    task = partial(_member_task, also_far=also_far, effort=trees_effort(networks), rival_loss=rival_loss)
    results = {}
    with output.progress(len(jobs)) as progress:
        for device, alike in groupby(jobs, lambda job: job.device):
            for job, result in runner.map(task, list(alike), device):
                results[job.member] = result
                if first.member:
                    log(f"train: {job.member} is done")
                progress.advance(1)
    if not first.member:
        results[""] = replace(results[""], execution=execution, memory=max(memory, results[""].memory))
    return {job.member: results[job.member] for job in jobs}


def fitted_trees(work: Folder) -> Arrays:
    """Returns the arrays that the trees' task left in the work folder."""
    if (saved := read_bundle(work, _TREES_FILE)) is None:
        raise RunError(f"{work}/{_TREES_FILE} is damaged. Check the disk, and run again.")
    return under("trees/", saved[0])


def train_alone(job: TrainJob) -> Execution:
    execution = training_loop(job, local_device(job.device), Ranks(), lambda status: None)
    gc.collect()  # A trainer's parts refer to each other, and hold a large graph's batches.
    return execution


def _rests_on_known_nodes(networks: list[TrainJob], survey: Survey | None) -> bool:
    """Tells whether the model reads labels or eigenvectors, and validation can say what it is worth without them."""
    first = networks[0].setup
    models = [job.setup.settings.model for job in networks]
    are_stored = first.graph.facts.spectral_features > 0 and any(model.feature_weight != 0 for model in models)
    are_surveyed = survey is not None and survey.findings.spectrum is not None
    reads_labels = any(job.setup.shows_labels for job in networks)
    can_tell = bool(first.settings.train.calibrate) and len(first.graph.cases.valid) > 0
    return (are_stored or are_surveyed or reads_labels) and can_tell


def _member_task(job: TrainJob, also_far: bool, effort: int, rival_loss: float | None) -> MemberResult:
    memory = PeakMemory()
    try:
        setup = job.setup if job.member == TREES else job.surveyed_setup()
        setups = [setup]
        if also_far:
            setups.append(OutOfReachSetup(setup.graph, setup.coefficients, setup.settings, setup.survey))
        result = _trees(job, setups, effort, rival_loss) if job.member == TREES else _network(job, setups)
    finally:
        peak = memory.stop()
    return replace(result, memory=peak)


def _network(job: TrainJob, setups: list[Setup]) -> MemberResult:
    execution = train_alone(job) if job.member else None
    checkpoint = job.checkpoint()
    device = local_device(job.device)
    nodes = validation_nodes(job.setup.graph)
    with network_conditions(job.threads):
        network = with_weights(build_network(setups[0]), checkpoint.best("network")).to(device)
        structure = build_structure(setups[0])
        if structure is not None:
            with_weights(structure, checkpoint.best("structure"))
        logits = (build_evaluation(setup, network, structure, nodes, device).logits() for setup in setups)
        return MemberResult(list(map(job.setup.task.probabilities, logits)), execution)


def _trees(job: TrainJob, setups: list[Setup], effort: int, rival_loss: float | None) -> MemberResult:
    if saved := read_bundle(job.work, _TREES_FILE):
        return MemberResult(list(saved[0]["outputs"]), fitted_on=saved[1])
    setup = job.setup
    nodes = validation_nodes(setup.graph)
    with shallow_conditions(job.threads):
        trees, fitted_on, table = fit_trees(setup, effort, rival_loss=rival_loss)
        outputs = [trees.probabilities(setup.task, table, nodes)]
        del table
        for far in setups[1:]:
            outputs.append(trees.probabilities(setup.task, trees.table(far), nodes))
    arrays = {f"trees/{name}": array for name, array in trees.arrays().items()}
    job.work.write(_TREES_FILE, bundle_bytes(arrays | {"outputs": np.stack(outputs)}, fitted_on))
    return MemberResult(outputs, fitted_on=fitted_on)
