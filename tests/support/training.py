"""Trainers on a small generated graph, without any files."""

import numpy as np
import torch

from jat import JAT
from jat.graph.csr import Graph
from jat.graph.generate import citation_graph, noisy_features
from jat.graph.indicators import indicators
from jat.inference.evaluation import Evaluation
from jat.nn.deep import Deep
from jat.nn.learned_structure import LearnedEdges, LearnedFactors
from jat.nn.multi_hop import MultiHop
from jat.structure.channels import edge_channels
from jat.structure.low_rank import FACTORIZATION, factor
from jat.tasks import task_for
from jat.tasks.task import LabelScale, Target
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.trainer import Trainer, TrainingData, View

NODES = 150
PAPERS = citation_graph(NODES, 4.0, 3)
GRAPH = Graph.from_edges(PAPERS.citing, PAPERS.cited, NODES)[0]
FEATURES = noisy_features(PAPERS.labels, 8)
C = np.random.default_rng(0).standard_normal(len(GRAPH.indices) + NODES, np.float32)
EDGE_CHANNELS = edge_channels(GRAPH, C)


def with_labels(features=FEATURES, **options):
    """Inputs that hold the labels of the default training nodes."""
    return Inputs(features, known_labels=indicators(np.arange(60), PAPERS.labels[:60], (NODES, 3)), **options)


def make_trainer(
    train=60, valid=40, model=None, learned=None, weights=None, inputs=None, labels=None, where=None, **hyper
):
    """`model` holds the network's options, `where` the trainer's, and the other keywords the hyperparameters."""
    model, inputs = dict(model or {}), inputs or Inputs(FEATURES)
    torch.manual_seed(0)
    if "blocks" in model:
        depth, c = model.pop("blocks"), EDGE_CHANNELS
        network = Deep(inputs.width, 4, 3, depth, channels=c.shape[1], heads=2, **model)
    else:
        (kind, depth), c = (MultiHop, model.pop("hops")) if "hops" in model else (JAT, 2), C
        c = EDGE_CHANNELS if "channels" in model else c
        network = kind(inputs.width, 4, 3, depth, **{"heads": 2, "epsilon": "learned", "num_nodes": NODES} | model)
    views = View(GRAPH, c, np.arange(train)), np.arange(train, train + valid)
    labels = PAPERS.labels if labels is None else labels
    target = Target(1, scale=LabelScale.fit(labels)) if labels.dtype.kind == "f" else Target(3, labels.ndim == 2)
    data = TrainingData(task_for(target, weights), inputs, labels, *views, np.arange(NODES))
    structure = None
    if learned == "edges":
        structure = LearnedEdges(GRAPH, C, 5.0, False)
    elif learned == "factors":
        structure = LearnedFactors(GRAPH, factor(GRAPH, FACTORIZATION, 3), FACTORIZATION, np.arange(NODES))
    hyper = {"fanouts": (-1,) * depth, "structure_weight": 0.01 * bool(learned)} | hyper
    return Trainer(network, data, Hyperparameters(**hyper), Evaluation, structure, **where or {})
