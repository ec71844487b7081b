import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from secondguess.table.encoding import encode
from secondguess.workflows.audit.cuts import round_cuts, roundest
from secondguess.workflows.audit.segments import (
    error_interval,
    excess_p_value,
    find_segments,
    hold_out,
)


def table(seed, n_rows=10_000):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 78, n_rows),
            "plan": random.choice(list("abcde"), n_rows),
            "spend": np.where(random.random(n_rows) < 0.05, np.nan, random.random(n_rows)),
            "town": random.choice([f"t{i}" for i in range(30)], n_rows),
            "day": pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 1400, n_rows), "D"),
        }
    )
    return X, random.random(n_rows)


def segments(X, wrong):
    wrong = np.asarray(wrong)
    return find_segments(encode(X), wrong, hold_out(wrong, 0)).confirmed


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_segment_comes_first(seed):
    X, luck = table(seed)
    inside = (X["plan"] == "b") & (X["age"] <= 26)
    first = segments(X, luck < np.where(inside, 0.5, 0.1))[0]
    assert set(first.text.split(" and ")) == {"plan = b", "age ≤ 26"}
    assert np.array_equal(first.inside, inside)


def test_random_errors_have_no_segment():
    assert sum(bool(segments(X, luck < 0.1)) for X, luck in map(table, range(10))) <= 1


@pytest.mark.parametrize(
    "rule, text",
    [
        ("spend.isna()", "spend is missing"),
        ("plan != 'c'", "plan ≠ c"),
        ("town in ('t3', 't7')", "town is (t3 or t7)"),
        ("30 < age <= 40", "30 < age ≤ 40"),
        ("age == 50", "age = 50"),
        ("day > '2023-01-01'", "day > 2023-01-01"),
    ],
)
def test_segments_are_in_the_tables_own_words(rule, text):
    X, luck = table(0, 4000)
    assert segments(X, luck < np.where(X.eval(rule), 0.9, 0.03))[0].text == text


def test_two_segments_are_each_found_once():
    X, luck = table(1)
    rate = np.select([X["town"] == "t1", X["age"] > 70], [0.8, 0.3], 0.05)
    assert [found.text for found in segments(X, luck < rate)] == ["town = t1", "age > 70"]


def test_a_segment_that_only_the_searched_rows_have_is_not_confirmed():
    X, luck = table(2)
    held_out = np.arange(len(X)) % 3 == 0
    wrong = luck < np.where((X["plan"] == "a") & ~held_out, 0.6, 0.1)
    found = find_segments(encode(X), wrong, held_out)
    assert found.n_tried and not found.confirmed


def test_the_p_value_is_fishers():
    inside, wrong = np.arange(100) < 20, np.isin(np.arange(100), [*range(8), *range(50, 60)])
    expected = stats.fisher_exact([[8, 12], [10, 70]], alternative="greater").pvalue
    assert excess_p_value(inside, wrong) == pytest.approx(expected)


def test_the_interval_is_wilsons():
    expected = stats.binomtest(10, 40).proportion_ci(method="wilson")
    assert error_interval(np.arange(40) < 10) == pytest.approx(tuple(expected))


def test_thresholds_are_round():
    found = roundest(np.array([4.7, 0.0123, -0.3, 1234]), np.array([5.2, 0.0131, 0.1, 1290]))
    assert found.tolist() == [5, 0.013, 0, 1250]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e200, 1e200), min_size=1, max_size=30))
def test_each_cut_parts_the_cells_in_its_own_way(cells):
    cuts, _ = round_cuts(np.array(cells), False)
    below = [sum(cell <= cut for cell in cells) for cut in cuts]
    assert below == sorted(set(below)) and all(0 < count < len(cells) for count in below)


@pytest.mark.parametrize("seed", range(8))
def test_one_of_two_values_is_named_and_never_negated(seed):
    X, luck = table(seed, 4000)
    X["member"] = np.where(X.pop("plan") < "c", "yes", "no")
    rate = 0.1 + (X["member"] == "yes") * (0.4 + 0.4 * (X["age"] > 60))
    texts = [segment.text for segment in segments(X, luck < rate)]
    assert len(texts) > 1 and all("member = yes" in text for text in texts)
