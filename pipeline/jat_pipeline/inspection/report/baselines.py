"""What the model is measured against: the features without the graph, and always the commonest answer."""

import numpy as np
import torch

from jat.nn.attention import linear
from jat.tasks.task import Task
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.stages.builders import build_inputs

_MOST_NODES, _FEWEST_NODES = 50_000, 2_000
_PRODUCTS_A_STEP, _MOST_WEIGHTS = 2e8, 2e7
_PENALTIES = (1e-2, 1e-3, 1e-4, 1e-5)
Guess = tuple[np.ndarray, np.ndarray | None]  # Predictions in the form of labels, and the positive's scores.


def sample(values: np.ndarray, most: int) -> np.ndarray:
    return values if len(values) <= most else np.sort(np.random.default_rng(0).choice(values, most, False))


def _guess(task: Task, probabilities: np.ndarray, threshold: float | None) -> Guess:
    return task.decide(probabilities, threshold), None if task.positive is None else probabilities[:, task.positive]


def majority(run: StoredRun, count: int) -> Guess:
    task, labels = run.model.task, run.graph.labels.values[run.graph.labelled("train")]
    counts = labels.sum(0) if task.multilabel else np.bincount(labels, minlength=task.num_classes)
    commonest = np.zeros(task.num_classes, np.float32)
    commonest[counts.argmax()] = 1
    return _guess(task, np.broadcast_to(commonest, (count, len(counts))), None)


def features_only(run: StoredRun, nodes: np.ndarray) -> tuple[Guess, int] | None:
    """Logistic regression, its penalty chosen on validation nodes, and how many nodes it was fitted on."""
    graph, task, metric = run.graph, run.model.task, run.model.settings.train.metric or "loss"
    inputs = build_inputs(graph, run.model.settings, graph.array("scaling"), None)
    if inputs.width * task.num_classes > _MOST_WEIGHTS:
        return None
    cost = max(inputs.nbytes / 4 / graph.num_nodes, 16) * task.num_classes
    most = int(np.clip(_PRODUCTS_A_STEP / cost, _FEWEST_NODES, _MOST_NODES))
    train, valid = (sample(graph.labelled(split), most) for split in ("train", "valid"))
    x, labels = inputs.take(torch.from_numpy(train)), graph.labels.values
    values = x if isinstance(x, torch.Tensor) else x.values
    scale = (len(train) / max(float(values.square().sum()), 1e-12)) ** 0.5  # Rows of about unit length.
    weight = torch.zeros(task.num_classes, inputs.width, requires_grad=True)
    bias, y = torch.zeros(task.num_classes, requires_grad=True), torch.from_numpy(labels[train])
    class_weights = None if task.class_weights is None else torch.tensor(task.class_weights)

    def fit(penalty: float) -> None:
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=25, history_size=5, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            summed = task.summed_loss(linear(x, weight * scale, "auto") + bias, y, class_weights)
            value = summed / len(train) + penalty / 2 * weight.square().sum()
            value.backward()
            return value.detach()

        optimizer.step(loss)

    def probabilities(chosen: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            parts = (inputs.take(part) for part in torch.from_numpy(chosen).split(8192))
            return task.probabilities(torch.cat([linear(rows, weight * scale, "auto") + bias for rows in parts]))

    best: tuple[float, Guess] | None = None
    for penalty in _PENALTIES:
        fit(penalty)
        threshold = task.choose_threshold(found := probabilities(valid), labels[valid])
        merit = (task.score(found, labels[valid], threshold)[metric] or 0) * (-1 if metric == "loss" else 1)
        if best is None or merit >= best[0]:
            best = merit, _guess(task, probabilities(nodes), threshold)
    return best and (best[1], len(train))
