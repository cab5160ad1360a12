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
    """Runs a step of the default network and solves a hub, on a graph so small that only compiling takes time."""
    import numpy as np
    import torch

    from jat.graph.csr import Graph
    from jat.nn.deep import Deep
    from jat.sampling.builtin import BuiltinSampler
    from jat.structure.channels import Measures
    from jat.structure.lookups import new_scratch
    from jat.structure.self_expression import SelfExpression
    from jat.training.inputs import Inputs

    count = 600
    others = np.random.default_rng(0).integers(count, size=(2, 3 * count))
    graph = Graph.from_edges(np.r_[others[0], np.arange(count)], np.r_[others[1], np.zeros(count, int)], count)[0]
    block = BuiltinSampler(graph).block(torch.arange(count))
    x = Inputs(np.ones((count, 8), np.float32)).take(block.node_ids)
    Deep(8, 16, 2, 1, channels=1).run(x, [block], [torch.ones(len(block.sources), 1)], 0).sum().backward()
    solver = SelfExpression(graph)
    solver.solve_hard_row(0, new_scratch(solver.lookups), np.zeros(count, np.float32))
    measures = Measures(graph, None)
    measures.nodes()
    next(measures.edges())


if __name__ == "__main__":
    os.nice(10)
    gc.disable()
    rehearse()
