"""Planetoid, OGB, LINQS and .npz files, and single arrays."""

import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from torch_geometric.io import read_planetoid_data

from jat.runtime.mapped import is_mapped
from jat_pipeline.errors import InputError
from jat_pipeline.importers import arrays, catalog
from jat_pipeline.importers.formats import find_graph
from jat_pipeline.runtime.matrices import as_dense
from jat_pipeline.settings.schema import Data

PAIRS = np.array([[1, 2], [2, 1], [2, 3], [4, 4]])
X = np.arange(12, dtype=np.float32).reshape(6, 2) / 4
Y = np.arange(6) % 3
YEARS = np.arange(2015, 2021)
SPLIT = {"train": [0, 1, 2], "valid": [4], "test": [3, 5]}


def read(path, **data):
    return find_graph(Path(path), Data(**data)).read()


def pairs_of(edges):
    return np.stack([edges.sources, edges.targets], 1).tolist()


def assert_is_the_sample(nodes):
    np.testing.assert_array_equal(as_dense(nodes.features), X)
    np.testing.assert_array_equal(nodes.labels.ravel(), Y)
    assert {name: np.flatnonzero(mask).tolist() for name, mask in nodes.masks.items()} == SPLIT


def write_tables(root, tables):
    for name, values in tables.items():
        path = Path(root, f"{name}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, values, "%s", ",")


def write_ogb(root, binary=False, split="time"):
    write_tables(f"{root}/split/{split}", SPLIT)
    if binary:
        Path(root, "raw").mkdir()
        sizes = {"num_nodes_list": [6], "num_edges_list": [4]}
        np.savez(f"{root}/raw/data.npz", edge_index=PAIRS.T, node_feat=X, edge_feat=X[:4], node_year=YEARS, **sizes)
        np.savez(f"{root}/raw/node-label.npz", node_label=Y[:, None].astype(float))
    else:
        write_tables(f"{root}/raw", {"num-node-list": [6], "node-feat": X, "node-label": Y, "node_year": YEARS})
        write_tables(f"{root}/raw", {"num-edge-list": [4], "edge": PAIRS, "edge-feat": X[:4]})


@pytest.mark.parametrize("binary", [False, True])
def test_ogb(binary):
    write_ogb("ogb", binary)
    graph = read("ogb/raw")
    assert_is_the_sample(graph.nodes[""])
    assert pairs_of(graph.edges[0]) == PAIRS.tolist()
    assert graph.edges[0].attributes["edge_feat"].to_pylist() == X[:4].tolist()
    assert set(find_graph(Path("ogb"), Data()).paths) == {path for path in Path("ogb").rglob("*") if path.is_file()}
    assert graph.nodes[""].attributes == {}
    for name in ("year", "node_year"):
        assert read("ogb", time_column=name).nodes[""].attributes[name].to_pylist() == YEARS.tolist()


@pytest.mark.parametrize(
    ("folder", "split", "directed"),
    [("ogbn_proteins", "species", False), ("ogbn_arxiv", "time", None), ("my_products", "time", None)],
)
def test_ogbs_own_table_says_which_graphs_are_undirected(folder, split, directed):
    write_ogb(folder, split=split)
    assert read(folder).edges[0].directed is directed


def test_a_large_binary_entry_is_mapped(monkeypatch):
    write_ogb("ogb", binary=True)
    monkeypatch.setattr(arrays, "_BYTES_WORTH_MAPPING", 0)
    graph = read("ogb")
    assert is_mapped(graph.edges[0].sources) and is_mapped(graph.nodes[""].features)
    assert pairs_of(graph.edges[0]) == PAIRS.tolist()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"num-edge-list": [5]}, "4 edges, but num-edge-list says 5"),
        ({"num-node-list": [3, 3]}, "not one graph"),
        ({"edge": PAIRS + 2}, r"edge 3 joins \[6, 6\]"),
        ({"node-feat": X[:5]}, "one row for each node"),
        ({"node-label": Y[:5]}, "labels of shape"),
        ({"node-feat": [["x"]] * 6}, "damaged"),
    ],
)
def test_faulty_ogb_is_refused(tables, message):
    write_ogb("ogb")
    write_tables("ogb/raw", tables)
    with pytest.raises(InputError, match=message):
        read("ogb")


