"""Building the mathematics' objects from stored folders and settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow.compute as pc
import torch
from scipy import sparse

from jat.inference.layerwise import Layerwise
from jat.nn import learned_structure as learned
from jat.nn.jat import JAT
from jat.nn.multi_hop import MultiHop
from jat.nn.network import Network
from jat.tasks.task import Task
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import CPU, GraphLoader, choose_data_device
from jat.training.ranks import Ranks
from jat.training.trainer import Trainer, TrainingData, View
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import INDUCTIVE_VIEWS, WHOLE, StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.cluster.runner import torch_threads
from jat_pipeline.errors import RunError
from jat_pipeline.runtime.memory import reusing_memory
from jat_pipeline.settings.resolve import LOW_RANK
from jat_pipeline.settings.schema import Settings
from jat_pipeline.tables.cells import TEXT, places_in


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise RunError(
            "The GPU ran out of memory. Lower train.batch_size, train.fanout, model.hidden or model.heads; or set "
            f"cluster.placement to host, or train.precision to bf16. ({str(error)[:200]})"
        ) from None
    except RuntimeError as error:
        if "DefaultCPUAllocator" not in str(error):
            raise
        raise RunError("Out of memory. Lower train.batch_size, train.fanout, model.hidden or model.heads.") from None


@contextmanager
def network_conditions(threads: int) -> Iterator[None]:
    """What every training or prediction runs under."""
    with torch_threads(threads), reusing_memory(), _explaining_memory():
        yield


def local_device(kind: str) -> torch.device:
    """The CPU, or the GPU that this process was given."""
    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else CPU


def build_task(graph: StoredGraph, settings: Settings) -> Task:
    labels = graph.labels
    task = Task(len(labels.names), labels.values.ndim == 2, graph.description["positive"])
    if settings.train.class_weight == "balanced":
        return replace(task, class_weights=task.balanced_weights(labels.values[graph.labelled("train")]))
    return task


def build_network(settings: Settings, width: int, classes: int, num_nodes: int) -> Network:
    model: Any = settings.model
    shared = ("heads", "attention", "epsilon", "dropout", "input_dropout", "attention_dropout", "backend")
    own = ("hop_decay", "node_dropout") if model.hops else ("output_heads", "residual")
    options = {name: getattr(model, name) for name in (*shared, *own)}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.train.seed)
        kind = MultiHop if model.hops else JAT
        return kind(width, model.hidden, classes, model.hops or model.layers, num_nodes=num_nodes, **options)


def build_inputs(graph: StoredGraph, settings: Settings, scaling: Any, known_labels: sparse.csr_array | None) -> Inputs:
    normalize = settings.data.normalize
    shift, scale = scaling if normalize == "standard" else (None, None)
    row_norm = {"l1": 1, "l2": 2}.get(normalize or "")
    return Inputs(graph.features(), row_norm, shift, scale, known_labels, graph.description["norm_width"])


def _indicators(nodes: np.ndarray, classes: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(nodes), np.float32), (nodes, classes)), shape)


def build_trainer(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    settings: Settings,
    device: torch.device = CPU,
    ranks: Ranks | None = None,
) -> Trainer:
    task, labels, train = build_task(graph, settings), graph.labels.values, cast(Any, settings.train)
    names = INDUCTIVE_VIEWS if graph.is_inductive else (WHOLE, WHOLE)
    topologies = {name: graph.topology(name) for name in set(names)}
    c = {name: coefficients.aligned(topology, name) if coefficients else None for name, topology in topologies.items()}
    views = [
        View(topologies[name], c[name], graph.labelled(split))
        for name, split in zip(names, INDUCTIVE_VIEWS, strict=True)
    ]

    known = None
    if settings.model.label_inputs:
        nodes = views[0].nodes
        rows, classes = np.nonzero(labels[nodes]) if task.multilabel else (np.arange(len(nodes)), labels[nodes])
        known = _indicators(nodes[rows], classes, (graph.num_nodes, task.num_classes))
    inputs = build_inputs(graph, settings, graph.array("scaling"), known)
    data = TrainingData(task, inputs, labels, views[0], views[1], graph.visible())

    structure: learned.LearnedStructure | None = None
    how = settings.structure
    if train.joint_structure and coefficients and how.method in LOW_RANK:
        structure = learned.LearnedFactors(views[0].graph, coefficients.factors(names[0]), how.method, data.visible)
    elif train.joint_structure and views[0].coefficients is not None:
        structure = learned.LearnedEdges(views[0].graph, views[0].coefficients, how.beta, how.self_loops)
    same = {name: getattr(train, name) for name in Hyperparameters.__dataclass_fields__ if hasattr(train, name)}
    same["structure_weight"] *= structure is not None
    plan = Hyperparameters(fanouts=train.fanout, bf16=train.precision == "bf16", **same)
    network = build_network(settings, inputs.width, task.num_classes, graph.num_nodes)
    return Trainer(network, data, plan, structure, device, ranks, train.sampler, settings.cluster.placement)


def build_predictor(
    model: StoredModel,
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    device: torch.device = CPU,
    placement: str = "auto",
) -> Layerwise:
    """The model on a graph that may have other nodes, in another order, than it was trained on."""
    settings = replace(model.settings, model=replace(model.settings.model, backend="auto"))
    weights, topology, classes = model.weights(), graph.topology(), model.task.num_classes
    state = set(model.nodes.column_names) - {"id", "split", "spectral"}
    places = model.places_of(graph.ids) if state else np.empty(0, int)
    weights |= {name: model.per_node(name, places) for name in state if name.endswith("node_gate")}

    known = None
    if "train_label" in state:
        cells = model.nodes["train_label"].combine_chunks().take(np.maximum(places, 0))
        if model.task.multilabel:
            nodes, numbers = pc.list_parent_indices(cells).to_numpy(), cells.flatten().to_numpy()
        else:
            nodes, numbers = pc.indices_nonzero(cells.is_valid()).to_numpy(), cells.drop_null().to_numpy()
        known = _indicators(nodes[places[nodes] >= 0], numbers[places[nodes] >= 0], (graph.num_nodes, classes))
    inputs = build_inputs(graph, settings, (weights.pop("input.shift"), weights.pop("input.scale")), known)

    c = coefficients.aligned(topology) if coefficients else None
    if c is not None and "factors" in state:
        c = learned.overlay_factors(
            topology, c, model.per_node("factors", places), model.per_node("has_factors", places)
        )
    if c is not None and (pairs := model.learned_pairs()):
        row, col = (places_in(pairs[end].combine_chunks().cast(TEXT), graph.ids) for end in ("target", "source"))
        c = learned.overlay_pairs(topology, c, row, col, pairs["value"].to_numpy())

    network = build_network(settings, inputs.width, classes, graph.num_nodes)
    network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    data_device = choose_data_device(placement, "auto", device, inputs.nbytes + 8 * len(topology.indices))
    return Layerwise(network.to(device).eval(), GraphLoader(topology, inputs, c, data_device), device)
