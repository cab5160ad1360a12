"""A generated log of orders, for measuring time and memory. No accuracy on it says anything about real data."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_DAYS = 13 * 30 + 1  # Twelve cut-offs of 30 days, and 30 days before the first.
_EVENTS_A_CUSTOMER = 50
_EVENTS_A_PRODUCT = 200


def write_log(path: Path, events: int) -> None:
    """Customers differ in how often they order and in when they come and go. Products' sales follow a power law."""
    random = np.random.default_rng(0)
    customers = events // _EVENTS_A_CUSTOMER
    products = events // _EVENTS_A_PRODUCT
    rates = random.lognormal(0, 1, customers)
    first, last = np.sort(random.uniform(-0.5, 1.5, (2, customers)), axis=0).clip(0, 1)
    weights = rates * (last - first)
    who = random.choice(customers, events, p=weights / weights.sum())
    popularity = 1 / (np.arange(products) + 50.0)
    seconds = (random.uniform(first[who], last[who]) * _DAYS * 86_400).astype(np.int64)
    columns = {
        "customer_id": who,
        "product_id": random.choice(products, events, p=popularity / popularity.sum()),
        "ordered_at": np.datetime64("2024-01-01", "s") + seconds,
        "quantity": random.geometric(0.4, events),
        "price": random.lognormal(2, 1, events).round(2),
    }
    pq.write_table(pa.table(columns).sort_by("ordered_at"), path)
