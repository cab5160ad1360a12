"""With attention="feature" and GATConv's weights, JATConv gives its outputs and gradients wherever GATConv goes."""

import copy
import gc
import inspect
import pickle
import weakref

import pytest
import torch
import torch_geometric
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer
from torch_geometric.nn import GATConv, HeteroConv, Sequential, to_hetero

from jat import JAT, JATConv
from tests.support.equations import shaken

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*(beta state|invariant checks)")


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def edges_between(sources, targets, count=30):
    """Unsorted, with repeats and self-loops, and with none into the last target."""
    generator = torch.Generator().manual_seed(0)
    ends = [torch.randint(bound, (count,), generator=generator) for bound in (sources, targets - 1)]
    return torch.cat([torch.stack(ends), torch.tensor([[1, 1, 2, 2], [1, 1, 0, 0]])], 1)


X, EDGES = randn(9, 6), edges_between(9, 9)


def ours(*arguments, **options):
    return JATConv(*arguments, attention="feature", **options)


def twins(*arguments, backend="auto", **options):
    gat, conv = shaken(GATConv(*arguments, **options)), ours(*arguments, backend=backend, **options)
    conv.load_state_dict(gat.state_dict())
    return conv, gat


def outcome(model, call, inputs, device="cpu"):
    """What `call(model, *inputs)` gives, and the gradients of its inputs and of the parameters, by name."""
    inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in inputs]
    out = call(model.to(device), *inputs)
    leaves = dict(model.named_parameters()) | {n: x for n, x in enumerate(inputs) if x.requires_grad}
    gradients = torch.autograd.grad(out, list(leaves.values()), randn(*out.shape).to(out), materialize_grads=True)
    return {"out": out.cpu()} | {name: gradient.cpu() for name, gradient in zip(leaves, gradients, strict=True)}


def assert_same(models, *inputs, call=lambda model, *inputs: model(*inputs), device="cpu", tolerance=1e-4):
    found, expected = outcome(models[0], call, inputs, device), outcome(models[1], call, inputs)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


OPTIONS = [
    {},
    {"concat": False, "residual": True},
    {"add_self_loops": False, "bias": False},
    {"negative_slope": 0.0},
    {"negative_slope": 1.5},
    {"flow": "target_to_source"},
    {"aggr": "max"},
]


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(options, backend):
    assert_same(twins(6, 5, 3, backend=backend, **options), X, EDGES)


@pytest.mark.parametrize("loops", [True, False])
def test_every_compiled_back_end_takes_every_new_input(fused, loops):
    models = twins((6, 4), 5, 3, backend=fused.name, edge_dim=2, negative_slope=0.4, add_self_loops=loops)
    inputs = X, randn(11, 4), edges_between(9, 9), randn(34, 2)
    assert_same(models, *inputs, call=lambda conv, s, t, *edges: conv((s, t), *edges), device=fused.device)


@pytest.mark.parametrize("options", [{}, {"add_self_loops": False}, {"residual": True}, {"aggr": "mean"}], ids=str)
@pytest.mark.parametrize("targets", [4, 9, 14])
@pytest.mark.parametrize("widths", [(6, 4), 6])
def test_bipartite(widths, targets, options):
    models, edges = twins(widths, 5, 2, **options), edges_between(9, targets)
    x_dst, size = randn(targets, 6 if widths == 6 else 4), (9, targets)
    assert_same(models, X, x_dst, call=lambda conv, *x: conv(x, edges))
    assert_same(models, X, x_dst, call=lambda conv, *x: conv(x, edges, None, size))
    assert_same(models, X, call=lambda conv, x: conv((x, None), edges, size=size))


@pytest.mark.parametrize("aggr", ["sum", "max"])
def test_edge_attributes_against_the_flow(aggr):
    assert_same(twins(6, 5, 2, flow="target_to_source", edge_dim=3, aggr=aggr), X, EDGES, randn(34, 3))


def test_one_x_for_a_layer_with_two_widths():
    assert_same(twins((6, 6), 5, 2), X, EDGES)


