"""On a clock that moves only when told to."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from support import mixed_table

import secondguess as sg
from secondguess.core.splitting.folds import inner_folds
from secondguess.ensembles.auto.budget import SampledFolds
from secondguess.learners.bayes.naive import MatrixNaiveBayes
from secondguess.learners.boosted_trees.estimator import FoldBooster
from secondguess.runtime import deadline
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(deadline, "now", lambda: clock.seconds)
    for module in ("budget", "selection"):
        monkeypatch.setattr(f"secondguess.ensembles.auto.{module}.now", lambda: clock.seconds)
    return clock


def test_batches_end_in_time_and_an_inner_limit_never_extends_an_outer(clock):
    with deadline.time_limit(100), deadline.time_limit(500) as limit:
        for size in limit.batches(1000, 10):
            clock.seconds += 3 * size
    assert clock.seconds == 99
    assert list(deadline.current_deadline().batches(25, 10)) == [10, 10, 5]


def test_with_no_time_at_all_it_is_naive_bayes_and_names_the_rest():
    X, y = mixed_table(1600)
    model = sg.AutoClassifier(time_limit=1e-6).fit(X, y)
    assert model.score(X, y) > sg.NaiveBayesClassifier().fit(X, y).score(X, y) - 0.01
    assert "Left out for lack of time: boosted trees" in model.describe()


@pytest.mark.parametrize("keys", [{}, {"time": True}])
def test_boosting_stops_between_rounds(clock, monkeypatch, keys):
    advance = FoldBooster.advance

    def slowly(self, rounds):
        clock.seconds += rounds
        return advance(self, rounds)

    monkeypatch.setattr(FoldBooster, "advance", slowly)
    sg.AutoClassifier(members="boosting", time_limit=100).fit(*mixed_table(600), **keys)
    assert 50 < clock.seconds <= 100


def test_a_member_of_unknown_cost_is_timed_on_a_few_rows_first(clock):
    class Slow(GaussianNB):
        def fit(self, X, y):
            clock.seconds += len(X) ** 2 / 1000
            return super().fit(X, y)

    X, y = mixed_table(2000)
    model = sg.AutoClassifier(members=["nb", Slow()], time_limit=60).fit(X, y)
    assert model.ensemble_.assorter_.left_out_ == {"Slow": "no time"} and clock.seconds < 60


@pytest.mark.parametrize("key", ["groups", "times"])
def test_sampled_folds_learn_only_from_rows_that_the_whole_fold_may(key):
    examples = label_table(encode(np.zeros((600, 1))), [0, 1] * 300, **{key: np.arange(600) // 5})
    whole = inner_folds(examples, 3, 0)
    sampled = SampledFolds(whole.fold_of, whole.forward, 0.25)
    for (train, test), (some, same) in zip(whole, sampled, strict=True):
        assert set(some) < set(train) and len(some) == np.ceil(len(train) / 4)
        np.testing.assert_array_equal(test, same)
    assert sampled.final_rows().max() > 550


def test_the_fallback_answers_as_naive_bayes_does():
    X, y = mixed_table(1000)
    ours, twin = (kind().fit(X, y) for kind in (MatrixNaiveBayes, sg.NaiveBayesClassifier))
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-3)