def test_ogb_with_several_kinds():
    written = [[7, 5], [0, 0]]
    write_tables("mag/split/time/paper", SPLIT)
    tables = {
        "num-node-dict": [["paper", "author"], [6, 8]],
        "triplet-type-list": [["paper", "cites", "paper"], ["author", "writes", "paper"]],
        "node-feat/paper/node-feat": X,
        "node-feat/paper/node_year": YEARS,
        "node-label/paper/node-label": Y,
        "relations/paper___cites___paper/edge": PAIRS,
        "relations/author___writes___paper/edge": written,
        "relations/author___writes___paper/edge-feat": [0.5, 1.5],
    }
    write_tables("mag/raw", tables)
    graph = read("mag", time_column="year")
    assert [(kind, nodes.count) for kind, nodes in graph.nodes.items()] == [("author", 8), ("paper", 6)]
    assert_is_the_sample(graph.nodes["paper"])
    assert graph.nodes["paper"].attributes["year"].to_pylist() == YEARS.tolist()
    assert graph.nodes["author"].labels is None and not graph.nodes["author"].masks
    assert [(edges.name, edges.kinds, pairs_of(edges)) for edges in graph.edges] == [
        ("author-writes-paper", ("author", "paper"), written),
        ("paper-cites-paper", ("paper", "paper"), PAIRS.tolist()),
    ]
    assert graph.edges[0].attributes["edge_feat"].to_pylist() == [0.5, 1.5]
    write_tables("mag/raw", {"relations/author___writes___paper/edge": [[5, 7]]})
    with pytest.raises(InputError, match="nodes run from 0 to 5"):
        read("mag")


def write_linqs(delimiter="\t", end="", labels=Y):
    rows = [[f"p{n}", *X[n], labels[n]] for n in range(6)]
    text = "".join(delimiter.join(map(str, row)) + end + "\r\n" for row in rows)
    Path("g.content.gz").write_bytes(gzip.compress(text.encode()))
    np.savetxt("g.cites", PAIRS, "p%d", delimiter, header="cited citing")
    for name, nodes in SPLIT.items():
        np.savetxt(f"g.{name}ids", nodes, "%d")


@pytest.mark.parametrize(("delimiter", "end"), [("\t", ""), ("\t", "\t"), ("  ", " "), (",", ""), (", ", "")])
@pytest.mark.parametrize("given", [".", "g.cites", "g.content.gz"])
def test_linqs(given, delimiter, end):
    write_linqs(delimiter, end)
    graph = read(given)
    assert_is_the_sample(graph.nodes[""])
    assert graph.nodes[""].ids.to_pylist() == [f"p{n}" for n in range(6)]
    assert graph.edges[0].targets.to_pylist() == [f"p{n}" for n in PAIRS[:, 1]]
    assert "comments" in graph.notes[0]


@pytest.mark.parametrize("labels", [["Neural Networks", "Theory"] * 3, ["01", "1"] * 3])
def test_linqs_labels_that_are_names(labels):
    write_linqs(labels=labels)
    assert read(".").nodes[""].labels.tolist() == labels


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.cites", "p1 p2\n\np3\n", "line 3 has 1 cell"),
        ("g.content", "p1 0 a\np2 x b\n", "line 2 has a feature that is not a number"),
        ("g.testids", "6\n", "from 0 to 5"),
    ],
)
def test_faulty_linqs_is_refused(name, text, message):
    write_linqs()
    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(".")


def test_npz_with_several_splits_and_edge_columns():
    masks = {f"{name}_masks": [np.zeros(6), np.isin(range(6), nodes)] for name, nodes in SPLIT.items()}
    columns = {"edge_type": [0, 1, 1, 0], "edge_times": [4, 3, 2, 1], "edge_weight": [1.0]}
    np.savez("g.npz", edges=PAIRS, node_features=X, node_labels=Y, names=np.array({0: "a"}), **masks, **columns)
    graph = read("g.npz", split_index=1)
    assert_is_the_sample(graph.nodes[""])
    assert graph.edges[0].types == {"edge_type": "category", "edge_times": "time"}
    assert graph.edges[0].attributes["edge_type"].to_pylist() == ["type 0", "type 1", "type 1", "type 0"]
    assert all(words in str(graph.notes) for words in ("split 1 of 2", "edge_weight was left out", "ignored: names."))
    with pytest.raises(InputError, match="split_index must be below 2"):
        read("g.npz", split_index=2)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "entries", "dense"])
