"""The default's job as a PyG script: read OGB's files, train the same network to a validation accuracy, and predict.

It is spared all choices, since it is told the settings and the accuracy to stop at. It has our optimiser and our
allocator's settings. The edge channels and the nodes' structure are given to it, and it fits no trees or baselines.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pyarrow import csv
from scipy import sparse
from scipy.sparse.linalg import eigsh
from torch import Tensor
from torch.nn.functional import cross_entropy, gelu, layer_norm, normalize, one_hot
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import to_undirected

from benchmarks.gpu.peers import PeerDeep, layers_of
from jat.nn.attention import glorot_
from jat.runtime.allocator import reusing_memory
from jat.training.averaging import Average
from jat.training.muon import Muon

_MOST_EPOCHS = 20
_NODES_A_CHUNK = 2048
_TOLERANCE = 0.02  # Of the eigenvectors. Ours are about as rough on ogbn-arxiv.


def read(path: Path, dtype: type) -> Tensor:
    table = csv.read_csv(path, csv.ReadOptions(autogenerate_column_names=True))
    return torch.from_numpy(np.stack([column.to_numpy() for column in table.columns], 1, dtype=dtype))


def eigenvectors(edges: Tensor, nodes: int, count: int) -> Tensor:
    degrees = torch.bincount(edges[1], minlength=nodes).float()
    scale = (degrees + degrees.mean()).rsqrt()
    matrix = sparse.csr_array(((scale[edges[0]] * scale[edges[1]]).numpy(), tuple(edges.numpy())), (nodes, nodes))
    return normalize(torch.from_numpy(eigsh(matrix, count, which="LA", tol=_TOLERANCE)[1].copy()))


@torch.no_grad()
def predict(network: Any, data: Data, chunks: list[Any]) -> Tensor:
    """Returns exact logits for all nodes, computed layer by layer."""
    network.eval()
    h = gelu(network.lin(data.x))
    for block in network.blocks:
        h = torch.cat([block(h[nodes], *layer, channels) for nodes, layer, channels in chunks])
    return network.classifier(layer_norm(h, h.shape[1:]))


@reusing_memory()
def main(source: Path, given: Path, out: Path, precision: str) -> dict[str, float]:
    plan = json.loads((given / "plan.json").read_text())
    features = read(source / "raw/node-feat.csv.gz", np.float32)
    labels = read(source / "raw/node-label.csv.gz", np.int64)[:, 0]
    train, valid = (read(next(source.glob(f"split/*/{name}.csv.gz")), np.int64)[:, 0] for name in ("train", "valid"))
    edges = to_undirected(read(source / "raw/edge.csv.gz", np.int64).T, num_nodes=len(labels)).flip(0)
    channels, structure = (torch.from_numpy(np.load(given / f"{name}.npy")) for name in ("channels", "structure"))

    started = time.perf_counter()
    vectors = [eigenvectors(edges, len(labels), plan["eigenvectors"])] if plan["eigenvectors"] else []
    eigenvector_seconds = time.perf_counter() - started
    classes = int(labels.max()) + 1
    shown = torch.zeros(len(labels), classes)
    shown[train] = one_hot(labels[train], classes).float()
    x = torch.cat([(features - features.mean(0)) / features.std(0), structure, *vectors, shown], 1)
    data = Data(x, edges, channels[: edges.shape[1]], labels, loop_attr=channels[edges.shape[1] :])

    torch.manual_seed(0)
    widths = x.shape[1], plan["heads"] * plan["hidden"], classes
    network: Any = PeerDeep(widths, len(plan["fanout"]), plan["heads"], channels.shape[1], plan["dropout"])
    for block in network.blocks:
        glorot_(block.att_src)
        glorot_(block.att_dst)
    parameters = dict(network.named_parameters())
    hidden = {name: each for name, each in parameters.items() if name.startswith("blocks") and name.endswith(".weight")}
    others = [each for name, each in parameters.items() if name not in hidden]
    adam = torch.optim.AdamW(others, plan["lr"], weight_decay=0, fused=True)
    muon = Muon(hidden, 3 * plan["lr"], 0.0)
    average = Average(parameters)

    batches = NeighborLoader(data, plan["fanout"], train, batch_size=plan["batch_size"], shuffle=True, is_sorted=True)
    only_edges = Data(None, edges, data.edge_attr, loop_attr=data.loop_attr, num_nodes=len(x))
    chunks = []
    for batch in NeighborLoader(only_edges, [-1], batch_size=_NODES_A_CHUNK, is_sorted=True):
        (layer,), (own_channels,) = layers_of(batch, 1)
        chunks.append((batch.n_id, layer, own_channels))

    epochs = 0
    accuracy = -1.0
    while accuracy < plan["accuracy"] and epochs < _MOST_EPOCHS:
        network.train()
        for batch in batches:
            batch.x[: batch.batch_size, -classes:] = 0
            network.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                logits = network(batch.x, *layers_of(batch, len(network.blocks)))
            cross_entropy(logits.float(), batch.y[: batch.batch_size]).backward()
            for update in (adam, muon, average):
                update.step()
        with average.in_place_of_the_weights():
            predictions = predict(network, data, chunks).argmax(1)
        accuracy = float((predictions[valid] == labels[valid]).float().mean())
        epochs += 1
    pq.write_table(pa.table({"prediction": predictions.numpy()}), out)
    return {"accuracy": accuracy, "epochs": epochs, "eigenvector_seconds": eigenvector_seconds}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])))
