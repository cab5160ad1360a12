import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn.functional import gelu, layer_norm, leaky_relu

from jat import JAT
from jat.inference import layerwise as inference
from jat.inference.evaluation import Evaluation
from jat.nn.attention import MODES
from jat.nn.deep import Deep
from jat.nn.multi_hop import MultiHop
from jat.training.inputs import Inputs
from jat.training.loader import GraphLoader, prefetched
from tests.support import equations
from tests.support.graphs import dense
from tests.support.training import EDGE_CHANNELS, FEATURES, GRAPH, NODES, C

A, X = torch.tensor(dense(GRAPH)).float(), torch.tensor(FEATURES).relu()
DENSE_C = torch.diag(torch.tensor(C[-NODES:]))
DENSE_C[GRAPH.rows().tolist(), GRAPH.indices.tolist()] = torch.tensor(C[:-NODES])


def assert_every_way_gives(expected, network, is_sparse, monkeypatch, c=C):
    monkeypatch.setattr(inference, "FLOATS_A_CHUNK", 4000)
    loader = GraphLoader(GRAPH, Inputs(sparse.csr_array(X.numpy()) if is_sparse else X.numpy()), c)
    for nodes in (np.arange(NODES), np.array([3, 77, 149])):
        blocks = loader.sampler.sample(loader.tensor(nodes), [-1] * network.depth, 0)
        batch = network.run(loader.inputs.take(blocks[0].node_ids), blocks, [loader.c(b) for b in blocks], 0)
        torch.testing.assert_close(batch, expected[nodes], rtol=1e-3, atol=1e-4)
        evaluation = Evaluation(network, loader, nodes)
        assert max(map(len, evaluation.chunks)) > 1
        torch.testing.assert_close(evaluation.logits(), expected[nodes], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("is_sparse", "hidden", "layers"), [(False, 12, 2), (False, 2, 3), (True, 12, 2)])
@pytest.mark.parametrize("attention", MODES)
def test_full_fanout_and_layerwise_equal_the_dense_network(attention, is_sparse, hidden, layers, monkeypatch):
    options = {"heads": 2, "output_heads": 2, "epsilon": 0.3, "residual": layers == 3, "num_nodes": NODES}
    network = equations.shaken(JAT(8, hidden, 3, layers, attention=attention, dropout=0.5, **options)).eval()
    expected = equations.layer(network.convs[0], X, A, DENSE_C)
    for conv in network.convs[1:]:
        expected = equations.layer(conv, torch.nn.functional.elu(expected), A, DENSE_C)
    assert_every_way_gives(expected, network, is_sparse, monkeypatch)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_deep_network_and_its_gradients_follow_its_equations(is_sparse, monkeypatch):
    network = equations.shaken(Deep(8, 5, 3, 2, channels=6, heads=2, dropout=0.5)).eval()
    channels, nodes = torch.zeros(NODES, NODES, 6), list(range(NODES))
    channels[GRAPH.rows().tolist() + nodes, GRAPH.indices.tolist() + nodes] = torch.tensor(EDGE_CHANNELS).float()
    h = gelu(network.lin(X))
    for block in network.blocks:
        z = block.lin(layer_norm(h, (10,))).view(NODES, 2, 5)
        logits = leaky_relu((z * block.att_dst).sum(2)[:, None] + (z * block.att_src).sum(2), 0.2)
        logits = logits + 3 * channels @ block.channel_weights.T + (A + torch.eye(NODES)).log()[:, :, None]
        m = torch.einsum("ijh,jhf->ihf", logits.softmax(1), z)
        h = h + block.outer(gelu(block.inner(torch.cat([z.flatten(1), m.flatten(1)], 1))))
    expected = network.classifier(layer_norm(h, (10,)))
    assert_every_way_gives(expected, network, is_sparse, monkeypatch, EDGE_CHANNELS)

    loader = GraphLoader(GRAPH, Inputs(X.numpy()), EDGE_CHANNELS)
    blocks = loader.sampler.sample(torch.arange(5), [-1, -1], 0)
    found = network.run(X[blocks[0].node_ids], blocks, [loader.c(block) for block in blocks], 0)
    gradients = (torch.autograd.grad(out.square().sum(), list(network.parameters())) for out in (found, expected[:5]))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("attention", ["implicit", "explicit", "uniform"])
def test_the_multi_hop_network_follows_its_equation(attention, monkeypatch):
    network = equations.shaken(MultiHop(8, 5, 3, 3, attention=attention, hop_decay=0.5, node_dropout=0.5)).eval()
    z, size = network.lin(X), A.sum(1) + 1
    step = equations.alpha(network.attend, z[:, None], A, DENSE_C)[0] * (size[:, None] / size).sqrt()
    mean = sum(0.5**hop * step.matrix_power(hop) for hop in range(4)) / 1.875
    assert_every_way_gives(network.classifier((mean @ z + network.bias).relu()), network, True, monkeypatch)


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_inputs_are_normalised_and_labels_masked(is_sparse, norm):
    known, nodes, shown = (np.eye(NODES, 3, dtype=np.float32), torch.tensor([2, 0, 50]), torch.tensor([1.0, 0, 1]))
    features = sparse.csr_array(X.numpy()) if is_sparse else X.numpy()
    rows = Inputs(features, norm, known_labels=sparse.csr_array(known)).take(nodes, shown)
    if is_sparse:
        rows = torch.zeros(3, 11).index_put((rows.pattern.targets, rows.pattern.sources), rows.values)
    labels = torch.tensor([[0.0, 0, 1], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(rows, torch.cat([torch.nn.functional.normalize(X[nodes], norm), labels], 1))


def test_prefetching_keeps_the_order_and_passes_errors_on():
    ahead = prefetched(lambda job: 6 // job, [3, 2, 0], torch.device("cpu"))
    assert [next(ahead), next(ahead)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(ahead)
