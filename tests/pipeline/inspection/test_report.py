import html
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import jat_pipeline
from tests.support.tables import QUICK, stored, user_tables

HOSTILE = ["<script>document.title='ran'</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} & co"]


def section(page, name):
    return re.search(rf'id="{name}"[^>]*>(.*?)</(table|pre|b)>', page, re.DOTALL)[1]


def rows(page, name):
    found = (re.findall(r"<td[^>]*>(.*?)</td>", row) for row in section(page, name).split("<tr>"))
    return {html.unescape(cells[0]): cells[1:] for cells in found if cells}


def test_the_figures_equal_scikit_learns(own):
    page, table = Path(own.result.report).read_text(), pd.read_parquet(own.run / "predictions")
    train, test = (table[table.split == name] for name in ("train", "test"))
    for name, cells in rows(page, "classes").items():
        expected = metrics.precision_recall_fscore_support(test.label, test.prediction, labels=[name], zero_division=0)
        assert [float(cells[n]) for n in (2, 3, 0)] == pytest.approx(np.ravel(expected[1:]), abs=1e-3)
    confusion = rows(page, "confusion")
    expected = metrics.confusion_matrix(test.label, test.prediction, labels=[name[4:] for name in confusion])
    assert np.array(list(confusion.values()), int).tolist() == expected.tolist()
    assert sum(int(cells[0]) for cells in rows(page, "degrees").values()) == len(test)

    graph, baselines = stored(own.run / "graph"), rows(page, "baselines")
    assert float(baselines["Majority"][0]) == pytest.approx((test.label == train.label.mode()[0]).mean(), abs=1e-3)
    fitted = LogisticRegression().fit(graph.features()[train.index], train.label)
    assert float(baselines["Features only"][0]) == pytest.approx(
        fitted.score(graph.features()[test.index], test.label), abs=0.1
    )

    edges = pd.DataFrame({"row": graph.topology().rows(), "col": graph.topology().indices})
    c = edges.merge(pd.read_parquet(own.run / "coefficients"), how="left").value.fillna(0)
    same = graph.labels.values[edges.row] == graph.labels.values[edges.col]
    assert float(section(page, "auc")) == pytest.approx(metrics.roc_auc_score(same, c), abs=1e-3)


def test_its_command_reproduces_the_run(own, jat):
    jat(*shlex.split(html.unescape(section(Path(own.result.report).read_text(), "command")))[1:])
    assert pd.read_parquet("again/predictions").equals(pd.read_parquet(own.run / "predictions"))
    Path("again/report.html").unlink()
    assert jat("report", "again").out == "again/report.html\n" and Path("again/report.html").exists()


def test_hundreds_of_classes_keep_it_small():
    edges, nodes = user_tables(4000)
    result = jat_pipeline.run(
        edges, "run", nodes=nodes.assign(label=nodes.index % 400), settings=QUICK | {"train.epochs": 1}
    )
    assert Path(result.report).stat().st_size < 50_000 and "(375 others)" in Path(result.report).read_text()


def test_in_a_browser_users_text_stays_text(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    edges, nodes = user_tables()
    nodes = nodes.assign(label=np.array(HOSTILE)[nodes.pop("topic").factorize()[0]]).rename(
        columns={"venue": "<b>venue"}
    )
    report = Path(jat_pipeline.run(edges, "run", nodes=nodes, settings=QUICK).report)
    assert not re.search(r"<(script|img|link|iframe)|url\(|@import|https?:", report.read_text())
    # A second page measures the report as the browser laid it out.
    Path("probe.html").write_text(
        """<iframe src="run/report.html" width="1100" onload="const d = this.contentDocument;
        document.body.textContent = JSON.stringify({title: d.title, text: d.body.innerText,
          overflow: d.documentElement.scrollWidth > 1100,
          curves: [...d.querySelectorAll('polyline.validation')].map(line => line.getBoundingClientRect().width)})">
        </iframe>"""
    )
    options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    options += " --disable-component-update --allow-file-access-from-files --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    command = [
        chromium,
        *options.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"].endswith("jat report") and not seen["overflow"]
    assert all(text in seen["text"] for text in (*HOSTILE, "<b>venue"))
    assert len(seen["curves"]) == 2 and all(300 < width < 550 for width in seen["curves"])
