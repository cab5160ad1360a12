"""Boosted trees on a few group-bys: the script that an analyst would write. Validation data chooses among four."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score

from benchmarks.attributes.tasks import Task
from benchmarks.defaults.models import Score


def years(task: Task, nodes: pd.DataFrame) -> Score:
    """In- and out-degree, and the mean training label of the citing, the cited and all neighbours."""
    known, edges = nodes.label.where(nodes.split == "train").to_numpy(), task.edges
    sides = [
        pd.DataFrame({"id": edges[own], "year": known[edges[other]]})
        for own, other in (("citing", "cited"), ("cited", "citing"))
    ]
    groups = [side.groupby("id").year.agg(["size", "mean"]).reindex(nodes.id) for side in (*sides, pd.concat(sides))]
    x, scores = np.hstack(groups), []
    for loss, leaves in product(("absolute_error", "squared_error"), (15, 63)):
        trees = HistGradientBoostingRegressor(loss, max_iter=300, max_leaf_nodes=leaves, random_state=0)
        guess = trees.fit(x[nodes.split == "train"], nodes.label[nodes.split == "train"]).predict(x)
        valid, test = (
            mean_absolute_error(nodes.label[m], guess[m]) for m in (nodes.split == "valid", nodes.split == "test")
        )
        scores.append(Score(valid=valid, test=test))
    return min(scores, key=lambda score: score.valid)


def fraud(task: Task, nodes: pd.DataFrame) -> Score:
    """Each user's count, mean and extremes of ratings and times, sent and received."""
    edges, wanted = pd.read_csv(task.edges), ["count", "mean", "min", "max"]
    x = np.hstack(
        [edges.groupby(end)[["rating", "time"]].agg(wanted).reindex(nodes.id) for end in ("source", "target")]
    )
    truth, scores = nodes.label == "yes", []
    for rate, leaf in product((0.03, 0.1), (5, 20)):
        trees = HistGradientBoostingClassifier(learning_rate=rate, min_samples_leaf=leaf, random_state=0)
        guess = trees.fit(x[nodes.split == "train"], truth[nodes.split == "train"]).predict_proba(x)[:, 1]
        valid, test = (roc_auc_score(truth[m], guess[m]) for m in (nodes.split == "valid", nodes.split == "test"))
        scores.append(Score(valid=valid, test=test))
    return max(scores, key=lambda score: score.valid)
