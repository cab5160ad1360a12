"""Building a member's network, and what trains it or runs it."""

import pkgutil
from dataclasses import asdict, fields
from typing import TypeVar

import numpy as np
import torch

from jat.inference.evaluation import Evaluation
from jat.inference.layerwise import Layerwise
from jat.nn import learned_structure as learned
from jat.nn.attention import JointAttention
from jat.nn.network import Network
from jat.runtime.allocator import return_free_memory
from jat.training.hyperparameters import Hyperparameters
from jat.training.loader import CPU, GraphLoader
from jat.training.placement import choose_placement
from jat.training.ranks import Ranks
from jat.training.trainer import Trainer, TrainingData, View
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.model.inputs import channel_count, edge_values, input_blocks, network_inputs
from jat_pipeline.model.setup import SavedSetup, Setup
from jat_pipeline.model.view import GraphView
from jat_pipeline.runtime.arrow import TEXT, indices_in
from jat_pipeline.settings.networks import SHARED_OPTIONS, Sizes, networks_in
from jat_pipeline.settings.resolve import LOW_RANK
from jat_pipeline.storage.bundle import Arrays

M = TypeVar("M", bound=torch.nn.Module)


def with_weights(module: M, weights: Arrays) -> M:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return module.eval()


def build_network(setup: Setup) -> Network:
    model = setup.settings.model
    (kind,) = networks_in(model)
    widths = {name: block.width for name, block in input_blocks(setup).items()}
    sizes = Sizes(setup.graph.facts.nodes, widths["features"], widths.get("aggregates", 0), channel_count(setup))
    options = {name: getattr(model, name) for name in SHARED_OPTIONS} | kind.options(model, sizes, kind.own)
    options.pop(kind.depth, None)
    network = pkgutil.resolve_name(kind.network)
    classes = setup.task.target.num_classes
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(setup.settings.train.seed)
        built = network(sum(widths.values()), model.hidden, classes, getattr(model, kind.depth), **options)
    for module in built.modules():
        if isinstance(module, JointAttention) and module.node_gate is not None and setup.graph.cases.nodes is not None:
            module.gate_of_node = torch.tensor(setup.graph.cases.nodes, dtype=torch.long)
    return built


def build_structure(setup: Setup) -> learned.LearnedStructure | None:
    """Returns the C or V that `train.joint_structure` goes on training, as it was solved."""
    if not (setup.settings.train.joint_structure and setup.coefficients):
        return None
    how = setup.settings.structure
    first = setup.graph.facts.snapshots[0]
    topology = setup.graph.topology(first)
    if how.method in LOW_RANK:
        factors = setup.coefficients.factors(first.name)
        return learned.LearnedFactors(topology, factors, how.method, setup.graph.visible())
    return learned.LearnedEdges(topology, setup.coefficients.aligned(topology, [first]), how.beta, how.self_loops)


def build_trainer(setup: Setup, device: torch.device = CPU, ranks: Ranks | None = None) -> Trainer:
    graph = setup.graph
    settings = setup.settings
    structure = build_structure(setup)
    view = setup.view()
    topology = view.topology
    if isinstance(structure, learned.LearnedEdges) and not graph.is_inductive:
        topology = structure.graph  # A learned C knows its own graph by identity.
    train = View(topology, edge_values(setup, view), graph.cases.train)
    inputs = network_inputs(setup, view)
    del view
    data = TrainingData(setup.task, inputs, graph.labels.values, train, graph.cases.valid, graph.visible())

    given = asdict(settings.train)
    given["fanouts"] = given["fanout"]
    given["bf16"] = given["precision"] == "bf16"
    given["stops_on_loss"] = given["stop_on"] == "loss"
    if structure is None:
        given["structure_weight"] = 0.0
    hyper = Hyperparameters(**{field.name: given[field.name] for field in fields(Hyperparameters)})
    sampler = settings.train.sampler
    placement = settings.cluster.placement
    return Trainer(build_network(setup), data, hyper, Evaluation, structure, device, ranks, sampler, placement)


def build_evaluation(
    setup: Setup,
    network: Network,
    structure: learned.LearnedStructure | None,
    nodes: np.ndarray,
    device: torch.device,
) -> Evaluation:
    """Prepares to run a network that has just been trained on these nodes of its own graph."""
    view = setup.view()
    values = edge_values(setup, view)
    if structure is not None and values is not None:
        values = structure.overlay(view.topology, values)
    return Evaluation(network, _loader(setup, view, values, device, setup.settings.cluster.placement), nodes, device)


def saved_network(graph: ScoredGraph, member: str, backend: str = "auto") -> Network:
    weights = graph.model.weights(member) | graph.model.node_gates(graph.model_nodes)
    return with_weights(build_network(SavedSetup.of(graph, member, backend)), weights)


def build_predictor(
    graph: ScoredGraph, member: str, device: torch.device = CPU, placement: str = "auto", backend: str = "auto"
) -> Layerwise:
    setup = SavedSetup.of(graph, member)
    view = setup.view()
    values = edge_values(setup, view)
    if values is not None:
        values = _with_learned_c(graph, values)
    loader = _loader(setup, view, values, device, placement)
    return Layerwise(saved_network(graph, member, backend).to(device), loader, device)


def _with_learned_c(graph: ScoredGraph, solved: np.ndarray) -> np.ndarray:
    """Puts what joint training learned in place of the solved C, wherever the model knows both ends."""
    model = graph.model
    if "factors" in model.nodes.column_names:
        factors, has_factors = (model.per_node(name, graph.model_nodes) for name in ("factors", "has_factors"))
        return learned.overlay_factors(graph.topology(), solved, factors, has_factors)
    if model.has("structure.parquet"):
        pairs = model.load("structure.parquet")
        ends = (indices_in(pairs[end].combine_chunks().cast(TEXT), model.keys) for end in ("target", "source"))
        row, col = (graph.nodes_now[rows] for rows in ends)
        return learned.overlay_pairs(graph.topology(), solved, row, col, pairs["value"].to_numpy(), graph.facts.nodes)
    return solved


def _loader(
    setup: Setup, view: GraphView, values: np.ndarray | None, device: torch.device, placement: str
) -> GraphLoader:
    inputs = network_inputs(setup, view)
    return_free_memory()
    chosen = choose_placement(placement, "auto", device, inputs, View(view.topology, values, np.empty(0)).nbytes)
    return GraphLoader(view.topology, inputs, values, device, chosen)
