"""Labels that only say who has an edge after some date, however they are given."""

import pandas as pd
import pytest

from jat_pipeline.errors import InputError
from tests.support.logs import DAY, END, LOG, cases_in, churn_cases, ingest

DATE = "2024-09-01"
FIRST = LOG.groupby("customer").ordered.min()
LAST = LOG.groupby("customer").ordered.max()
LABELS = (LAST <= DATE).rename("churn").reset_index()
SIGN_UPS = FIRST.rename("joined").reset_index()
REFUSAL = r"no edge after 2024-08-[23]\d.*data\.as_of.*data\.outcome"
BY_FIRST_ORDER = {"time_column": "ordered", "valid_from": "2024-03-01", "test_from": "2024-05-01"}
BY_SIGN_UP = {"time_column": "joined", "node_tables": {"customer": SIGN_UPS}}


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"edge_columns": ["price"]},
        BY_FIRST_ORDER,
        BY_FIRST_ORDER | {"wait": "period"},
        BY_SIGN_UP,
        BY_SIGN_UP | {"wait": "120d"},
    ],
)
def test_they_are_refused(data):
    with pytest.raises(InputError, match=REFUSAL):
        ingest(labels=LABELS, **data)


@pytest.mark.parametrize("dates", [END, END + 3 * DAY, LAST.to_numpy()], ids=["end", "export", "last order"])
def test_a_date_beside_them_that_hides_no_edge_changes_nothing(dates):
    with pytest.raises(InputError, match=REFUSAL):
        ingest(labels=LABELS.assign(date=dates))


def test_they_are_accepted_where_the_cases_come_before_that_date():
    early = LABELS[(FIRST <= DATE).to_numpy()]
    assert ingest(labels=early.assign(date=pd.Timestamp(DATE))).facts["cases"] == len(early)
    before = SIGN_UPS[SIGN_UPS.joined <= "2024-08-01"]
    labels = LABELS[LABELS.customer.isin(before.customer)]
    found = cases_in(ingest(labels=labels, out="dated", **BY_SIGN_UP))
    assert found.label.count() == len(before)


@pytest.mark.parametrize("data", [{}, BY_FIRST_ORDER, BY_SIGN_UP])
def test_a_node_that_first_appears_after_the_present_is_not_trained_or_tested_on(data):
    """It has no edge yet, and by its later ones it has not churned. So having no edge would give its label away."""
    result = ingest(labels=LABELS, as_of=DATE, **data)
    labelled = cases_in(result).label.dropna().index.get_level_values("id")
    assert sorted(labelled) == sorted(FIRST.index[FIRST <= DATE])
    assert f"{(FIRST > DATE).sum()} labelled node(s) first appear after data.as_of" in str(result.notes)


def test_what_the_score_assumes_is_said_once():
    for out, data in (("all", {}), ("some", {"edge_columns": ["price"]})):
        (note,) = (note for note in ingest(labels=LABELS, out=out, as_of=DATE, **data).notes if "assumes" in note)
        assert "edges up to 2024-08-3" in note


def test_nodes_without_an_edge_keep_their_labels_where_most_never_get_one():
    idle = pd.DataFrame({"customer": [f"idle{number}" for number in range(100)], "churn": True})
    labels = pd.concat([LABELS, idle])
    result = ingest(labels=labels, as_of=DATE, node_tables={"customer": labels[["customer"]]})
    assert result.facts["labelled_nodes"] == len(labels)


def test_they_are_refused_in_a_node_table_when_the_edges_have_no_inputs():
    with pytest.raises(InputError, match=REFUSAL):
        ingest(node_tables={"customer": LABELS}, label_column="churn", edge_columns=["none"])


@pytest.mark.parametrize("date", [END, pd.Timestamp(DATE)], ids=["export", "present"])
def test_a_date_beside_the_labels_does_not_keep_a_node_that_first_appears_after_the_present(date):
    found = cases_in(ingest(labels=LABELS.assign(date=date), as_of=DATE))
    assert sorted(found.label.dropna().index.get_level_values("id")) == sorted(FIRST.index[FIRST <= DATE])


CASES = churn_cases(LOG)
MISDATED = {
    "one final label on every row": CASES.assign(label=CASES.id.map(LAST <= DATE)),
    "one final amount on every row": CASES.assign(label=CASES.id.map(LOG.groupby("customer").price.sum())),
    "dated at the end of their window": CASES.assign(time=CASES.time + 30 * DAY),
}


@pytest.mark.parametrize("name", MISDATED)
@pytest.mark.parametrize("data", [{}, {"horizon": "30d"}])
def test_cases_whose_history_holds_their_label_are_refused_until_their_moments_are_named(name, data):
    with pytest.raises(InputError, match=r"history .* gives its label away.*data\.label_time_column"):
        ingest(labels=MISDATED[name], **data)
    assert ingest(labels=MISDATED[name], label_time_column="time", **data).facts["cases"] == len(CASES)


def test_a_number_that_sums_up_a_nodes_later_events_is_left_out_and_an_honest_one_stays():
    log = LOG.assign(ordered=(LOG.ordered - LOG.ordered.min()).dt.days).rename(columns={"ordered": "step"})
    log["price"] = log.customer.str[1:].astype(int) % 17
    own = log.groupby("customer")
    columns = {"last": own.step.max(), "bought": own.quantity.sum(), "first": own.step.min(), "fee": own.price.mean()}
    customers = pd.DataFrame(columns).reset_index()
    found = ingest(log, outcome="count(*) = 0", horizon="30", node_tables={"customer": customers}).facts["columns"]
    assert [name for name in columns if "sums up" in found[f"customer.{name}"]] == ["last", "bought"]
    assert found["customer.first"] == found["customer.fee"] == "number"