@pytest.mark.parametrize(
    "fill_value", ["mean", "add", "min", "max", "mul", 0.5, torch.tensor([1.0, -2.0, 3.0])], ids=str
)
def test_edge_attributes(fill_value):
    models = twins(6, 5, 2, edge_dim=3, fill_value=fill_value)
    assert_same(models, X, EDGES, randn(34, 3))
    assert_same(models, X, randn(34, 3), call=lambda conv, x, attr: conv(x, EDGES, edge_attr=attr))


def test_edge_weights_and_attributes_that_go_unused():
    assert_same(twins(6, 5, 2, edge_dim=1), X, EDGES, randn(34))
    assert_same(twins(6, 5, 2, edge_dim=1), X, EDGES)
    assert_same(twins(6, 5, 2), X, EDGES, randn(34, 3))


@pytest.mark.parametrize("widths", [-1, (-1, -1)])
def test_lazy_sizes(widths):
    gat, options = GATConv(widths, 5, 2, edge_dim=-1, residual=True), {"edge_dim": -1, "residual": True}
    loaded, run = ours(widths, 5, 2, **options), copy.deepcopy(ours(widths, 5, 2, **options))
    inputs = X, EDGES, randn(34, 3)
    gat(*inputs), run(*inputs)
    assert all(0 < layer.weight.abs().max() < 1 for layer in (run.res, run.lin_edge, run.lin or run.lin_src))
    for conv in (loaded, run):
        conv.load_state_dict(shaken(gat).state_dict())
        assert_same((conv, gat), *inputs)


def adjacency(layout, sources, targets, values=()):
    edges = edges_between(sources, targets).unique(dim=1)
    entries = randn(edges.shape[1], *values)
    return (
        torch.sparse_coo_tensor(edges.flip(0), entries, (targets, sources, *values)).coalesce().to_sparse(layout=layout)
    )


@pytest.mark.parametrize("loops", [True, False])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_adjacency(layout, loops):
    models, square, wide = twins(6, 5, 2, add_self_loops=loops), adjacency(layout, 9, 9), adjacency(layout, 9, 4)
    assert_same(models, X, call=lambda conv, x: conv(x, square))
    assert_same(models, X, randn(4, 6), call=lambda conv, *x: conv(x, wide))
    (found, weights), (expected, theirs) = (conv(X, square, return_attention_weights=True)[1] for conv in models)
    assert found.layout == layout
    torch.testing.assert_close([found.to_dense(), weights], [expected.to_dense(), theirs])


def test_sparse_adjacency_gives_the_number_of_targets_and_the_edges_attributes():
    conv, gat = twins(6, 5, 2, edge_dim=3)
    matrix = adjacency(torch.sparse_coo, 9, 4, (3,))
    expected = gat((X, None), matrix.indices().flip(0), matrix.values(), (9, 4))
    torch.testing.assert_close(conv((X, None), matrix), expected)
    by_column = adjacency(torch.sparse_csc, 9, 9)
    torch.testing.assert_close(conv(X, by_column), gat(X, by_column.to_sparse_coo().coalesce().indices().flip(0)))


@pytest.mark.pyg_lib
def test_torch_sparse():
    sparse = pytest.importorskip("torch_sparse")
    matrix = sparse.SparseTensor.from_edge_index(EDGES.unique(dim=1), sparse_sizes=(9, 9)).t()
    models = twins(6, 5, 2)
    assert_same(models, X, call=lambda conv, x: conv(x, matrix))
    torch.testing.assert_close(*(conv(X, matrix, return_attention_weights=True)[1].to_dense() for conv in models))


@pytest.mark.parametrize("filled", [0.0, 0.02, 0.5])
def test_a_bag_of_words_held_as_a_dense_matrix(filled):
    words = randn(200, 301) * (torch.rand(200, 301, generator=torch.Generator().manual_seed(0)) < filled)
    assert_same(twins(301, 5, 2), EDGES, call=lambda conv, edges: conv(words / 10, edges), tolerance=1e-3)


