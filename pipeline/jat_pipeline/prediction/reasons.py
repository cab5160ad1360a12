"""Why a node has its score: the inputs of its own, and the neighbours, that moved it most."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jat_pipeline.artifacts.graph import label_column
from jat_pipeline.artifacts.scored_graph import ScoredGraph
from jat_pipeline.model.hardware import PREDICTION_FIX, network_conditions
from jat_pipeline.prediction.job import PredictJob
from jat_pipeline.prediction.occluding import Occluded, occluded_members
from jat_pipeline.storage.records import Record

# So many are tried for one node.
_MOST_GROUPS = 256
_MOST_NEIGHBORS = 64
_SHOWN = 3  # Of each sort.
_LEAST_SHARE = 0.05  # Of the node's largest effect.


class Reason(Record):
    """The effect is what the evidence loses without this, in log-odds of the ranked class or in the label's units."""

    what: str
    effect: float


class Reasons(Record):
    """The largest effects come first."""

    features: list[Reason]
    neighbors: list[Reason]

    def in_words(self, of_edge: bool = False) -> str:
        sorts = {"features": self.features, "ends" if of_edge else "neighbours": self.neighbors}
        found = {name: ", ".join(f"{r.what} {_signed(r.effect)}" for r in some) for name, some in sorts.items()}
        return "; ".join(f"{name}: {words}" for name, words in found.items() if words) or "nothing stands out"


def _signed(effect: float) -> str:
    return f"({effect:+,.0f})" if abs(effect) >= 100 else f"({effect:+.2g})"


@dataclass(frozen=True)
class Effects:
    """The effects of all that was tried for one node, on the model's blended and calibrated output."""

    outputs: np.ndarray  # [K], for the node as it is.
    evidence: float
    groups: dict[str, str]  # The groups of its own inputs, each with how it is unusual.
    of_groups: np.ndarray
    neighbors: np.ndarray
    of_neighbors: np.ndarray

    def reasons(self, graph: ScoredGraph) -> Reasons:
        largest = np.abs(np.append(self.of_groups, self.of_neighbors)).max(initial=0)
        least = max(_LEAST_SHARE * largest, 1e-4 * abs(self.evidence))
        words = list(self.groups.values())
        return Reasons(
            features=[Reason(what=words[n], effect=self.of_groups[n]) for n in _largest(self.of_groups, least)],
            neighbors=[
                Reason(what=_name_of(graph, self.neighbors[n]), effect=self.of_neighbors[n])
                for n in _largest(self.of_neighbors, least)
            ],
        )


def effects_on(graph: ScoredGraph, members: dict[str, Occluded], node: int) -> Effects:
    """Each group of a node's inputs in turn takes its mean over the graph, and each neighbour in turn is left out."""
    task = graph.model.task
    blend = graph.blend_of(node)
    heaviest_first = [members[name] for name in sorted(blend.members, key=lambda name: -blend.weights[name])]
    neighbors = heaviest_first[0].neighbors(node)[:_MOST_NEIGHBORS]
    groups: dict[str, str] = {}
    for member in heaviest_first:
        groups = member.unusual(node, _MOST_GROUPS) | groups
    outputs = blend.apply(task, {name: members[name].outputs(node, neighbors, [*groups]) for name in blend.members})
    evidence = task.evidence(outputs)
    of_neighbors, of_groups = np.split(evidence[0] - evidence[1:], [len(neighbors)])
    return Effects(outputs[0], float(evidence[0]), groups, of_groups, neighbors, of_neighbors)


def _effects(job: PredictJob, nodes: np.ndarray) -> Iterator[Effects]:
    with network_conditions(job.threads, PREDICTION_FIX):
        members = occluded_members(job.graph, nodes)
        for node in nodes.tolist():
            yield effects_on(job.graph, members, node)


def reasons_task(job: PredictJob, nodes: np.ndarray) -> list[str]:
    of_edges = job.graph.facts.traits.scores_edges
    return [effects.reasons(job.graph).in_words(of_edges) for effects in _effects(job, nodes)]


def strongest_input_task(job: PredictJob, nodes: np.ndarray) -> str:
    """Names the input that moves these nodes' scores most."""
    totals = Counter[str]()
    for effects in _effects(job, nodes):
        totals.update(dict(zip(map(repr, effects.groups), np.abs(effects.of_groups).tolist(), strict=True)))
        totals.update({"the neighbours' labels or features": abs(float(effects.of_neighbors.sum()))})
    return totals.most_common(1)[0][0]


def _largest(effects: np.ndarray, least: float) -> list[int]:
    return [place for place in np.argsort(-np.abs(effects), kind="stable")[:_SHOWN] if abs(effects[place]) > least]


def _name_of(graph: ScoredGraph, node: int) -> str:
    """Names a node with the label that the graph gives it, whether or not that was an input, unless it lies ahead."""
    label = graph.labels.of(slice(node, node + 1))
    known = label_column(label)[0].as_py() if label.present[0] and not graph.has_moments else None
    text = ", ".join(map(str, known)) if isinstance(known, list) else f"{known:g}" if type(known) is float else known
    return f"{graph.keys[int(graph.cases.node_of(np.array(node)))].as_py()}{'' if known is None else f' [{text}]'}"
