"""Histories and snapshots, against loops over the events."""

import numpy as np
import pytest

from jat.structure.channels import Measures
from jat.structure.events import SOURCE, TARGET, EventIndex, Events
from jat.structure.histories import ALL_TIME, Histories
from jat.structure.self_expression import SelfExpression
from jat.structure.snapshot import Rows, choose_rows, connect
from tests.support.graphs import dense
from tests.support.lasso import solve_and_check

NODES = 30


def random_events(seed, count=400):
    """The times are whole numbers, so that many are equal and many lie on a window's edge."""
    random = np.random.default_rng(seed)
    sources = random.integers(NODES, size=count)
    ends = np.stack([sources, (sources + random.integers(1, NODES, count)) % NODES])
    values = np.where(random.random(count) < 0.2, np.nan, random.normal(size=count))
    return Events.in_order(ends, random.integers(60, size=count).astype(float), values[None])


def mean(values):
    return np.nan if np.isnan(values).all() else np.nanmean(values)


@pytest.mark.parametrize("ends", [(SOURCE,), (TARGET,), (SOURCE, TARGET)])
@pytest.mark.parametrize("window", [7, ALL_TIME])
def test_histories_are_those_of_the_events_up_to_each_moment(ends, window):
    events, random = random_events(0), np.random.default_rng(1)
    nodes, moments = random.integers(NODES + 2, size=200), random.integers(-3, 65, 200).astype(float)
    histories = Histories(EventIndex(events, ends), nodes, moments)
    sums = histories.sums_of(events.values[0])
    found = [histories.counts(window), histories.occasions(window), histories.mean(sums, window)]
    found += [histories.total(sums, window), histories.last(sums)]
    found += [histories.time_since_first(), histories.time_since_last()]
    for node, moment, row in zip(nodes, moments, np.transpose(found), strict=True):
        own = (events.ends[list(ends)] == node).any(0) & (events.times <= moment)
        times, values = events.times[own], events.values[0, own]
        recent = times > moment - window
        expected = [recent.sum(), len(set(times[recent])), mean(values[recent]), np.nansum(values[recent])]
        expected += [mean(values[times == times.max()]), *(moment - times[[0, -1]])] if own.any() else [np.nan] * 3
        np.testing.assert_allclose(row, expected, atol=1e-9)


def snapshot(seed, late=25):
    events, random = random_events(seed), np.random.default_rng(seed)
    cases = Rows(random.integers(NODES, size=late), 30.0 + np.arange(late) / 2, np.ones(late, bool), np.full(late, -1))
    rows, places = choose_rows([events], 30, 20, cases, NODES)
    assert rows.nodes[places].tolist() == cases.nodes.tolist()
    assert rows.moments[places].tolist() == cases.moments.tolist()
    graph, (pairs,) = connect([events], 30, 20, rows)
    return events, rows, graph, pairs


@pytest.mark.parametrize("seed", range(3))
def test_each_row_lists_its_recent_partners_and_nothing_lists_a_later_case(seed):
    events, rows, graph, pairs = snapshot(seed)
    assert not rows.one_way[graph.indices].any()
    for row, (node, moment) in enumerate(zip(rows.nodes, rows.moments, strict=True)):
        recent = events.ends[:, (events.times > moment - 20) & (events.times <= moment)]
        partners = {*recent[TARGET, recent[SOURCE] == node], *recent[SOURCE, recent[TARGET] == node]}
        assert sorted(rows.nodes[graph.indices[graph.indptr[row] : graph.indptr[row + 1]]]) == sorted(partners)
    for ends, values in zip(pairs.ends.T, pairs.values.T, strict=True):
        moment = rows.moments[ends].max()
        own = (rows.nodes[ends] == events.ends.T).all(1) & (events.times > moment - 20) & (events.times <= moment)
        np.testing.assert_allclose(values, [own.sum(), moment - events.times[own].max(), mean(events.values[0, own])])


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_one_way_row_is_solved_like_any_other_and_moves_no_other_row(seed, self_loops):
    _, rows, graph, _ = snapshot(seed)
    c, _ = solve_and_check(graph, self_loops=self_loops)
    listed = np.count_nonzero(~rows.one_way)
    assert not rows.one_way[:listed].any() and c[listed:].any()
    alone = SelfExpression(graph.part(0, listed), 5.0, 0.01, self_loops, "neighbors").solve(0, listed)
    np.testing.assert_allclose(c[alone.row, alone.col], alone.value, atol=1e-4)

    a = dense(graph)
    measures = Measures(graph, None)
    np.testing.assert_array_equal(measures.common, (a @ a.T)[graph.rows(), graph.indices])
    np.testing.assert_array_equal(measures.nodes()[:listed], Measures(graph.part(0, listed), None).nodes())