def test_other_kinds_of_tensor():
    models = twins(6, 5, 2)
    assert_same(models, X, call=lambda conv, x: conv(x, EdgeIndex(EDGES, sparse_size=(9, 9))))
    assert_same(models, EDGES, call=lambda conv, edges: conv(X.relu().to_sparse(), edges))
    assert_same(models, X.T.contiguous().T, EDGES.T.contiguous().T)
    torch.testing.assert_close(models[0](X, EDGES.int()), models[1](X, EDGES))
    assert_same([model.double() for model in models], X.double(), EDGES, tolerance=1e-10)


@pytest.mark.parametrize("loops", [True, False])
@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(nodes, loops):
    assert_same(twins(6, 5, 2, add_self_loops=loops), X[:nodes], EDGES[:, :0])


def test_a_batch_of_graphs():
    graphs = [Data(randn(n, 6), edges_between(n, n, n), randn(n + 4, 3)) for n in (3, 8, 5)]
    batch, models = Batch.from_data_list(graphs), twins(6, 5, 2, edge_dim=3)
    assert_same(models, batch.x, batch.edge_index, batch.edge_attr)
    apart = torch.cat([models[0](graph.x, graph.edge_index, graph.edge_attr) for graph in graphs])
    torch.testing.assert_close(models[0](batch.x, batch.edge_index, batch.edge_attr), apart)


def test_arguments_stand_in_gatconvs_order():
    def positional(layer):
        parameters = inspect.signature(layer.__init__).parameters.values()
        return [(each.name, each.default) for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    assert positional(JATConv) == positional(GATConv)
    assert_same(twins(6, 5, 2, False, 0.7, 0.0, True, 3, "max", False, True), X, EDGES, randn(34, 3))
    with pytest.raises(TypeError, match="attention='explicit'"):
        JATConv(6, 5, 2, True, "explicit")


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool])
@pytest.mark.parametrize("options", [{}, {"fill_value": 0.5}, {"add_self_loops": False}], ids=str)
@pytest.mark.parametrize("shape", [(34,), (34, 3)])
def test_edge_attributes_that_are_whole_numbers(shape, options, dtype):
    conv, gat = twins(6, 5, 2, edge_dim=3 if shape[1:] else 1, **options)
    ratings = (2 * randn(*shape)).abs().floor().to(dtype)
    torch.testing.assert_close(conv(X, EDGES, ratings), gat(X, EDGES, ratings.float()))


@pytest.mark.parametrize("options", [{}, {"add_self_loops": False}, {"edge_dim": 3}], ids=str)
def test_attention_weights_in_gatconvs_order(options):
    conv, gat = twins(6, 5, 2, **options)
    torch.testing.assert_close(*(layer(X, EDGES, randn(34, 3), None, True) for layer in (conv, gat)))
    assert_same((conv, gat), X, call=lambda layer, x: layer(x, EDGES, return_attention_weights=True)[1][1])


def test_dropout_falls_on_the_weights_while_training():
    conv, gat = twins(6, 5, 8, dropout=0.25, add_self_loops=False)
    edges = edges_between(9, 9, 300).unique(dim=1)
    dropped, whole = (layer(X, edges, return_attention_weights=True)[1][1] for layer in (conv.train(), gat.eval()))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.07)
    torch.testing.assert_close(dropped, whole / 0.75 * (dropped != 0))
    assert_same((conv.eval(), gat), X, edges)


def test_autocast():
    def call(conv, *inputs):
        with torch.autocast("cpu", torch.bfloat16):
            return conv(*inputs)

    assert_same(twins(6, 5, 2, edge_dim=3, residual=True), X, EDGES, randn(34, 3), call=call, tolerance=0.08)


def test_second_derivatives():
    def slope(conv, x, attr):
        return torch.autograd.grad(conv(x, EDGES, attr).square().sum(), x, create_graph=True)[0]

    assert_same(twins(6, 5, 2, edge_dim=3), X, randn(34, 3), call=slope, tolerance=1e-3)


