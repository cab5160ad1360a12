"""Small graphs, and dense forms to check sparse code against."""

import numpy as np
import torch

from jat.graph.csr import Graph


def from_pairs(pairs, num_nodes):
    ends = np.array(list(pairs), np.int64).reshape(-1, 2)
    return Graph.from_edges(ends[:, 0], ends[:, 1], num_nodes)[0]


def random_graph(num_nodes, num_edges, seed=0):
    return from_pairs(np.random.default_rng(seed).integers(num_nodes, size=(num_edges, 2)), num_nodes)


def wheel(spokes):
    rim = [(1 + k, 1 + (k + 1) % spokes) for k in range(spokes)]
    return from_pairs(rim + [(0, 1 + k) for k in range(spokes)], spokes + 1)


def clique(size):
    return from_pairs([(i, j) for i in range(size) for j in range(i)], size)


def star(leaves):
    return from_pairs(np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)], 1), leaves + 1)


def dense(graph, self_loops=False):
    return graph.matrix(np.float64).toarray() + self_loops * np.eye(graph.num_nodes)


def dense_c(rows, num_nodes):
    c = np.zeros((num_nodes, num_nodes))
    c[rows.row, rows.col] = rows.value
    return c


def edge_index(graph):
    """Sources then targets, in the order of the graph's entries."""
    return torch.tensor(np.stack([graph.indices, graph.rows()])).long()
