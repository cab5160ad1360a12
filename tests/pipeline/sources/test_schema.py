"""The schema: what is inferred, what overrules it, and the present from which ages count."""

import numpy as np
import pandas as pd
import pytest

import jat_pipeline
from jat_pipeline import InputError
from jat_pipeline.tables.present import DAY, latest_plausible
from tests.support.attributes import payments
from tests.support.tables import NETWORK_ALONE, QUICK, stored

EDGES, NODES = payments()
ENDS = EDGES.query("source != target")[["source", "target"]].reset_index(drop=True)[:300]
LABELS = NODES[["id", "label", "noise"]]
STAMPS = pd.Series(pd.date_range("2023-01-01 00:00:07", periods=300, freq="41h", tz="UTC"))
SECONDS = STAMPS.dt.as_unit("s").astype(int).to_numpy()
BY_TIME = {"time_column": "when", "valid_from": "2023-09-01", "test_from": "2024-01-01", "wait": "period"}


def edge_values(result):
    return stored(result).array("edges0_values")[0]


def types_of(result, table):
    return {name: kind.type for name, kind in stored(result).description.source_schema.table(table).columns.items()}


@pytest.mark.parametrize(
    ("zone", "form"),
    [
        ("UTC", "%Y-%m-%d %H:%M:%S UTC"),
        ("Asia/Kolkata", "%Y-%m-%dT%H:%M:%S.000%z"),
        ("America/New_York", "%Y-%m-%d %H:%M:%S America/New_York"),
        ("America/Los_Angeles", "%m/%d/%Y %I:%M:%S %p %Z"),
        ("Europe/Berlin", "%d.%m.%Y, %H:%M:%S %Z"),
        ("America/Sao_Paulo", "%a, %d %b %Y %H:%M:%S %z"),
        ("America/Chicago", "%d/%b/%Y:%H:%M:%S %z"),
        ("UTC", "%a %b %d %H:%M:%S %z %Y"),
        ("UTC", "%a %b %e %H:%M:%S %Y"),
        ("UTC", "%d-%b-%y %I.%M.%S.000000 %p"),
        ("UTC", "%A, %B %d, %Y at %I:%M:%S\u202f%p"),
        ("UTC", "%y-%m-%d %H:%M:%S"),
        ("UTC", "%Y%m%d%H%M%S"),
    ],
)
def test_a_time_is_the_moment_that_pandas_wrote(zone, form, ingest):
    result = ingest(ENDS.assign(when=STAMPS.dt.tz_convert(zone).dt.strftime(form)), nodes=LABELS)
    np.testing.assert_array_equal(edge_values(result), SECONDS)


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,234.50", "-$7.25", "$0.00"],
        ["1.234,50 €", "-7,25 €", "0,00 €"],
        ["CHF 1\u2019234.50", "CHF -7.25", "CHF 0.00"],
        ["1\u202f234,50\u00a0zł", "\u22127,25\u00a0zł", "0\u00a0zł"],
        ["1,234.50", "(7.25)", "-"],
        ["1234,5", "7,25-", "0"],
    ],
)
def test_money(cells, ingest):
    result = ingest(ENDS.assign(amount=cells * 100), nodes=LABELS)
    assert edge_values(result)[:3].tolist() == [1234.5, -7.25, 0]


def test_a_dash_beside_plain_numbers_is_empty(ingest):
    result = ingest(ENDS.assign(amount=["1.5", "-", "2.5"] * 100), nodes=LABELS)
    np.testing.assert_array_equal(edge_values(result)[:3], [1.5, np.nan, 2.5])


