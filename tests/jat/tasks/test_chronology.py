import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jat.tasks import chronology
from jat.tasks.hindsight import find_hindsight
from jat.tasks.labels import Labels, Quantities
from jat.tasks.splits import TEST, TRAIN, VALID


@given(st.lists(st.integers(0, 100), min_size=3, max_size=60), st.integers(0, 40))
def test_no_label_that_is_fitted_on_looks_past_the_start_of_a_later_split(times, horizon):
    moments = np.array(times, float)
    if (cutoffs := chronology.choose_cutoffs(moments, horizon)) is None:
        return
    split = chronology.purged(chronology.split_at(moments, cutoffs), moments, np.ones(len(moments), bool), horizon)
    train, valid, test = (moments[split == each] for each in (TRAIN, VALID, TEST))
    assert train.max() + horizon <= valid.min() and valid.max() + horizon <= test.min()


@pytest.mark.parametrize(
    ("moments", "expected"), [([1, 1, 1, 2, 2, 3], [0, 0, 0, -1, 1, 2]), ([1, 1, 1, 1, 1, 3], [0, 0, 0, 0, 1, 2])]
)
def test_a_case_at_the_first_moment_of_a_later_split_goes_unless_its_own_split_needs_it(moments, expected):
    split = np.array([TRAIN, TRAIN, TRAIN, TRAIN, VALID, TEST], np.int8)
    assert chronology.purged(split, np.array(moments, float), np.ones(6, bool), 1).tolist() == expected


def test_the_latest_fifth_of_the_cut_offs_is_the_test():
    assert chronology.choose_cutoffs(np.arange(10.0).repeat(3), 1) == (7, 8)
    assert chronology.choose_cutoffs(np.arange(3.0), 2) is None


def test_the_gap_of_calendar_months_is_the_shortest_month():
    months = np.arange("2023-01", "2024-01", dtype="datetime64[M]").astype("datetime64[D]").astype(float)
    assert chronology.usual_gap(np.zeros(12, int), months) == 28
    assert chronology.usual_gap(np.arange(12), months) is None


@pytest.mark.parametrize(("steps", "overlap"), [(1, False), (4, True)])
@pytest.mark.parametrize("as_classes", [False, True])
def test_labels_that_look_past_the_next_case_are_noticed(steps, overlap, as_classes):
    random = np.random.default_rng(0)
    counts = random.poisson(random.lognormal(-1.5, 1, (300, 1)), (300, 24))
    ahead = np.lib.stride_tricks.sliding_window_view(counts, steps, axis=1).sum(2)[:, :20].ravel()
    labels = Labels([0, 1], (ahead == 0).astype(int)) if as_classes else Quantities([], ahead.astype(float))
    nodes, moments = np.divmod(np.arange(len(ahead)), 20)
    assert chronology.windows_may_overlap(nodes, moments, labels) == overlap


@pytest.mark.parametrize(("start", "stop"), [(70, 100), (50, 70)])
def test_labels_that_say_who_has_an_event_in_a_stretch_are_found_with_its_start(start, stop):
    random = np.random.default_rng(0)
    owners = np.repeat(np.arange(500), random.poisson(4, 500) + 2)
    random.shuffle(owners)
    times = np.sort(random.uniform(0, 100, len(owners)))
    is_quiet = np.bincount(owners[(times > start) & (times <= stop)], minlength=500) == 0
    found = find_hindsight(Labels(["stays", "leaves"], is_quiet.astype(int)), owners, times)
    assert found.start == pytest.approx(start, abs=1) and found.quiet == "'leaves'"
    noisy = is_quiet ^ (random.random(500) < 0.2)
    assert find_hindsight(Labels(["stays", "leaves"], noisy.astype(int)), owners, times) is None
