import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score
from support import needs_shared, uci_table, weka_predictions

from secondguess import DataError, OptionError, WekaKFold
from secondguess.core.splitting.weka_folds import _JavaRandom


@needs_shared
@pytest.mark.parametrize("name", ["iris", "zoo", "audiology", "labor", "anneal.orig", "sick"])
def test_each_row_is_in_wekas_fold(name):
    X, y = uci_table(name)
    fold_of = np.full(len(y), -1)
    for fold, (train, test) in enumerate(WekaKFold().split(X, y)):
        fold_of[test] = fold
        assert sorted([*train, *test]) == list(range(len(y)))
    assert fold_of.tolist() == weka_predictions("raw", name)["fold"].tolist()


def test_the_generator_is_javas():
    random = _JavaRandom(42)
    assert [random.below(10) for _ in range(10)] == [0, 3, 8, 4, 0, 5, 5, 8, 9, 3]


def test_it_is_a_scikit_learn_splitter():
    y = ["a", "a", "b"] * 4
    scores = cross_val_score(DummyClassifier(), np.zeros((12, 1)), y, cv=WekaKFold(4))
    assert scores == pytest.approx([2 / 3] * 4)


def test_too_many_folds_or_too_few():
    with pytest.raises(DataError, match="3 rows cannot make 10 folds"):
        list(WekaKFold().split(None, [0, 1, 0]))
    with pytest.raises(OptionError, match="n_splits must be a whole number of at least 2"):
        WekaKFold(1)
