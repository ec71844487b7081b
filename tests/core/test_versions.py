"""A version is the same for the same model wherever it is, and differs for any other."""

import copy
import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import lightgbm
import numpy as np
import pytest
from monitoring_support import loans
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from storage.specimens import NAMES, examples_for, fitted, outputs
from storage.write_fixtures import FIXTURES, load_fixture
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators import versions
from secondguess.core.estimators.versions import Versioned
from secondguess.runtime.upgrades import Upgrade
from secondguess.storage.files import needed_trust


def through_file(model, folder, **options):
    sg.save(model, path := folder / "model.sg", **options)
    return sg.load(path, trusted=needed_trust(path))


def numbers(n_rows=200, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


@pytest.mark.parametrize("name", NAMES)
def test_a_version_outlasts_use_copying_pickling_and_saving(name, tmp_path):
    if not isinstance(model := fitted(name), Versioned):
        return
    facts = model._version_facts()
    outputs(model, examples_for(name)[0][:12])
    others = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    others += [through_file(model, tmp_path, profile=x) for x in (None, False)]
    assert [x._version_facts() for x in [model, *others]] == [facts] * 6


def test_the_same_seed_gives_the_same_version_at_any_number_of_threads():
    X, y = mixed_table(120)
    found = [
        sg.RandomForestClassifier(n_estimators=8, random_state=seed, n_jobs=n).fit(X, y).version_
        for seed, n in [(0, 1), (0, 2), (1, 1)]
    ]
    assert found[0] == found[1] != found[2]


def test_it_says_when_and_on_how_many_rows_it_was_made():
    X, y = mixed_table(120)
    model = sg.train(X, y, model="nb").model
    assert (model.n_training_rows_, model.parent_) == (120, None)
    assert timedelta(0) <= datetime.now(UTC) - model.created_at_ < timedelta(minutes=5)
    assert not hasattr(clone(model), "version_")


def test_any_change_to_a_loaded_model_changes_its_version(tmp_path):
    X, y = numbers()
    saved = sg.train(X, y, model="knn").model
    changes = [
        lambda x: x.fit(X[1:], y[1:]),
        lambda x: x.estimator_.fit(X[1:], y[1:]),
        lambda x: x.estimator_.set_params(n_neighbors=17),
        lambda x: setattr(x, "objective_", replace(x.objective_, threshold=0.2)),
    ]
    found = {saved.version_}
    for change in changes:
        change(model := through_file(saved, tmp_path))
        assert through_file(model, tmp_path).version_ == model.version_
        found.add(model.version_)
    assert len(found) == 5


@pytest.mark.parametrize("kind", [sg.NaiveBayesClassifier, sg.MLPClassifier, sg.MLPRegressor])
def test_a_step_of_partial_fit_is_a_child(kind):
    X, y = numbers()
    model = kind().partial_fit(X[:50], y[:50], *[[0, 1]] * (kind is not sg.MLPRegressor))
    first = model.version_
    model.partial_fit(X[50:], y[50:])
    assert model.version_ != model.parent_ == first and model.n_training_rows_ == 200
    assert model.fit(X[:80], y[:80]).parent_ is None and model.n_training_rows_ == 80


def test_a_correction_names_the_model_that_it_was_made_from(tmp_path):
    X, y = numbers()
    model = sg.NaiveBayesClassifier().fit(X[:100], y[:100])
    sg.save(model, tmp_path / "old.sg")
    fixed = sg.correct(tmp_path / "old.sg", X[100:], y[100:], effort="quick").model
    assert fixed.version_ != fixed.parent_ == model.version_ and fixed.n_training_rows_ == 100
    assert sg.audit(model, X[-15:], y[-15:]).corrected_model.parent_ == model.version_


@pytest.mark.parametrize(
    "other",
    [
        RandomForestClassifier(3, random_state=0),
        make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)),
    ],
    ids=["forest", "pipeline"],
)
def test_another_librarys_model_is_one_parent_on_any_rows(other, tmp_path):
    X, y = numbers()
    other.fit(X, y)
    first = sg.audit(other, X[:15], y[:15]).corrected_model
    second = sg.audit(pickle.loads(pickle.dumps(other)), X[15:30], y[15:30]).corrected_model
    assert first.parent_ == second.parent_ is not None
    version = first.version_
    again = through_file(first, tmp_path)
    again.predict(X)
    assert again.version_ == pickle.loads(pickle.dumps(first)).version_ == version
    other.fit(X[:150], y[:150])
    assert sg.audit(other, X[:15], y[:15]).corrected_model.parent_ != first.parent_


def test_a_later_upgrade_keeps_the_version_of_a_file(tmp_path, monkeypatch):
    old = FIXTURES / "format-1" / "prepared.sg"
    model = sg.train(*mixed_table(120), model="nb", output=tmp_path / "new.sg").model
    before = [model.version_, sg.load(old).version_]
    later = [Upgrade("later", add={"extra_": 1})]
    monkeypatch.setattr(sg.NaiveBayesClassifier, "_upgrades", later, raising=False)
    loaded = [sg.load(tmp_path / "new.sg"), sg.load(old)]
    assert [x.estimator_.extra_ for x in loaded] == [1, 1]
    assert [x.version_ for x in loaded] == before


def test_released_files_each_have_a_version_that_they_keep(tmp_path):
    for name in ["prepared", "corrected", "map"]:
        model = load_fixture(FIXTURES / "format-1" / f"{name}.sg")[0]
        assert through_file(model, tmp_path).version_ == model.version_
    prepared = sg.load(FIXTURES / "format-1" / "prepared.sg")
    assert (prepared.version_, prepared.created_at_) == ("v75bf9a25eb9", None)


def test_no_fit_works_out_a_version(monkeypatch):
    monkeypatch.setattr(versions, "digest_of", None)
    model = sg.make_model("bagging(nb)").fit(*mixed_table(60))
    assert model.n_training_rows_ == 60 and model.estimators_[0].created_at_ is None


def test_an_exported_model_carries_it(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    model = sg.LogisticClassifier().fit(*numbers())
    sg.export(model, tmp_path / "model.onnx")
    facts = {x.key: json.loads(x.value) for x in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert (facts["version"], facts["training rows"]) == (model.version_, 200)


def test_each_report_names_it():
    rows = loans(300).drop(columns="day")
    trained = sg.train(rows[:150], "late", model="nb", n_jobs=1)
    model, new = trained.model, rows[150:]
    results = [
        trained,
        *(job(model, new) for job in (sg.evaluate, sg.monitor, sg.audit, sg.explain)),
    ]
    assert {json.loads(x.to_json())["version"] for x in results} == {model.version_}
    fix = sg.correct(model, new, effort="quick")
    assert f"{fix.model.version_}, made from {model.version_}" in fix.to_markdown()
