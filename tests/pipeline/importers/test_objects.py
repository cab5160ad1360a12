"""Graphs and arrays that are given as Python objects."""

import datetime
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.transforms import ToUndirected

from jat_pipeline.errors import InputError
from jat_pipeline.importers import demo
from jat_pipeline.importers.objects import as_array, fingerprint_of, import_graph
from jat_pipeline.importers.records import columns_of
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.settings import schema

ENDS = torch.tensor([[0, 4, 2, 2], [1, 0, 2, 1]])
X = torch.arange(12.0).reshape(6, 2)
Y = torch.arange(6) % 2
TIMES = torch.tensor([40, 10, 30, 20])


def columns(edges):
    return {name: column.to_pylist() for name, column in edges.attributes.items()}


def test_pyg_data():
    masks = torch.eye(6, dtype=torch.bool)[:, :3]
    data = Data(X, EdgeIndex(ENDS), X[:4].half(), Y, time=TIMES, edge_type=Y[:4], val_mask=masks)
    graph = import_graph(data, schema.Data(split_index=2))
    nodes = graph.nodes[""]
    (edges,) = graph.edges
    np.testing.assert_array_equal(nodes.features, X)
    np.testing.assert_array_equal(nodes.labels, Y)
    np.testing.assert_array_equal(nodes.masks["valid"], masks[:, 2])
    np.testing.assert_array_equal([edges.sources, edges.targets], ENDS)
    assert columns(edges) == {
        "edge_attr": X[:4].tolist(),
        "edge_time": TIMES.tolist(),
        "edge_type": ["type 0", "type 1"] * 2,
    }
    assert edges.types == {"edge_time": "time", "edge_type": "category"}
    assert "left out" not in str(graph.notes)


def test_fields_that_are_not_read_are_named_and_change_nothing():
    graph = import_graph(Data(X, ENDS, pos=X, time=Y, edge_label=TIMES, title="a"))
    assert graph.notes == ["The Data has fields that were left out: 'edge_label', 'pos', 'time', 'title'."]
    graph.notes.clear()
    assert fingerprint_of(graph) == fingerprint_of(import_graph(Data(X, ENDS)))


def test_temporal_data():
    graph = import_graph(TemporalData(*ENDS, t=TIMES, msg=X[:4], y=Y[:4]))
    assert columns(graph.edges[0]) == {"edge_attr": X[:4].tolist(), "edge_time": TIMES.tolist()}
    assert graph.edges[0].types == {"edge_time": "time"}
    np.testing.assert_array_equal([graph.edges[0].sources, graph.edges[0].targets], ENDS)
    assert graph.nodes[""].count == 5 and graph.nodes[""].labels is None
    assert graph.notes == ["The TemporalData has fields that were left out: 'y'."]


def shops():
    data = HeteroData()
    data["user"].x = X
    data["user"].y = Y
    data["user", "pays", "shop"].edge_index = ENDS
    data["user", "pays", "shop"].edge_attr = X[:4]
    return data


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_hetero_data():
    data = shops()
    data["user"].pos = X
    data["user", "pays", "shop"].stars = TIMES
    data["bank"].title = "a"
    data.source = "ledger"
    graph = import_graph(data)
    assert [(kind, nodes.count) for kind, nodes in graph.nodes.items()] == [("bank", 0), ("shop", 3), ("user", 6)]
    assert [(edges.name, edges.kinds) for edges in graph.edges] == [("user-pays-shop", ("user", "shop"))]
    assert all(repr(field) in str(graph.notes) for field in ("pos", "stars", "title", "source"))
    assert data.node_types == ["user", "bank"]


@pytest.mark.parametrize(
    ("fields", "is_kept"),
    [
        ({"edge_index": ENDS.flip(0), "edge_attr": X[:4]}, False),
        ({"edge_index": ENDS.flip(0, 1).int(), "edge_attr": X[:4].flip(0)}, False),
        ({"edge_index": ENDS.flip(0)}, False),
        ({"edge_index": ENDS.flip(0), "edge_attr": -X[:4]}, True),
        ({"edge_index": ENDS.flip(0), "edge_weight": TIMES}, True),
        ({"edge_index": ENDS.flip(0)[:, :3]}, True),
        ({"edge_index": torch.stack([ENDS[1], ENDS[0] + 1])}, True),
    ],
)
def test_a_reverse_relation_is_left_out_only_if_it_is_a_mirror(fields, is_kept):
    data = shops()
    data["shop", "rev_pays", "user"].update(fields)
    graph = import_graph(data)
    assert ("shop-rev_pays-user" in [edges.name for edges in graph.edges]) == is_kept
    assert ("mirrors" in str(graph.notes)) != is_kept