def test_data_types_overrules_every_guess(ingest):
    edges = ENDS.assign(x=SECONDS, amount=SECONDS, branch=np.arange(300) % 3, note=["a", "b"] * 150)
    nodes = LABELS.assign(plan_id=np.arange(300) % 4, zip=np.arange(300) % 5 + 1000, serial=np.arange(300) + 45_000)
    guessed = ingest(edges, nodes=nodes)
    assert types_of(guessed, "edges") == {"x": "time", "amount": "number", "branch": "number", "note": "category"}
    assert "data.types x=number" in " ".join(guessed.notes) and "data.types serial=time" in " ".join(guessed.notes)

    given = "x=number,amount=time,branch=category,note=ignore,plan_id=number,ZIP=category,noise=id,serial=time"
    result = ingest(edges, nodes=nodes, types=given)
    assert types_of(result, "edges") == {"x": "number", "amount": "time", "branch": "category"}
    columns = result.facts["columns"]
    assert (columns["plan_id"], columns["zip"]) == ("number", "category, 5 values")
    assert columns["noise"] == "left out: by the settings" and columns["serial"].startswith("date: age on 2024-01-08")


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "paid_at": "time",
        "payment_date": "time",
        "price_timestamp": "time",
        "last_login": "time",
        "amount_at_close": "number",
        "revenue_last_year": "number",
        "sales_to_date": "number",
        "balance": "number",
    }.items(),
)
def test_the_name_decides_between_an_amount_and_a_unix_time(name, expected, ingest):
    values = np.random.default_rng(0).permutation(SECONDS) + np.arange(300) ** 2
    result = ingest(ENDS.assign(**{name: values}), nodes=LABELS.assign(**{name: values}))
    assert types_of(result, "edges")[name] == types_of(result, "nodes")[name] == expected


@pytest.mark.parametrize("given", ["%m/%d/%Y", {"seen": "%m/%d/%Y"}, {"seen": "%Y|%j"}])
def test_a_date_format_that_the_cells_contradict_is_refused(given, ingest):
    with pytest.raises(InputError, match=r"column 'seen': .* is not written as data\.date_format says"):
        ingest(ENDS, nodes=LABELS.assign(seen=STAMPS.dt.strftime("%d/%m/%Y")), date_format=given)


def test_the_rarer_types_of_a_data_frame(ingest):
    stamps = STAMPS.dt.tz_localize(None).to_numpy().astype("M8[s]")
    stamps[1] = np.datetime64("9999-12-31")
    waits = pd.to_timedelta(np.arange(300) % 7, "D")
    nodes = LABELS.assign(wait=waits, band=pd.cut(NODES.noise, 3), half=NODES.noise.astype("f2"))
    result = ingest(ENDS.assign(when=stamps), nodes=nodes)
    np.testing.assert_array_equal(edge_values(result)[:3], [SECONDS[0], np.nan, SECONDS[2]])
    assert types_of(result, "nodes") == {"wait": "number", "band": "ignore", "half": "number"} | {
        "noise": "number",
        "label": "number",
    }


def test_serial_numbers_are_left_out_though_a_few_have_a_letter(ingest):
    invoices = [f"{'C' if n % 50 == 0 else ''}{536_000 + n // 2}" for n in range(300)]
    result = ingest(ENDS.assign(InvoiceNo=invoices, week_no=np.arange(300) % 52), nodes=LABELS)
    assert result.facts["edge_tables"][0]["columns"] == {"InvoiceNo": "left out: looks like an id", "week_no": "number"}


def test_the_labels_type_decides_the_task(ingest):
    nodes = NODES[["id", "noise"]].assign(label=np.arange(300) % 5)
    assert ingest(ENDS, nodes=nodes).facts["task"] == "classification"
    assert ingest(ENDS, nodes=nodes, types={"label": "number"}).facts["task"] == "regression"


def test_dates_that_fit_two_orders_need_a_format_where_a_split_depends_on_them(ingest):
    days = pd.Series(pd.date_range("2023-01-01", periods=15, freq="MS").repeat(20))
    edges = ENDS.assign(when=days.dt.strftime("%d/%m/%Y"))
    assert "data.date_format" in " ".join(ingest(edges, nodes=LABELS).notes)
    with pytest.raises(InputError, match=r"row 21, column 'when': '01/02/2023'.*data\.date_format"):
        ingest(edges, nodes=LABELS, **BY_TIME)
    for given in ("%d/%m/%Y", "when=%d/%m/%Y", {"when": "%d/%m/%Y"}):
        result = ingest(edges, nodes=LABELS, date_format=given, **BY_TIME)
        np.testing.assert_array_equal(edge_values(result), days.dt.as_unit("s").astype(int))


