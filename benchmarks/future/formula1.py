"""RelBench's three tasks on the drivers of Formula 1, and the rule that they are to beat."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

from benchmarks.attributes.tasks import path
from benchmarks.markdown import table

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

    def last_ten_rows(self, as_of: str | None) -> float:
        """The score of the mean of a driver's last ten rows. A driver without any gets the mean of the earlier rows."""
        cases = pd.read_csv(self.cases, parse_dates=["date"])
        label = cases.columns[2]
        cases = cases[cases.split == "test"].sort_values("date")
        rows = pd.read_csv(path(f"{TABLES}/{self.table}.csv.gz"), parse_dates=["date"]).sort_values("date")
        rows = rows[rows.date <= as_of] if as_of else rows
        values = rows.eval(self.measure).astype(float)
        usual = values[rows.date <= FROZEN_AT].mean()
        by_driver = values.groupby(rows.driverId)
        rows = rows.assign(mean=by_driver.transform(lambda own: own.rolling(_ROWS_OF_THE_RULE, min_periods=1).mean()))
        guesses = pd.merge_asof(cases, rows[["date", "driverId", "mean"]], on="date", by="driverId")["mean"]
        score = mean_absolute_error if self.metric == "mae" else roc_auc_score
        return float(score(cases[label], np.nan_to_num(guesses, nan=usual)))

    def run(self, as_of: str | None, seed: int, out: Path) -> dict[str, float]:
        """Returns the test score of the model, its members and its baselines, and the command's seconds."""
        record = out.with_suffix(".json")
        if not record.exists():
            words = [sys.executable, "-m", "jat_pipeline", "run", str(path(TABLES)), "--data.labels", self.cases]
            words += ["--train.seed", str(seed), "--data.split_seed", str(seed), "--out", str(out), "--json", "--quiet"]
            words += ["--data.as_of", as_of] if as_of else []
            started = time.perf_counter()
            summary = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
            scores = {name: own[self.metric] for name, own in summary["predictions"]["baselines"]["scores"].items()}
            record.write_text(json.dumps(scores | {"seconds": time.perf_counter() - started}))
        return json.loads(record.read_text())


DRIVER_TASKS = (
    DriverTask("dnf", "roc_auc", "results", "statusId != 1"),
    DriverTask("top3", "roc_auc", "qualifying", "-position"),
    DriverTask("position", "mae", "results", "positionOrder"),
)


def formula1(out: Path, seeds: int) -> str:
    rows = []
    for protocol, as_of in (("rolling", None), ("frozen", FROZEN_AT)):
        for task in DRIVER_TASKS:
            runs = [task.run(as_of, seed, out / f"{protocol}-{task.name}-{seed}") for seed in range(seeds)]
            scale = 1 if task.metric == "mae" else 100
            found = [[run[name] for run in runs] for name in ("Model", "Network", "Boosted trees", "Features only")]
            cells = [f"{scale * np.mean(each):.2f} ± {scale * np.std(each):.2f}" for each in found]
            rule = f"{scale * task.last_ten_rows(as_of):.2f}"
            rows.append([f"{protocol} {task.name}", *cells, rule, f"{max(run['seconds'] for run in runs):.0f} s"])
    return table(["", "jat", "Its network", "Its trees", "Linear", "The last ten rows", "Slowest run"], rows)