def test_an_adjacency_matrix_keeps_its_weights(form):
    matrix = sparse.csr_array(([1.0, 2.0, 0.0, 4.0], tuple(PAIRS.T)), (6, 6))
    if form == "entries":
        np.savez("g.npz", **{f"adj_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")})
    elif form == "dense":
        np.savez("g.npz", adj=matrix.toarray())
    else:
        sparse.save_npz("g.npz", matrix.asformat(form))
    graph = read("g.npz")
    assert (graph.nodes[""].count, graph.notes) == (6, [])
    assert pairs_of(graph.edges[0]) == [[1, 2], [2, 1], [4, 4]]
    assert graph.edges[0].attributes["weight"].to_pylist() == [1.0, 2.0, 4.0]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"edges": [[0, 1]], "num_nodes": 10**12}, "limit is 2,000,000,000"),
        ({"edges": [[0, 10**12]]}, "limit is 2,000,000,000"),
        ({"edges": [[0, 7]], "labels": [0, 1]}, "nodes run from 0 to 1"),
        ({"edges": [[0, 0.5]]}, "whole node numbers"),
        ({"edges": [[0, np.nan]]}, "whole node numbers"),
        ({"edges": np.ones((3, 3))}, r"\[E, 2\] or \[2, E\]"),
        ({"edges": [[0, 1]], "labels": np.array([{}, {}])}, "pickled"),
        ({"edges": [[0, 1]], "x": [[0.0], [1e300]]}, "row 1, column 0"),
        ({"edges": [[0, 1]], "train_mask": [True]}, "one value a node"),
        ({"adj_indptr": [0, 1]}, "needs data, indices, indptr and shape"),
        ({"adj_indptr": [0, 1], "adj_data": [1], "adj_indices": [5], "adj_shape": [1, 1]}, "no sound sparse matrix"),
        ({"x": X}, "has no edges"),
        ({"edges": [[0, 1]], "num_nodes": [2, 2]}, "not one number"),
        ({"edges": [[0, 2]], "train": ["a", "b", "c"]}, "Give a mask"),
    ],
)
def test_faulty_npz_is_refused(entries, message):
    np.savez("g.npz", **entries)
    with pytest.raises(InputError, match=message):
        read("g.npz")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["Cora", "CiteSeer"])
def test_planetoid_equals_pygs_reading(name, real_data):
    graph = read(catalog.find(name.lower()))
    nodes = graph.nodes[""]
    theirs = read_planetoid_data(str(real_data / name / "raw"), name)
    np.testing.assert_array_equal(nodes.features.toarray(), theirs.x)
    np.testing.assert_array_equal(nodes.labels.argmax(1), theirs.y)
    np.testing.assert_array_equal(list(nodes.masks.values()), [theirs.train_mask, theirs.val_mask, theirs.test_mask])
    assert {(i, j) for i, j in pairs_of(graph.edges[0]) if i != j} == set(map(tuple, theirs.edge_index.T.tolist()))
    assert graph.edges[0].are_adjacency


def test_a_planetoid_pickle_cannot_run_code():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    for part in ("y", "tx", "ty", "allx", "ally", "graph", "test.index"):
        Path(f"ind.p.{part}").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="allow-list"):
        read(".")
    assert not Path("ran").exists()


def test_single_arrays():
    np.save("a.npy", X)
    Path("no-suffix").write_bytes(Path("a.npy").read_bytes())
    np.savez("b.npz", X)
    sparse.save_npz("c.npz", sparse.coo_array(X))
    for name in ("a.npy", "no-suffix", "b.npz", "c.npz"):
        np.testing.assert_array_equal(as_dense(arrays.read_array(Path(name))), X)
    Path("t.csv").write_text("a,b\n")
    assert arrays.read_array(Path("t.csv")) is None and arrays.read_array(Path()) is None
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    with pytest.raises(InputError, match="truncated"):
        arrays.read_array(Path("short.npy"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_feature_that_is_not_finite_is_located(form, monkeypatch):
    monkeypatch.setattr("jat_pipeline.runtime.memory._BYTES_A_BLOCK", 16)
    with pytest.raises(InputError, match=r"row 4, column 1 \(from 0\) is inf"):
        arrays.checked_features(form(np.where(X[4, 1] == X, np.inf, X)), 6, "x")
