"""Filling in the `auto` settings for one graph, and refusing combinations that cannot work."""

from dataclasses import replace
from importlib.util import find_spec
from typing import cast

from jat.tasks.task import Task
from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.durations import MAY_BE_ZERO, Duration
from jat_pipeline.settings.links import LINKS, check_link_choices, refuse_link_choices
from jat_pipeline.settings.networks import DEEP, FIXED_IN_DEEP, NETWORKS, NetworkKind, networks_in
from jat_pipeline.settings.presets import GraphTraits, preset_values
from jat_pipeline.settings.schema import Data, Settings, Structure, Values

LOW_RANK = ("low-rank-factorization", "low-rank-self-expression")
END_OF_PERIOD = "period"  # As `data.wait`.
SPLIT_BY_TIME = "A split by time needs all of data.time_column, data.valid_from and data.test_from."
WHICH_CLASS = (
    "A ranked list was asked for, and neither the classes' names nor their shares tell which one it should look for. "
    "Name it as data.positive_label. Among over two classes, none ranks by confidence instead."
)


def needs_coefficients(settings: Settings) -> bool:
    return settings.model.attention not in ("feature", "uniform") and settings.model.structure in (None, "all")


def resolve_structure(choices: Choices, graph: GraphTraits) -> Structure:
    refuse_link_choices(choices)
    # Edges between two kinds close no triangles, so their C would be empty.
    structure = choices.over({"structure.self_loops": graph.kinds > 1}).given.structure
    if graph.has_moments and (structure.method in (*LOW_RANK, "given") or structure.support == "all"):
        raise InputError(
            "With cases at moments or on edges, C must come from each node's neighbours in a snapshot. Leave "
            "structure.support at neighbors, and structure.method at self-expression, cosine or jaccard."
        )
    if structure.method in LOW_RANK and structure.rank is None:
        if graph.classes < 2:
            raise InputError("V is as wide as the number of classes, and this graph has none. Set structure.rank.")
        return replace(structure, rank=graph.classes)
    return structure


def structure_identity(structure: Structure) -> Values:
    """Returns the settings that this method reads, other than paths."""
    read = {"self-expression": ("beta", "support", "self_loops", "tolerance"), "given": ()}
    names = read.get(structure.method, ("rank",) if structure.method in LOW_RANK else ("self_loops",))
    if structure.max_neighbors:
        names += ("max_neighbors",)
    return {f"structure.{name}": getattr(structure, name) for name in ("method", *names)}


def check_choices(choices: Choices) -> None:
    """Makes every check that needs no graph."""
    settings = choices.given
    structure = settings.structure
    data = settings.data
    if data.task == LINKS:
        check_link_choices(choices)
    files = (structure.scores is not None) + (structure.embeddings is not None)
    if files != (structure.method == "given"):
        raise InputError("structure.method given goes with exactly one of structure.scores and structure.embeddings.")
    if structure.max_neighbors and (structure.method, structure.support) != ("self-expression", "neighbors"):
        raise InputError(
            "structure.max_neighbors goes only with structure.method self-expression and structure.support neighbors. "
            "Leave it out, or leave those at their defaults."
        )
    network = chosen_network(choices)
    against_deep = _against_deep(choices)
    if network is DEEP and choices.preset in ("paper", "tuned"):
        raise InputError(f"The preset {choices.preset} has another network than deep. Leave out --preset.")
    if network is DEEP and against_deep:
        raise InputError(
            f"{against_deep[0]} does not go with the deep network. Leave it out, or set model.network to paper. "
            "model.structure says what structure the deep one reads."
        )
    if choices.preset == "best" and _rules_out_deep(choices):
        raise InputError(
            "The preset best chooses its own networks, and these settings rule out the deep one. Leave out the preset, "
            "or the settings of the paper's and the multi-hop network."
        )
    _check_times(data)
    if data.task == "regression":
        for key in ("positive_label", "multilabel", "label_separator", "train_per_class"):
            if getattr(data, key) not in (None, False, "none"):
                raise InputError(f"data.{key} is for classes, and data.task is regression. Remove one of them.")
    if settings.train.sampler == "pyg-lib" and not find_spec("pyg_lib"):
        raise InputError(
            "train.sampler is pyg-lib, which is not installed. Install it as PyG describes, or use builtin."
        )
    if settings.model.backend == "triton" and not find_spec("triton"):
        raise InputError("model.backend is triton, which is not installed. Install a CUDA build of torch, or use auto.")
    if settings.train.joint_structure:
        on_edges = structure.method == "self-expression" and structure.support == "neighbors"
        if not (on_edges or structure.method in LOW_RANK) or not needs_coefficients(settings):
            raise InputError(
                "train.joint_structure needs attention that reads C, and a C with a loss to train on: "
                "self-expression with structure.support neighbors, or a low-rank method."
            )


