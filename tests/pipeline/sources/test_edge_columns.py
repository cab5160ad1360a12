"""How direction, edge columns and edge times are read."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

import jat_pipeline
from jat_pipeline import InputError
from tests.support.attributes import payments
from tests.support.tables import stored

EDGES, NODES = payments()
NODES = NODES[["id", "noise", "label", "opened"]]
PAIRS = (
    pd.DataFrame(np.sort(EDGES[["source", "target"]]), columns=["source", "target"])
    .query("source < target")
    .drop_duplicates()
)
MIRRORED = PAIRS.rename(columns={"source": "target", "target": "source"})
BY_TIME = {"data.time_column": "opened", "data.valid_from": "2022", "data.test_from": "2023", "data.wait": "period"}


def table_of(result):
    return result.facts["edge_tables"][0]


def rows_of(result):
    (table,) = stored(result).edge_tables()
    return sorted(map(tuple, np.vstack([table.ends, table.values]).T.tolist()))


@pytest.mark.parametrize(
    ("edges", "settings", "words", "is_kept"),
    [
        (EDGES[["source", "target"]], {}, "directed", True),
        (PAIRS, {}, "undirected, as the ends are always in order", False),
        (MIRRORED, {}, "undirected, as the ends are always in order", False),
        (pd.DataFrame(np.sort(PAIRS.to_numpy().astype(str))), {}, "undirected, as the ends are always in order", False),
        (pd.concat([PAIRS, MIRRORED]), {}, "undirected, as every edge is listed both ways", False),
        (pd.concat([PAIRS, MIRRORED, PAIRS[:3]]), {}, "undirected, as every edge is listed both ways", True),
        (pd.concat([PAIRS.assign(stars=1), MIRRORED.assign(stars=4)]), {}, "directed", True),
        (pd.concat([PAIRS, PAIRS[::2]]), {}, "undirected, as the ends are always in order", True),
        (PAIRS, {"directed": True}, "directed", True),
        (EDGES[["source", "target"]].drop_duplicates(), {"directed": False}, "undirected, by data.directed", False),
    ],
)
def test_direction_counts_only_where_it_says_something(edges, settings, words, is_kept, ingest):
    graph = ingest(edges, nodes=NODES, **settings)
    assert table_of(graph)["direction"] == words and bool(stored(graph).edge_tables()) == is_kept


def test_an_undirected_edge_counts_once_however_it_is_listed(ingest):
    weights = np.random.default_rng(0).random(len(PAIRS))
    once, twice = PAIRS.assign(w=weights), pd.concat([PAIRS.assign(w=weights), MIRRORED.assign(w=weights)])
    assert (
        rows_of(ingest(once, nodes=NODES))
        == rows_of(ingest(twice, nodes=NODES))
        == sorted(map(tuple, once.to_numpy().tolist()))
    )


def test_each_column_gets_its_treatment(jat):
    random, count = np.random.default_rng(0), len(EDGES)
    extra = {
        "payment_id": np.arange(count),
        "flagged": random.random(count) < 0.1,
        "call_time": random.random(count),
        "memo": [f"for invoice number {n}" for n in range(count)],
        "fee": ["n/a", "1.5", "free", *["2.5"] * (count - 3)],
        "label": NODES.label[EDGES.source].to_numpy(),
        "branch": random.integers(3, size=count),
        "secret": random.random(count),
    }
    EDGES.assign(**extra).to_csv("e.csv", index=False)
    NODES.to_csv("n.csv", index=False)
    words = "ingest e.csv --data.nodes n.csv --data.categorical_columns branch --data.ignore_columns secret --dry-run"
    facts = json.loads(jat(*words.split(), "--json").out)["graph"]
    assert facts["edge_tables"][0]["columns"] == {
        "amount": "number",
        "channel": "category, 3 values",
        "booked": f"time: age at {EDGES.booked.max():%Y-%m-%dT%H:%M:%S}",
        "payment_id": "left out: looks like an id",
        "flagged": "number",
        "call_time": "number",
        "memo": "left out: edges take numbers, times, categories and vectors",
        "fee": "number; 2 empty",
        "label": "left out: named as the label or the split",
        "branch": "category, 3 values",
        "secret": "left out: by the settings",
    }
    assert "column 'fee': 1 cell(s) are not numbers, and count as empty: line 4 ('free')" in jat(*words.split()).out
    assert "Did you mean 'amount'" in jat(*words.split(), "--data.edge_columns", "amont", status=2).err
    assert "edge column," not in jat(*words.split(), "--data.edge_columns", "none").out


def test_a_file_s_dialect_and_order_change_nothing(ingest):
    other = EDGES[::-1].assign(booked=EDGES.booked.dt.strftime("%d/%m/%Y"))[EDGES.columns[::-1]]
    other.loc[::7, "channel"] = other.channel.str.title()
    other.rename(columns=str.upper).to_csv("e.csv", sep=";", decimal=",", index=False)
    assert rows_of(ingest("e.csv", nodes=NODES)) == rows_of(ingest(EDGES, nodes=NODES))
    ends = EDGES[["source", "target"]]
    assert rows_of(ingest(ends[["target", "source"]], nodes=NODES)) == rows_of(ingest(ends, nodes=NODES))


def test_a_unix_time_needs_no_header(ingest):
    edges = EDGES[["source", "target"]].assign(time=EDGES.booked.dt.as_unit("s").astype(int))
    edges.to_csv("e.txt", sep=" ", index=False, header=False)
    assert table_of(ingest("e.txt", nodes=NODES))["columns"]["2"].startswith(f"time: age at {EDGES.booked.max():%Y-%m}")


def test_a_dropped_edge_takes_its_values_along(ingest):
    known = EDGES.query("source > 9 and target > 9")
    assert rows_of(ingest(EDGES, nodes=NODES[10:], unknown_nodes="drop")) == rows_of(ingest(known, nodes=NODES[10:]))


def test_pyg_attributes_and_an_adjacency_s_weights_are_columns(ingest):
    edges = EDGES.drop_duplicates(["source", "target"])[["source", "target", "amount"]]
    expected, index = rows_of(ingest(edges, nodes=NODES)), torch.tensor(edges[["source", "target"]].to_numpy().T)
    amounts = torch.tensor(edges.amount.to_numpy())
    for attribute in ({"edge_attr": amounts[:, None]}, {"edge_weight": amounts}):
        assert rows_of(ingest(Data(torch.ones(300, 1), index, **attribute))) == expected
    assert rows_of(ingest(sparse.csr_array((edges.amount, index.numpy()), (300, 300)), spectral=0)) == expected
    wide = Data(torch.ones(300, 1), index, torch.rand(len(edges), 3), edge_type=index[0] % 2, time=index[1] + 5)
    assert table_of(ingest(wide))["columns"] == {
        "edge_attr": "vector of 3",
        "edge_time": "time: age at 304",
        "edge_type": "category, 2 values",
    }
    with pytest.raises(InputError, match="no column 'weight'"):
        ingest(wide, edge_columns="weight")


def pairs_before(day):
    early = EDGES[EDGES.booked < day].query("source != target")
    return len({frozenset(pair) for pair in zip(early.source, early.target, strict=True)})


@pytest.mark.parametrize(
    "times",
    [
        {"booked": EDGES.booked},
        {"x7": EDGES.booked.dt.as_unit("ms").astype(int)},
        {"wann": EDGES.booked.dt.year},
        {"opened": EDGES.booked, "settled": EDGES.booked + pd.Timedelta(days=400)},
    ],
    ids=lambda times: next(iter(times)),
)
def test_the_time_column_is_found_whatever_it_is_called(times):
    graph = jat_pipeline.ingest(EDGES.drop(columns="booked").assign(**times), "g", nodes=NODES, settings=BY_TIME)
    expected = {"train": pairs_before("2022"), "valid": pairs_before("2023"), "test": pairs_before("2099")}
    assert graph.facts["period_edges"] == expected


def test_a_doubtful_time_column_is_asked_for(jat):
    EDGES.assign(settled=EDGES.booked + pd.Timedelta(days=400)).to_csv("e.csv", index=False)
    NODES.assign(opened=NODES.opened.dt.year).to_csv("n.csv", index=False)
    words = "ingest e.csv --data.nodes n.csv --data.time_column 3 --data.valid_from 2022 --data.test_from 2023"
    words += " --data.wait period --dry-run"
    assert "'booked', 'settled' may hold" in jat(*words.split(), status=2).err
    said = f"each period sees: {pairs_before('2022'):,} train, {pairs_before('2023'):,} valid"
    assert said in jat(*words.split(), "--data.edge_time_column", "booked").out
    assert said not in jat(*words.split(), "--data.edge_time_column", "none").out

    steps = BY_TIME | {"data.valid_from": 2, "data.test_from": 3}
    edges, nodes = EDGES.assign(booked=EDGES.booked.dt.year - 2020), NODES.assign(opened=NODES.opened.dt.year - 2020)
    with pytest.raises(InputError, match=r"'booked' may hold.*data.edge_time_column"):
        jat_pipeline.ingest(edges, "g", nodes=nodes, settings=steps)
    with pytest.raises(InputError, match=r"no edge comes before data.valid_from"):
        jat_pipeline.ingest(edges.assign(time=edges.booked + 50), "g", nodes=nodes, settings=steps)


def test_a_node_without_a_time_counts_from_its_first_edge():
    settings = BY_TIME | {"data.time_column": "booked"}
    graph = jat_pipeline.ingest(EDGES, "g", nodes=NODES.drop(columns="opened"), settings=settings)
    first = EDGES.melt("booked", ["source", "target"]).groupby("value").booked.min()
    assert stored(graph).split[: len(first)].tolist() == (first.dt.year - 2021).clip(0, 2).tolist()


def test_an_impossible_date_is_named():
    edges = EDGES.assign(booked=EDGES.booked.astype(str).mask(EDGES.index == 700, "2021-02-31"))
    with pytest.raises(InputError, match="row 701, column 'booked': '2021-02-31' is not a date"):
        jat_pipeline.ingest(edges, "g", nodes=NODES, settings=BY_TIME)
