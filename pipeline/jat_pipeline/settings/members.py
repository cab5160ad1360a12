"""The networks of `--preset best`: the default's, and a few departures from it that some graphs reward."""

from dataclasses import replace
from typing import cast

from jat_pipeline.settings.choices import Choices
from jat_pipeline.settings.presets import GraphTraits
from jat_pipeline.settings.resolve import resolve
from jat_pipeline.settings.schema import Settings, Values


def member_networks(choices: Choices, graph: GraphTraits) -> dict[str, Settings]:
    """The default's network comes first. The user's settings hold in all, and any that they make alike are merged."""
    usual = resolve(choices, graph)
    deep = resolve(choices.but({"model.network": "deep"}), graph)
    found = {"default": usual}
    distinct = [usual]
    for offset, (name, changes) in enumerate(_departures(deep, graph).items(), 1):
        if fanout := choices.given.train.fanout:  # The user's own may be longer than this member is deep.
            depth = choices.given.model.blocks or changes.get("model.blocks", deep.model.blocks)
            choices_here = choices.but({"train.fanout": fanout[: cast(int, depth)]})
        else:
            choices_here = choices
        settings = resolve(choices_here.over(changes | {"model.network": "deep"}), graph)
        if settings not in distinct:
            distinct.append(settings)
            found[name] = replace(settings, train=replace(settings.train, seed=(settings.train.seed + offset) % 2**63))
    return found


def _departures(deep: Settings, graph: GraphTraits) -> dict[str, Values]:
    blocks = deep.model.blocks or 1
    hidden = deep.model.hidden or 1
    dropout = deep.model.dropout or 0.0
    longer: Values = {"train.epochs": 3 * (deep.train.epochs or 1) // 2}
    if graph.is_large:
        return {
            "deeper": {"model.blocks": blocks + 1, "train.fanout": (10, 5, 3)[: blocks + 1]},
            "wider": {"model.hidden": 3 * hidden // 2, "train.label_dropout": 0.3},
            "no-structure": {"model.structure": "none"},
        }
    return {
        "deeper": longer | {"model.blocks": 2 * blocks},
        "wider": {"model.blocks": 2, "model.hidden": 2 * hidden, "model.dropout": min(dropout + 0.1, 0.9)},
        "labels": {"model.blocks": 3, "model.label_inputs": True, "train.label_dropout": 0.3},
        "no-labels": {"model.blocks": 3, "model.label_inputs": False, "model.feature_weight": 1.0},
        "no-structure": {
            "model.blocks": 1,
            "model.structure": "none",
            "model.input_dropout": 0.5 if graph.is_wide else 0.0,
        },
    }
