"""Neighbour samplers, which give one bipartite block for each layer."""

import torch

from jat.graph.csr import Graph
from jat.sampling.builtin import BuiltinSampler
from jat.sampling.on_device import TorchSampler
from jat.sampling.pyg import PygLibSampler
from jat.sampling.sampler import Sampler


def make_sampler(name: str, graph: Graph, device: torch.device) -> Sampler:
    """`auto` is `builtin` for a graph in host memory and `torch` for one on a device."""
    if name == "torch" or device.type != "cpu":
        return TorchSampler(graph, device)
    return PygLibSampler(graph) if name == "pyg-lib" else BuiltinSampler(graph)
