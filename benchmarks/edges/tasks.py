"""The three tables of labelled edges, each under its protocol."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.attributes.tasks import path

PAYMENTS = "card_fraud/transactions.csv.gz"
CARDS = {
    "data.source_column": "CUSTOMER_ID",
    "data.target_column": "TERMINAL_ID",
    "data.source_kind": "card",
    "data.target_kind": "terminal",
    "data.label_column": "TX_FRAUD",
    "data.label_delay": "7d",
}


class Task(NamedTuple):
    edges: Callable[[], pd.DataFrame]
    settings: dict[str, str]


def _card_fraud() -> pd.DataFrame:
    """The handbook's protocol: a week each of training, delay and test, which leaves out the known stolen cards."""
    payments = pd.read_csv(path(PAYMENTS), parse_dates=["TX_DATETIME"])
    day = (payments.TX_DATETIME - pd.Timestamp("2018-07-25")).dt.days
    first_fraud = day[(payments.TX_FRAUD == 1) & (day >= 0)].groupby(payments.CUSTOMER_ID).min()
    is_blocked = payments.CUSTOMER_ID.map(first_fraud) <= day - 8
    is_test = day.between(14, 20) & ~is_blocked
    assert (is_test.sum(), payments.TX_FRAUD[is_test].sum()) == (58_264, 385)
    return payments.assign(split=np.select([day.between(0, 6), is_test], ["train", "test"], ""))


def _bitcoin_otc() -> pd.DataFrame:
    """The latest fifth of the ratings are the test."""
    ratings = pd.read_csv(path("bitcoin_otc/ratings.csv.gz"))
    is_test = ratings.time >= ratings.time.quantile(0.8)
    return ratings.assign(negative=ratings.pop("rating") < 0, split=np.where(is_test, "test", "train"))


def _wiki_rfa() -> pd.DataFrame:
    votes = pd.read_csv(path("wiki_rfa/votes.csv.gz"))
    return votes.assign(against=votes.pop("sign") < 0)


TASKS = {
    "card_fraud": Task(_card_fraud, CARDS),
    "bitcoin_otc": Task(_bitcoin_otc, {"data.label_column": "negative", "data.label_delay": "0"}),
    "wiki_rfa": Task(_wiki_rfa, {"data.label_column": "against"}),
}


def copies_of_the_payments(count: int) -> pd.DataFrame:
    """So many copies over the same two months, each with cards and terminals of its own."""
    payments = pd.read_csv(path(PAYMENTS))
    ends = payments[["CUSTOMER_ID", "TERMINAL_ID"]]
    copies = [payments.assign(**(ends + number * (ends.max() + 1))) for number in range(count)]
    return pd.concat(copies).sort_values("TX_DATETIME", kind="stable")