def test_the_reference_goes_through_torch_func():
    def slopes(conv, x):
        return torch.func.vmap(torch.func.grad(lambda rows: conv(rows, EDGES).square().sum()))(x)

    conv, gat = twins(6, 5, 2, backend="reference")
    several = randn(3, 9, 6).requires_grad_()
    expected = torch.autograd.grad(sum(gat(x, EDGES).square().sum() for x in several), several)[0]
    torch.testing.assert_close(slopes(conv, several), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_trace_keeps_nothing_of_its_example():
    conv, gat = twins(301, 5, 2)
    first, second = (randn(9, 301).roll(shift, 1).relu().where(torch.arange(301) % 50 == 0, 0) for shift in (0, 1))
    traced = torch.jit.trace(conv, (first, EDGES))
    torch.testing.assert_close(traced(second, EDGES.flip(0)), gat(second, EDGES.flip(0)), rtol=1e-4, atol=1e-4)


KINDS = ["user", "item"], [("user", "rates", "item"), ("item", "suits", "user"), ("user", "knows", "user")]
LINKS = dict(zip(KINDS[1], [edges_between(9, 4), edges_between(4, 9), EDGES], strict=True))


class TwoLayers(torch.nn.Module):
    def __init__(self, layer, width=6, **options):
        super().__init__()
        self.first, self.second = layer(width, 3, 2, **options), layer(width, 4, **options)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def hetero_conv(layer):
    return HeteroConv({kind: layer((-1, -1), 4, 2, add_self_loops=False) for kind in KINDS[1]})


def converted(layer):
    return to_hetero(TwoLayers(layer, (-1, -1), add_self_loops=False), KINDS)


@pytest.mark.parametrize("build", [hetero_conv, converted])
def test_several_kinds_of_node(build):
    def call(model, users, items):
        out = model({"user": users, "item": items}, LINKS)
        return torch.cat([out["user"], out["item"]])

    model, gat = build(ours), build(GATConv)
    call(model, X, randn(4, 2)), call(gat, X, randn(4, 2))
    model.load_state_dict(shaken(gat).state_dict())
    assert_same((model, gat), X, randn(4, 2), call=call)


def networks(**options):
    model, gat = TwoLayers(ours, **options), shaken(TwoLayers(GATConv, **options))
    model.load_state_dict(gat.state_dict())
    return model, gat


def explained(model, algorithm, **masks):
    torch.manual_seed(0)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    return Explainer(model, algorithm, "model", config, edge_mask_type="object", **masks)(X, EDGES, index=0).to_dict()


@pytest.mark.parametrize("loops", [True, False])
def test_explainers(loops):
    models = networks(add_self_loops=loops)
    found, expected = (explained(model, GNNExplainer(10), node_mask_type="attributes") for model in models)
    assert found["edge_mask"].std() > 0.1
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(*(explained(model, AttentionExplainer()) for model in models))
    assert not models[0].first.builds_messages
    assert_same(models, X, EDGES)


def test_the_papers_network_is_explained_as_gats_are():
    network, gats = shaken(JAT(6, 3, 4, heads=2, attention="feature")), [GATConv(6, 3, 2), GATConv(6, 4)]
    for conv, gat in zip(network.convs, gats, strict=True):
        gat.load_state_dict(conv.state_dict())
    peer = Sequential("x, e", [(gats[0], "x, e -> x"), torch.nn.ELU(), (gats[1], "x, e -> x")])
    torch.testing.assert_close(*(explained(model, GNNExplainer(10)) for model in (network, peer)), rtol=1e-3, atol=1e-3)


@pytest.mark.pyg_lib  # That environment has PyG 2.7.
@pytest.mark.skipif(not torch_geometric.__version__.startswith("2.7"), reason="GATConv itself fails to script")
def test_torchscript():
    model, gat = networks(residual=True)
    assert_same((torch.jit.script(model), gat), X, EDGES)


def test_a_layer_lives_as_long_as_the_twin_that_is_scripted_in_its_place():
    conv = JATConv(6, 5, attention="feature", epsilon=0)
    twin, original = conv.__prepare_scriptable__(), weakref.ref(conv)
    del conv
    gc.collect()
    assert original() is not None and isinstance(twin, GATConv)


def test_torchscript_is_refused_for_joint_attention():
    with pytest.raises(NotImplementedError, match=r"torch\.export"):
        torch.jit.script(TwoLayers(JATConv))


def test_copies_and_pickles():
    conv, gat = twins((6, 6), 5, 2, edge_dim=3)
    assert_same((pickle.loads(pickle.dumps(copy.deepcopy(conv))), gat), X, EDGES, randn(34, 3))


def test_resetting_draws_every_matrix_again():
    conv = shaken(JATConv((6, 4), 5, 2, edge_dim=3, residual=True))
    before = copy.deepcopy(conv.state_dict())
    conv.reset_parameters()
    assert not any(torch.equal(before[name], value) for name, value in conv.state_dict().items())
    assert not conv.bias.any()


class Bipartite(torch.nn.Module):
    def __init__(self, layer, **options):
        super().__init__()
        self.conv = layer((6, 4), 5, 2, edge_dim=3, residual=True, **options)

    def forward(self, x_src, x_dst, edge_index, edge_attr):
        return self.conv((x_src, x_dst), edge_index, edge_attr)


def bipartite_inputs(sources, targets, edges):
    return randn(sources, 6), randn(targets, 4), edges_between(sources, targets, edges - 4), randn(edges, 3)


def bipartite_models(backend="auto", **options):
    model, gat = Bipartite(ours, backend=backend, **options), shaken(Bipartite(GATConv, **options))
    model.load_state_dict(gat.state_dict())
    return model, gat


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "backend"),
    [("aot_eager", "auto"), ("aot_eager", "reference"), ("inductor", "auto")],
)
def test_one_compiled_graph_serves_every_size(compiler, backend):
    torch.compiler.reset()
    models = bipartite_models(backend)
    models[0].compile(fullgraph=True, dynamic=True, backend=compiler)
    assert_same(models, *bipartite_inputs(13, 7, 34))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(models, *bipartite_inputs(20, 11, 50))


