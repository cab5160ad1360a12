"""The attention that one node's neighbours get in each block step."""

from dataclasses import dataclass

import numpy as np
import torch

from jat.inference.evaluation import Evaluation
from jat.kernels import reference
from jat.kernels.scores import Scores
from jat.nn.network import Network
from jat.training.loader import GraphLoader


@dataclass(frozen=True)
class Neighborhood:
    """Each array has one value for each of `nodes`, a mean over the heads. None is what this attention lacks."""

    title: str
    feature_share: float | None  # r_f of Eq. 6.
    nodes: np.ndarray  # The node itself, then its neighbours.
    c: np.ndarray | None
    feature_score: np.ndarray | None  # f_ij of Eq. 4.
    structural_score: np.ndarray | None  # s_ij of Eq. 5.
    attention: np.ndarray  # With epsilon's term.


@torch.no_grad()
def neighborhoods(network: Network, loader: GraphLoader, node: int) -> list[Neighborhood]:
    """One for each of the network's attentions, on the CPU."""
    evaluation = Evaluation(network, loader, np.array([node]))
    layerwise, block = evaluation.layerwise, loader.sampler.block(loader.tensor(np.array([node])))
    found: dict[str, Neighborhood] = {}
    for number, step in enumerate(each.block_step for each in layerwise.passes):
        if step is None or step.title in found:
            continue
        rows = layerwise.source_rows(number, block, evaluation.before(number))
        scores = step.attention.scores(block, step.node_scores(rows), loader.c(block))
        by_features = reference.weigh(block, Scores(scores.nodes, None, None, None), 0.0, 0)
        found[step.title] = Neighborhood(
            title=step.title,
            feature_share=None if scores.mix is None else float(scores.mix[0]),
            nodes=block.node_ids[block.sources].numpy(),
            c=None if scores.c is None else scores.c.numpy(),
            feature_score=None if step.attention.att_src is None else by_features.mean(1).numpy(),
            structural_score=None if scores.c is None else scores.c.softmax(0).numpy(),
            attention=reference.weigh(block, scores, 0.0, 0).mean(1).numpy(),
        )
    return list(found.values())
