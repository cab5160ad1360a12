"""A small generated log of orders, and labels on it that pandas computes."""

import numpy as np
import pandas as pd

import jat_pipeline
from tests.support.tables import QUICK, stored

DAY = pd.Timedelta(days=1)
START = pd.Timestamp("2024-01-01")
END = START + 330 * DAY
KINDS = {"data.source_kind": "customer", "data.target_kind": "product"}
CHURN = KINDS | {"data.outcome": "count(*) = 0", "data.horizon": "30d"}
BRIEF = QUICK | {"train.epochs": 3, "predict.baselines": False}


def orders(customers=150, seed=0):
    """Customers order at rates of their own, and for a part of the year. Returns make a few quantities negative."""
    random = np.random.default_rng(seed)
    first, last = np.sort(random.uniform(-150, 480, (2, customers)), axis=0).clip(0, 330)
    who = np.repeat(np.arange(customers), random.poisson(random.lognormal(-2.8, 0.9, customers) * (last - first)))
    times = (START + pd.to_timedelta(random.uniform(first[who], last[who]), "D")).floor("s").to_numpy().copy()
    times[[0, -1]] = START, END
    log = {
        "customer": [f"c{number}" for number in who],
        "product": random.integers(25, size=len(who)),
        "ordered": times,
        "quantity": random.integers(-1, 9, len(who)),
        "price": random.lognormal(2, 0.5, len(who)).round(2),
        "channel": random.choice(["shop", "web"], len(who)),
    }
    return pd.DataFrame(log).sort_values("ordered", ignore_index=True)


LOG = orders()


def between(log, after, until):
    return log[(log.ordered > after) & (log.ordered <= until)]


def cases_of(log, moments, label, owner="customer", horizon=30 * DAY):
    """Each owner with an order in the last 90 days, and `label` of its orders within the horizon."""
    rows = []
    for moment in moments:
        ahead = between(log, moment, moment + horizon)
        for node in between(log, moment - 90 * DAY, moment)[owner].unique():
            rows.append({"id": node, "time": moment, "label": label(ahead[ahead[owner] == node])})
    return pd.DataFrame(rows)


def monthly(count=10):
    return [END - 30 * DAY * back for back in range(count, 0, -1)]


def churn_cases(log):
    return cases_of(log, monthly(), lambda ahead: int(ahead.empty))


def sign_ups(log, seed=0):
    """One row a customer: a time just before its first order, some columns, and whether it orders often."""
    random = np.random.default_rng(seed)
    own = log.groupby("customer").ordered
    customers = pd.DataFrame({"joined": own.min() - DAY / 24, "label": (own.size() > own.size().median()).astype(int)})
    customers["born"] = START - pd.to_timedelta(random.integers(7000, 20000, len(customers)), "D")
    customers["about"] = [" ".join(random.choice(list("abcdefgh"), 6) + np.array("word")) for _ in customers.index]
    return customers.reset_index()


def by_case(predictions):
    table = predictions.table().to_pandas()
    return table.assign(id=table.id.astype(str)).set_index(["id", "time"]).sort_index()


def cases_in(result):
    graph = stored(result)
    rows = graph.cases.scored_rows
    columns = {name: column.to_pandas() for name, column in graph.case_columns(rows).items()}
    labels = graph.labels.of(rows)
    values = np.array([*labels.names, np.nan], object)[labels.values] if labels.names else labels.values
    table = pd.DataFrame(columns | {"label": values, "split": graph.split[rows], "row": rows})
    return table.set_index([name for name in ("id", "time") if name in columns]).sort_index()


def ingest(log=LOG, labels=None, out="graph", **data):
    return jat_pipeline.ingest(log, out, labels=labels, settings=KINDS | {f"data.{k}": v for k, v in data.items()})
