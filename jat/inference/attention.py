"""The attention that one node's neighbours get in each block step."""

from dataclasses import dataclass

import numpy as np
import torch

from jat.graph.block import Block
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
    entries: np.ndarray  # Their places in C as `rows.align` lays it out.
    feature_score: np.ndarray | None  # f_ij of Eq. 4.
    structural_score: np.ndarray | None  # s_ij of Eq. 5.
    attention: np.ndarray  # With epsilon's term.
    added: np.ndarray | None  # [nodes, channels]: the attention, less what it would be with that channel at its mean.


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
        node_scores, c = step.node_scores(rows), loader.c(block)
        scores = step.attention.scores(block, node_scores, c)
        attention, added = _mean_weights(block, scores), None
        if c is not None and scores.c_by_head:
            without = [step.attention.scores(block, node_scores, c * others) for others in 1 - torch.eye(c.shape[1])]
            added = np.stack([attention - _mean_weights(block, each) for each in without], 1)
        by_features = _mean_weights(block, Scores(scores.nodes, None, None, None))
        found[step.title] = Neighborhood(
            title=step.title,
            feature_share=None if scores.mix is None else float(scores.mix[0]),
            nodes=block.node_ids[block.sources].numpy(),
            entries=block.edge_ids.numpy(),
            feature_score=None if step.attention.att_src is None else by_features,
            structural_score=None if scores.c is None else scores.c.softmax(0).view(len(attention), -1).mean(1).numpy(),
            attention=attention,
            added=added,
        )
    return list(found.values())


def _mean_weights(block: Block, scores: Scores) -> np.ndarray:
    return reference.weigh(block, scores, 0.0, 0).mean(1).numpy()
