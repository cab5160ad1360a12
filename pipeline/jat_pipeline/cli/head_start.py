"""On a machine's first run, a second process compiles the later stages' kernels while this one compiles the solver's.

numba compiles one function at a time in a process. The two meet only in the cache, so no result depends on this.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import cpu_count

from jat.runtime.cache import cache_root
from jat_pipeline.runtime.code import PACKAGES, code_hash


def _is_first_run() -> bool:
    """This is true once for each version of the code, and never if the cache cannot be written."""
    try:
        (cache_root() / "kernels").mkdir(parents=True, exist_ok=True)
        (cache_root() / "kernels" / f"{code_hash()}.started").touch(exist_ok=False)
    except OSError:
        return False
    return True


@contextmanager
def compiling_ahead() -> Iterator[None]:
    if cpu_count() < 2 or not _is_first_run():
        yield
        return
    paths = os.pathsep.join(str(package.parent) for package in PACKAGES)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": paths}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [sys.executable, "-P", __file__], env=environment, stdin=quiet, stdout=quiet, stderr=quiet
    ) as child:
        try:
            yield
        finally:
            child.kill()


def rehearse() -> None:
    """Uses the kernels in the order in which a run needs them, on a graph so small that only compiling takes time."""
    import numpy as np
    import torch

    from jat.graph.csr import Graph
    from jat.kernels.dense import take_rows
    from jat.nn.deep import Deep
    from jat.sampling.builtin import BuiltinSampler
    from jat.shallow.table import Means
    from jat.shallow.trees import Forest
    from jat.structure.channels import Measures
    from jat.structure.lookups import new_scratch
    from jat.structure.self_expression import SelfExpression
    from jat.training.inputs import Inputs

    count = 600
    adjacency = np.random.default_rng(0).random((count, count)) < 3 / count
    adjacency[0] = True  # A hub.
    adjacency = np.triu(adjacency, 1) | np.triu(adjacency, 1).T
    graph = Graph(np.append(0, adjacency.sum(1).cumsum()), adjacency.nonzero()[1])
    block = BuiltinSampler(graph).block(torch.arange(count))
    x = Inputs(np.ones((count, 8), np.float32)).take(block.node_ids)
    logits = Deep(8, 16, 2, 1, channels=1).run(x, [block], [torch.ones(len(block.sources), 1)], 0)
    # By now the other process has compiled the solver's tables, which a hub's kernels call.
    solver = SelfExpression(graph)
    solver.solve_hard_row(0, new_scratch(solver.lookups), np.zeros(count, np.float32))
    measures = Measures(graph, None)
    measures.nodes()
    next(measures.edges())
    Means(graph, np.ones((count, 1)))
    logits.sum().backward()
    graph.neighborhood(np.arange(2))
    for dtype in (torch.float16, torch.float32):
        take_rows(torch.ones(count, 2, dtype=dtype), block.node_ids)
    no_trees = np.empty(0, np.int64)
    no_nodes = np.empty(0, np.int32), np.empty((0, 2), np.int32), np.empty(0)
    Forest(np.zeros(2), no_trees, no_trees, *no_nodes).logits(np.ones((1, 1)))


if __name__ == "__main__":
    os.nice(10)
    gc.disable()
    rehearse()
