"""Blending and calibrating a model's members on validation data."""

from dataclasses import dataclass

import numpy as np

from jat.runtime.side_by_side import side_by_side
from jat.tasks.blend import Blend
from jat.tasks.task import Metrics
from jat_pipeline.artifacts.model import Member
from jat_pipeline.model.setup import Setup
from jat_pipeline.training.members import MemberResult, validation_nodes


@dataclass(frozen=True)
class Blended:
    blend: Blend
    out_of_reach: Blend | None
    threshold: float | None
    valid: Metrics
    members: list[Member]
    valid_by_member: dict[str, Metrics]


def blend_members(networks: dict[str, Setup], results: dict[str, MemberResult]) -> Blended:
    first = next(iter(networks.values()))
    task = first.task
    labels = first.graph.labels.values[validation_nodes(first.graph)]

    def judged(probabilities: np.ndarray) -> tuple[Metrics, float | None]:
        threshold = task.choose_threshold(probabilities, labels)
        scores = task.score(probabilities, labels, threshold)
        return scores | task.metrics(labels, task.decide_against(probabilities, threshold, labels)), threshold

    by_case = zip(*(result.outputs for result in results.values()), strict=True)
    outputs, *far_outputs = (dict(zip(results, each, strict=True)) for each in by_case)
    calibrates = bool(first.settings.train.calibrate)
    with side_by_side() as pool:
        blend, *far = pool.map(lambda each: Blend.fit(task, each, labels, calibrates), [outputs, *far_outputs])

    members = []
    valid_by_member = {}
    for name, weight in blend.weights.items():
        valid_by_member[name], threshold = judged(blend.alone(task, name, outputs[name]))
        settings = networks.get(name, first).settings
        member = Member(
            name=name,
            weight=weight,
            settings=settings.for_training() if name in networks else None,
            reads_features=settings.model.feature_weight != 0,
            threshold=threshold,
            fitted_on=results[name].fitted_on,
        )
        members.append(member)
    valid, threshold = judged(blend.apply(task, outputs))
    return Blended(blend, far[0] if far else None, threshold, valid, members, valid_by_member)
