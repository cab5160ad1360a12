"""Each mistake exits 2 with its place and its fix, and leaves nothing behind."""

import gzip
import io
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.tables import user_tables

EDGES, NODES = user_tables()
E, N = EDGES.to_csv(index=False), NODES.to_csv(index=False)


def with_cell(column, value, row=4):
    nodes = NODES.astype(object)
    nodes.loc[row, column] = value
    return nodes.to_csv(index=False)


def saved(write, *arrays, **named):
    write(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def npy_claiming(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<i8", "fortran_order": False, "shape": shape})


def zipped(name, content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


CASES = {
    "unknown node": ({"e.csv": E + "p3,nobody\n"}, "", r"e\.csv, line \d+: node 'nobody'.*data\.unknown_nodes"),
    "edge without an end": ({"e.csv": E + "p3,\n"}, "", r"e\.csv, line \d+, column 'target' has no id"),
    "ragged row": ({"e.csv": E + "p3,p10,p17\n"}, "", r"e\.csv, line \d+ has 3 cell"),
    "null id": ({"n.csv": N + ",1.0,3,Oslo,True,maths\n"}, "", r"n\.csv, line 122, column 'paper' has no id"),
    "repeated id": ({"n.csv": N + N.splitlines()[1]}, "", r"line 122.*'p3' is repeated \(first at line 2\)"),
    "rounded id": ({"e.csv": "a,b\n1,9.0072E+15\n", "n.csv": "id,topic\n1,x\n"}, "", "floating-point"),
    "infinite label": (
        {"n.csv": with_cell("novelty", "inf")},
        "--data.label_column novelty",
        r"line 6, column 'novelty'.* is infinite",
    ),
    "word among numbers to predict": (
        {"n.csv": with_cell("novelty", "1.2.3x")},
        "--data.label_column novelty",
        r"line 6, column 'novelty'.*not a number",
    ),
    "misspelt type": ({}, "--data.types venue=categry", "Did you mean 'category'"),
    "misspelt typed column": ({}, "--data.types venu=category", "Did you mean 'venue'"),
    "impossible type": ({}, "--data.types venue=number", r"line 2, column 'venue' must hold numbers"),
    "impossible date format": ({}, "--data.date_format venue=%Q", r"data\.date_format cannot be '%Q'"),
    "infinite matrix": (
        {"x.npy": saved(np.save, np.full((120, 2), np.inf))},
        "--data.features x.npy",
        "row 0, column 0",
    ),
    "wrong height": ({"x.npy": saved(np.save, np.ones((119, 2)))}, "--data.features x.npy", r"\(119, 2\).*120 nodes"),
    "pickled matrix": ({"x.npy": saved(np.save, np.array([{}]))}, "--data.features x.npy", "pickled"),
    "huge matrix": ({"x.npy": npy_claiming((10**12, 4))}, "--data.features x.npy", r"x\.npy is truncated"),
    "no label": ({"n.csv": NODES.assign(topic=None).to_csv(index=False)}, "", "No node has a label"),
    "one class": ({"n.csv": NODES.assign(topic="x").to_csv(index=False)}, "", "single class"),
    "quantities as classes": ({}, "--data.label_column novelty --data.task classification", "data.task to regression"),
    "train and test": (
        {"n.csv": NODES.assign(train_mask=True, test_mask=NODES.index == 1).to_csv(index=False)},
        "",
        "'p10' is in both train and test",
    ),
    "truncated gzip": ({"e.csv": gzip.compress(E.encode())[:-40]}, "", r"e\.csv is truncated"),
    "truncated parquet": ({"n.csv": NODES.to_parquet()[:-40]}, "", r"n\.csv cannot be read as Parquet"),
    "pickle": ({"e.csv": pickle.dumps(EDGES)}, "", "pickle"),
    "misspelt column": ({}, "--data.label_column topik", "Did you mean 'topic'"),
    "misspelt ignored column": ({}, "--data.ignore_columns venu", "Did you mean 'venue'"),
    "misspelt setting": ({}, "--train.epoch 3", "Did you mean 'train.epochs'"),
    "misspelt value": ({}, "--model.attention implict", "Did you mean 'implicit'"),
    "misspelt file": ({}, "--data.nodes nn.csv", "Did you mean 'n.csv'"),
    "out of range": ({}, "--model.dropout 1.5", "must be below 1"),
    "misspelt in a file": ({"c.yaml": "train:\n  epoch: 3"}, "--config c.yaml", r"c\.yaml.*train\.epochs"),
    "ambiguous thousands": (
        {
            "n.csv": NODES[["paper", "topic"]]
            .assign(size=[f"1,{n + 100}" for n in range(120)])
            .to_csv(index=False, sep=";")
        },
        "",
        r"data\.decimal",
    ),
    "ambiguous labels": ({"n.csv": with_cell("topic", "maths;biology")}, "", r"data\.label_separator"),
    "too many features": ({"x.json": '{"p3": [999999999999]}'}, "--data.features x.json", "limit is 5,000,000"),
}


@pytest.mark.parametrize("case", CASES)
def test_tables(case, jat):
    files, words, message = CASES[case]
    for name, content in ({"e.csv": E, "n.csv": N} | files).items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    before = set(Path().iterdir())
    err = jat(
        "run",
        "e.csv",
        "--data.nodes",
        "n.csv",
        "--data.label_column",
        "topic",
        "--out",
        "out/run",
        *words.split(),
        status=2,
    ).err
    assert re.search(message, err), err
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.savez, edges=[[0, 1]], num_nodes=10**12), "limit is 2,000,000,000"),
        (saved(np.savez, edges=[[0, 10**12]]), "limit is 2,000,000,000"),
        (zipped("edges.npy", npy_claiming((10**12, 2))), "claims the shape"),
        (saved(np.savez, edges=[[0, 7]], labels=[0, 1]), "nodes run from 0 to 1"),
        (saved(np.savez, edges=[[0, 1]], labels=np.array([{}, {}])), "pickled"),
        (saved(np.savez, edges=np.ones((99, 2)))[:-30], "truncated"),
    ],
    ids=["stated nodes", "huge id", "claimed shape", "edge outside", "pickled labels", "truncated"],
)
def test_npz(content, message, jat):
    Path("g.npz").write_bytes(content)
    assert message in jat("ingest", "g.npz", "--out", "out", status=2).err
    assert not Path("out").exists()


def test_ingest_and_solve_need_no_labels(jat):
    Path("e.csv").write_text(E)
    jat("ingest", "e.csv", "--out", "graph")
    jat("solve", "graph", "--out", "c")
    assert "No node has a label" in jat("train", "graph", "--coefficients", "c", "--out", "model", status=2).err


@pytest.mark.parametrize("name", ["b", "é"])
@pytest.mark.parametrize("padding", ["", "a"])
def test_a_stray_nul_is_named_and_not_taken_for_utf_16(name, padding, jat):
    Path("e.csv").write_text(f"source,target\n{padding}a,{name}\0\nc,d\ne,f\n", "utf-8")
    assert "holds a NUL" in jat("ingest", "e.csv", "--dry-run", status=2).err
