import errno
import os
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from storage.specimens import NAMES, examples_for, fitted, outputs
from support import mixed_table

import secondguess as sg
from secondguess.storage import archive
from secondguess.table.estimator import TableEstimator

LOAD_ALL = """
import json, pathlib, sys
import secondguess as sg
from storage.specimens import examples_for, outputs
paths = pathlib.Path(sys.argv[1]).glob("*.sg")
print(json.dumps({p.stem: outputs(sg.load(p), examples_for(p.stem)[0]) for p in paths}))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sg"


def reloaded(model, path, **options):
    sg.save(model, path)
    return sg.load(path, **options)


def test_a_new_process_gives_identical_outputs(tmp_path, in_new_process):
    for name in NAMES:
        sg.save(fitted(name), tmp_path / f"{name}.sg")
    elsewhere = in_new_process("-c", LOAD_ALL, tmp_path)
    for name in NAMES:
        assert elsewhere[name] == outputs(fitted(name), examples_for(name)[0]) != {}, name


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_keeps_its_options_and_needs_no_skops(name, path):
    model = fitted(name)
    loaded = reloaded(model, path)
    assert repr(loaded) == repr(model)
    if hasattr(model, "describe"):
        assert loaded.describe() == model.describe()
    with path.open("rb") as file:
        assert archive.FOREIGN not in archive.read_archive(file)


def test_every_public_estimator_has_a_specimen():
    public = [getattr(sg, name) for name in sg.__all__]
    estimators = {x for x in public if isinstance(x, type) and issubclass(x, TableEstimator)}
    assert estimators <= {type(fitted(name)) for name in NAMES}


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    sg.save(reloaded(fitted("bagging"), path), tmp_path / "again.sg")
    assert path.read_bytes() == (tmp_path / "again.sg").read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [2**70, -1],
        ["naïve \ud800", "-"],
        [b"\xff", b"a"],
        [Decimal("1.10"), Decimal(2)],
        [date(2020, 1, 1), date(2021, 2, 3)],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)],
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.IntervalIndex.from_breaks([-np.inf, 0, np.inf]),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_keep_their_type(labels, path):
    y = pd.Series(pd.Categorical.from_codes([0, 1] * 5, pd.Index(list(labels), dtype=object)))
    X = y.to_frame("column")
    model = sg.NaiveBayesClassifier().fit(X, y)
    assert repr(reloaded(model, path).predict(X).tolist()) == repr(model.predict(X).tolist())


def test_a_loaded_model_can_be_fitted_again_with_its_random_state(path):
    X, y = mixed_table(60)
    model = sg.BaggingClassifier(n_estimators=2, random_state=np.random.RandomState(3)).fit(X, y)
    loaded = reloaded(model, path)
    assert outputs(loaded.fit(X, y), X) == outputs(model.fit(X, y), X)


def test_members_from_other_libraries_and_frozen_ones(path):
    X, y = mixed_table(120)
    model = sg.VotingClassifier([GaussianNB(), FrozenEstimator(fitted("nb"))]).fit(X, y)
    assert outputs(reloaded(model, path), X) == outputs(model, X)


class FirstClass(ClassifierMixin, BaseEstimator):
    def __init__(self, helper=None):
        self.helper = helper

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[np.zeros(len(X), int)]


def test_a_users_own_type_is_built_only_if_trusted(path):
    X, y = mixed_table(60)
    sg.save(sg.VotingClassifier([FirstClass()]).fit(X, y), path)
    with pytest.raises(sg.DataError, match=r"could run code.*trusted=\[.*FirstClass"):
        sg.load(path)
    assert set(sg.load(path, trusted=[f"{__name__}.FirstClass"]).predict(X)) == {min(y)}


def test_what_cannot_be_saved_is_named_and_leaves_the_old_file(path):
    X, y = mixed_table(60)
    sg.save(fitted("nb"), path)
    before = path.read_bytes()
    annotated = sg.NaiveBayesClassifier().fit(X, y)
    annotated.note = open
    with pytest.raises(sg.OptionError, match=r"in model\.note"):
        sg.save(annotated, path)
    with pytest.raises(sg.OptionError, match="Cannot save 'FirstClass'"):
        sg.save(sg.VotingClassifier([FirstClass(lambda: 0)]).fit(X, y), path)
    with pytest.raises(sg.OptionError, match="alpha must be"):
        sg.save(sg.NaiveBayesClassifier().fit(X, y).set_params(alpha=-1), path)
    with pytest.raises(NotFittedError):
        sg.save(sg.NaiveBayesClassifier(), path)
    with pytest.raises(sg.OptionError, match="a fitted model and then a path"):
        sg.save(path, fitted("nb"))
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sg.save(fitted("nb"), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sg.DataError, match="No space left"):
        sg.save(fitted("c45"), path)
    assert type(sg.load(path)) is sg.NaiveBayesClassifier
    assert list(path.parent.iterdir()) == [path]


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    sg.save(fitted("knn"), path)
    monkeypatch.setitem(archive.LIMITS, archive.ARRAYS, 1000)
    with pytest.raises(sg.DataError, match="over the limit of 1,000 bytes"):
        sg.load(path)
    with pytest.raises(sg.DataError, match="Cannot save this model"):
        sg.save(fitted("knn"), path)


def test_a_path_that_is_no_file(path):
    for place in [path, path.parent]:
        with pytest.raises(sg.DataError, match="Cannot read the model file"):
            sg.load(place)
