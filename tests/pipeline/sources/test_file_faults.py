"""Small made-up files and objects, spelled as warehouses, spreadsheets and graph tools spell them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from torch_geometric.data import HeteroData, TemporalData

import jat_pipeline
from jat_pipeline import InputError
from tests.support.tables import NETWORK_ALONE, QUICK, stored, understood

FILES = Path(__file__).parents[2] / "fixtures/files"
BY_JOINING = {"time_column": "joined", "valid_from": "2023-06-01", "test_from": "2023-07-15", "wait": "period"}
BRIEF = QUICK | NETWORK_ALONE | {"data.label_column": "fraud", "predict.baselines": False}
ODD_ROW = 7  # The row on line 9, where several of the files have their one wrong cell.


@pytest.fixture
def ingest_case(ingest):
    """Ingests the edges.csv and nodes.csv of a case."""
    return lambda case, **data: stored(ingest(FILES / case / "edges.csv", nodes=FILES / case / "nodes.csv", **data))


def cells(path, **options):
    return pd.read_csv(FILES / path, dtype=str, keep_default_na=False, **options)


def seconds(times, **options):
    since = pd.to_datetime(times, utc=True, **options) - pd.Timestamp(0, tz="UTC")
    return since.dt.total_seconds().to_numpy(copy=True)


def type_of(graph, table, column):
    return graph.description.source_schema.table(table).columns[column].type


def labels_of(graph):
    return understood(graph.folder.location)["labels"]


def assert_edge_values(graph, edges, expected):
    """`expected` has a value for each row of `edges`. Those of self-loops are not stored."""
    is_loop = (edges.iloc[:, 0] == edges.iloc[:, 1]).to_numpy()
    np.testing.assert_array_equal(graph.array("edges0_values"), [np.asarray(expected)[~is_loop]])


def assert_noted(notes, pattern):
    assert any(re.search(pattern, note) for note in notes), notes


def assert_same_features(found, expected):
    np.testing.assert_allclose(stored(found).features(), stored(expected).features(), atol=1e-5)


def test_a_dash_is_zero_in_an_accounting_format(ingest_case):
    nodes = cells("accounting-format/nodes.csv")
    plain = nodes.revenue.str.strip().replace("-", "0").str.replace("(", "-").str.replace(r"[,)]", "", regex=True)
    labels = labels_of(ingest_case("accounting-format", label_column="revenue"))
    assert (labels["a0"], labels["a1"]) == (0.0, -335.77)
    assert labels == pytest.approx(dict(zip(nodes.id, plain.astype(float), strict=True)))


@pytest.mark.parametrize("task", [{}, {"task": "regression"}], ids=str)
@pytest.mark.parametrize("form", ["{}\u00a0€", "€\u00a0{}", "₹{}", "R$ {}", "{} kr", "{} USD"], ids=ascii)
def test_money_is_a_number_to_predict(form, task, ingest):
    nodes = cells("money-label-as-classes/nodes.csv", sep=";")
    amounts = nodes.revenue.str.removesuffix("\u00a0€")
    nodes.assign(revenue=amounts.map(form.format)).to_csv("nodes.csv", sep=";", index=False)
    graph = stored(
        ingest(FILES / "money-label-as-classes/edges.csv", nodes="nodes.csv", label_column="revenue", **task)
    )
    plain = amounts.str.replace(".", "").str.replace(",", ".").astype(float)
    assert graph.facts.task == "regression" and plain[0] == 1234.5
    assert labels_of(graph) == pytest.approx(dict(zip(nodes.id, plain, strict=True)))


def test_a_narrow_space_before_a_percent_sign_is_a_space(ingest):
    text = (FILES / "money-label-as-classes/nodes.csv").read_text("utf-8")
    graphs = []
    for number, space in enumerate(("\u202f", " ")):
        nodes = Path(f"nodes{number}.csv")
        nodes.write_text(text.replace("\u00a0€", f"{space}%"), "utf-8")
        graphs.append(stored(ingest(FILES / "money-label-as-classes/edges.csv", nodes=nodes, label_column="revenue")))
    assert graphs[0].facts.task == "regression"
    assert labels_of(graphs[0]) == labels_of(graphs[1])


@pytest.mark.parametrize("settings", [{}, {"edge_time_column": "none", "edge_columns": "amount"}], ids=str)
def test_a_large_amount_is_no_unix_time(settings, ingest_case):
    graph = ingest_case("amount-as-time", **BY_JOINING, **settings)
    assert graph.facts.period_edges == {"train": 32, "valid": 65, "test": 96}
    assert type_of(graph, "edges", "amount") == "number"


TIMES = {
    "compact-time-as-epoch": lambda text: seconds(text, format="%Y%m%d%H"),
    "date-spelling-unseen": lambda text: seconds(text, format="%d-%b-%y"),
    "epoch-mixed-units": lambda text: text.str[:10].astype(float),
    "time-space-offset": lambda text: seconds(text, format="%Y-%m-%d %H:%M:%S.%f %z"),
    "time-zone-name": lambda text: seconds(text.str.partition("[")[0]),
}


@pytest.mark.parametrize("case", TIMES)
def test_spellings_of_an_edges_time(case, ingest_case):
    graph = ingest_case(case)
    edges = cells(f"{case}/edges.csv")
    assert_edge_values(graph, edges, TIMES[case](edges.timestamp))
    assert type_of(graph, "edges", "timestamp") == "time"


def test_oracles_dates_keep_later_edges_from_training(ingest_case):
    assert ingest_case("date-spelling-unseen", **BY_JOINING).facts.period_edges["train"] == 5


def test_a_split_by_time_refuses_an_edge_without_its_time(ingest_case):
    with pytest.raises(InputError, match=r"line 9\b.*'timestamp'"):
        ingest_case("time-missing-marker", **BY_JOINING)


def test_without_a_split_by_time_that_edges_time_is_empty(ingest_case):
    edges = cells("time-missing-marker/edges.csv")
    assert_edge_values(ingest_case("time-missing-marker"), edges, seconds(edges.timestamp))


@pytest.mark.parametrize("name", ["week1.csv", "later.csv"])
def test_a_spreadsheets_day_numbers_are_dates(name, ingest):
    folder = FILES / "excel-serial-dates"
    graph = stored(ingest(folder / name, nodes=folder / "accounts.csv", label_column="fraud", spectral=0))
    edges = cells(folder / name)
    assert_edge_values(graph, edges, seconds(edges.booked.astype(int), unit="D", origin="1899-12-30"))
    assert type_of(graph, "edges", "booked") == "time"


@pytest.mark.parametrize(
    "name",
    [
        "one-bad-edge-date/word.csv",
        "one-bad-edge-date/zero.csv",
        "one-bad-edge-date/unix0.csv.gz",
        "typo-date-edge/typo-2205.csv",
        "typo-date-edge/typo-2025.csv.gz",
    ],
)
def test_one_wrong_date_of_an_edge_is_empty_and_named(name, ingest):
    accounts = FILES / Path(name).with_name("accounts.csv")
    graph = stored(ingest(FILES / name, nodes=accounts, label_column="fraud", spectral=0))
    clean = cells("typo-date-edge/clean.csv")
    expected = seconds(clean.booked)
    expected[ODD_ROW] = np.nan
    assert_edge_values(graph, clean, expected)
    assert_noted(graph.manifest.notes, r"line 9\b")


def scores(model, source, out, nodes):
    return jat_pipeline.predict(model, source, out, nodes=nodes).table()["score"].to_numpy()


def test_one_wrong_date_of_an_edge_does_not_move_every_score():
    folder = FILES / "typo-date-edge"
    accounts = folder / "accounts.csv"
    run = jat_pipeline.run(folder / "clean.csv", "run", nodes=accounts, settings=BRIEF)
    clean = run.predictions.table()["score"].to_numpy()
    for name in ("typo-2205.csv", "typo-2025.csv.gz"):
        found = scores(run.model, folder / name, f"scored-{name[:9]}", accounts)
        assert np.quantile(np.abs(found - clean), 0.8) < 0.02 * clean.std()


def test_one_wrong_date_of_a_node_does_not_move_every_score():
    folder = FILES / "typo-date-node"
    run = jat_pipeline.run(folder / "edges.csv", "run", nodes=folder / "clean.csv", settings=BRIEF)
    clean = run.predictions.table()["score"].to_numpy()
    found = scores(run.model, folder / "edges.csv", "scored", folder / "typo-2205.csv")
    assert np.quantile(np.abs(found - clean), 0.8) < 0.02 * clean.std()


@pytest.mark.parametrize("wrong", ["2205-03-01", "9999-12-31", "pending"])
def test_one_wrong_date_of_a_node_is_empty_and_named(wrong, ingest):
    folder = FILES / "typo-date-node"
    text = (folder / "typo-2205.csv").read_text()
    Path("wrong.csv").write_text(text.replace("2205-03-01", wrong))
    Path("blank.csv").write_text(text.replace("2205-03-01", ""))
    found, blank = (
        ingest(folder / "edges.csv", nodes=name, label_column="fraud") for name in ("wrong.csv", "blank.csv")
    )
    assert_same_features(found, blank)
    assert_noted(found.notes, r"line 9\b")


def test_a_date_that_stands_for_never_is_empty(ingest):
    folder = FILES / "far-date-marker"
    Path("blank.csv").write_text((folder / "nodes.csv").read_text().replace("9999-12-31", ""))
    found = ingest(folder / "edges.csv", nodes=folder / "nodes.csv")
    assert_same_features(found, ingest(folder / "edges.csv", nodes="blank.csv"))
    np.testing.assert_allclose(stored(found).features()[1:4, 0], [-1.5283, -1.2406, 1.4375], atol=1e-3)
    assert_noted(found.notes, r"line 2\b")


def test_sparks_far_date_does_not_wrap_into_training(ingest):
    folder = FILES / "int96-far-date"
    by_time = {"time_column": "ts", "valid_from": "2023-04-01", "test_from": "2023-07-01", "wait": "period"}
    graph = stored(ingest(folder / "edges.parquet", nodes=folder / "nodes.csv", **by_time))
    edges = pq.read_table(folder / "edges.parquet", coerce_int96_timestamp_unit="ms").to_pandas()
    assert_edge_values(graph, edges, [np.nan, *seconds(edges.ts[1:])])
    assert graph.array("edges0_periods")[0] == 2
    assert_noted(graph.manifest.notes, r"(line|row) \d")


def test_a_birth_year_of_two_digits_is_not_in_the_future(ingest):
    folder = FILES / "two-digit-birth-year"
    nodes = cells(folder / "nodes.csv")
    dates = (born.split("/") for born in nodes.born)
    in_full = [f"{'19' if year >= '40' else '20'}{year}-{month}-{day}" for month, day, year in dates]
    nodes.assign(born=in_full).to_csv("in-full.csv", index=False)
    found = ingest(folder / "edges.csv", nodes=folder / "nodes.csv", label_column="retired")
    assert_same_features(found, ingest(folder / "edges.csv", nodes="in-full.csv", label_column="retired"))
    assert type_of(stored(found), "nodes", "born") == "time"


@pytest.mark.parametrize(("name", "separator"), [("dmy2.csv", "/"), ("dmy2.csv", "."), ("mon2.csv", "/")])
def test_short_british_dates_equal_their_iso_form(name, separator, ingest):
    folder = FILES / "uk-short-dates"
    Path(name).write_text((folder / name).read_text().replace("/", separator))
    found = ingest(folder / "edges.csv", nodes=name, label_column="fraud")
    in_iso = ingest(folder / "edges.csv", nodes=FILES / "typo-date-node/clean.csv", label_column="fraud")
    assert_same_features(found, in_iso)
    assert type_of(stored(found), "nodes", "opened") == "time"


def test_rows_with_an_empty_end_can_be_dropped(ingest_case):
    with pytest.raises(InputError, match=r"line 2\b.*'referred_by'"):
        ingest_case("null-foreign-key")
    graph = ingest_case("null-foreign-key", unknown_nodes="drop")
    assert (graph.facts.nodes, graph.facts.edge_tables[0].rows) == (40, 30)
    assert_noted(graph.manifest.notes, r"\b10\b")


def test_a_partitions_column_may_be_in_its_files_too(ingest):
    folder = FILES / "partition-column-in-file"
    graph = stored(ingest(folder / "edges", nodes=folder / "nodes.csv"))
    edges = pd.concat(pq.ParquetFile(path).read().to_pandas() for path in sorted(folder.rglob("*.parquet")))
    assert graph.facts.edge_tables[0].rows == 100 and set(edges.year) == {2023, 2024}
    assert_edge_values(graph, edges, edges.year)


def test_a_partitions_value_keeps_its_leading_zeros(ingest):
    folder = FILES / "partition-leading-zeros"
    expected = {
        node: path.parent.name.removeprefix("label=")
        for path in folder.rglob("*.parquet")
        for node in pq.ParquetFile(path).read()["id"].to_pylist()
    }
    assert set(expected.values()) == {"002", "01", "1", "10"}
    assert labels_of(stored(ingest(folder / "edges.csv", nodes=folder / "nodes"))) == expected


def test_a_column_that_is_empty_in_one_part_takes_its_type_from_another(ingest):
    folder = FILES / "parts-differ-in-type"
    graph = stored(ingest(folder / "edges", nodes=folder / "nodes.csv"))
    assert graph.facts.edge_tables[0].columns["channel"].startswith("category, 2 values")
    (levels,) = graph.array("edges0_values")
    assert (len(levels), np.count_nonzero(levels >= 0)) == (100, 50)


def test_gexf_is_refused_by_name(ingest):
    with pytest.raises(InputError, match=r"GEXF.*GraphML"):
        ingest(FILES / "gexf-unnamed/g.gexf", label_column="fraud")


def test_graphml_edges_may_overrule_the_default_direction(ingest):
    path = FILES / "graphml-edge-direction/g.graphml"
    graph = stored(ingest(path, label_column="fraud"))
    assert (graph.facts.edge_tables[0].rows, graph.facts.edge_tables[0].directed) == (100, True)
    ends = np.array(graph.ids.to_pylist())[graph.array("edges0_ends")]
    assert list(zip(*ends, strict=True)) == re.findall(r'source="(\w+)" target="(\w+)"', path.read_text())


def test_a_graphml_key_needs_no_declaration(ingest):
    graph = stored(ingest(FILES / "graphml-key-refused/g.graphml", label_column="fraud"))
    assert graph.facts.columns["labels"] == "category, 2 values"


def test_a_graphml_boolean_may_have_spaces_around_it(ingest):
    path = FILES / "graphml-value-refused/g.graphml"
    graph = stored(ingest(path, label_column="fraud", feature_columns="active"))
    (active,) = graph.features().T
    assert (active > active.min()).tolist() == [
        word == "true" for word in re.findall(r" (true|false) ", path.read_text())
    ]
    assert type_of(graph, "nodes", "active") == "boolean"


def test_yeds_drawing_does_not_replace_a_column(ingest):
    graph = stored(ingest(FILES / "yed-overwrites-column/g.graphml", label_column="y"))
    assert (graph.facts.task, graph.facts.classes) == ("classification", 2)
    assert [labels_of(graph)[node] for node in ("n0", "n1", "n2")] == [0, 1, 0]


def test_igraphs_gml_has_its_ids_in_name(ingest):
    graph = stored(ingest(FILES / "igraph-name-not-id/g.gml", label_column="fraud"))
    assert graph.ids.to_pylist() == [f"a{number}" for number in range(40)]


EVENTS = torch.arange(100)
ENDS = torch.stack([EVENTS % 40, (EVENTS * 7 + 1 + EVENTS // 40 * 2) % 40])
CLASSES = torch.arange(40) % 2


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_a_reverse_relation_with_edges_of_its_own_is_kept(ingest):
    data = HeteroData({"user": {"x": randn(40, 3), "y": CLASSES}, "shop": {"x": randn(12, 2)}})
    data["user", "pays", "shop"].edge_index = torch.stack([ENDS[0], ENDS[1] % 12])
    data["shop", "rev_pays", "user"].edge_index = torch.stack([torch.arange(12), torch.arange(12) + 20])
    tables = stored(ingest(data)).facts.edge_tables
    assert {table.name: table.rows for table in tables} == {"user-pays-shop": 100, "shop-rev_pays-user": 12}


def test_temporal_data_keeps_its_times_and_messages(ingest):
    times = 1_700_000_000 + 3600 * EVENTS
    messages = randn(100, 4)
    graph = stored(ingest(TemporalData(*ENDS, t=times, msg=messages), labels=CLASSES.numpy()))
    columns = graph.facts.edge_tables[0].columns
    assert columns == {"edge_attr": "vector of 4", "edge_time": "time: age at 2023-11-19T01:13:20"}
    np.testing.assert_allclose(graph.array("edges0_values")[:4], messages.T, atol=1e-6)
    np.testing.assert_array_equal(graph.array("edges0_values")[4], times)
