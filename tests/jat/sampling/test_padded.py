"""The GPU's sampler of fixed shapes against the CPU's."""

import pytest
import torch

from jat.runtime.room import Room
from jat.sampling.builtin import BuiltinSampler
from jat.sampling.on_device import TorchSampler
from tests.support.graphs import from_pairs, random_graph

pytestmark = pytest.mark.gpu
padded = pytest.importorskip("jat.sampling.padded", reason="Triton is not installed")
RANDOM = random_graph(300, 1200)
# Node 0 is a hub, and the last two nodes have no edge.
GRAPH = from_pairs([*zip(RANDOM.rows(), RANDOM.indices, strict=True), *((0, k) for k in range(1, 200))], 302)
SEEDS = [0, 5, 17, 40, 41, 299, 301]


def sample(sampler, seeds, fanouts, key):
    """With two spare seeds, whose values must not matter."""
    slots, count = (torch.tensor(values, device=sampler.indptr.device) for values in ([*seeds, 5, 9], len(seeds)))
    return sampler.sample(slots, count, fanouts, key)


def assert_starts_as_the_cpus(blocks, seeds, fanouts, key):
    expected = BuiltinSampler(GRAPH).sample(torch.tensor(seeds, dtype=torch.long), fanouts, key)
    for block, wanted in zip(blocks, expected, strict=True):
        for name in ("indptr", "sources", "node_ids", "edge_ids", "size", "boost"):
            torch.testing.assert_close(getattr(block, name).cpu()[: len(getattr(wanted, name))], getattr(wanted, name))
        assert block.indptr[wanted.num_targets :].unique().tolist() == [len(wanted.sources)]
        assert not block.sources[len(wanted.sources) :].any() and not block.edge_ids[len(wanted.sources) :].any()


@pytest.mark.parametrize("fanouts", [(15, 10), (1, 3, 2), (-1, 4), (70,)])
def test_it_draws_the_cpus_blocks(fanouts, triton_device):
    sampler = padded.PaddedSampler(TorchSampler(GRAPH, triton_device), Room())
    for seeds, key in ((SEEDS, 1), (SEEDS[1:], 2**31 - 1), ([], 3)):
        assert_starts_as_the_cpus(sample(sampler, seeds, fanouts, key), seeds, fanouts, key)


def test_a_sample_that_does_not_fit_stays_in_bounds_and_makes_the_room_grow(triton_device):
    room, fanouts = Room(), (-1, 5)
    sampler = padded.PaddedSampler(TorchSampler(GRAPH, triton_device), room)
    sample(sampler, [301], fanouts, 1)
    room.measuring = False
    assert not room.grow()
    for block in sample(sampler, SEEDS, fanouts, 1):
        assert block.indptr[-1] < len(block.sources) == 128 and block.sources.max() < block.num_sources == 128
    while room.grow():
        sampler.clear()
        blocks = sample(sampler, SEEDS, fanouts, 1)
    assert_starts_as_the_cpus(blocks, SEEDS, fanouts, 1)
