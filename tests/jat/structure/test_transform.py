import networkx as nx
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import HeteroConv, to_hetero
from torch_geometric.transforms import ToUndirected

from jat import AddSelfExpression, JATConv, self_expression
from tests.support.graphs import edge_index, random_graph

EDGES = edge_index(random_graph(30, 120))


def test_c_and_degrees_are_stored_on_a_copy_and_survive_batching():
    data = Data(edge_index=EDGES.flip(1), num_nodes=31)
    found = AddSelfExpression(2.0)(data)
    assert "c" not in data and found.c.any()
    assert torch.equal(found.c, self_expression(data.edge_index, 31, 2.0))
    assert torch.equal(found.degree, EDGES[1].bincount(minlength=31))
    both = Batch.from_data_list([found, found])
    torch.testing.assert_close(both.c, self_expression(both.edge_index, 62, 2.0), rtol=0, atol=0.02)
    assert repr(AddSelfExpression(2.0)) != repr(AddSelfExpression())


def test_channels_follow_the_edges():
    data = AddSelfExpression(channels=True)(Data(edge_index=EDGES.flip(1), num_nodes=30))
    pairs = data.edge_index.T.tolist()
    jaccard = torch.tensor([value for *_, value in nx.jaccard_coefficient(nx.Graph(pairs), pairs)])
    expected = {0: data.c.sign() * data.c.abs().sqrt(), 2: jaccard, 4: data.degree[data.edge_index[0]].log1p()}
    for channel, values in expected.items():
        assert torch.stack([data.edge_channels[:, channel], values]).corrcoef()[0, 1] > 0.9999
    assert data.loop_channels.shape == (30, 6) and data.loop_channels[:, 5].min() > data.edge_channels[:, 5].max()


def ratings():
    data, generator = HeteroData(), torch.Generator().manual_seed(0)
    data["user"].x, data["item"].x = torch.randn(30, 5, generator=generator), torch.randn(10, 3, generator=generator)
    data["user", "rates", "item"].edge_index = EDGES[:, EDGES[1] < 10]
    return ToUndirected()(data)


def test_kinds_are_solved_as_one_graph():
    data = ratings()
    whole, found = data.to_homogeneous(), AddSelfExpression()(data)
    expected = self_expression(whole.edge_index, 40, self_loops=True)
    assert expected.any() and torch.equal(torch.cat([store.c for store in found.edge_stores]), expected)
    assert torch.equal(found["item"].degree, data["rates"].edge_index[1].bincount(minlength=10))


class OneLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = JATConv((-1, -1), 4, 2, add_self_loops=False)

    def forward(self, x, edge_index, c):
        return self.conv(x, edge_index, c)


@pytest.mark.parametrize("converted", [False, True])
def test_each_kind_of_edge_gets_its_own_c(converted):
    data = AddSelfExpression()(ratings())
    if converted:
        model = to_hetero(OneLayer(), data.metadata(), input_map={"c": "edge"})
        found = model(data.x_dict, data.edge_index_dict, data.c_dict)
    else:
        model = HeteroConv({kind: OneLayer().conv for kind in data.edge_types})
        found = model(data.x_dict, data.edge_index_dict, c_dict=data.c_dict)
    layers = [module for module in model.modules() if isinstance(module, JATConv)]
    for layer, (source, name, target) in zip(layers, data.edge_types, strict=True):
        inputs = (data[source].x, data[target].x), data[name].edge_index
        torch.testing.assert_close(found[target], layer(*inputs, data[name].c))
        assert not found[target].allclose(layer(*inputs, data[name].c * 0))


def test_c_that_to_hetero_took_for_a_node_input_is_named():
    data = AddSelfExpression()(ratings())
    with pytest.raises(ValueError, match="input_map"):
        to_hetero(OneLayer(), data.metadata())(data.x_dict, data.edge_index_dict, data.c_dict)


def test_a_graph_without_an_edge_list_is_refused():
    with pytest.raises(ValueError, match="needs edge_index"):
        AddSelfExpression()(Data(torch.ones(3, 2)))
