"""What a step costs besides its arithmetic: work that grows with the graph, and waits for the device."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.overrides import TorchFunctionMode

from jat import JAT
from jat.graph.csr import Graph
from jat.graph.indicators import indicators
from jat.inference.evaluation import Evaluation
from jat.tasks import task_for
from jat.tasks.task import Target
from jat.training.hyperparameters import Hyperparameters
from jat.training.inputs import Inputs
from jat.training.loader import tensors_in
from jat.training.trainer import Trainer, TrainingData, View
from tests.support.training import FEATURES, make_trainer


class Watcher(TorchFunctionMode):
    """Lists the calls for which the host would have to wait on a GPU, and finds the largest new tensor."""

    READS = ("item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__")
    SHAPED_BY_VALUES = ("nonzero", "unique", "unique_consecutive", "masked_select", "bincount", "repeat_interleave")

    def __init__(self):
        super().__init__()
        self.waits, self.largest = [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        by_mask = name == "__getitem__" and any(index.dtype == torch.bool for index in tensors_in(args[1]))
        if by_mask or (name in self.READS + self.SHAPED_BY_VALUES and "output_size" not in kwargs):
            self.waits.append(name)
        result, given = function(*args, **kwargs), {t.untyped_storage().data_ptr() for t in tensors_in(args)}
        sizes = [t.numel() for t in tensors_in(result) if t.untyped_storage().data_ptr() not in given]
        self.largest = max([self.largest, *sizes])
        return result


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_batch_drawn_on_the_device_waits_for_it_twice_a_layer(is_sparse):
    """The step after that never waits: see tests/jat/kernels/test_gpu.py."""
    features = FEATURES.astype(np.float64)  # So that they are gathered by torch, as on a GPU.
    inputs = Inputs(sparse.csr_array(features) if is_sparse else features)
    batches = make_trainer(inputs=inputs, batch_size=20, fanouts=(3, 2), where={"sampler": "torch"}).batches
    with Watcher() as watcher:
        batches.prepare(batches.steps(1)[0])
    assert watcher.waits == ["repeat_interleave", "unique"] * 2 + ["repeat_interleave"] * is_sparse


@pytest.mark.parametrize("sampler", ["builtin", "torch"])
def test_a_step_allocates_nothing_as_large_as_the_graph(sampler):
    count = 500_000
    nodes, labels = np.arange(count), np.arange(count, dtype=np.int32) % 3
    ring = Graph.from_edges(nodes, np.roll(nodes, 1), count)[0]
    train, valid = View(ring, np.zeros(3 * count, np.float32), nodes[::2]), nodes[1:9:2]
    inputs = Inputs(np.ones((count, 2), np.float32), known_labels=indicators(nodes[::2], labels[::2], (count, 3)))
    data = TrainingData(task_for(Target(3)), inputs, labels, train, valid, nodes)
    trainer = Trainer(JAT(5, 4, 3), data, Hyperparameters((2, 2), batch_size=64), Evaluation, sampler=sampler)
    first, second, *_ = trainer.batches.steps(1)

    def train_on(step):
        trainer.objective(step, trainer.batches.prepare(step), 1)[0].backward()
        trainer.optimizer.step()

    train_on(first)  # Kernels are loaded.
    tracemalloc.start()
    with Watcher() as watcher:
        train_on(second)
    by_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < watcher.largest < count / 10 and by_numpy < count / 2


def test_the_papers_step_copies_no_features_and_learns_as_if_it_did():
    features = np.random.default_rng(0).standard_normal((len(FEATURES), 3), np.float32)
    gradients, forms = [], []
    for in_place in (True, False):
        trainer = make_trainer(inputs=Inputs(features), batch_size=4, fanouts=(3, 5), model={"dropout": 0.3})
        trainer.batches.in_place, step = in_place, trainer.batches.steps(1)[0]
        batch = trainer.batches.prepare(step)
        trainer.objective(step, batch, 1)[0].backward()
        gradients.append([parameter.grad for parameter in trainer.objective.parameters()])
        forms.append(type(batch.x).__name__)
    assert forms == ["PickedRows", "Tensor"]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
