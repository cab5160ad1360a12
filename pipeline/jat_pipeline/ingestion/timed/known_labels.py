"""Labels as events: each happens to its node at the time when it would have become known."""

from typing import NamedTuple

import numpy as np

from jat.structure.events import Events
from jat.tasks.chronology import known_from
from jat.tasks.labels import Labels, Quantities
from jat.tasks.splits import TRAIN
from jat_pipeline.artifacts.model import StoredModel
from jat_pipeline.ingestion.timed.cases import CaseSource, TimedCases
from jat_pipeline.ingestion.timed.events import Measure
from jat_pipeline.runtime.arrow import as_array

_MOST_CLASSES = 48


class LabelEvents(NamedTuple):
    events: Events  # In series s, node n stands as n + s * the number of nodes.
    measures: list[Measure]


def input_classes(labels: Labels) -> list[str]:
    """The commonest classes among these labels. Of two, one says it all."""
    commonest = np.argsort(-labels.counts(), kind="stable")[:_MOST_CLASSES]
    if len(labels.names) == 2 and not labels.multilabel:
        commonest = commonest[1:]
    return [str(labels.names[number]) for number in np.sort(commonest)]


def are_numbers(labels: Labels, model: StoredModel | None) -> bool:
    return bool(model.description.label_scale) if model else isinstance(labels, Quantities)


def label_measures(classes: list[str], is_number: bool) -> list[Measure]:
    return [Measure("label", False)] if is_number else [Measure(f"label = {name}", True) for name in classes]


def label_events(cases: TimedCases, split: np.ndarray, classes: list[str], case_source: CaseSource) -> LabelEvents:
    """A later log's labels are joined by those that its model was trained with."""
    model = case_source.model
    is_number = are_numbers(cases.labels, model)
    measures = label_measures(classes, is_number)
    is_input = cases.labels.present & _may_be_inputs(split, cases.horizon)
    nodes = cases.nodes if cases.series is None else cases.nodes + cases.series * len(case_source.source.ids)
    parts = [(nodes[is_input], cases.moments[is_input], label_values(cases.labels.of(is_input), classes, is_number))]
    if model and case_source.NAME != "outcome":
        nodes, moments, labels = _of_model(model, cases, is_input, case_source)
        parts.append((nodes, moments, label_values(labels, classes, is_number)))
    nodes, moments, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    times = known_from(moments, cases.horizon or 0.0)
    kept = times <= (np.inf if case_source.log.as_of is None else case_source.log.as_of)
    return LabelEvents(Events.in_order(nodes[None, kept], times[kept], values[:, kept]), measures)


def _may_be_inputs(split: np.ndarray, horizon: float | None) -> np.ndarray:
    """Without a horizon, nothing says when a label arrives, except that the training labels have."""
    return (split == TRAIN) | (horizon is not None)


def _of_model(
    model: StoredModel, cases: TimedCases, is_input: np.ndarray, case_source: CaseSource
) -> tuple[np.ndarray, np.ndarray, Labels]:
    """Returns the node, the moment and the label of each of the model's cases that this log does not label anew."""
    past = model.past_cases
    rows = model.rows_of_keys(case_source.source.keys)
    nodes = model.nodes_among(rows)[past["node"].to_numpy()]
    every = np.arange(len(past))
    kept = model.had_labels(every) & (nodes >= 0) & _may_be_inputs(model.split_at(every), cases.horizon)
    again = model.cases_at(rows[cases.nodes[is_input]], cases.moments[is_input])
    kept[again[again >= 0]] = False
    labels = Labels(model.description.classes, as_array(past["label"])[kept])
    return nodes[kept], past["moment"].to_numpy()[kept], labels


def label_values(labels: Labels, classes: list[str], is_number: bool) -> np.ndarray:
    """Returns the `label_measures` of these labels, as [measures, labels]."""
    if is_number:
        return labels.values[None].astype(np.float32)
    values = np.zeros((len(classes), len(labels.values)), np.float32)
    places = np.array([classes.index(str(name)) if str(name) in classes else -1 for name in labels.names], int)
    rows, numbers = labels.pairs()
    is_read = places[numbers] >= 0
    values[places[numbers][is_read], rows[is_read]] = 1
    return values
