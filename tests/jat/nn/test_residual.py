import pytest
import torch

from benchmarks.gpu.peers import PeerBlock
from jat import JATBlock
from jat.graph.block import block_from_edges
from jat.nn.deep import Deep
from tests.support.equations import shaken
from tests.support.graphs import edge_index, random_graph

EDGES = edge_index(random_graph(12, 25))
H, OF_EDGES, OF_LOOPS = (
    torch.randn(shape, generator=torch.Generator().manual_seed(0)) for shape in ((12, 8), (EDGES.shape[1], 3), (12, 3))
)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_block_is_the_one_written_in_pyg(compiled):
    block, peer = shaken(JATBlock(8, 2, edge_dim=3)), PeerBlock(8, 2, 3, 0.0)
    peer.load_state_dict(block.state_dict())
    if compiled:
        block.compile(fullgraph=True, backend="aot_eager")
    looped = torch.cat([EDGES, torch.arange(12).expand(2, 12)], 1), torch.cat([OF_EDGES, OF_LOOPS])
    outs = block(H, EDGES, OF_EDGES, OF_LOOPS), peer(H, looped[0], 12, looped[1])
    found, expected = (
        {"out": out} | {name: torch.autograd.grad(out.square().sum(), p, retain_graph=True) for name, p in named}
        for out, named in zip(outs, (block.named_parameters(), peer.named_parameters()), strict=True)
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(block(H, *looped), outs[0])


def test_it_takes_the_weights_of_the_default_networks_blocks():
    network, block = shaken(Deep(8, 4, 3, 1, channels=3, heads=2)).eval(), JATBlock(8, 2, 3, dropout=0.5).eval()
    block.load_state_dict(network.blocks[0].state_dict())
    rows = block_from_edges(EDGES, 12)
    expected = network.run(H, [rows], [torch.cat([OF_EDGES, torch.zeros(1, 3)])[rows.edge_ids]], 0)
    h = block(torch.nn.functional.gelu(network.lin(H)), EDGES, OF_EDGES)
    torch.testing.assert_close(network.classifier(torch.nn.functional.layer_norm(h, (8,))), expected)
    assert not torch.equal(block.train()(H, EDGES, OF_EDGES), block(H, EDGES, OF_EDGES))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: JATBlock(8, 3), "does not divide"),
        (lambda: JATBlock(8, edge_dim=3)(H, EDGES), "needs edge_attr"),
        (lambda: JATBlock(8)(H, EDGES, OF_EDGES), "give it edge_dim"),
        (lambda: JATBlock(8, edge_dim=2)(H, EDGES, OF_EDGES), "one value for each column"),
        (lambda: JATBlock(8)((H, H), EDGES), "one tensor"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
