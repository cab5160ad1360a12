import multiprocessing

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from jat import JAT
from jat.sampling import make_sampler
from tests.support.graphs import edge_index, random_graph

GRAPH = random_graph(3000, 20_000)  # Enough for torch and the kernels to use several threads.
EDGES = edge_index(GRAPH)
X = torch.randn(3000, 32, generator=torch.Generator().manual_seed(0))

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")


def logits_and_gradient(backend="auto"):
    torch.manual_seed(0)
    model = JAT(32, 8, 3, attention="feature", backend=backend)
    logits = model(X, EDGES)
    logits.square().mean().backward()
    return logits.detach(), model.convs[0].lin.weight.grad


def test_a_data_loaders_worker_runs_the_kernels_after_its_parent_has():
    logits_and_gradient()
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 300}
    (found,) = DataLoader([0], collate_fn=lambda _: logits_and_gradient(), **options)
    torch.testing.assert_close(found, logits_and_gradient("reference"), rtol=1e-3, atol=1e-5)
    assert torch.get_num_threads() == 2


def sampled_entries():
    return len(make_sampler("auto", GRAPH, torch.device("cpu")).block(torch.arange(3000), 5).sources)


def test_a_plain_fork_runs_torch_and_the_sampler():
    logits_and_gradient()
    sampled_entries()
    context = multiprocessing.get_context("fork")
    answers, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send((int(torch.ones(10**6).sum()), sampled_entries())))
    child.start()
    try:
        assert answers.poll(60), "the child hangs or is dead"
        assert answers.recv() == (10**6, 3000 + np.minimum(GRAPH.degrees(), 5).sum())
    finally:
        child.kill()
        child.join()
