"""Text and dates in node tables."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import jat_pipeline
from jat_pipeline import InputError
from tests.support.attributes import payments
from tests.support.processes import JAT, finish, start
from tests.support.tables import QUICK, flags, stored

EDGES, NODES = payments()
EDGES, LABELS = EDGES[["source", "target"]], NODES[["id", "label"]]
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
BY_TIME = {"data.time_column": "opened", "data.valid_from": "2022", "data.test_from": "2023", "train.inductive": True}


def matrix(result, period=-1):
    graph = stored(result)
    features = graph.features()[graph.facts.snapshots[period].rows]
    return features if isinstance(features, np.ndarray) else features.toarray()


def test_it_is_scikit_learn_s_tf_idf_fitted_on_what_training_sees():
    nodes = LABELS.assign(opened=NODES.opened, about=NODES.about + " " + NODES.about[::-1].to_numpy().astype(str))
    nodes.loc[nodes.opened >= "2022", "about"] += " Zebra, zebra!"
    graph = jat_pipeline.ingest(EDGES, "graph", nodes=nodes, settings=BY_TIME)
    fitted = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(nodes.about[nodes.opened < "2022"])
    np.testing.assert_allclose(matrix(graph), fitted.transform(nodes.about).toarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("letters", "joint", "length"),
    [
        ("的一是不了人我在有他这为之大来以个中上们", "", 30),
        ("กขคงจฉชซญดตถทนบปผพฟม", "", 30),
        (["कि", "की", "कु", "कू", "के", "को", "का", "कै", "कौ", "कं"] * 2, " ", 20),
        ("абвгдежзиклмнопрстуф", "", 5),
        ("abcdefghiklmnoprstuv", "", 5),
        ("王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗", "", 1),
    ],
    ids=["Chinese", "Thai", "Hindi", "short Russian names", "short names", "short Chinese names"],
)
def test_any_script(letters, joint, length, ingest):
    """Each class has a mark of its own within random letters, so that no whole name is ever seen twice."""
    random, letters = np.random.default_rng(0), list(dict.fromkeys(letters))
    marks = [letters[:2], letters[2:4]]
    names = [
        joint.join([*random.choice(letters[4:], length), *marks[label], *random.choice(letters[4:], 2)])
        for label in LABELS.label
    ]
    x = matrix(ingest(EDGES, nodes=LABELS[["id"]].assign(name=names)))
    assert LogisticRegression(C=100).fit(x[:200], LABELS.label[:200]).score(x[200:], LABELS.label[200:]) > 0.95


def test_ids_are_no_text_and_the_setting_decides(ingest):
    random = np.random.default_rng(0)
    nodes = LABELS.assign(
        handle=[f"user_{n}" for n in range(300)],
        digest=[random.bytes(16).hex() for _ in range(300)],
        city=random.choice(["New York", "San José"], 300),
        about=NODES.about,
    )

    def texts(**settings):
        columns = ingest(EDGES, nodes=nodes, **settings).facts["columns"]
        return {name for name, words in columns.items() if words.startswith("text")}

    assert (texts(), texts(text_columns="handle,city"), texts(text_columns="none")) == (
        {"about"},
        {"handle", "city"},
        set(),
    )


def test_a_model_keeps_its_words_and_its_clock():
    nodes = NODES.drop(columns="opened")
    run = jat_pipeline.run(EDGES, "run", nodes=nodes, settings=QUICK)
    old = nodes[nodes.born < "1990"]
    shouted = old.assign(about=old.about.str.upper() + "!")
    later = jat_pipeline.predict(run.model, EDGES, "later", nodes=shouted, settings={"data.unknown_nodes": "drop"})
    np.testing.assert_array_equal(matrix(later.graph), matrix(run.graph)[old.index])


def test_a_date_is_its_age_and_its_place_in_the_calendar(ingest):
    dates = NODES.opened + pd.to_timedelta(NODES.id % 24, "h")
    graph = ingest(EDGES, nodes=LABELS.assign(seen=dates))
    assert graph.facts["columns"]["seen"] == f"date: age on {dates.max():%Y-%m-%d}, time of day, weekday, season"
    age, *circles = matrix(graph).T
    assert pd.Series(age).corr(dates.rank(), "spearman") == pytest.approx(-1)
    hours, weeks, years = (np.arctan2(*circles[n : n + 2]) / (2 * np.pi) % 1 for n in (0, 2, 4))
    np.testing.assert_array_equal(np.round(24 * hours) % 24, dates.dt.hour)
    np.testing.assert_array_equal((np.floor(7 * weeks + 1e-3) + 3) % 7, dates.dt.day_of_week)
    assert np.abs((365.25 * years - dates.dt.day_of_year + 9) % 365.25 - 9).max() < 3


def test_dates_that_would_mislead_are_left_out_by_name():
    nodes = LABELS.assign(
        opened=NODES.opened,
        born=NODES.born,
        last_seen=NODES.opened + pd.Timedelta(days=500),
        due=[f"{1 + n % 12:02d}/{1 + n % 11:02d}/2021" for n in range(300)],
        banned_on=NODES.born.where(LABELS.label == 1),
    )
    graph = jat_pipeline.ingest(EDGES, "graph", nodes=nodes, settings=BY_TIME)
    columns = graph.facts["columns"]
    assert "dates after the cut-off" in columns["last_seen"] and "can be read in two ways" in columns["due"]
    assert columns["banned_on"] == "left out: gives the label away"
    early = (nodes.opened < "2022").to_numpy()
    assert matrix(graph, 0)[early, 0].mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.slow
def test_no_text_model_is_loaded_unless_it_is_set():
    EDGES.to_csv("e.csv", index=False)
    NODES.to_csv("n.csv", index=False)
    script = "import sys; sys.modules.update(sentence_transformers=None, huggingface_hub=None)"
    script += "; from jat_pipeline.cli import main; sys.exit(main())"
    words = sys.executable, "-c", script, "ingest", "e.csv", "--data.nodes", "n.csv"
    assert "TF-IDF" in finish(start(*words, "--out", "a"))
    assert "jat-gnn[text]" in finish(start(*words, "--out", "b", "--data.text_model", MINI_LM), 2)


SLOW_TORCH = """
import sys, time
from jat_pipeline.cli import main

