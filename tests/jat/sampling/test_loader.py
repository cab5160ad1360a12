import pytest
import torch
import torch_geometric
from torch_geometric.data import Data, HeteroData

from jat import JAT, AddSelfExpression, NeighborLoader
from tests.support.equations import shaken

GENERATOR = torch.Generator().manual_seed(0)
EDGES = torch.randint(59, (2, 400), generator=GENERATOR)  # Directed, with repeats and self-loops.
DATA = Data(torch.randn(60, 5, generator=GENERATOR), EDGES, torch.arange(400.0))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_whole_neighborhoods_give_the_whole_graphs_logits(workers):
    data, network = AddSelfExpression()(DATA), shaken(JAT(5, 4, 3, heads=2, epsilon=0.5))
    whole, seen = network(data.x, data.edge_index, data.c, degree=data.degree), []
    for batch in NeighborLoader(data, [-1, -1], batch_size=7, shuffle=True, num_workers=workers):
        out = network(batch.x, batch.edge_index, batch.c, degree=batch.degree)[: batch.batch_size]
        seen += batch.n_id[: batch.batch_size].tolist()
        torch.testing.assert_close(out, whole[seen[-batch.batch_size :]], rtol=1e-4, atol=1e-4)
    assert sorted(seen) == list(range(60)) != seen


def test_each_hop_draws_distinct_incoming_edges_of_the_new_nodes():
    (batch,) = NeighborLoader(DATA, [3, 2], torch.tensor([4, 59, 9]), batch_size=3)
    assert torch.equal(batch.n_id[batch.edge_index], EDGES[:, batch.e_id])
    assert torch.equal(batch.edge_attr, batch.e_id.float()) and torch.equal(batch.x, DATA.x[batch.n_id])
    assert len(batch.e_id.unique()) == len(batch.e_id) and len(batch.n_id.unique()) == len(batch.n_id)
    fanouts = torch.tensor([3, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
    expected = torch.minimum(EDGES[1].bincount(minlength=60)[batch.n_id], fanouts)
    assert torch.equal(batch.edge_index[1].bincount(minlength=len(fanouts)), expected)


def test_draws_are_even_and_follow_torchs_seed():
    loader = NeighborLoader(DATA, [2], torch.full((600,), 4))
    torch.manual_seed(0)
    drawn = torch.cat([batch.e_id for batch in loader])
    counts = drawn.bincount(minlength=400)[EDGES[1] == 4]
    assert counts.sum() == 1200 and (counts - 1200 / len(counts)).abs().max() < 50
    torch.manual_seed(0)
    assert torch.equal(drawn[:2], next(iter(loader)).e_id)


@pytest.mark.pyg_lib
def test_batches_are_pygs():
    mask = torch.arange(60) % 3 == 0
    loaders = (
        kind(DATA, [-1, -1], input_nodes=mask, batch_size=6)
        for kind in (NeighborLoader, torch_geometric.loader.NeighborLoader)
    )
    for ours, theirs in zip(*loaders, strict=True):
        assert (ours.num_sampled_nodes, ours.num_sampled_edges) == (theirs.num_sampled_nodes, theirs.num_sampled_edges)
        assert set(ours.keys()) == set(theirs.keys()) and torch.equal(ours.input_id, theirs.input_id)
        assert torch.equal(ours.e_id.sort().values, theirs.e_id.sort().values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((HeteroData(), [2]), "to_homogeneous"), ((DATA, [-2]), "-1 for all"), ((DATA, [2], [60]), "outside 0 to 59")],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        NeighborLoader(*arguments)
