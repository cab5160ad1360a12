"""The docs' `sh` and `python` blocks are run, in order, on small graphs in the files that they name."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jat_pipeline.cli.parser import parse_arguments
from tests.support import bank
from tests.support.attributes import payments, ratings
from tests.support.cards import card_payments
from tests.support.links import likes
from tests.support.logs import DAY, END, churn_cases, orders, sign_ups
from tests.support.processes import ROOT, finish, start
from tests.support.tables import user_tables

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def jat_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
def test_the_readme_ranks_badly_rated_users_first(real_data, jat_on_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")  # This run has all the threads that a user's would.
    for name in ("ratings.csv.gz", "users.csv"):
        shutil.copy(real_data / "bitcoin_otc" / name, name)
    lines = blocks("README.md", "console")[0][1].replace("\\\n", " ").splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ") and "pip install" not in line]
    output = finish(start("bash", "-ec", "\n".join(commands))).splitlines()
    # The verdict compares two nearly perfect scores, which another processor can reorder.
    shown = [line for line in lines if not line.startswith(("$ ", "...")) and "baseline" not in line]
    assert shown and set(shown) <= set(output)
    ranked = pd.read_csv("otc/predictions/predictions.csv")
    received = pd.read_csv("ratings.csv.gz").groupby("target").rating.mean()
    assert list(ranked["rank"]) == list(range(1, 21)) and ranked.label.isna().all() and ranked.reasons.notna().all()
    assert (received[ranked.id] < 0).all() and (received < 0).mean() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "sh", "python")])
def test_commands_and_snippets_run(name, jat_on_path):
    edges, nodes = user_tables(200)
    edges.to_csv("edges.csv", index=False)
    nodes.assign(year=2019 + nodes.index % 5).to_csv("nodes.csv", index=False)
    paid, accounts = payments()
    rated, users, movies = ratings(90, 12)
    examples = {
        "payments": paid.rename(columns={"source": "payer", "target": "payee"}),
        "accounts": accounts[["id"]].assign(fraud=accounts.label),
        "this-week": accounts[["id"]].assign(fraud=accounts.label.where(accounts.index % 4 > 0)),
        "papers": nodes[["paper", "topic"]].assign(abstract=accounts.about),
        "friends": users[["userId"]].assign(friend=users.userId[::-1].to_numpy()),
    }
    log = orders()
    examples |= {"orders": log[log.ordered <= END - 30 * DAY], "orders-a-month-later": log}
    examples |= {"cases": churn_cases(log), "customers": sign_ups(log)}
    paid = card_payments()
    examples |= {"payments-log": paid[:2900], "payments-tomorrow": paid[2900:].drop(columns="fraud")}
    examples |= {"likes": likes(), "likes-later": likes(260, 440)}
    for stem, table in (examples | {"ratings": rated, "users": users, "movies": movies}).items():
        table.to_csv(f"{stem}.csv", index=False)
    bank.as_folder(bank.BANK)
    bank.as_sqlite(bank.BANK, "bank-next-month.sqlite")
    bank.CHURN.to_csv("churn.csv", index=False)
    for language, code in blocks(name, "sh", "python"):
        finish(start("bash", "-ec", code) if language == "sh" else start(sys.executable, "-c", code))


def test_the_cluster_commands_take_those_flags():
    text = PAGES["cluster.md"].read_text().replace("\\\n", " ")
    commands = re.findall(r"jobs/(\w+)\.py (?:-- )?((?:ogbn|s3).*)", text)
    assert len(commands) == 6
    for command, words in commands:
        assert parse_arguments([command, *shlex.split(words)]).out and (ROOT / f"jobs/{command}.py").exists()


def test_the_settings_page_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/make_settings.py"], text=True)
    assert PAGES["settings.md"].read_text() == generated


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        path = PAGES[name].parent / (target or name)
        assert path.exists()
        assert not heading or heading in anchors(path)