def delay(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("/torch/_tensor.py"):
        time.sleep(6)

sys.addaudithook(delay)
sys.exit(main())
"""


@pytest.mark.slow
def test_text_is_read_however_slowly_torch_loads():
    """SciPy fails to import while another thread is half way through importing torch."""
    EDGES.to_csv("e.csv", index=False)
    NODES.to_csv("n.csv", index=False)
    words = "run", "e.csv", "--data.nodes", "n.csv", *flags(QUICK)
    assert "TF-IDF" in finish(start(sys.executable, "-c", SLOW_TORCH, *words))


def test_a_missing_folder_is_named(ingest):
    with pytest.raises(InputError, match=r"There is no folder ./nowhere"):
        ingest(EDGES, nodes=NODES, text_model="./nowhere")


@pytest.mark.slow
@pytest.mark.skipif("JAT_TEXT_MODELS" not in os.environ, reason=f"needs {MINI_LM}: set JAT_TEXT_MODELS to its HF_HOME")
def test_a_text_model_by_name_and_from_a_folder(monkeypatch):
    monkeypatch.setenv("HF_HOME", os.environ["JAT_TEXT_MODELS"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    nodes = LABELS.assign(about=NODES.about.where(NODES.id != 3))
    EDGES.to_csv("e.csv", index=False)
    nodes.to_csv("n.csv", index=False)
    script = f"""
import numpy, pandas, sentence_transformers
model = sentence_transformers.SentenceTransformer({MINI_LM!r})
numpy.save("expected.npy", model.encode(pandas.read_csv("n.csv").about.fillna("").tolist()))
model.save("saved")
model[1] = type(model[1])(384, "cls")
model.save("other")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    files = "e.csv", "--data.nodes", "n.csv"
    assert "embedding 299 texts" in finish(
        start(*JAT, "run", *files, "--out", "run", "--data.text_model", MINI_LM, *flags(QUICK))
    )
    np.testing.assert_allclose(
        matrix("run/graph"), np.load("expected.npy") * (nodes.id != 3).to_numpy()[:, None], atol=1e-5
    )

    monkeypatch.setenv("HF_HOME", str(Path.cwd()))
    predict = *JAT, "predict", "run/model", *files, "--out", "later"
    assert "Cannot load the text model" in finish(start(*predict), 2)
    assert "is not the one that training used" in finish(start(*predict, "--data.text_model", "other"), 2)
    finish(start(*predict, "--data.text_model", "saved"))
    np.testing.assert_allclose(pd.read_parquet("later").score, pd.read_parquet("run/predictions").score, atol=1e-4)
