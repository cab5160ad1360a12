"""Filling in the `auto` settings for one graph, and refusing combinations that cannot work."""

from dataclasses import replace
from importlib.util import find_spec

from jat.tasks.task import Task
from jat_pipeline.errors import InputError
from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.networks import NETWORKS, networks_in
from jat_pipeline.settings.presets import GraphTraits, preset_values
from jat_pipeline.settings.schema import Settings, Structure, Values

LOW_RANK = ("low-rank-factorization", "low-rank-self-expression")


def needs_coefficients(settings: Settings) -> bool:
    return settings.model.attention not in ("feature", "uniform")


def resolve_structure(choices: Choices, classes: int) -> Structure:
    structure = choices.given.structure
    if structure.method in LOW_RANK and structure.rank is None:
        if classes < 2:
            raise InputError("V is as wide as the number of classes, and this graph has no labels. Set structure.rank.")
        return replace(structure, rank=classes)
    return structure


def structure_identity(structure: Structure) -> Values:
    """The settings that this method reads, other than paths."""
    read = {"self-expression": ("beta", "support", "self_loops", "tolerance"), "given": ()}
    names = read.get(structure.method, ("rank",) if structure.method in LOW_RANK else ("self_loops",))
    return {f"structure.{name}": getattr(structure, name) for name in ("method", *names)}


def check_choices(choices: Choices) -> None:
    """All that can be checked without the graph."""
    settings = choices.given
    structure, data = settings.structure, settings.data
    files = (structure.scores is not None) + (structure.embeddings is not None)
    if files != (structure.method == "given"):
        raise InputError("structure.method given goes with exactly one of structure.scores and structure.embeddings.")
    if len(networks := networks_in(settings.model)) > 1:
        keys = " and ".join(f"model.{kind.depth}" for kind in reversed(networks))
        raise InputError(f"{keys} choose different networks. Set only one of them.")
    if len({data.time_column is None, data.valid_from is None, data.test_from is None}) > 1:
        raise InputError("A split by time needs all of data.time_column, data.valid_from and data.test_from.")
    if (data.time_column is not None) + (data.split_column is not None) + (data.train_per_class is not None) > 1:
        raise InputError("Choose one way to split: data.split_column, data.time_column or data.train_per_class.")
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


def resolve(choices: Choices, graph: GraphTraits) -> Settings:
    """Settings with every `model` and `train` value filled in."""
    check_choices(choices)
    _check_labels(graph)
    chosen = choices.values
    values = preset_values(choices.preset, graph)
    if not needs_coefficients(choices.given):
        values["model.epsilon"] = 0.0
    if "model.dropout" in chosen and values.get("model.input_dropout") != 0:
        values.pop("model.input_dropout", None)
    values |= chosen
    values.setdefault("model.input_dropout", values["model.dropout"])
    values.setdefault("train.inductive", False)
    values.setdefault("train.structure_weight", 0.0025 if choices.given.structure.method in LOW_RANK else 1.0)

    preset = Settings.from_flat(values)
    network = (networks_in(choices.given.model) or networks_in(preset.model))[0]
    for other in (kind for kind in NETWORKS if kind is not network):
        for name, unused in other.own.items():
            if chosen.get(f"model.{name}", unused) != unused:
                raise InputError(f"model.{name} has no effect on this network. Set model.{other.depth} too.")
            values[f"model.{name}"] = unused

    depth, fanout = getattr(preset.model, network.depth), preset.train.fanout or ()
    if "train.fanout" in chosen and len(fanout) > depth:
        raise InputError(
            f"train.fanout has {len(fanout)} hops but the network has {depth}. Shorten it, or set model.layers."
        )
    values["train.fanout"] = (fanout + fanout[-1:] * depth)[:depth]
    settings = Settings.from_flat(values)
    _check_task(settings, graph.task())
    return settings


def _check_labels(graph: GraphTraits) -> None:
    if not graph.classes:
        raise InputError(
            "No node has a label, so there is nothing to train on. Set data.label_column or data.labels; "
            "--dry-run lists the columns."
        )
    if not graph.train_nodes:
        raise InputError("No labelled node is in the train split. Mark some as train, or remove the split column.")
    if graph.train_classes < 2 and not graph.multilabel:
        raise InputError("The training nodes all have a single class. Label nodes of at least two classes.")


def _check_task(settings: Settings, task: Task) -> None:
    names = (*task.metric_names, "loss")
    if settings.train.metric not in names:
        raise InputError(
            f"train.metric {settings.train.metric} does not apply to these labels. Choose from {', '.join(names)}."
        )
    if settings.train.consistency and not task.classes_exclude_each_other:
        raise InputError("train.consistency needs one label a node. Set it to 0.")
