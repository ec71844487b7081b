import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess import DataError
from secondguess.core.splitting.folds import (
    grouped_folds,
    inner_folds,
    stratified_folds,
    time_folds,
)
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

quick = settings(max_examples=60, derandomize=True, deadline=None)
cells = st.lists(st.integers(0, 7), min_size=4, max_size=60).filter(lambda x: len(set(x)) > 3)


def assert_partition(folds, n_rows):
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(n_rows))
    assert all(sorted([*fold.train, *fold.test]) == list(range(n_rows)) for fold in folds)


@quick
@given(cells, st.integers(2, 4))
def test_stratified_folds_share_each_class_evenly(y, n_folds):
    y = np.array(y)
    folds = stratified_folds(y, n_folds, 0)
    assert_partition(folds, len(y))
    counts = np.array([np.bincount(y[fold.test], minlength=8) for fold in folds])
    assert len(folds) == n_folds and np.ptp(counts, axis=0).max() <= 1


@quick
@given(cells, st.integers(2, 4))
def test_no_group_is_on_both_sides(groups, n_folds):
    groups = np.array(groups)
    folds = grouped_folds(np.arange(len(groups)) % 3, groups, n_folds, 0)
    assert_partition(folds, len(groups))
    assert len(folds) == n_folds
    assert all(set(groups[fold.train]).isdisjoint(groups[fold.test]) for fold in folds)


def test_grouped_folds_spread_a_rare_class_and_differ_by_seed():
    groups = np.repeat(np.arange(50), 4)
    y = (groups < 5).astype(int)
    first, second = (grouped_folds(y, groups, 5, seed) for seed in (0, 1))
    assert [y[fold.test].sum() for fold in first] == [4] * 5
    assert {tuple(fold.test) for fold in first} != {tuple(fold.test) for fold in second}


def test_repeats_differ_when_every_group_has_its_own_size():
    groups = np.repeat(np.arange(20), np.arange(1, 21))
    y = groups % 2
    repeats = [grouped_folds(y, groups, 4, seed) for seed in range(5)]
    assert len({frozenset(tuple(fold.test) for fold in folds) for folds in repeats}) == 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [np.arange(12), np.arange(12) // 2, np.arange(12) // 11])
def test_classes_rarer_than_the_folds_give_full_folds_and_no_warning(y):
    folds = grouped_folds(y, np.arange(12), 4, 0)
    assert_partition(folds, 12)
    assert len(folds) == 4 and min(len(fold.test) for fold in folds) >= 2


def test_very_many_groups_stay_stratified():
    groups = np.repeat(np.arange(20_000), 2)
    y = (groups < 10).astype(int)
    folds = grouped_folds(y, groups, 5, 0)
    assert [(y[fold.test].sum(), len(fold.test)) for fold in folds] == [(4, 8000)] * 5


def timed(times, gap=0, groups=None):
    return label_table(encode(times[:, None]), np.arange(len(times)) % 2, None, groups, times, gap)


@quick
@given(cells, st.integers(2, 5), st.integers(0, 3))
def test_a_gap_leaves_exactly_the_rows_whose_labels_are_known(times, n_folds, gap):
    times = np.array(times, dtype=float)
    folds = inner_folds(timed(times, gap), n_folds, 0)
    assert len(folds) and len(folds.final_rows()) == len(times)
    for stage, at in [(folds, times), (folds.second_stage(), times[folds.tested])]:
        for train, test in stage:
            start = at[test].min()
            assert len(train) and list(train) == list(np.flatnonzero(at + max(gap, 1) <= start))


def test_groups_that_are_in_every_period_take_turns_and_new_ones_are_all_tested():
    month, customer = np.divmod(np.arange(6 * 90), 90)
    folds = inner_folds(timed(month * 1.0, groups=customer), 5, 0)
    assert [(len(train), len(test)) for train, test in folds] == [(60 * n, 30) for n in range(1, 6)]
    assert set(customer[folds.tested]) == set(range(90))
    folds = inner_folds(timed(month * 1.0, groups=np.arange(540) // 2), 5, 0)
    assert [(len(train), len(test)) for train, test in folds] == [(90 * n, 90) for n in range(1, 6)]


@quick
@given(cells, st.integers(2, 3))
def test_time_folds_train_on_exactly_the_past(times, n_folds):
    times = np.array(times, dtype=float)
    folds = time_folds(timed(times), n_folds)
    assert len(folds) == n_folds
    for fold in folds:
        assert len(fold.train) and list(fold.train) == list(
            np.flatnonzero(times < times[fold.test].min())
        )


def test_time_spans_are_even():
    assert [list(fold.test) for fold in time_folds(timed(np.arange(6.0)), 2)] == [[2, 3], [4, 5]]


def test_too_few_rows_groups_or_times():
    y = np.array([0, 1, 0, 1])
    with pytest.raises(DataError, match=r"4 rows cannot make 5 folds\. Use fewer"):
        stratified_folds(y, 5, 0)
    with pytest.raises(DataError, match=r"1 group cannot make 2 folds\. Give more"):
        grouped_folds(y, y * 0, 2, 0)
    with pytest.raises(DataError, match=r"2 distinct times cannot make 2 folds\. Give more"):
        time_folds(timed(y * 1.0), 2)