def _check_times(data: Data) -> None:
    has_cutoffs = data.valid_from is not None
    may_have_times = data.time_column or data.edge_time_column or data.outcome or data.labels or data.label_column
    if has_cutoffs != (data.test_from is not None) or (has_cutoffs and not may_have_times):
        raise InputError(SPLIT_BY_TIME)
    if has_cutoffs + (data.split_column is not None) + (data.train_per_class is not None) > 1:
        raise InputError("Choose one way to split: data.split_column, data.time_column or data.train_per_class.")
    for name in ("horizon", "active", "wait", "label_delay"):
        if (text := getattr(data, name)) is not None and (name, text) != ("wait", END_OF_PERIOD):
            Duration.parse(f"data.{name}", text, may_be_zero=name in MAY_BE_ZERO)
    if data.wait == END_OF_PERIOD and not has_cutoffs:
        raise InputError("data.wait period needs the periods. Set data.valid_from and data.test_from.")
    if data.outcome is None:
        return
    if data.horizon is None:
        raise InputError("data.outcome needs data.horizon, which says how far ahead to look, such as 30d.")
    for name in ("labels", "label_column", "label_time_column", "split_column", "time_column", "wait"):
        if getattr(data, name) is not None:
            raise InputError(f"data.outcome makes the cases and their labels, so data.{name} has no use. Remove one.")


def chosen_network(choices: Choices) -> NetworkKind | None:
    """Returns the network that the user's settings name or imply."""
    chosen = choices.values
    reasons = {}
    for kind in reversed(NETWORKS):
        # A preset with a network of its own gives way only to a depth.
        own = kind.own if kind is DEEP or choices.preset in ("default", "best") else [kind.depth]
        keys = [f"model.{name}" for name in own if chosen.get(f"model.{name}", kind.own[name]) != kind.own[name]]
        if chosen.get("model.network") == kind.name:
            reasons["model.network"] = kind
        elif keys:
            reasons[keys[0]] = kind
    if len(reasons) > 1:
        raise InputError(f"{' and '.join(reasons)} choose different networks. Set only one of them.")
    return next(iter(reasons.values()), None)


def _against_deep(choices: Choices) -> list[str]:
    fixed = FIXED_IN_DEEP | {"train.joint_structure": False}
    return [key for key, value in fixed.items() if choices.values.get(key, value) != value]


def _rules_out_deep(choices: Choices) -> bool:
    if network := chosen_network(choices):
        return network is not DEEP
    theirs = {*FIXED_IN_DEEP, *(f"model.{name}" for kind in NETWORKS if kind is not DEEP for name in kind.own)}
    return bool(theirs & set(choices.values) or _against_deep(choices))


def _recipe(choices: Choices, graph: GraphTraits) -> str:
    if choices.preset in ("paper", "tuned"):
        return choices.preset
    if _rules_out_deep(choices):
        return "shallow"
    return "few labels" if graph.suits_hops and chosen_network(choices) is None else "deep"


def deep_instead_of_hops(choices: Choices, graph: GraphTraits) -> Choices:
    """Chooses the deep network, if only the scarcity of labels speaks against it."""
    return choices.but({"model.network": "deep"}) if _recipe(choices, graph) == "few labels" else choices


