"""The score that a run prints, beside the one that its model gets on the period after."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

import jat_pipeline
from benchmarks.future.tasks import SHOP, order_lines
from jat_pipeline.errors import InputError
from jat_pipeline.results import RunResult

_WAIT = pd.Timedelta(days=60)


def _printed(run: RunResult) -> str:
    baselines = run.predictions.facts["baselines"]
    low, high = baselines["intervals"]["Model"]
    return f"{baselines['scores']['Model']['roc_auc']:.3f} ({low:.3f} to {high:.3f})"


def _borne_out(later: jat_pipeline.PredictionsResult) -> str:
    fresh = [row for row in later.facts["backtest"]["cutoffs"] if row["split"] == "new"]
    return "; ".join(f"{row['score']:.3f} ({row['interval'][0]:.3f} to {row['interval'][1]:.3f})" for row in fresh)


def by_outcome(out: Path) -> list[str]:
    """The model sees the log but for its last 30 days, and the whole log then scores its predictions."""
    lines = order_lines()
    settings = SHOP | {"data.outcome": "count(*) = 0", "data.horizon": "30d"}
    earlier = lines[lines.InvoiceDate <= lines.InvoiceDate.max() - pd.Timedelta(days=30)]
    run = jat_pipeline.run(earlier, out / "run", settings=settings)
    return [_printed(run), _borne_out(jat_pipeline.predict(run.model, lines, out / "later"))]


def by_first_order(out: Path) -> list[str]:
    """Whether a new customer orders again within 60 days. The next period is that of the customers who join later."""
    lines = order_lines()
    joined = lines.groupby("CustomerID").InvoiceDate.transform("min")
    again = (lines.InvoiceDate.dt.date > joined.dt.date) & (lines.InvoiceDate <= joined + _WAIT)
    customers = pd.DataFrame({"joined": joined, "churn": ~again}).groupby(lines.CustomerID).min()
    customers = customers[customers.joined <= lines.InvoiceDate.max() - _WAIT]
    known = customers[customers.joined < "2011-08-01"]
    cutoffs = {"data.time_column": "InvoiceDate", "data.valid_from": "2011-04-01", "data.test_from": "2011-05-15"}
    earlier = lines[lines.InvoiceDate < pd.Timestamp("2011-08-01") + _WAIT]
    settings = SHOP | cutoffs | {"train.inductive": True}
    run = jat_pipeline.run(earlier, out / "run", labels=known[["churn"]].reset_index(), settings=settings)
    later = jat_pipeline.predict(run.model, lines, out / "later").table().to_pandas()
    fresh = customers.drop(known.index)
    scores = later.set_index(later.id.astype(int)).score[fresh.index]
    sample = fresh.churn.to_numpy(), scores.to_numpy()
    low, high = bootstrap(
        sample, roc_auc_score, paired=True, n_resamples=1000, method="percentile", rng=0
    ).confidence_interval
    return [_printed(run), f"{roc_auc_score(*sample):.3f} ({low:.3f} to {high:.3f})"]


def without_times(out: Path) -> list[str]:
    """A customer has churned if the log's last 90 days hold no order of theirs, and the graph is the whole log."""
    lines = order_lines()
    last = lines.groupby("CustomerID").InvoiceDate.max()
    churn = (last < last.max() - pd.Timedelta(days=90)).rename("churn").reset_index()
    try:
        return [_printed(jat_pipeline.run(lines, out / "run", labels=churn, settings=SHOP)), ""]
    except InputError as error:
        return ["refused", str(error)]


SET_UPS: dict[str, Callable[[Path], list[str]]] = {
    "An outcome and a horizon": by_outcome,
    "Customers dated by their first order, with cut-offs": by_first_order,
    "Labels without a time, on the whole log": without_times,
}
