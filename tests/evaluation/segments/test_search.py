import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from secondguess.evaluation.segments.bins import round_cuts, roundest
from secondguess.evaluation.segments.errors import (
    MUCH_WORSE,
    Mistakes,
    RowErrors,
    contrast_p_value,
    excess_p_value,
    rate_interval,
)
from secondguess.evaluation.segments.features import PlainCondition, as_record, searchable
from secondguess.evaluation.segments.search import search_segments
from secondguess.learners.trees.rules import meeting
from secondguess.table.encoding import encode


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


def text_of(found):
    return " and ".join(map(str, found.conditions))


def segments(X, wrong):
    return list(search_segments(encode(X), [Mistakes.evenly_spread("errors", np.asarray(wrong))]))


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_segment_comes_first(seed):
    X, luck = table(seed)
    inside = (X["plan"] == "b") & (X["age"] <= 26)
    first = segments(X, luck < np.where(inside, 0.5, 0.1))[0]
    assert set(text_of(first).split(" and ")) == {"plan = b", "age ≤ 26"}
    assert np.array_equal(meeting(first.conditions, encode(X)), inside)


def test_errors_that_are_expected_make_no_segment():
    X, luck = table(0)
    chances = np.where(X["age"] > 60, 0.4, 0.1)
    made = Mistakes.evenly_spread("errors", luck < chances)
    assert text_of(next(search_segments(encode(X), [made]))) == "age > 60"
    assert "age" not in str(
        list(map(text_of, search_segments(encode(X), [made.with_chances(chances)])))
    )


class Distances(RowErrors):
    """Exponentially distributed, as a regression's absolute residuals might be."""

    @staticmethod
    def surprise(rows, observed, expected):
        ratio = np.maximum(observed / np.maximum(expected, 1e-12), 1)
        return rows * (ratio - 1 - np.log(ratio))

    def _tolerated(self, inside):
        _, observed, expected = self.tally(inside)
        return self.expected[inside] * MUCH_WORSE * observed / expected


def test_errors_may_be_of_any_size():
    X, luck = table(0, 4000)
    usual = X["age"].to_numpy() * 100.0
    sizes = -np.log(luck) * usual * np.where(X["plan"] == "d", 2, 1)
    errors = Distances("residuals", np.ones(len(X), bool), sizes, usual, np.ones(len(X)))
    assert list(map(text_of, search_segments(encode(X), [errors]))) == ["plan = d"]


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
def test_segments_are_in_the_tables_own_terms(rule, text):
    X, luck = table(0, 4000)
    assert text_of(segments(X, luck < np.where(X.eval(rule), 0.9, 0.03))[0]) == text


def test_two_segments_are_each_found_once():
    X, luck = table(1)
    rate = np.select([X["town"] == "t1", X["age"] > 70], [0.8, 0.3], 0.05)
    assert list(map(text_of, segments(X, luck < rate))) == ["town = t1", "age > 70"]


def messy_table(seed):
    X, luck = table(seed, 2000)
    random = np.random.default_rng(seed)
    topics = random.choice(["refund", "bill", "move"], len(X))
    return X.assign(
        notes=[f"call {i} about the {topic} ended" for i, topic in enumerate(topics)],
        member=X["plan"].isin(["a", "e"]) ^ (X["age"] % 2 == 0),
        town=X["town"].mask(random.random(len(X)) < 0.1),
        clock=[f"{hour}:{hour % 3}0" for hour in random.integers(24, size=len(X))],
    ), luck


@pytest.mark.parametrize(
    "rule",
    [
        "spend.isna()",
        "plan != 'c'",
        "town == 't3' or town.isna()",
        "30 < age <= 40 and member",
        "age == 50",
        "day > '2023-01-01'",
        "day.dt.month == 2",
        "notes.str.contains('refund')",
        "clock.str.startswith('23')",
    ],
)
def test_a_rule_through_json_picks_the_right_rows_of_another_table(rule):
    (X, _), (later, _) = messy_table(0), messy_table(1)
    wrong = X.eval(rule, engine="python").to_numpy()
    searched, features = searchable(encode(X), [(wrong, np.ones(len(X)))], np.ones(len(X), bool))
    found = next(search_segments(searched, [Mistakes.evenly_spread("errors", wrong)]))
    records = json.loads(json.dumps([as_record(x, features) for x in found.conditions]))
    # Other codes for the categories, and another order of the columns.
    later = later[later["plan"] != "a"].iloc[:, ::-1]
    masks = [PlainCondition.from_record(record).mask(encode(later)) for record in records]
    assert np.array_equal(np.all(masks, axis=0), later.eval(rule, engine="python"))


def test_the_p_value_is_fishers():
    inside, wrong = np.arange(100) < 20, np.isin(np.arange(100), [*range(8), *range(50, 60)])
    expected = stats.fisher_exact([[8, 12], [10, 70]], alternative="greater").pvalue
    mistakes = Mistakes.evenly_spread("errors", wrong)
    assert contrast_p_value(mistakes, inside, None) == pytest.approx(expected)
    binomial = stats.binomtest(8, 20, 0.18, alternative="greater").pvalue
    assert excess_p_value(mistakes, inside, None) == pytest.approx(binomial)


def test_the_interval_is_wilsons():
    expected = stats.binomtest(10, 40).proportion_ci(method="wilson")
    made = 1.0 * (np.arange(40) < 10)
    assert rate_interval(made, np.full(40, 3.0), None) == pytest.approx(tuple(expected))
    # Copies of a row tell no more than the row does.
    copies = made.repeat(5), np.ones(200), np.arange(40).repeat(5)
    assert rate_interval(*copies) == pytest.approx(tuple(expected))


def test_thresholds_are_round():
    found = roundest(np.array([4.7, 0.0123, -0.3, 1234]), np.array([5.2, 0.0131, 0.1, 1290]))
    assert found.tolist() == [5, 0.013, 0, 1250]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e200, 1e200), min_size=1, max_size=30))
def test_each_cut_parts_the_cells_in_its_own_way(cells):
    cuts, _ = round_cuts(np.array(cells), False)
    below = [sum(cell <= cut for cell in cells) for cut in cuts]
    assert below == sorted(set(below)) and all(0 < count < len(cells) for count in below)


@pytest.mark.parametrize("seed", range(4))
def test_one_of_two_values_is_named_and_never_negated(seed):
    X, luck = table(seed, 4000)
    X["member"] = np.where(X.pop("plan") < "c", "yes", "no")
    rate = 0.1 + (X["member"] == "yes") * (0.4 + 0.4 * (X["age"] > 60))
    texts = list(map(text_of, segments(X, luck < rate)))
    assert len(texts) > 1 and all("member = yes" in text for text in texts)
