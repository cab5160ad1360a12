"""RelBench's three tasks on the drivers of Formula 1, and the rule that they are to beat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

from benchmarks.attributes.tasks import path

TABLES = "formula1/tables"
FROZEN_AT = "2010-01-01"
_ROWS_OF_THE_RULE = 10


@dataclass(frozen=True)
class DriverTask:
    name: str
    metric: str
    table: str
    measure: str  # What the label is about, as a pandas expression over that table's rows.

    @property
    def cases(self) -> str:
        return str(path(f"formula1/driver-{self.name}.csv.gz"))

    def last_ten_rows(self, as_of: str | None, split: str = "test") -> float:
        """The score of the mean of a driver's last ten rows. A driver without any gets the training labels' mean."""
        cases = pd.read_csv(self.cases, parse_dates=["date"])
        label = cases.columns[2]
        usual = cases[label][cases.split == "train"].mean()
        cases = cases[cases.split == split].sort_values("date")
        rows = pd.read_csv(path(f"{TABLES}/{self.table}.csv.gz"), parse_dates=["date"]).sort_values("date")
        rows = rows[rows.date <= as_of] if as_of else rows
        values = rows.eval(self.measure).astype(float).groupby(rows.driverId)
        rows = rows.assign(mean=values.transform(lambda own: own.rolling(_ROWS_OF_THE_RULE, min_periods=1).mean()))
        guesses = pd.merge_asof(cases, rows[["date", "driverId", "mean"]], on="date", by="driverId")["mean"]
        score = mean_absolute_error if self.metric == "mae" else roc_auc_score
        return float(score(cases[label], np.nan_to_num(guesses, nan=usual)))


DRIVER_TASKS = (
    DriverTask("dnf", "roc_auc", "results", "statusId != 1"),
    DriverTask("top3", "roc_auc", "qualifying", "position <= 3"),
    DriverTask("position", "mae", "results", "positionOrder"),
)