def resolve(choices: Choices, graph: GraphTraits) -> Settings:
    """Fills in every `model` and `train` setting, but for those that the survey decides."""
    check_choices(choices)
    _check_labels(graph)
    refuse_link_choices(choices)
    if graph.positive_is_unclear and choices.given.predict.ranks:
        raise InputError(WHICH_CLASS)
    chosen = choices.values
    recipe = _recipe(choices, graph)
    values = preset_values(recipe, graph) | (FIXED_IN_DEEP if recipe == "deep" else {})
    if not needs_coefficients(choices.given):
        values["model.epsilon"] = 0.0
    if "model.dropout" in chosen and values.get("model.input_dropout") != 0:
        values.pop("model.input_dropout", None)
    if graph.regression:
        values["train.consistency"] = 0.0
    is_published = choices.preset in ("paper", "tuned")
    # The ROC AUC of rare edges levels off epochs before the top of their list does.
    by_loss = (graph.has_small_validation or graph.has_rare_edges) and not is_published and "train.metric" not in chosen
    values["train.stop_on"] = "loss" if by_loss else "metric"
    if by_loss:  # It does not stand still for long, as a count of right answers does.
        values["train.patience"] = min(cast(int, values["train.patience"]), 50)
    values["train.calibrate"] = choices.preset != "paper"
    values["model.trees"] = not is_published
    if graph.has_moments:
        values |= _values_with_moments(choices, graph)
    if graph.tests_later_edges:
        values["train.refit_on_validation"] = not is_published
    elif chosen.get("train.refit_on_validation"):
        raise InputError("train.refit_on_validation needs labels on edges with times, and a test. Leave it out.")
    values |= chosen
    values.setdefault("model.input_dropout", values["model.dropout"])
    values.setdefault("train.inductive", False)
    values.setdefault("train.structure_weight", 0.0025 if choices.given.structure.method in LOW_RANK else 1.0)

    network = chosen_network(choices) or (
        DEEP if recipe == "deep" else networks_in(Settings.from_flat(values).model)[0]
    )
    values["model.network"] = network.name
    values |= _edge_values(choices, graph, network)
    values[f"model.{network.depth}"] = values.get(f"model.{network.depth}") or network.usual_depth
    preset = Settings.from_flat(values)
    for other in (kind for kind in NETWORKS if kind is not network):
        for name, unused in other.own.items():
            if chosen.get(f"model.{name}", unused) != unused:
                raise InputError(f"model.{name} has no effect on this network. Set model.{other.depth} too.")
            values[f"model.{name}"] = unused

    depth = getattr(preset.model, network.depth)
    fanout = preset.train.fanout or ()
    if "train.fanout" in chosen and len(fanout) > depth:
        raise InputError(
            f"train.fanout has {len(fanout)} hops but the network has {depth}. "
            f"Shorten it, or set model.{network.depth}."
        )
    values["train.fanout"] = (fanout + fanout[-1:] * depth)[:depth]
    settings = Settings.from_flat(values)
    _check_task(settings, graph.task())
    return settings


def _values_with_moments(choices: Choices, graph: GraphTraits) -> Values:
    """What is learned for a node or a pair at one moment does not hold at another."""
    resolve_structure(choices, graph)
    for key in ("model.eigenvectors", "train.joint_structure"):
        if choices.values.get(key):
            raise InputError(f"{key} needs one fixed graph, and these cases stand in snapshots. Leave it out.")
    return {"model.eigenvectors": False, "model.label_inputs": True, "model.feature_weight": 1.0}


def _edge_values(choices: Choices, graph: GraphTraits, network: NetworkKind) -> Values:
    """`model.edges` stays unset for a graph with plain edges."""
    wanted = choices.given.model.edges
    attention = choices.values.get("model.attention")
    if not graph.edge_attributes:
        return {"model.edges": None}
    able = network.reads_channels and attention in (None, "explicit") and not choices.given.train.joint_structure
    if wanted and not able:
        raise InputError(
            "model.edges needs the deep or the multi-hop network, without model.attention or train.joint_structure."
        )
    if wanted is None:
        wanted = able and choices.preset in ("default", "best") and (network is DEEP or attention is None)
    return {"model.edges": True, "model.attention": "explicit"} if wanted else {"model.edges": False}


def _check_labels(graph: GraphTraits) -> None:
    if not (graph.classes or graph.regression):
        raise InputError(
            f"No {graph.noun} has a label, so there is nothing to train on. Set data.label_column or data.labels; "
            "--dry-run lists the columns. To recommend links, set data.task to links."
        )
    if not graph.train_nodes:
        raise InputError(
            f"No labelled {graph.noun} is in the train split. Mark some as train, or remove the split column."
        )
    if graph.train_classes < 2 and graph.regression:
        raise InputError(
            f"The training {graph.noun}s all have the same number as their label. Check data.label_column."
        )
    if graph.train_classes < 2 and not graph.multilabel:
        raise InputError(
            f"The training {graph.noun}s all have a single class. Label {graph.noun}s of at least two classes."
        )


def _check_task(settings: Settings, task: Task) -> None:
    names = (*task.metric_names, "loss")
    if settings.train.metric not in names:
        raise InputError(
            f"train.metric {settings.train.metric} does not apply to these labels. Choose from {', '.join(names)}."
        )
    if settings.train.consistency and not task.classes_exclude_each_other:
        raise InputError("train.consistency needs one class a node. Set it to 0.")
    if task.target.scale and settings.train.class_weight == "balanced":
        raise InputError("train.class_weight is for classes, and these labels are numbers. Remove it.")
