"""Ingest in pieces must store what one process does. Here the tasks are threads; tests/pipeline/cluster uses Ray."""

import gzip
import itertools
import json
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jat_pipeline
from jat_pipeline import InputError, api
from jat_pipeline.artifacts.graph import StoredGraph
from jat_pipeline.cluster.local import LocalRunner
from jat_pipeline.errors import SetupError
from jat_pipeline.features import held_edges, spectral
from jat_pipeline.ingestion.piecewise import columns, numbering, piece, steps
from jat_pipeline.ingestion.piecewise import edges as piecewise_edges
from jat_pipeline.sources import arrays
from jat_pipeline.storage.folder import Folder
from jat_pipeline.tables.parquet import ParquetTable
from tests.support.attributes import payments, ratings
from tests.support.tables import QUICK

BY_TIME = {"time_column": "opened", "valid_from": "2022-06-01", "test_from": "2023-01-01"}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(api, "_runner", LocalRunner)
    for name, value in {"_LEAST_BYTES": 1, "_PIECES_AT_LEAST": 4}.items():
        monkeypatch.setattr(piece, name, value)
    for name, value in {"_FIRST_CELLS": 1, "_SPACED_CELLS": 3}.items():
        monkeypatch.setattr(numbering, name, value)
    for module in (held_edges, piecewise_edges):
        monkeypatch.setattr(module, "MOST_ROWS_TO_FIT", 500)


def stored(folder):
    manifest = json.loads(Path(folder, "_manifest.json").read_text())
    return {key: manifest[key] for key in ("files", "facts", "notes", "identity")}


@pytest.fixture
def both_ways():
    """Ingests on the driver and in pieces, and returns the graph or the refusal that both gave."""
    names = itertools.count()

    def compare(source, inductive=False, **data):
        found = []
        for place in ("driver", "ray"):
            out = f"{place}{next(names)}"
            settings = {"data": {"spectral": 0} | data, "train.inductive": inductive, "cluster.ingest": place}
            try:
                found.append(stored(jat_pipeline.ingest(source, out, settings=settings).path))
            except InputError as error:
                found.append(str(error))
                assert not Path(out).exists()
        assert found[0] == found[1]
        return found[0] if isinstance(found[0], str) else StoredGraph(Folder.at(out))

    return compare


def csv(table, name="e.csv", **options):
    table.to_csv(name, index=False, **options)
    return name


def test_the_rows_are_scipys(both_ways):
    ends = np.random.default_rng(0).zipf(1.3, (2, 3000)) % 500
    graph = both_ways(csv(pd.DataFrame({"source": ends[0], "target": ends[1]}).map("n{:03}".format)))
    used, places = np.unique(ends, return_inverse=True)
    first, second = places[:, ends[0] != ends[1]]
    expected = sparse.coo_array((np.ones(len(first)), (first, second)), (len(used),) * 2)
    assert graph.ids.to_pylist() == [f"n{n:03}" for n in used]
    assert (graph.topology().matrix() != ((expected + expected.T) > 0)).nnz == 0
    assert np.array_equal(graph.array("edges0_ends"), [first, second])


@pytest.mark.parametrize("seed", range(12))
def test_random_listings(both_ways, seed):
    random = np.random.default_rng(seed)
    first, second = random.integers(40, size=(2, 300))
    if seed % 4 == 1:
        first, second = np.minimum(first, second), np.maximum(first, second) + 1
        first[-1], second[-1] = (50, 0) if seed == 5 else (0, 50)  # One edge alone shows that order means something.
    edges = pd.DataFrame({"source": first, "target": second, "weight": random.integers(2, 5, 300)})
    edges["year"] = random.integers(2018, 2024, 300)
    if seed % 4 > 1:
        mirrored = edges.rename(columns={"source": "target", "target": "source"})
        edges = pd.concat([edges, mirrored[: 300 if seed % 4 == 2 else 200]]).sample(frac=1, random_state=seed)
    nodes = pd.DataFrame({"id": random.permutation(51), "label": random.integers(2, size=51)})
    nodes["year"] = np.arange(51) % 6 + 2018
    data = {"nodes": csv(nodes, "n.csv"), "directed": False if seed in (3, 4, 7) else None}
    if seed % 3:
        data |= {"time_column": "year", "valid_from": "2021", "test_from": "2022"}
    graph = both_ways(csv(edges if seed < 9 else edges[["source", "target"]]), inductive=seed % 3 == 1, **data)
    assert graph.facts.edge_tables[0].directed == (seed in (0, 5, 8, 11))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "parquet", "utf-16", "gzip", "quoted"])
