"""The peers. Each is tuned on a tenth of the training pairs, and then fitted to all of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix, eye_array
from threadpoolctl import threadpool_limits
from torch.nn.functional import normalize
from torch_geometric.nn import GAE, GCN

from benchmarks.links.pairs import LENGTH, as_matrix, as_pairs, best_unknown, both_ways

Options = dict[str, Any]
ALS_SPACE = {
    "alpha": (20, 5, 60, 150, 400),
    "regularization": (30, 10, 100, 300),
    "factors": (128, 32, 64, 256, 512),
    "iterations": (15, 5, 30),
}
GAE_SPACE = {
    "length": (2.0, None, 3.0, 4.0),
    "layers": (1, 2),
    "width": (128, 512),
    "rate": (0.01, 0.002),
    "epochs": (100, 30, 300),
    "dropout": (0.0, 0.3),
}


def tuned(space: dict[str, Any], validate: Callable[[Options], float], rounds: int = 1) -> Options:
    """Starts from each option's first value, and tries the others of one option at a time."""
    best = {name: values[0] for name, values in space.items()}
    highest = validate(best)
    tried = [best]
    for name, values in [*space.items()] * rounds:
        for value in values:
            if best | {name: value} in tried:
                continue
            tried.append(best | {name: value})
            if (score := validate(tried[-1])) > highest:
                best = best | {name: value}
                highest = score
    return best


def als(pairs: pd.DataFrame, shape: tuple[int, int], options: Options) -> pd.DataFrame:
    known = csr_matrix(as_matrix(pairs, shape))
    with threadpool_limits(1, "blas"):  # As the package asks, since it has threads of its own.
        model = AlternatingLeastSquares(**options, random_state=0)
        model.fit(known, show_progress=False)
        return as_pairs(model.recommend(np.arange(shape[0]), known, N=LENGTH)[0])


def resource_allocation(pairs: pd.DataFrame, nodes: int) -> pd.DataFrame:
    """Each common neighbour counts 1 over its degree. Degree breaks the ties."""
    adjacency = as_matrix(both_ways(pairs), (nodes, nodes))
    degrees = adjacency.sum(1).astype(float)
    shares = (adjacency / np.maximum(degrees, 1)).tocsr()
    return best_unknown(
        lambda rows: (shares[rows] @ adjacency).toarray() + 1e-9 * degrees, adjacency + eye_array(nodes)
    )


class _Encoder(torch.nn.Module):
    """A GCN. With a `length` its embeddings are scaled to that, which helps nodes of low degree (Ahn and Kim 2021)."""

    def __init__(self, features: int, options: Options) -> None:
        super().__init__()
        self.dropout = torch.nn.Dropout(options["dropout"])
        self.gcn = GCN(features, options["width"], options["layers"], options["width"], cached=True)
        self.length = options["length"]

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        z = self.gcn(self.dropout(x), edges)
        return z if self.length is None else self.length * normalize(z)


def graph_autoencoder(pairs: pd.DataFrame, features: np.ndarray, options: Options) -> pd.DataFrame:
    torch.manual_seed(0)
    x = torch.from_numpy(features)
    edges = torch.from_numpy(both_ways(pairs).to_numpy(np.int64).T.copy())
    adjacency = torch.sparse_coo_tensor(edges, torch.ones(edges.shape[1]), (len(x), len(x))).to_sparse_csr()
    model = GAE(_Encoder(x.shape[1], options))
    optimizer = torch.optim.Adam(model.parameters(), options["rate"])
    for _ in range(options["epochs"]):
        batch = edges[:, torch.randperm(edges.shape[1])[:30_000]]
        optimizer.zero_grad()
        model.recon_loss(model.encode(x, adjacency), batch, torch.randint(len(x), batch.shape)).backward()
        optimizer.step()
    z = model.eval().encode(x, adjacency).detach().numpy()
    known = as_matrix(both_ways(pairs), (len(x), len(x))) + eye_array(len(x))
    return best_unknown(lambda rows: z[rows] @ z.T, known)
