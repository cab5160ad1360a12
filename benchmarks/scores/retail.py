"""A shop's order lines up to a date, with what 1,500 of its customers did in the next 60 days."""

from dataclasses import dataclass
from functools import cache

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.attributes.tasks import Task, path

_CUSTOMERS, _HORIZON = 1500, pd.Timedelta(days=60)


@dataclass(frozen=True)
class Shop:
    lines: pd.DataFrame  # Before the cut.
    habits: pd.DataFrame  # By customer: recency, frequency and spend before it.
    future: pd.DataFrame  # By customer: churn and spend after it.

    def task(self, label: str, with_habits: bool, run: int) -> Task:
        """With habits, the customer table also has the three columns that the peer reads."""
        customers = self.future[[label]].join(self.habits) if with_habits else self.future[[label]]
        settings = {
            "data.source_column": "CustomerID",
            "data.target_column": "StockCode",
            "data.source_kind": "customer",
            "data.target_kind": "product",
            "data.node_tables": {"customer": customers.reset_index()},
            "data.label_column": label,
            "data.split_seed": run,
        }
        return Task(self.lines, settings)

    def trees_on_habits(self, nodes: pd.DataFrame) -> float:
        """The test ROC AUC of boosted trees on recency, frequency and spend: the best of eight on validation nodes."""
        x, truth = self.habits.loc[nodes.id.astype(int)].to_numpy(), nodes.label.to_numpy(int)
        train, valid, test = ((nodes.split == name).to_numpy() for name in ("train", "valid", "test"))
        scores = []
        for depth in (2, 3, 4, None):
            for rate in (0.03, 0.1):
                trees = HistGradientBoostingClassifier(learning_rate=rate, max_depth=depth, random_state=0)
                guess = trees.fit(x[train], truth[train]).predict_proba(x)[:, 1]
                scores.append([roc_auc_score(truth[part], guess[part]) for part in (valid, test)])
        return float(max(scores)[1])


@cache
def shop_at(cut: str) -> Shop:
    lines, moment = pd.read_csv(path("online_retail/lines.csv.gz"), parse_dates=["InvoiceDate"]), pd.Timestamp(cut)
    amounts = lines.assign(amount=lines.Quantity * lines.UnitPrice)
    before = amounts[amounts.InvoiceDate < moment]
    chosen = before.CustomerID.drop_duplicates().sample(_CUSTOMERS, random_state=0).sort_values()
    before = before[before.CustomerID.isin(chosen)]
    past = before.groupby("CustomerID")
    habits = {
        "recency": (moment - past.InvoiceDate.max()).dt.days,
        "frequency": past.InvoiceNo.nunique(),
        "spent": past.amount.sum().round(2),
    }
    after = amounts[amounts.InvoiceDate.between(moment, moment + _HORIZON, "left")].groupby("CustomerID").amount.sum()
    after = after.reindex(pd.Index(chosen))
    future = {"churn": after.isna().astype(int), "spend": after.fillna(0).round(2)}
    return Shop(before.drop(columns=["amount", "InvoiceNo"]), pd.DataFrame(habits), pd.DataFrame(future))