def test_columns_of_nodes_and_edges_over_time(both_ways, form):
    edges, nodes = payments()
    edges.loc[::7, "amount"], nodes["city"] = None, nodes.id.mod(5).map("city {}".format)
    if form == "parquet":
        edges.assign(vector=list(np.eye(3)[edges.index % 3])).to_parquet("e")
    elif form == "gzip":
        Path("e").write_bytes(gzip.compress(f"An export\n\n{edges.to_csv(index=False, sep=';')}\n\n".encode()))
    else:
        edges.to_csv("e", index=False, **{"utf-16": {"encoding": form}, "quoted": {"quoting": 1}}.get(form, {}))
    graph = both_ways("e", True, nodes=csv(nodes, "n.csv"), **BY_TIME)
    assert {"amount", "booked", "channel"} <= {column.column for column in graph.description.edges[0].columns}
    assert {"born", "about", "city"} <= {column.column for column in graph.description.transforms.columns}


def test_kinds_with_two_tables_and_nodes_without_a_time(both_ways):
    edges, users, _ = ratings()
    edges["year"] = np.maximum(edges.userId % 4, edges.movieId % 3) + 2020
    friends = pd.DataFrame({"source": users.userId, "target": users.userId[::-1].to_numpy()})
    more = [{"path": csv(friends, "f.csv"), "source_kind": "user", "target_kind": "user"}]
    data = {"source_kind": "user", "target_kind": "movie", "edge_tables": more, "label_column": "taste"}
    data |= {"node_tables": {"user": csv(users.assign(year=users.userId % 4 + 2020), "u.csv")}}
    graph = both_ways(csv(edges), True, **data, time_column="year", valid_from="2022", test_from="2023")
    assert graph.facts.kinds == {"movie": 60, "user": 400} and len(graph.description.edges) == 2


@pytest.mark.parametrize("policy", ["error", "drop", "add"])
def test_unknown_nodes(both_ways, policy):
    edges, nodes = payments()
    found = both_ways(csv(edges), nodes=csv(nodes[nodes.id % 10 != 7], "n.csv"), unknown_nodes=policy)
    assert ", line " in found if policy == "error" else found.facts.nodes == {"drop": 270, "add": 300}[policy]


def test_added_nodes_have_one_order_however_the_batches_fall(both_ways, monkeypatch):
    edges, nodes = payments()
    edges.to_parquet("e")
    whole = both_ways("e", nodes=csv(nodes[:200], "n.csv"), unknown_nodes="add").ids
    batches = ParquetTable.batches
    monkeypatch.setattr(ParquetTable, "batches", lambda table, names, rows=100: batches(table, names, rows))
    assert both_ways("e", nodes="n.csv", unknown_nodes="add").ids == whole


