"""One class a task: its loss, decisions, metrics and output columns. Importing this loads no torch."""

from jat.tasks.binary import Binary
from jat.tasks.many_classes import ManyClasses
from jat.tasks.multiclass import Multiclass
from jat.tasks.multilabel import Multilabel
from jat.tasks.one_wanted import OneWanted
from jat.tasks.regression import Regression
from jat.tasks.task import Target, Task

TASKS: list[type[Task]] = [Regression, Multilabel, Binary, OneWanted, ManyClasses, Multiclass]


def task_for(target: Target, class_weights: tuple[float, ...] | None = None) -> Task:
    """The first of `TASKS` that applies."""
    return next(kind for kind in TASKS if kind.applies(target))(target, class_weights)
