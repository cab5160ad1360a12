"""The commands on a run that recommends links."""

import json
import re
import shlex
import shutil
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jat_pipeline
from jat_pipeline import InputError
from jat_pipeline.links import tasks
from tests.support import bank
from tests.support.links import LINKS, SHOP, as_set, dated, friends, likes, lists, recommended, taste
from tests.support.tables import QUICK, flags


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A finished run that no test may change."""
    folder = tmp_path_factory.mktemp("shop")
    likes().to_csv(folder / "likes.csv", index=False)
    result = jat_pipeline.run(folder / "likes.csv", folder / "run", settings=SHOP)
    return SimpleNamespace(source=folder / "likes.csv", run=folder / "run", result=result)


def test_stage_by_stage_gives_the_runs_lists(jat, shop):
    jat("ingest", shop.source, "--out", "g", *flags(SHOP))
    jat("solve", "g", "--out", "c")
    assert "Run `jat solve`" in jat("train", "g", "--out", "m", status=2).err
    assert "links alone" in jat("train", "g", "--coefficients", "c", "--out", "m").out
    out = jat("predict", "m", "g", "--coefficients", "c", "--out", "p").out
    assert all(word in out for word in ("recall@20", "ndcg@20", "coverage", "popularity", "common neighbours"))
    assert pd.read_parquet("p").equals(lists(shop.result))
    assert "already done" in jat("predict", "m", "g", "--coefficients", "c", "--out", "p").out
    assert jat("status", "p").out.split()[:2] == ["predict", "done"]
    assert shop.result.model.history()["name"].to_pylist() == ["links alone", "without C"]


@pytest.mark.parametrize("stage", ["coefficients", "model", "predictions"])
def test_each_stage_resumes_without_repeating_a_piece(jat, shop, monkeypatch, stage):
    made = []
    make_piece = tasks.make_piece

    def fail_once_at_the_second(work, name, make):
        if f"/{stage}/" in work.location:
            made.append(name)
            if len(made) == 2:
                raise KeyboardInterrupt
        return make_piece(work, name, make)

    monkeypatch.setattr(tasks, "make_piece", fail_once_at_the_second)
    jat("run", shop.source, "--out", "run", *flags(SHOP), "--cluster.tasks", 1, status=130)
    assert re.search(r"interrupted +\d+ shard", jat("status", "run").out)
    jat("run", shop.source, "--out", "run")
    assert made.count(made[0]) == 1 and made.count(made[1]) == 2
    assert pd.read_parquet("run/predictions").equals(lists(shop.result))


def test_a_damaged_part_of_c_is_solved_again(jat, shop):
    shutil.copytree(shop.run, "run")
    Path("run/coefficients/_valid-part-00000.parquet").write_bytes(b"x")
    assert "solve: 1 of" in jat("run", shop.source, "--out", "run").err
    assert jat("status", "run").out.count(" done ") == 4


def test_a_later_graph_is_served_with_its_new_nodes(jat, shop):
    later = pd.concat([likes(), likes(260, 440, each=8, seed=1)])[["item", "user"]]
    later.to_csv("later.csv", sep=";", index=False)
    jat("predict", shop.run / "model", "later.csv", "--out", "p", "--predict.top", 5, "--predict.format", "csv")
    found = pd.read_csv("p/predictions.csv")
    assert len(found) == 260 * 5 and (taste(found.id) == taste(found.candidate)).mean() > 0.9
    assert not as_set(found[["candidate", "id"]]) & as_set(later) and found.candidate.str[1:].astype(int).max() >= 400
    assert not list(Path("p/_coefficients").glob("_train*"))
    assert found.query("id == 'u255'").reasons.iloc[0] in jat("explain", "p", "u255").out
    assert "jat predict" in Path(jat("report", "p").out.strip()).read_text()
    assert (
        "holds out no link" in jat("train", "p/_graph", "--coefficients", "p/_coefficients", "--out", "m", status=2).err
    )


def test_a_later_log_must_have_its_times(shop):
    run = jat_pipeline.run(dated(likes()), "run", settings=SHOP)
    with pytest.raises(InputError, match="'time'"):
        jat_pipeline.predict(run.model, likes(), "p")
    with pytest.raises(InputError, match=r"was trained with data\.horizon"):
        jat_pipeline.predict(run.model, dated(likes()), "p", settings={"data.horizon": "7d"})
    with pytest.raises(InputError, match="was not read as the graph of"):
        jat_pipeline.predict(run.model, shop.result.graph, "p")
    assert recommended(jat_pipeline.predict(shop.result.model, dated(likes()), "p")) == recommended(shop.result)


def test_folders_of_labels_and_of_links_are_not_mixed_up(jat, shop, own):
    assert (
        "was not ingested for links"
        in jat("predict", shop.run / "model", own.run / "graph", "--out", "p", status=2).err
    )
    assert "ingested for links" in jat("predict", own.run / "model", shop.run / "graph", "--out", "p", status=2).err
    for graph, c in ((shop, own), (own, shop)):
        words = "train", graph.run / "graph", "--coefficients", c.run / "coefficients", "--out", "m"
        assert "solved for another graph" in jat(*words, status=2).err
    shutil.copytree(own.run, "run")
    words = "train", shop.run / "graph", "--coefficients", shop.run / "coefficients", "--out", "run/model"
    assert "--overwrite" in jat(*words, status=2).err
    assert lists(jat_pipeline.run(shop.source, "run", settings=SHOP, overwrite=True)).equals(lists(shop.result))
    assert {path.name for path in Path("run/model").glob("*.*")} == {
        "_manifest.json",
        "model.json",
        "weights.safetensors",
    }
    again = jat_pipeline.run(own.source, "run", settings=own.settings, overwrite=True)
    assert again.predictions.table().equals(own.result.predictions.table())


def test_the_report_keeps_ids_as_text_and_its_command_runs(jat):
    likes().replace({"u0": "<script>", "i8": "=1+1"}).to_csv("likes.csv", index=False)
    jat("run", "likes.csv", "--out", "run", *flags(SHOP), "--structure.ridge", 5, "--predict.format", "csv")
    page = Path("run/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "common neighbours" in page
    assert ',"\'=1+1",' in Path("run/predictions/predictions.csv").read_text()
    jat(*shlex.split(unescape(re.search('<pre id="command">jat (.*)</pre>', page)[1])))
    assert Path("again/predictions/predictions.csv").read_text() == Path("run/predictions/predictions.csv").read_text()


def test_explain_shows_a_list(jat, shop):
    shown = json.loads(jat("explain", shop.run, "u7", "--top", 3, "--json").out)
    assert shown["candidates"] == lists(shop.result).query("id == 'u7'")[:3].drop(columns="id").to_dict("records")
    assert "Only nodes of the kind 'user'" in jat("explain", shop.run, "i7", status=2).err


def test_similar_gives_the_nearest_of_the_same_kind(jat, shop):
    table = pd.crosstab(likes().item, likes().user)
    rows = table / table.sum() ** 0.25
    rows = rows.div(np.linalg.norm(rows, axis=1), axis=0)
    expected = (rows @ rows.loc["i7"]).drop("i7").nlargest(5)
    shown = pd.DataFrame(json.loads(jat("similar", shop.run, "i7", "--top", 5, "--json").out)["nodes"])
    assert shown.similarity.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    assert shown.shared_neighbours.tolist() == (table @ table.loc["i7"])[shown.id].tolist()
    assert "has no node 'i999'" in jat("similar", shop.run, "i999", status=2).err


def test_similar_serves_runs_of_labels_and_asks_which_kind_is_meant(jat, own):
    nodes = pd.read_csv(own.settings["data.nodes"]).set_index("paper")
    hits = []
    for paper in nodes.index[:10]:
        shown = json.loads(jat("similar", own.run, paper, "--json").out)["nodes"]
        hits += [nodes.topic[each["id"]] == nodes.topic[paper] for each in shown]
    assert np.mean(hits) > 0.7 and shown[0]["by_columns"] is not None
    jat_pipeline.ingest(likes().map(lambda name: name[1:]), "graph", settings=SHOP)
    assert "'item:7', 'user:7'" in jat("similar", "graph", 7, status=2).err


@pytest.mark.parametrize("cases", ["moments", "edges", "undated edges"])
def test_similar_serves_graphs_of_snapshots(jat, cases):
    log = likes(each=30, loyalty=1).assign(stars=lambda table: table.index % 3 == 0)
    labels = (
        {"data.outcome": "count(*) < 3", "data.horizon": "30d"}
        if cases == "moments"
        else {"data.label_column": "stars"}
    )
    jat_pipeline.ingest(
        log if cases == "undated edges" else dated(log), "graph", settings=SHOP | labels | {"data.task": None}
    )
    shown = pd.DataFrame(json.loads(jat("similar", "graph", "u3", "--json").out)["nodes"])
    assert len(shown) == 10 and shown.id.str.startswith("u").all() and (taste(shown.id) == 3).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.epochs": 5}, "train.epochs has no effect with data.task links"),
        ({"data.label_column": "item"}, "data.label_column has no effect"),
        ({"data.split_column": "user"}, "holds out links by itself"),
        ({"predict.top": 1001}, "the limit is 1,000"),
        ({"data.horizon": "30d"}, "data.horizon needs the links' times"),
        ({"data.repeats": True}, "data.repeats needs the links' times"),
        ({"data.outcome_table": "orders"}, "data.outcome_table is 'orders'"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_before_anything_is_written(settings, message):
    with pytest.raises(InputError, match=message):
        jat_pipeline.run(likes(), "run", settings=SHOP | settings)
    assert not Path("run").exists()


def test_sources_that_do_not_fit_are_refused(jat, own):
    with pytest.raises(InputError, match="none before the last two horizons"):
        jat_pipeline.run(dated(likes()), "run", settings=SHOP | {"data.horizon": "200d"})
    with pytest.raises(InputError, match=r"only 1 different time.*edge_time_column to none"):
        jat_pipeline.run(dated(likes(), days=0), "run", settings=SHOP)
    with pytest.raises(InputError, match="no link between two nodes"):
        jat_pipeline.run(friends().assign(target=lambda table: table.source), "run", settings=LINKS)
    with pytest.raises(InputError, match="FILE#TABLE"):
        jat_pipeline.run(bank.BANK, "run", settings=LINKS)
    with pytest.raises(InputError, match=r"structure\.ridge is for recommending links"):
        jat_pipeline.run(own.source, "run", settings=own.settings | QUICK | {"structure.ridge": 3})
    friends().to_csv("friends.csv", index=False)
    assert "data.task links has none" in jat("compare", "friends.csv", *flags(LINKS), status=2).err
    assert "set data.task to links" in jat("run", "friends.csv", "--out", "run", status=2).err
    assert "would be refused" not in jat("run", "friends.csv", *flags(LINKS), "--dry-run").out


@pytest.mark.parametrize("header", ["user,item", "customer,brand", "source,target"])
def test_two_kinds_are_not_read_as_one(jat, header):
    pairs = likes() if header == "source,target" else likes().map(lambda name: name[1:])
    pairs.to_csv("likes.csv", index=False, header=header.split(","))
    assert "data.source_kind" in jat("ingest", "likes.csv", "--out", "g", *flags(LINKS), status=2).err
    jat("ingest", "likes.csv", "--out", "g", *flags(LINKS), "--data.source_kind", "a", "--data.target_kind", "a")


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("label", [1, 0], "some rows are no links"),
        ("is_clicked", [True, False], "some rows are no links"),
        ("sign", [1, -1], "some rows are no links"),
        ("part", ["train", "test"], "looks like a split"),
        ("label", [1, 1], None),
        ("rating", [1, 5], None),
        ("on_mobile", [1, 0], None),
    ],
)
def test_rows_that_are_marked_as_no_links_are_not_taken_for_links(jat, name, cells, message):
    likes().assign(**{name: lambda table: np.where(table.index % 5, *cells)}).to_csv("likes.csv", index=False)
    words = "ingest", "likes.csv", "--out", "g", *flags(SHOP)
    if message:
        assert message in jat(*words, status=2).err
        words += "--data.ignore_columns", name
    assert "every edge counts as a link" in jat(*words).out
