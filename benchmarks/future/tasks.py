"""Three tables of cases on two real logs, and the script that a data scientist would write for them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score

from benchmarks.attributes.tasks import path

SHOP = {"data.source_kind": "customer", "data.target_kind": "product"}


def order_lines() -> pd.DataFrame:
    return pd.read_csv(path("online_retail/lines.csv.gz"), parse_dates=["InvoiceDate"], dtype={"InvoiceNo": str})


@dataclass(frozen=True)
class Task:
    log: str
    cases: str
    owner: str  # The log's column that holds the cases' ids.
    metric: str

    @property
    def settings(self) -> dict[str, object]:
        kinds = SHOP if "retail" in self.log else {}
        return kinds | {"data.labels": str(path(self.cases))}

    def events(self) -> pd.DataFrame:
        """Each event's owner, time, occasion and amount."""
        if "retail" in self.log:
            lines = order_lines()
            columns = lines[self.owner], lines.InvoiceDate, lines.InvoiceNo, lines.Quantity * lines.UnitPrice
        else:
            ratings = pd.read_csv(path(self.log))
            columns = ratings[self.owner], pd.to_datetime(ratings.time, unit="s"), ratings.index, ratings.rating
        return pd.DataFrame(dict(zip(("owner", "time", "occasion", "amount"), columns, strict=True)))

    def trees_on_habits(self, seed: int) -> float:
        """The test score of boosted trees on recency, frequency and spend: the best of eight on validation cases."""
        cases = pd.read_csv(path(self.cases), parse_dates=["time"])
        owner, _, label, _ = cases.columns
        events = self.events()
        habits = [
            _habits(events, moment).reindex(own[owner]).set_axis(own.index) for moment, own in cases.groupby("time")
        ]
        x = pd.concat(habits).sort_index().to_numpy()
        truth = cases[label].to_numpy()
        train, valid, test = ((cases.split == name).to_numpy() for name in ("train", "valid", "test"))
        scores = []
        for depth, rate in product((2, 3, 4, None), (0.03, 0.1)):
            options = {"learning_rate": rate, "max_depth": depth, "random_state": seed}
            if self.metric == "mae":
                trees = HistGradientBoostingRegressor(loss="absolute_error", **options).fit(x[train], truth[train])
                scores.append([mean_absolute_error(truth[part], trees.predict(x[part])) for part in (valid, test)])
            else:
                trees = HistGradientBoostingClassifier(**options).fit(x[train], truth[train])
                scores.append(
                    [roc_auc_score(truth[part], trees.predict_proba(x[part])[:, 1]) for part in (valid, test)]
                )
        return float((min if self.metric == "mae" else max)(scores)[1])


def _habits(events: pd.DataFrame, moment: pd.Timestamp) -> pd.DataFrame:
    """Recency, and frequency and spend over 30 days, 90 days and all time."""
    past = events[events.time <= moment]
    found = {"recency": (moment - past.groupby("owner").time.max()) / np.timedelta64(1, "D")}
    for days in (30, 90, 36_500):
        recent = past[past.time > moment - pd.Timedelta(days=days)].groupby("owner")
        found |= {f"frequency {days}": recent.occasion.nunique(), f"spend {days}": recent.amount.sum()}
    return pd.DataFrame(found).fillna(0)


TASKS = {
    "churn": Task("online_retail/lines.csv.gz", "online_retail/churn.csv.gz", "CustomerID", "roc_auc"),
    "demand": Task("online_retail/lines.csv.gz", "online_retail/demand.csv.gz", "StockCode", "mae"),
    "complaints": Task("bitcoin_otc/ratings.csv.gz", "bitcoin_otc/complaints.csv.gz", "target", "roc_auc"),
}
