"""Generated edges with labels: card payments with times, and votes without."""

import numpy as np
import pandas as pd

from tests.support.logs import DAY, START

KINDS = {"data.source_kind": "card", "data.target_kind": "terminal"}
FRAUD = KINDS | {"data.label_column": "fraud", "data.label_delay": "2d"}
VOTE = {"data.label_column": "against"}


def card_payments(count=3000, days=60, seed=0):
    """A payment is a fraud if it is very large, or if its terminal is misused just then. Times are whole hours."""
    random = np.random.default_rng(seed)
    hours = np.sort(random.integers(24 * days, size=count))
    terminals = random.integers(30, size=count)
    misused_from = random.uniform(-10, 2 * days, 30)[terminals]
    amounts = random.lognormal(3, 0.7, count).round(2)
    is_misused = (hours / 24 > misused_from) & (hours / 24 < misused_from + 14) & (random.random(count) < 0.9)
    payments = {
        "payment_id": [f"p{number}" for number in random.permutation(count)],
        "paid": START + hours * DAY / 24,
        "card": random.integers(60, size=count),
        "terminal": terminals,
        "amount": amounts,
        "channel": random.choice(["shop", "web", "phone"], count),
        "fraud": (is_misused | (amounts > 80)).astype(int),
    }
    return pd.DataFrame(payments)


def votes(count=3000, voters=120, seed=0):
    """Voters differ in strictness and candidates in merit. Some pairs repeat, and some vote both ways."""
    random = np.random.default_rng(seed)
    source, target = random.integers(voters, size=(2, count))
    strictness, merit = random.normal(0, 1.5, (2, voters))
    against = strictness[source] - merit[target] + random.logistic(size=count) > 1
    return pd.DataFrame({"source": source, "target": target, "against": against.astype(int)})


def by_row(predictions):
    return predictions.table().to_pandas().set_index("row").sort_index()
