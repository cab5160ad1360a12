"""Facts about the whole graph that every row's lasso consults, and the space that it works in."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jat.graph.csr import Graph
from jat.structure.hubs import Hubs, tabulate_hubs
from jat.structure.templates import Templates, find_templates
from jat.structure.twins import Twins, find_twins


class Lookups(NamedTuple):
    indptr: np.ndarray  # The rows of A, or of A + I.
    indices: np.ndarray
    twins: Twins
    templates: Templates
    hubs: Hubs


class Scratch(NamedTuple):
    """One thread's."""

    numbers: np.ndarray  # Zero between uses: one for each node, or each list of the templates.
    marks: np.ndarray  # Two bits a column, zero between uses.


def build_lookups(graph: Graph, self_loops: bool) -> Lookups:
    matrix = graph.with_diagonal() if self_loops else graph
    with ThreadPoolExecutor(1) as beside:  # Every other thread waits for these.
        twins = beside.submit(find_twins, graph, self_loops)
        templates = find_templates(matrix)
        hubs = tabulate_hubs(matrix, templates.template >= 0)
    return Lookups(matrix.indptr, matrix.indices, twins.result(), templates, hubs)


def new_scratch(graph: Lookups) -> Scratch:
    num_nodes = len(graph.indptr) - 1
    numbers = np.zeros(max(num_nodes, len(graph.templates.starts)), np.int32)
    return Scratch(numbers, np.zeros((num_nodes // 64 + 1, 2), np.uint64))
