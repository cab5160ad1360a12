import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GATConv

from jat import JAT, JATConv, self_expression
from jat.nn.attention import MODES
from tests.support import equations
from tests.support.equations import shaken
from tests.support.graphs import dense, edge_index, from_pairs, random_graph

GRAPH = from_pairs(edge_index(random_graph(11, 25)).T.tolist(), 12)  # The last node is isolated.
EDGES, A = edge_index(GRAPH), torch.tensor(dense(GRAPH)).float()


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def assert_follows_the_equations(conv, device="cpu"):
    x, c = randn(12, conv.in_channels).requires_grad_(), randn(12, 12).requires_grad_()
    edges = torch.cat([EDGES, torch.arange(12).expand(2, 12)], 1)
    results = []
    for place in ("cpu", device):
        conv.to(place)
        if results:
            out = conv(x.to(place), edges.to(place), c[edges[1], edges[0]].to(place)).cpu()
        else:
            out = equations.layer(conv, x, A, c)
        gradients = torch.autograd.grad(out, [x, c, *conv.parameters()], randn(*out.shape), materialize_grads=True)
        results.append([out, *(gradient.cpu() for gradient in gradients)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("attention", MODES)
def test_every_mode_follows_its_equation(attention, fused):
    for backend, device in (("reference", "cpu"), (fused.name, fused.device)):
        conv = JATConv(5, 3, 2, attention=attention, epsilon="learned", backend=backend, num_nodes=12)
        assert_follows_the_equations(shaken(conv), device)


@pytest.mark.parametrize("concat", [True, False])
@pytest.mark.parametrize("widths", [(3, 20), (20, 3)], ids=["widening", "narrowing"])
def test_both_orders_of_projection(widths, concat):
    assert_follows_the_equations(shaken(JATConv(*widths, 3, concat, epsilon=0.7, residual=True)))


@pytest.mark.parametrize("concat", [True, False])
def test_feature_attention_is_gatconv(concat):
    gat, conv, x = shaken(GATConv(5, 4, 3, concat)), JATConv(5, 4, 3, concat, attention="feature"), randn(12, 5)
    conv.load_state_dict(gat.state_dict())
    directed = torch.cat([EDGES[:, ::3], torch.tensor([[2], [2]])], 1)
    torch.testing.assert_close(conv(x, directed), gat(x, directed))
    torch.testing.assert_close(*(layer(x, directed, return_attention_weights=True) for layer in (conv, gat)))


def test_c_may_be_named_beside_edge_attributes_that_go_unused():
    conv = shaken(JATConv(5, 4))
    x = randn(12, 5)
    c = randn(EDGES.shape[1])
    torch.testing.assert_close(conv(x, EDGES, -c, c=c), conv(x, EDGES, c))
    with pytest.raises(ValueError, match="needs c"):
        conv(x, EDGES, edge_attr=c)


@pytest.mark.parametrize("attention", MODES)
def test_every_parameter_gets_a_gradient(attention):
    network = shaken(JAT(5, 4, 3, heads=2, attention=attention, epsilon="learned", num_nodes=12))
    network(randn(12, 5), EDGES, randn(EDGES.shape[1])).square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("attention", ["implicit", "explicit"])
def test_epsilon_tells_apart_what_attention_alone_cannot(attention):
    """Corollary 1: node 0 sees {a, b} and node 2 sees {a, a, b, b}."""
    edges = edge_index(from_pairs([(0, 1), (2, 3), (2, 4), (2, 5)], 6))
    x, c = randn(2, 5)[[0, 1, 0, 0, 1, 1]], torch.zeros(8)
    plain, improved = (shaken(JATConv(5, 4, 2, attention=attention, epsilon=e))(x, edges, c) for e in (0.0, 0.5))
    torch.testing.assert_close(plain[0], plain[2])
    assert (improved[0] - improved[2]).abs().max() > 0.05


def test_epsilon_divides_by_the_degree_in_the_whole_graph():
    x, degree = randn(12, 5), torch.arange(12) + 50
    plain, improved = (shaken(JATConv(5, 4, attention="feature", epsilon=e)) for e in (0.0, 2.0))
    extra = improved(x, EDGES, degree=degree) - plain(x, EDGES)
    torch.testing.assert_close(extra, 2 / (degree[:, None] + 1) * plain.lin(x))


def test_an_unseen_node_gets_the_layers_gate():
    node_wise, implicit = shaken(JATConv(5, 4, attention="node-wise", num_nodes=12)), JATConv(5, 4)
    assert not JATConv(5, 4, attention="node-wise", num_nodes=12).node_gate.any()
    implicit.load_state_dict(node_wise.state_dict(), strict=False)
    given = randn(12, 5), EDGES, randn(EDGES.shape[1])
    torch.testing.assert_close(node_wise(*given, n_id=torch.arange(12, 24)), implicit(*given))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EDGES, None), "needs c"),
        ((EDGES, torch.zeros(3)), "one value for each column"),
        ((EDGES + 5, torch.zeros(EDGES.shape[1])), "outside 0 to 11"),
        ((EDGES.T, torch.zeros(2)), r"\[2, E\]"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        JATConv(5, 4)(randn(12, 5), *arguments)


@pytest.mark.pyg_lib
def test_it_drops_into_neighbor_loader():
    edges = edge_index(random_graph(60, 400))
    data = Data(randn(60, 5), edges, c=self_expression(edges, 60), degree=edges[1].bincount(minlength=60))
    network = shaken(JAT(5, 4, 3, heads=2, epsilon=0.5))
    whole = network(data.x, data.edge_index, data.c)
    for batch in NeighborLoader(data, [-1, -1], batch_size=7, shuffle=True):
        out = network(batch.x, batch.edge_index, batch.c, degree=batch.degree)[: batch.batch_size]
        torch.testing.assert_close(out, whole[batch.n_id[: batch.batch_size]], rtol=1e-4, atol=1e-4)