def test_times_that_nothing_reads_stop_a_split_by_time(ingest):
    edges = ENDS.assign(date=STAMPS.dt.strftime("day %j of %Y"))
    cut = BY_TIME | {"time_column": "opened", "valid_from": "2022"}
    with pytest.raises(InputError, match=r"'date' may hold the edges' times"):
        ingest(edges, nodes=NODES, **cut | {"test_from": "2023"})


def test_a_few_odd_cells_of_a_node_column_are_as_empty_ones(ingest):
    clean = NODES[["id", "label"]].assign(size=NODES.noise.round(2).astype(str), seen=STAMPS.dt.strftime("%d/%m/%Y"))
    clean["ok"] = ["yes", "no", "no"] * 100
    odd, blank = clean.copy(), clean.copy()
    for row, (column, cell) in enumerate({"size": "tbc", "seen": "31/02/2023", "ok": "maybe"}.items(), start=5):
        odd.loc[row, column] = cell
        blank.loc[row, column] = None
    odd.to_csv("odd.csv", index=False)
    result = ingest(ENDS, nodes="odd.csv")
    np.testing.assert_array_equal(stored(result).features(), stored(ingest(ENDS, nodes=blank)).features())
    for named in ("line 7 ('tbc')", "line 8 ('31/02/2023')", "line 9 ('maybe')"):
        assert named in " ".join(result.notes)


def test_a_later_graph_is_cast_by_the_models_schema():
    nodes = LABELS.assign(code=[f"{n % 3}" if n else "x" for n in range(300)], seen=STAMPS.dt.strftime("%d/%m/%y"))
    settings = QUICK | NETWORK_ALONE | {"predict.baselines": False, "data.types": {"code": "category"}}
    run = jat_pipeline.run(ENDS, "run", nodes=nodes, settings=settings)
    early = (STAMPS.dt.day <= 12).to_numpy() & (nodes.id > 0)
    later = jat_pipeline.predict(run.model, ENDS, "later", nodes=nodes[early], settings={"data.unknown_nodes": "drop"})
    np.testing.assert_array_equal(stored(later.graph).features(), stored(run.graph).features()[early])
    with pytest.raises(InputError, match="column 'noise' must hold numbers, as in training"):
        jat_pipeline.predict(run.model, ENDS, "refused", nodes=nodes.assign(noise="high"))


def test_as_of_leaves_out_later_edges_and_is_where_ages_start(ingest):
    edges, present = ENDS.assign(when=STAMPS), pd.Timestamp("2023-10-01", tz="UTC")
    result = ingest(edges, nodes=LABELS.assign(seen=STAMPS), as_of="2023-10-01")
    known = (present >= STAMPS).to_numpy()
    assert f"Left out {np.sum(~known)} edge(s)" in " ".join(result.notes)
    (table,) = stored(result).edge_tables()
    np.testing.assert_array_equal(table.ends.T, ENDS[known])
    np.testing.assert_array_equal(table.attributes[0].at_present(table.values[0]), present.timestamp() - SECONDS[known])
    assert result.facts["columns"]["seen"].startswith("date: age on 2023-10-01")
    assert f"{np.sum(~known)} empty" in result.facts["columns"]["seen"]
    with pytest.raises(InputError, match=r"data\.as_of must be too, not 'soon'"):
        ingest(edges, nodes=LABELS, as_of="soon")
    with pytest.raises(InputError, match=r"every edge comes after data\.as_of"):
        ingest(edges, nodes=LABELS, as_of="2020")


@pytest.mark.parametrize("seed", range(20))
def test_a_clean_log_has_no_straggler_and_a_date_two_months_ahead_is_one(seed):
    random = np.random.default_rng(seed)
    days = np.arange(19_000, 19_000 + random.integers(7, 700))
    weekdays = days[(days + 3) % 7 < 5]
    count = int(10 ** random.uniform(2.8, 5))
    times = DAY * (random.choice(weekdays, count) + random.uniform(0.35, 0.7, count) * (seed % 2))
    assert latest_plausible(times, is_dated=True) >= times.max()
    typo = times.max() + 60 * DAY
    assert times.max() <= latest_plausible(np.append(times, typo), is_dated=True) < typo
