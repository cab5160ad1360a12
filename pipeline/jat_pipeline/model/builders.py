"""Building the mathematics' objects from stored folders and settings."""

import pkgutil
from dataclasses import asdict, fields, replace

import numpy as np
import torch

from jat.graph import spectral
from jat.inference.evaluation import Evaluation
from jat.inference.layerwise import Layerwise
from jat.nn import learned_structure as learned
from jat.nn.network import Network
from jat.tasks import task_for
from jat.tasks.task import Task
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import CPU, GraphLoader
from jat.training.placement import choose_placement
from jat.training.ranks import Ranks
from jat.training.trainer import Trainer, TrainingData, View
from jat_pipeline.artifacts.coefficients import StoredCoefficients
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.artifacts.survey import Survey
from jat_pipeline.model.derived import Derived, aggregate_width, channel_width, input_width
from jat_pipeline.runtime.arrow import TEXT, places_in
from jat_pipeline.settings.networks import SHARED_OPTIONS, Sizes, networks_in
from jat_pipeline.settings.resolve import LOW_RANK
from jat_pipeline.settings.schema import Settings


def build_task(graph: StoredGraph, settings: Settings) -> Task:
    task = task_for(graph.target)
    if settings.train.class_weight == "balanced":
        return replace(task, class_weights=task.balanced_weights(graph.labels.values[graph.labelled("train")]))
    return task


def build_network(settings: Settings, survey: Survey | None, features: int, task: Task, num_nodes: int) -> Network:
    model, (kind,) = settings.model, networks_in(settings.model)
    sizes = Sizes(num_nodes, features, aggregate_width(settings, survey), channel_width(settings, survey))
    options = {name: getattr(model, name) for name in SHARED_OPTIONS} | kind.options(model, sizes, kind.own)
    options.pop(kind.depth, None)
    network, width = pkgutil.resolve_name(kind.network), input_width(settings, survey, features, task.input_width)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.train.seed)
        return network(width, model.hidden, task.target.num_classes, getattr(model, kind.depth), **options)


def saved_network(
    model: StoredModel, member: str | None = None, places: np.ndarray | None = None, backend: str = "auto"
) -> Network:
    """For the nodes at these `places` of the model's. By default the leading member's, for one new node."""
    member, places = model.lead if member is None else member, np.array([-1]) if places is None else places
    settings = model.settings_of(member)
    settings = replace(settings, model=replace(settings.model, backend=backend))  # type: ignore[arg-type]
    network = build_network(settings, model.survey, model.description.features, model.task, len(places))
    network.load_state_dict({name: torch.from_numpy(value) for name, value in model.weights(member, places).items()})
    return network.eval()


def channel_names(model: StoredModel, graph: StoredGraph) -> list[str]:
    """Of the edge channels that the leading network reads."""
    return Derived(graph, None, edges=model.description.edges).channel_names(model.settings_of(model.lead))


def view_of(
    graph: StoredGraph, coefficients: StoredCoefficients | None, view: str, settings: Settings, survey: Survey | None
) -> tuple[Inputs, np.ndarray | None]:
    """(the inputs with the graph's own training labels, the edges' values)"""
    derived, train, task = Derived(graph, coefficients, view), graph.labelled("train"), task_for(graph.target)
    rows, classes = task.as_inputs(graph.labels.of(train)).pairs()
    values = derived.edge_values(settings, survey)
    return derived.inputs(settings, survey, (train[rows], classes), task.input_width, graph.array("scaling")), values


def build_trainer(
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    settings: Settings,
    survey: Survey | None = None,
    device: torch.device = CPU,
    ranks: Ranks | None = None,
) -> Trainer:
    """`settings` are settled by the `survey`, if they need one."""
    names = graph.training_views
    inputs, c = view_of(graph, coefficients, names[0], settings, survey)
    train = View(graph.topology(names[0]), c, graph.labelled("train"))
    valid, valid_inputs = replace(train, nodes=graph.labelled("valid")), None
    if graph.is_inductive:
        valid_inputs, c = view_of(graph, coefficients, names[1], settings, survey)
        valid = View(graph.topology(names[1]), c, valid.nodes)
    if not (settings.model.blocks or settings.model.edges or graph.features_differ_by_view):
        valid_inputs = None  # They are the same.
    task = build_task(graph, settings)
    data = TrainingData(task, inputs, graph.labels.values, train, valid, graph.visible(), valid_inputs)

    structure: learned.LearnedStructure | None = None
    how = settings.structure
    if settings.train.joint_structure and coefficients and how.method in LOW_RANK:
        structure = learned.LearnedFactors(train.graph, coefficients.factors(names[0]), how.method, data.visible)
    elif settings.train.joint_structure and train.coefficients is not None:
        structure = learned.LearnedEdges(train.graph, train.coefficients, how.beta, how.self_loops)

    given = asdict(settings.train)
    given |= {"fanouts": given["fanout"], "bf16": given["precision"] == "bf16"}
    given["stops_on_loss"] = given["stop_on"] == "loss"
    if structure is None:
        given["structure_weight"] = 0.0
    hyper = Hyperparameters(**{field.name: given[field.name] for field in fields(Hyperparameters)})
    network = build_network(settings, survey, graph.facts.features, task, graph.facts.nodes)
    sampler, placement = settings.train.sampler, settings.cluster.placement
    return Trainer(network, data, hyper, Evaluation, structure, device, ranks, sampler, placement)


def build_predictor(
    model: StoredModel,
    graph: StoredGraph,
    coefficients: StoredCoefficients | None,
    member: str | None = None,
    device: torch.device = CPU,
    placement: str = "auto",
    backend: str = "auto",
) -> Layerwise:
    """A member's network on a graph that may have other nodes, in another order, than it was trained on."""
    member, survey = model.lead if member is None else member, model.survey
    derived = Derived(graph, coefficients, edges=model.description.edges)
    settings, topology = model.settings_of(member), derived.topology
    scored = graph if isinstance(graph, ScoredGraph) else ScoredGraph(graph, model)
    kept_by_node, places = model.nodes.column_names, scored.places
    spectrum = survey.findings.spectrum if survey else None
    if survey and spectrum:
        values, known = np.array(spectrum.values, np.float32), places >= 0
        vectors = spectral.extend(topology, values, survey.vectors[places], known, spectrum.regularizer)
        survey = replace(survey, vectors=vectors)
    c = derived.edge_values(settings, survey)
    shown = scored.shown_labels() if "train_label" in kept_by_node else None
    inputs = derived.inputs(settings, survey, shown, model.task.input_width, model.scaling())

    if c is not None and "factors" in kept_by_node:
        factors, has_factors = model.per_node("factors", places), model.per_node("has_factors", places)
        c = learned.overlay_factors(topology, c, factors, has_factors)
    if c is not None and (pairs := model.learned_pairs()):
        ends = (places_in(pairs[end].combine_chunks().cast(TEXT), model.keys) for end in ("target", "source"))
        row, col = (scored.nodes_now[rows] for rows in ends)
        c = learned.overlay_pairs(topology, c, row, col, pairs["value"].to_numpy())

    chosen = choose_placement(placement, "auto", device, inputs, View(topology, c, places).nbytes)
    loader = GraphLoader(topology, inputs, c, device, chosen)
    return Layerwise(saved_network(model, member, places, backend).to(device), loader, device)
