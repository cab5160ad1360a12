"""Building the mathematics' objects from stored folders and settings."""

import pkgutil
from dataclasses import asdict, fields, replace

import numpy as np
import torch

from jat.graph.indicators import indicators
from jat.inference.evaluation import Evaluation
from jat.inference.layerwise import Layerwise
from jat.nn import learned_structure as learned
from jat.nn.network import Network
from jat.tasks import task_for
from jat.tasks.task import Target, Task
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import CPU, GraphLoader
from jat.training.placement import choose_placement
from jat.training.ranks import Ranks
from jat.training.trainer import Trainer, TrainingData, View
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import INDUCTIVE_VIEWS, WHOLE, StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.settings.networks import SHARED_OPTIONS, networks_in
from jat_pipeline.settings.resolve import LOW_RANK
from jat_pipeline.settings.schema import Settings


def build_task(graph: StoredGraph, settings: Settings) -> Task:
    task = task_for(Target(graph.facts.classes, graph.facts.multilabel, graph.description.positive))
    if settings.train.class_weight == "balanced":
        return replace(task, class_weights=task.balanced_weights(graph.labels.values[graph.labelled("train")]))
    return task


def build_network(settings: Settings, features: int, classes: int, num_nodes: int) -> Network:
    model, (kind,) = settings.model, networks_in(settings.model)
    options = {name: getattr(model, name) for name in (*SHARED_OPTIONS, *kind.own)}
    width, depth = features + classes if model.label_inputs else features, options.pop(kind.depth)
    network = pkgutil.resolve_name(kind.network)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.train.seed)
        return network(width, model.hidden, classes, depth, num_nodes=num_nodes, **options)


def saved_network(model: StoredModel, places: np.ndarray | None = None, backend: str = "auto") -> Network:
    """For the nodes at these `places` of the model's; by default, for one new node."""
    places = np.array([-1]) if places is None else places
    settings = Settings.from_flat(model.description.settings | {"model.backend": backend})
    network = build_network(settings, model.description.features, len(model.description.classes), len(places))
    network.load_state_dict({name: torch.from_numpy(value) for name, value in model.weights(places).items()})
    return network.eval()


def build_inputs(
    graph: StoredGraph,
    settings: Settings,
    scaling: np.ndarray,
    shown: tuple[np.ndarray, np.ndarray] | None,
    classes: int,
) -> Inputs:
    """`shown` is (node, class) for each label that is an input."""
    normalize = settings.data.normalize
    shift, scale = scaling if normalize == "standard" else (None, None)
    row_norm = {"l1": 1, "l2": 2}.get(normalize or "")
    known = None if shown is None else indicators(*shown, (graph.facts.nodes, classes))
    return Inputs(graph.features(), row_norm, shift, scale, known, graph.description.norm_width)


def build_trainer(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    settings: Settings,
    device: torch.device = CPU,
    ranks: Ranks | None = None,
) -> Trainer:
    names = INDUCTIVE_VIEWS if graph.is_inductive else (WHOLE, WHOLE)
    topologies = {name: graph.topology(name) for name in names}
    c = {name: coefficients.aligned(topology, name) if coefficients else None for name, topology in topologies.items()}
    train = View(topologies[names[0]], c[names[0]], graph.labelled("train"))
    valid = View(topologies[names[1]], c[names[1]], graph.labelled("valid"))

    shown = None
    if settings.model.label_inputs:
        rows, classes = graph.labels.of(train.nodes).pairs()
        shown = train.nodes[rows], classes
    inputs = build_inputs(graph, settings, graph.array("scaling"), shown, graph.facts.classes)
    data = TrainingData(build_task(graph, settings), inputs, graph.labels.values, train, valid, graph.visible())

    structure: learned.LearnedStructure | None = None
    how = settings.structure
    if settings.train.joint_structure and coefficients and how.method in LOW_RANK:
        structure = learned.LearnedFactors(train.graph, coefficients.factors(names[0]), how.method, data.visible)
    elif settings.train.joint_structure and train.coefficients is not None:
        structure = learned.LearnedEdges(train.graph, train.coefficients, how.beta, how.self_loops)

    given = asdict(settings.train)
    given |= {"fanouts": given["fanout"], "bf16": given["precision"] == "bf16"}
    if structure is None:
        given["structure_weight"] = 0.0
    hyper = Hyperparameters(**{field.name: given[field.name] for field in fields(Hyperparameters)})
    network = build_network(settings, graph.facts.features, graph.facts.classes, graph.facts.nodes)
    sampler, placement = settings.train.sampler, settings.cluster.placement
    return Trainer(network, data, hyper, Evaluation, structure, device, ranks, sampler, placement)


def build_predictor(
    model: StoredModel,
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    device: torch.device = CPU,
    placement: str = "auto",
    backend: str = "auto",
) -> Layerwise:
    """The model on a graph that may have other nodes, in another order, than it was trained on."""
    topology, kept_by_node = graph.topology(), set(model.nodes.column_names) - {"id", "split", "spectral"}
    places = model.places_of(graph.ids) if kept_by_node else np.full(graph.facts.nodes, -1)
    shown = model.train_labels(places) if "train_label" in kept_by_node else None
    inputs = build_inputs(graph, model.settings, model.scaling(), shown, len(model.description.classes))

    c = coefficients.aligned(topology) if coefficients else None
    if c is not None and "factors" in kept_by_node:
        factors, has_factors = model.per_node("factors", places), model.per_node("has_factors", places)
        c = learned.overlay_factors(topology, c, factors, has_factors)
    if c is not None and (pairs := model.learned_pairs()):
        row, col = (places_in(pairs[end].combine_chunks().cast(TEXT), graph.ids) for end in ("target", "source"))
        c = learned.overlay_pairs(topology, c, row, col, pairs["value"].to_numpy())

    chosen = choose_placement(placement, "auto", device, inputs, 8 * len(topology.indices))
    loader = GraphLoader(topology, inputs, c, device, chosen)
    return Layerwise(saved_network(model, places, backend).to(device), loader, device)