def test_what_to_undirected_adds_changes_no_edge():
    assert fingerprint_of(import_graph(ToUndirected()(shops())).edges) == fingerprint_of(import_graph(shops()).edges)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Data(X), "no edge_index"),
        (Data(X, ENDS.T), r"\[2, E\]"),
        (Data(X[:3], ENDS), "nodes run from 0 to 2"),
        (Data(X, ENDS, y=Y[:1]), "labels of shape"),
        (Data(X / 0, ENDS), "must be finite"),
        (HeteroData({"a:b": {"x": X}}), "colon"),
        (HeteroData({("a", "to", "b"): {"edge_index": ENDS[0]}}), r"\[2, E\]"),
        (sparse.csr_array((2, 3)), "must be square"),
        (nx.Graph(), "no nodes"),
    ],
)
def test_faulty_graphs_are_refused(value, message):
    with pytest.raises(InputError, match=message):
        import_graph(value)


@pytest.mark.parametrize("value", [pd.DataFrame({"edge_index": [0]}), pa.table({"a": [0]}), X, {"a": 1}, "cora"])
def test_other_objects_are_no_graphs(value):
    assert import_graph(value) is None


def test_a_sparse_adjacency_equals_networkxs_reading():
    matrix = sparse.random_array((9, 9), density=0.3, format="coo", rng=0)
    (edges,) = import_graph(matrix).edges
    theirs = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph).edges(data="weight")
    assert set(zip(edges.sources, edges.targets, columns(edges)["weight"], strict=True)) == set(theirs)
    assert import_graph(matrix.astype(bool)).edges[0].attributes == {}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.clone().requires_grad_(),
        torch.Tensor.bfloat16,
        torch.Tensor.tolist,
        torch.Tensor.to_sparse_csr,
        lambda x: x.half().to_sparse(),
        lambda x: sparse.coo_matrix(x.numpy()),
    ],
)
def test_arrays(form):
    np.testing.assert_array_equal(as_dense(as_array(form(X))), X)


@pytest.mark.parametrize("value", [[[1], [1, 2]], [{}], object()])
def test_what_is_no_array_is_refused(value):
    with pytest.raises(InputError, match="Cannot use this"):
        as_array(value)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, np.float32(2.5), float("nan")], [1.0, 2.5, None]),
        ([1, "a", ""], ["1", "a", None]),
        ([torch.ones(2), (0, 2), np.ones((1, 2))], [[1, 1], [0, 2], [1, 1]]),
        (["a", {"c", "b"}, None], [["a"], ["b", "c"], None]),
        ([datetime.date(2024, 2, 1), np.datetime64("2024-02-02")], ["2024-02-01", "2024-02-02"]),
    ],
)
def test_records_become_columns(cells, expected):
    found = columns_of([*({"v": cell} for cell in cells), {7: True}])
    assert found["v"].to_pylist() == [*expected, None]
    assert found["7"].to_pylist() == [None] * len(cells) + [True]


def test_a_fingerprint_follows_the_content_and_not_the_layout():
    table = pa.table({"a": ["x", None, "yz"], "b": [[1.0], None, [2.0]], "c": [True, False, None]})
    twice = pa.concat_tables([table, table])
    layouts = [table, twice.combine_chunks()[3:], twice.combine_chunks()[:3], pa.concat_tables([table[:1], table[1:]])]
    assert len(set(map(fingerprint_of, layouts))) == 1
    assert fingerprint_of(np.asfortranarray(X)) == fingerprint_of(X.numpy())

    different = [table, table[:2], table.rename_columns(["a", "b", "d"]), table.take([2, 1, 0])]
    different += [pa.table({"a": pa.array([name]).dictionary_encode()}) for name in "xy"]
    different += [X.numpy(), X.numpy().reshape(3, 4), X.numpy().view(np.int32), *(sparse.csr_array(x) for x in (X, -X))]
    different += [import_graph(kind([(0, 1)])) for kind in (nx.Graph, nx.DiGraph)]
    different += [import_graph(Data(X, ENDS, edge_weight=weights)) for weights in (TIMES, TIMES + 1)]
    assert len(set(map(fingerprint_of, different))) == len(different)


def test_a_fingerprint_is_the_same_in_another_process():
    program = (
        "import sys, networkx; from jat_pipeline.importers.objects import *;"
        "graph = networkx.Graph([('a', 'b', {'tags': set('uvwxyz')})]);"
        "print(fingerprint_of(import_graph(graph)), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert printed == [fingerprint_of(import_graph(nx.Graph([("a", "b", {"tags": set("uvwxyz")})]))), "False"]


def test_the_demo_names_its_classes():
    assert np.unique(demo.read().nodes[""].labels).tolist() == demo.FIELDS
