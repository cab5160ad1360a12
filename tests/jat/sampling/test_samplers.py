from collections import Counter
from math import comb

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from jat.sampling import make_sampler
from jat.structure.rows import Rows, align
from tests.support.graphs import from_pairs, random_graph, star

GRAPH = from_pairs(zip(random_graph(80, 400).rows() + 1, random_graph(80, 400).indices + 1, strict=True), 82)
SEEDS = torch.tensor([81, 5, 0, 40, 17])


@pytest.fixture(
    params=["builtin", pytest.param("torch", marks=pytest.mark.gpu), pytest.param("pyg-lib", marks=pytest.mark.pyg_lib)]
)
def sample(request):
    device = torch.device("cuda", 0) if request.param == "torch" and torch.cuda.is_available() else torch.device("cpu")

    def draw(graph, seeds, fanouts, key=0):
        blocks = make_sampler(request.param, graph, device).sample(seeds.to(device), fanouts, key)
        return [block.to(torch.device("cpu")) for block in blocks]

    return draw


def neighbors_by_target(block):
    sources = block.node_ids[block.sources].tensor_split(block.indptr[1:-1])
    return {int(row[0]): sorted(row[1:].tolist()) for row in sources}


@pytest.mark.parametrize("fanouts", [(3, 2), (-1, 4), (0, -1)])
def test_blocks_chain_and_hold_real_edges_once(sample, fanouts):
    targets = SEEDS
    for block, fanout in zip(sample(GRAPH, SEEDS, fanouts)[::-1], fanouts, strict=True):
        assert torch.equal(block.node_ids[: block.num_targets], targets)
        assert list(neighbors_by_target(block)) == targets.tolist()
        assert len(block.node_ids.unique()) == block.num_sources == len(block.node_ids)
        assert block.size.tolist() == (GRAPH.degrees()[block.node_ids] + 1).tolist()
        for boost, (node, drawn) in zip(block.boost, neighbors_by_target(block).items(), strict=True):
            real = GRAPH.indices[GRAPH.indptr[node] : GRAPH.indptr[node + 1]].tolist()
            assert len(set(drawn) & set(real)) == len(drawn) == (len(real) if fanout < 0 else min(fanout, len(real)))
            assert not drawn or boost == pytest.approx(np.log(len(real) / len(drawn)), abs=1e-6)
        targets = block.node_ids


def test_c_stays_aligned_where_it_is_far_from_symmetric(sample):
    pairs = GRAPH.with_diagonal()
    c = torch.tensor(align(GRAPH, [Rows(pairs.rows(), pairs.indices, 1000.0 * pairs.rows() + pairs.indices)]))
    for block in sample(GRAPH, SEEDS, (4, 3)):
        assert torch.equal(
            c[block.edge_ids].long(), 1000 * block.node_ids[block.targets] + block.node_ids[block.sources]
        )


def test_every_subset_is_equally_likely(sample):
    hubs = 3000
    graph = from_pairs([(hub, hubs + leaf) for hub in range(hubs) for leaf in range(6)], hubs + 6)
    counts = Counter(map(tuple, neighbors_by_target(sample(graph, torch.arange(hubs), (3,))[0]).values()))
    assert len(counts) == comb(6, 3)
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_the_key_alone_decides(sample):
    first, again, other = (neighbors_by_target(sample(star(500), torch.tensor([0]), (5,), key)[0]) for key in (1, 1, 2))
    assert first == again != other


def test_no_seeds_give_empty_blocks(sample):
    assert [len(block.sources) for block in sample(GRAPH, SEEDS[:0], (3, 3))] == [0, 0]


def test_the_torch_sampler_draws_what_the_compiled_one_does_in_any_batch():
    whole = neighbors_by_target(make_sampler("builtin", GRAPH, torch.device("cpu")).block(torch.arange(82), 3, 9))
    some = neighbors_by_target(make_sampler("torch", GRAPH, torch.device("cpu")).block(SEEDS, 3, 9))
    assert some == {node: whole[node] for node in SEEDS.tolist()}
