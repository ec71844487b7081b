"""A member from another library can take the table's own columns."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from support import COLUMN_LIST

import secondguess as sg


def tickets(n_rows=150, seed=0):
    """Only the first letters of a word tell the class, and no such word occurs twice."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    words = [f"{['zzz', 'qqq'][x]}{seed}x{row}" for row, x in enumerate(y)]
    X = {
        "id": [f"T{seed}{row:04}" for row in range(n_rows)],
        "note": [f"the parcel came with {word} on its side" for word in words],
        "town": [f"t{code}" for code in random.zipf(1.5, n_rows)],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        "items": random.integers(5, size=n_rows),
        "secret": random.normal(size=n_rows),
    }
    return pd.DataFrame(X), y


def reader(last):
    letters = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), min_df=5)
    return make_pipeline(make_column_transformer((letters, "note")), last)


class Spy(ClassifierMixin, BaseEstimator):
    calls: ClassVar = []

    def fit(self, X, y):
        self.classes_, self.rows_ = np.unique(y), X
        return self

    def predict_proba(self, X):
        self.calls.append((self.rows_, X))
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return np.zeros(len(X), int)


class TaggedSpy(Spy):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def fitted(X, y, member):
    return sg.AutoClassifier(members=[member], preparer=sg.TablePreparer(drop="secret")).fit(X, y)


def trained(X, y, member):
    return sg.train(X, y, members=[member], drop="secret", n_jobs=1).model


def trained_with_its_own_preparer(X, y, member):
    auto = sg.AutoClassifier(members=[member], preparer=sg.TablePreparer(drop="secret"))
    return sg.train(X, y, model=auto, n_jobs=1).model


@pytest.mark.parametrize("fit", [fitted, trained, trained_with_its_own_preparer])
@pytest.mark.parametrize("member", [sg.as_is(Spy()), TaggedSpy()])
def test_it_gets_the_users_cells_fold_by_fold(fit, member):
    (X, y), (new, _) = tickets(), tickets(5, seed=1)
    Spy.calls.clear()
    model = fit(X, y, member)
    folds = [pair for pair in Spy.calls if len(pair[0]) < len(X)]
    assert sorted(pd.concat([test for _, test in folds])["id"]) == list(X["id"])
    assert not any(set(train["id"]) & set(test["id"]) for train, test in folds)
    model.predict(new)
    for given, seen in zip((X, new), Spy.calls[-1], strict=True):
        assert seen.to_dict("list") == given.drop(columns="secret").to_dict("list")
        assert seen["items"].dtype == np.int64


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_pipeline_reads_text_through_train_and_a_file(is_numeric, tmp_path):
    (X, y), (new, truth) = tickets(), tickets(40, seed=1)
    X.loc[0, "note"] = new.loc[0, "note"] = ""
    members = ["ridge", reader(Ridge())] if is_numeric else ["nb", reader(LogisticRegression())]
    X.assign(y=y + X["secret"] / 100 if is_numeric else y).to_csv(tmp_path / "old.csv", index=False)
    model = sg.train(tmp_path / "old.csv", "y", members=members, output=tmp_path / "m.sg").model
    loaded = sg.load(tmp_path / "m.sg", trusted=COLUMN_LIST)
    np.testing.assert_allclose(loaded.predict(new)[1:], truth[1:], atol=0.3)
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    assert loaded.predict(new.iloc[1].to_dict()) == pytest.approx(truth[1], abs=0.3)
    assert len(sg.predict(loaded, new[:2], reasons=1)) == 2


def test_a_frozen_member_gets_the_columns_that_it_learned_from():
    frozen = FrozenEstimator(reader(LogisticRegression()).fit(*tickets(seed=2)))
    model = sg.AutoClassifier(members=["nb", frozen]).fit(*tickets())
    assert model.score(*tickets(40, seed=1)) == 1


def test_catboost_gets_whole_numbers_as_categories():
    catboost = pytest.importorskip("catboost")
    X, _ = tickets()
    X = X[["town", "items"]]
    member = catboost.CatBoostClassifier(
        20, cat_features=("town", "items"), thread_count=1, verbose=0, allow_writing_files=False
    )
    assert sg.AutoClassifier(members=[member], cv=2).fit(X, X["items"] > 2).expected_accuracy_ > 0.9


def test_other_members_get_numbers_and_need_no_identifier():
    X, y = tickets()
    model = sg.AutoClassifier(members=[GaussianNB()]).fit(X, y)
    assert len(model.predict(X.drop(columns="id"))) == len(X)


def test_only_a_model_is_taken_as_is():
    with pytest.raises(sg.OptionError, match="a classifier or a regressor"):
        sg.as_is("note")