@pytest.mark.slow
@pytest.mark.parametrize(
    ("usual", "odd", "first_value"),
    [
        (["1,234", "2,500"], "0,5", 1.234),
        (["1,234", "2,500"], "7.25", 1234),
        (["2020-01-02", "2021-01-01"], "2020-13-45", None),
        (["1700000000", "1700000500"], "5", None),
        (["3.5", "4.5"], "inf", None),
        (["3.5", "4.5"], "lots", None),
        (["yes", "no"], "5", None),
        (["0", "1"], "0.5", 0),
        (["01/02/2020", "03/04/2020"], "02/13/2020", None),
    ],
)
def test_one_late_cell_decides_how_a_whole_column_is_read(both_ways, usual, odd, first_value):
    cells = np.resize(np.array(usual, object), 12_002)
    cells[-1] = odd
    edges = pd.DataFrame({"source": np.arange(12_002) % 50, "target": np.arange(12_002) % 7 + 50, "value": cells})
    graph = both_ways(csv(edges))
    if first_value is not None:
        assert graph.array("edges0_values")[0, 0] == first_value
    else:
        assert any("'value' was NOT used" in note and "e.csv, line " in note for note in graph.manifest.notes)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("n1,,x", "line 302, column 'target' has no id"),
        ("n1,n2", "line 302 has 2 cell(s)"),
        ('n1,n2,"open', "quote on line 302"),
        ('n1,n2,"two\n' + "long\n" * 500 + 'lines"', 601),
        ("# n1,n2,x", 600),
        ("source,target,remark\n\n#", 600),
        ("1.5e+20,n2,x", "floating-point"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_odd_lines(both_ways, line, expected):
    rows = [f"n{n % 31},n{n % 17},x" for n in range(300)]
    Path("e.csv").write_text("\r\n".join(["source,target,remark", *rows, line, *rows]), newline="")
    found = both_ways("e.csv")
    assert expected in found if isinstance(expected, str) else found.facts.edge_tables[0].rows == expected


@pytest.mark.parametrize("text", ["", "source,target\n", "source,target\n1,1\n", "1.0,2.0\n2,3\n"])
def test_hardly_any_edges(both_ways, text):
    Path("e.csv").write_text(text)
    nodes = csv(pd.DataFrame({"id": [1, 2, 3], "label": [0, 1, 0]}), "n.csv")
    assert both_ways("e.csv", nodes=nodes).facts.edges == 2 * ("3" in text)


def test_ogbs_binary_layout_is_mapped_and_handed_to_the_tasks(both_ways, monkeypatch):
    random = np.random.default_rng(0)
    ends, features, years = (
        random.integers(200, size=(2, 2000)),
        random.random((200, 3), "f4"),
        np.arange(200) % 5 + 2017,
    )
    Path("ogb/raw").mkdir(parents=True)
    np.savez_compressed("ogb/raw/data.npz", num_nodes_list=[200], edge_index=ends, node_feat=features, node_year=years)
    by_year = {"time_column": "year", "valid_from": "2020", "test_from": "2021"}
    loaded = both_ways("./ogb", True, **by_year)
    monkeypatch.setattr(arrays, "_BYTES_WORTH_MAPPING", 0)
    monkeypatch.setattr(arrays, "check_memory", lambda size, what: "edge_index" not in what or pytest.fail(what))
    assert both_ways("./ogb", True, **by_year).manifest.files == loaded.manifest.files
    assert np.array_equal(loaded.features(), features)
    assert np.array_equal(loaded.array("edges0_ends"), ends[:, ends[0] != ends[1]])

    ends[1, 1500] = 200
    np.savez("ogb/raw/data.npz", num_nodes_list=[200], edge_index=ends)
    assert "edge 1,500 joins" in both_ways("./ogb")
    np.savez("ogb/raw/data.npz", num_nodes_list=[200], edge_index=ends.astype(object))
    assert "pickled objects" in both_ways("./ogb")


def test_a_layout_with_edge_columns_keeps_its_edges_on_the_driver(both_ways, capsys):
    edges, nodes = payments()
    graph = networkx.from_pandas_edgelist(edges, edge_attr="amount", create_using=networkx.MultiDiGraph)
    networkx.set_node_attributes(graph, nodes.noise.to_dict(), "noise")
    networkx.write_graphml(graph, "g.graphml")
    assert both_ways("g.graphml").facts.columns["noise"] == "number"
    assert "the driver keeps" in capsys.readouterr().err


def test_a_later_graph_is_read_as_the_models_was():
    edges, nodes = payments()
    model = jat_pipeline.run(edges, "run", nodes=nodes, settings=QUICK | {"predict.baselines": False}).model
    later, nodes = payments(seed=1)
    swapped = {"data.source_column": "target", "data.target_column": "source"}
    for place in ("driver", "ray"):
        jat_pipeline.predict(model, later, place, nodes=nodes, settings=swapped | {"cluster.ingest": place})
    assert stored("ray/_graph") == stored("driver/_graph") and "edges0_values.npy" in stored("ray/_graph")["files"]


def test_it_resumes_after_any_piece_and_makes_a_damaged_one_again(monkeypatch):
    edges, nodes = payments()
    settings = {"data": {"nodes": csv(nodes, "n.csv"), "directed": False} | BY_TIME, "train.inductive": True}
    expected = stored(jat_pipeline.ingest(csv(edges), "driver", settings=settings).path)
    settings |= {"cluster.ingest": "ray", "cluster.tasks": 1}
    made, make, allowed = [], steps._make, [0]

    def make_a_few(job):
        if len(made) >= allowed[0]:
            raise KeyboardInterrupt
        made.append((job.folder, job.number))
        return make(job)

    monkeypatch.setattr(steps, "_make", make_a_few)
    while not Path("g/_manifest.json").exists():
        allowed[0] += 13
        if allowed[0] == 39:
            made[7][0].path(str(made[7][1])).write_bytes(b"damaged")
        try:
            jat_pipeline.ingest("e.csv", "g", settings=settings)
        except KeyboardInterrupt:
            assert len(made) == allowed[0] < 500
    assert stored("g") == expected and not Path("g/_work").exists()
    assert len(made) == len(set(made)) + 1 > 50


@pytest.mark.parametrize("task", ["_parse", "read"])
def test_expired_keys_stop_it_and_lose_nothing(monkeypatch, task):
    edges, nodes = payments()
    settings = {"data.nodes": csv(nodes, "n.csv"), "cluster.ingest": "ray"}

    def expired(*arguments, **keywords):
        raise SetupError("The token has expired.")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="expired"):
        patch.setattr(numbering if task == "_parse" else columns.StoredColumn, task, expired)
        jat_pipeline.ingest(csv(edges), "g", settings=settings)
    assert list(Path("g").rglob("0.done"))
    jat_pipeline.ingest("e.csv", "g", settings=settings)
    assert stored("g") == stored(jat_pipeline.ingest("e.csv", "driver", nodes="n.csv").path)


def test_a_graph_too_large_for_eigenvectors_says_so(monkeypatch):
    monkeypatch.setattr(spectral, "_MOST_EDGES", 1000)
    edges, nodes = payments()
    given = {"nodes": nodes[["id", "label"]], "settings": QUICK | {"predict.baselines": False}}
    graph = jat_pipeline.run(edges, "run", **given).graph
    assert stored(graph.path)["facts"]["spectral_features"] == 0 and "eigenvectors were skipped" in " ".join(
        graph.notes
    )
    asked = jat_pipeline.ingest(edges, "g", nodes=given["nodes"], settings={"data.spectral": 4})
    assert stored(asked.path)["facts"]["spectral_features"] == 4