@pytest.mark.parametrize("loops", [True, False])
def test_an_exported_program_serves_every_size(loops, tmp_path):
    model, gat = bipartite_models(add_self_loops=loops)
    free = torch.export.Dim.DYNAMIC
    shapes = {0: free}, {0: free}, {1: free}, {0: free}
    torch.export.save(
        torch.export.export(model, bipartite_inputs(13, 7, 34), dynamic_shapes=shapes), tmp_path / "a.pt2"
    )
    assert_same((torch.export.load(tmp_path / "a.pt2").module(), gat), *bipartite_inputs(20, 11, 50))


@pytest.mark.parametrize("way", ["compile", "export"])
def test_joint_attention_compiles_and_exports_too(way):
    torch.compiler.reset()
    options = {"heads": 2, "attention": "node-wise", "epsilon": "learned", "num_nodes": 9, "attention_dropout": 0.3}
    network, inputs = shaken(JAT(6, 3, 4, **options)), (X, EDGES, randn(34))
    if way == "compile":
        traced = copy.deepcopy(network)
        traced.compile(fullgraph=True, backend="aot_eager")
        assert not torch.equal(traced(*inputs), traced(*inputs))
        traced.eval()
    else:
        traced = torch.export.export(network.eval(), inputs).module()
    assert_same((traced, network.eval()), *inputs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ours(6, 5)(X, EDGES, size=(9, 4)), "9 targets, but the size says 4"),
        (lambda: ours(6, 5)((X, X[:3]), EDGES), "outside 0 to 2"),
        (lambda: ours(6, 5)(X, -EDGES), "outside 0 to 8"),
        (lambda: ours(6, 5)(X[None], EDGES), r"\[N, in_channels\]"),
        (lambda: ours(6, 5, edge_dim=3)(X, EDGES, randn(5, 3)), "edge_attr must have one value for each column"),
        (lambda: ours(6, 5, epsilon=0.5, add_self_loops=False), "needs add_self_loops"),
        (lambda: ours(6, 5, epsilon=0.5)((X[:4], X), edges_between(4, 9)), "more targets than sources"),
        (lambda: JATConv(6, 5, attention="uniform", edge_dim=3), "leave out edge_dim"),
        (lambda: JATConv(6, 5, edge_dim=1)(X, EDGES, randn(34)), "needs c"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
