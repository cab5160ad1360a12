"""One node's prediction, and the attention that its neighbours got in each layer."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from jat.inference.layerwise import Evaluation, Layerwise
from jat.kernels import reference
from jat.kernels.scores import Scores
from jat_pipeline.artifacts.run import StoredRun
from jat_pipeline.errors import InputError, listed
from jat_pipeline.stages.builders import build_predictor
from jat_pipeline.storage.folder import Folder
from jat_pipeline.tables.cells import TEXT, places_in

_LIKELIEST = 3


def explain(root: Folder, node_id: str, top: int = 10) -> dict[str, Any]:
    """The feature score is f_ij (Eq. 4) and the structural one s_ij (Eq. 5); attention includes epsilon's term.

    All three are means over the heads.
    """
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}.")
    run = StoredRun.open(root)
    ids = run.graph.ids
    node = int(places_in(pa.array([node_id], TEXT), ids.cast(TEXT))[0])
    if node < 0:
        raise InputError(f"{root} has no node {node_id!r}. Its ids look like {listed(ids[:3].to_pylist())}.")
    layerwise = build_predictor(run.model, run.graph, run.coefficients)
    table = run.predictions.table(["id", "label", "prediction", "split"])
    logits = Evaluation(layerwise, np.array([node])).logits()
    probabilities, names = run.model.task.probabilities(logits)[0], run.model.description["classes"]
    shared = bool(run.model.settings.model.hops)  # One attention serves every hop.
    layers = []
    for layer in range(1 if shared else layerwise.network.depth):
        nodes, share, columns = _attention(layerwise, layer, node)
        heaviest = np.argsort(-columns["attention"], kind="stable")[:top]
        rows = table.take(nodes[heaviest]).drop_columns("split").to_pylist()
        for row, entry in zip(rows, heaviest, strict=True):
            row["is_self"] = bool(nodes[entry] == node)
            row |= {name: None if values is None else float(values[entry]) for name, values in columns.items()}
        layers.append(
            {"name": "every hop" if shared else f"layer {layer + 1}", "feature_share": share, "neighbors": rows}
        )
    likeliest = np.argsort(-probabilities, kind="stable")[:_LIKELIEST]
    return table.slice(node, 1).to_pylist()[0] | {
        "degree": len(nodes) - 1,
        "likeliest": [{"class": names[k], "probability": float(probabilities[k])} for k in likeliest],
        "layers": layers,
    }


@torch.no_grad()
def _attention(layerwise: Layerwise, layer: int, node: int) -> tuple[np.ndarray, float | None, dict[str, Any]]:
    """(the node and its neighbours, r_f, each score for each of them)."""
    block = layerwise.prepare(layer, np.array([node]))
    earlier = Evaluation(layerwise, np.array([node]), last=layer).through(layer - 1)[1]
    rows = layerwise.rows(layer, block, earlier)
    attention, both = layerwise.network.attention_inputs(layer, rows, layerwise.encoded)
    scores = attention.scores(block, both, layerwise.loader.c(block))

    def weights(chosen: Scores) -> Tensor:
        return reference.weigh(block, chosen, 0.0, 0).mean(1)

    features_alone = Scores(scores.source, scores.target, None, None, None)
    columns = {
        "c": scores.c,
        "feature_score": None if attention.att_src is None else weights(features_alone),
        "structural_score": None if scores.c is None else scores.c.softmax(0),
        "attention": weights(scores),
    }
    return (
        block.node_ids[block.sources].numpy(),
        None if scores.mix is None else float(scores.mix[0]),
        {name: None if values is None else values.numpy() for name, values in columns.items()},
    )
