import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from tests.support.tables import both_ways, stored, understood, user_tables

EDGES, NODES = user_tables()
MATRIX = (np.random.default_rng(0).random((120, 9)) < 0.3).astype(np.float32)


def test_each_column_gets_its_treatment(jat):
    random = np.random.default_rng(0)
    nodes = NODES.assign(
        gaps=np.where(NODES.index % 10, random.random(120), np.nan),
        tags=[list(random.choice(list("abcd"), n % 3)) for n in range(120)],
        vector=list(random.random((120, 4))),
        account=random.permutation(120) + 1000,
        email=[f"u{n}@example.org" for n in range(120)],
        abstract=[f"some words about {n}" for n in range(120)],
        topic_code=NODES.topic.factorize()[0] * 10,
        fold=["train", "val", "test"] * 40,
    )
    nodes.to_parquet("n.parquet")
    EDGES.assign(weight=2.0).to_csv("e.csv", index=False)
    words = "run", "e.csv", "--data.nodes", "n.parquet", "--data.label_column", "topic", "--dry-run"
    facts = json.loads(jat(*words, "--json").out)["graph"]
    assert facts["columns"] == {
        "paper": "id",
        "topic": "label",
        "fold": "split",
        "novelty": "number",
        "citations": "number",
        "gaps": "number; 12 empty, filled",
        "venue": "category, 3 values",
        "open": "boolean",
        "tags": "tags, 4 values",
        "vector": "vector of 4",
        "account": "left out: looks like an id",
        "email": "left out: looks like an id",
        "abstract": "text: TF-IDF of 86 words and parts of words",
        "topic_code": "left out: gives the label away",
    }
    assert facts["features"] == 1 + 1 + 2 + 3 + 1 + 4 + 4 + 86
    assert facts["edge_tables"][0]["columns"] == {"weight": "left out: constant"}
    assert {path.name for path in Path().iterdir()} == {"e.csv", "n.parquet"}


def test_a_heavy_tail_does_not_flatten_the_other_values(ingest):
    amounts = np.append(np.random.default_rng(0).lognormal(0, 1, 119), 1e15)
    scaled = stored(ingest(EDGES, nodes=NODES[["paper"]].assign(amount=amounts))).features()[:, 0]
    assert np.array_equal(np.argsort(scaled), np.argsort(amounts))
    assert scaled[:-1].std() > 0.2 and scaled.max() <= 10


@pytest.mark.parametrize("form", ["npy", "npz", "json"])
def test_a_feature_file_is_joined_to_the_tables_columns(form, ingest):
    np.save("x.npy", MATRIX)
    sparse.save_npz("x.npz", sparse.coo_array(MATRIX))
    Path("x.json").write_text(
        json.dumps({NODES.paper[n]: np.flatnonzero(MATRIX[n]).tolist() for n in range(120)[::-1]})
    )
    graph = stored(ingest(EDGES, nodes=NODES[["paper", "open"]], features=f"x.{form}"))
    np.testing.assert_array_equal(graph.features(), np.column_stack([MATRIX, NODES.open]))


def test_an_array_that_fits_two_orders_needs_a_choice(ingest):
    edges, nodes, x = (
        pd.DataFrame({"a": [0, 1], "b": [1, 2]}),
        pd.DataFrame({"id": [2, 0, 1]}),
        np.float32([[10], [11], [12]]),
    )
    with pytest.raises(ValueError, match=r"data\.feature_order"):
        ingest(edges, nodes=nodes, features=x)
    assert understood(ingest(edges, nodes=nodes, features=x, feature_order="id"))["features"][2] == [12]
    assert understood(ingest(edges, nodes=nodes, features=x, feature_order="table"))["features"][2] == [10]


@pytest.mark.parametrize("form", ["json", "csv", "headless"])
def test_labels_for_a_few_nodes_in_a_file_of_their_own(form, ingest):
    few = NODES[["paper", "topic"]][::-3]
    Path("y.json").write_text(json.dumps(dict(few.to_numpy())))
    few.to_csv("y.csv", index=False)
    few.to_csv("y.headless", index=False, header=False)
    graph = understood(ingest(EDGES, nodes=NODES.drop(columns="topic"), labels=f"y.{form}"))
    assert graph["labels"] == dict.fromkeys(NODES.paper) | dict(few.to_numpy())
    assert {node for node, split in graph["split"].items() if split} == set(few.paper)


def test_several_labels_as_rows_lists_or_joined_text(ingest):
    tags = [["a", "b"], ["b"], ["a", "c"]] * 40
    table = NODES[["paper"]].assign(label=tags)
    for options in (
        {"nodes": table},
        {"nodes": table.assign(label=[" | ".join(row) for row in tags]), "label_separator": "|"},
        {"labels": table.explode("label").reset_index(drop=True)},
    ):
        assert understood(ingest(EDGES, spectral=0, **options))["labels"] == dict(zip(NODES.paper, tags, strict=True))


def test_a_made_split_is_stratified_and_seeded(ingest):
    first, again, other = (
        understood(ingest(EDGES, nodes=NODES, label_column="topic", split_seed=s))["split"] for s in (0, 0, 1)
    )
    assert first == again != other
    counts = pd.crosstab(NODES.topic, NODES.paper.map(first))
    assert (counts["test"] - 0.2 * counts.sum(axis=1)).abs().max() <= 0.5


def test_a_pyg_data_object(ingest):
    mask, edges = torch.arange(120) < 50, torch.tensor([[0, 5, 7], [5, 0, 118]])
    data = Data(torch.tensor(MATRIX), edges, y=torch.arange(120) % 3, train_mask=mask, val_mask=mask.roll(50))
    graph = understood(ingest(data))
    assert graph["edges"] == both_ways([(0, 5), (7, 118)])
    assert list(graph["features"].values()) == MATRIX.tolist()
    assert list(graph["split"].values()) == ["train"] * 50 + ["valid"] * 50 + [None] * 20


@pytest.mark.parametrize("other", ["Red oak", "RED OAK", "red  oak", "red\toak", "red\u00a0oak", "\uff52ed oak"])
def test_spellings_of_a_label_or_a_category_are_one(other, ingest):
    clean = pd.DataFrame({"id": NODES.paper, "label": ["red oak", "red oak", "pine"] * 40})
    clean["wood"] = ["red oak", "elm", "elm", "red oak"] * 30
    untidy = clean.copy()
    untidy.loc[[0, 3], ["label", "wood"]] = other
    graph = ingest(EDGES, nodes=untidy)
    assert understood(graph) == understood(ingest(EDGES, nodes=clean))
    assert any(f"{other!r} as 'red oak'" in note for note in graph.notes)


@pytest.mark.parametrize("other", ["red oak.", "redoak"])
def test_names_that_only_look_alike_stay_apart_and_are_named(other, ingest):
    names = ["red oak", other, "pine"]
    graph = ingest(EDGES, nodes=pd.DataFrame({"id": NODES.paper, "label": names * 40, "wood": np.repeat(names, 40)}))
    (note,) = [note for note in graph.notes if "count as different classes" in note]
    assert repr(other) in note and "'red oak'" in note and graph.facts["classes"] == 3
    assert graph.facts["columns"]["wood"].startswith(f"category, 3 values; 'red oak' and {other!r} count as two")


def test_grades_are_no_lookalikes(ingest):
    graph = ingest(EDGES, nodes=pd.DataFrame({"id": NODES.paper, "label": ["A", "A+", "A-"] * 40}), spectral=0)
    assert graph.notes == []
