"""A small generated bank as linked tables, and the ways in which people save such tables."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from jat.training.scaling import squeezed
from jat_pipeline.runtime.matrices import as_dense
from tests.support.logs import DAY, END, START, cases_in, monthly
from tests.support.tables import stored

LINKS = {
    "accounts": {"customer_id": "customers"},
    "branches": {},
    "customers": {"branch_id": "branches", "parent_id": "customers"},
    "logins": {"customer_id": "customers"},
    "merchants": {},
    "payments": {"account_id": "accounts", "merchant_id": "merchants"},
    "transfers": {"branch_id": "branches", "from_account_id": "accounts", "to_account_id": "accounts"},
}


def bank(count=120, seed=0):
    """Every id counts from 1. Customers pay at rates of their own, and some stop. A withdrawal has no merchant."""
    random = np.random.default_rng(seed)

    def at(days):
        return (START + pd.to_timedelta(days, "D")).floor("s")

    def some_empty(values, share):
        return pd.Series(values, dtype="Int64").mask(random.random(len(values)) < share)

    joined = random.uniform(-900, -30, count)
    stops = random.uniform(30, 900, count).clip(max=330)
    owners = np.concatenate([np.arange(count), random.integers(count, size=count // 2)])
    paying = np.repeat(np.arange(len(owners)), random.poisson(random.lognormal(-3, 0.7, len(owners)) * stops[owners]))
    booked = random.uniform(0, stops[owners[paying]])
    booked[[0, -1]] = 0, 330
    visitors = random.integers(count, size=6 * count)
    tables = {
        "branches": {"id": np.arange(1, 6), "city": ["Oslo", "Lima", "Pune", "Graz", "Cork"]},
        "merchants": {"id": np.arange(1, 61), "trade": random.choice(["food", "fuel", "travel"], 60)},
        "customers": {
            "id": np.arange(1, count + 1),
            "born": at(-random.integers(7000, 25000, count)),
            "joined": at(joined),
            "income": random.integers(20, 100, count),
            "branch_id": random.integers(1, 6, count),
            "parent_id": some_empty(random.integers(1, count + 1, count), 0.6),
        },
        "accounts": {
            "account_id": np.arange(1, len(owners) + 1),
            "account_number": random.choice(10**8, len(owners), replace=False) + 10**9,
            "customer_id": owners + 1,
            "opened": at(joined[owners] + random.uniform(0, 25, len(owners))),
            "product": random.choice(["current", "savings"], len(owners)),
        },
        "payments": {
            "txn_id": np.arange(1, len(paying) + 1),
            "account_id": paying + 1,
            "merchant_id": some_empty(random.integers(1, 61, len(paying)), 0.2),
            "booked": at(booked),
            "amount": random.lognormal(3, 1, len(paying)).round(2),
        },
        "transfers": {
            "from_account_id": random.integers(1, len(owners) + 1, 4 * count),
            "to_account_id": random.integers(1, len(owners) + 1, 4 * count),
            "branch_id": random.integers(1, 6, 4 * count),
            "sent": at(random.uniform(0, 330, 4 * count)),
            "amount": random.lognormal(5, 1, 4 * count).round(2),
        },
        "logins": {
            "customer_id": visitors + 1,
            "time": at(random.uniform(0, stops[visitors])),
            "device": random.choice(["phone", "desk"], len(visitors)),
        },
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


BANK = bank()


def with_changes(tables=BANK, **changes):
    """Each change is a table, a function of the present one, or None to drop it."""
    changed = {name: change(tables[name].copy()) if callable(change) else change for name, change in changes.items()}
    return {name: table for name, table in (tables | changed).items() if table is not None}


def payments_of_customers(tables=BANK):
    return tables["payments"].merge(tables["accounts"][["account_id", "customer_id"]])


def churn(tables=BANK):
    """Each month, whether each customer makes no payment in the next 30 days."""
    paid = payments_of_customers(tables)
    ids = tables["customers"].id
    parts = []
    for moment in monthly(9):
        payers = paid.customer_id[(paid.booked > moment) & (paid.booked <= min(moment + 30 * DAY, END))]
        parts.append(pd.DataFrame({"customer_id": ids, "time": moment, "churn": (~ids.isin(payers)).astype(int)}))
    return pd.concat(parts, ignore_index=True)


CHURN = churn()


def as_folder(tables, path="bank", suffix="csv"):
    Path(path).mkdir()
    for name, table in tables.items():
        getattr(table, f"to_{suffix}")(f"{path}/{name}.{suffix}", index=False)
    return path


def as_parquet_folder(tables, path="bank"):
    return as_folder(tables, path, "parquet")


def as_sqlite(tables, path="bank.sqlite"):
    with closing(sqlite3.connect(path)) as connection:
        for name, table in tables.items():
            table.to_sql(name, connection, index=False)
    return path


def as_duckdb(tables, path="bank.duckdb"):
    with duckdb.connect(path) as connection:
        for name, table in tables.items():
            connection.register("frame", table)
            connection.execute('CREATE TABLE "{}" AS FROM frame'.format(name.replace('"', '""')))
    return path


def as_workbook(tables, path="bank.xlsx", **options):
    with pd.ExcelWriter(path) as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name, index=False, **options)
    return path


def schema_of(result):
    return stored(result).description.source_schema.tables


def history(result, title, expected):
    """Returns a history at each case, and `expected(id, time)` on the same scale."""
    graph = stored(result)
    cases = cases_in(result)
    columns = graph.description.transforms.histories.columns
    place = [column.title for column in columns].index(title)
    found = as_dense(graph.features()[cases.row.to_numpy()])[:, graph.history_columns()[place]]
    values = np.array([expected(*case) for case in cases.index], float)
    return found, squeezed(values, np.array(columns[place].scaling, np.float32))


def history_titles(result):
    return [column.title for column in stored(result).description.transforms.histories.columns]
