"""Classes are changed here as a later version would change them, and given today's files."""

import zipfile
from dataclasses import make_dataclass

import pytest
from storage.editing import opened, sealed
from storage.nested import NESTED
from storage.specimens import examples_for, fitted, outputs
from storage.write_fixtures import FIXTURES, load_fixture

import secondguess as sg
from secondguess.runtime.upgrades import Upgrade
from secondguess.storage import unpacking
from secondguess.table.estimator import TableEstimator

X, y = examples_for("nb")


@pytest.fixture
def path(tmp_path):
    sg.save(fitted("nb"), tmp_path / "model.sg")
    return tmp_path / "model.sg"


def append(monkeypatch, kind, *steps):
    earlier = vars(kind).get("_upgrades", ())
    monkeypatch.setattr(kind, "_upgrades", (*earlier, *steps), raising=False)


def test_upgrades_apply_in_order_and_only_once(path, monkeypatch):
    append(monkeypatch, TableEstimator, Upgrade("a", add={"a_": lambda old: len(old["schema_"])}))
    doubled = Upgrade("b", rename={"a_": "b_"}, convert={"b_": lambda n: 2 * n})
    append(monkeypatch, sg.NaiveBayesClassifier, doubled)
    sg.save(sg.load(path), path)
    assert (sg.load(path).b_, hasattr(sg.load(path), "a_")) == (10, False)
    append(monkeypatch, sg.NaiveBayesClassifier, Upgrade("c", add={"c_": []}, remove=["b_"]))
    model = sg.load(path)
    assert (model.c_, hasattr(model, "b_")) == ([], False)
    assert model.c_ is not sg.load(path).c_


def test_options_are_renamed_and_removed(path, monkeypatch):
    objects, array_bytes = opened(path)
    del objects[-1][2]["alpha"]
    objects[-1][2] |= {"smoothing": 3, "verbose": True}
    step = Upgrade("alpha", rename={"smoothing": "alpha"}, remove=["verbose"])
    append(monkeypatch, sg.NaiveBayesClassifier, step)
    model = sg.load(sealed(path, objects, array_bytes))
    assert (model.alpha, hasattr(model, "verbose")) == (3, False)


def test_an_unfitted_estimator_gains_options_and_stays_unfitted():
    assert Upgrade("a", add={"depth": 2, "tree_": None}).apply({"k": 1}) == {"k": 1, "depth": 2}


def test_adding_a_field_keeps_a_value_that_is_already_there():
    assert Upgrade("a", add={"depth": 2}).apply({"depth": 5}) == {"depth": 5}


def test_a_record_is_upgraded_and_its_default_hides_no_missing_field(monkeypatch):
    kind = make_dataclass("Point", ["x", ("y", int, 0)], frozen=True)
    monkeypatch.setattr(unpacking, "stored_class", lambda name: kind)
    with pytest.raises(ValueError, match="lacks its field y"):
        unpacking.restore("Point", {"x": 1})
    with pytest.raises(sg.DataError, match=r"field 'z'.*Upgrade secondguess"):
        unpacking.restore("Point", {"x": 1, "y": 2, "z": 3})
    append(monkeypatch, kind, Upgrade("y", add={"y": 7}))
    assert unpacking.restore("Point", {"x": 1}) == kind(1, 7)


def test_an_attribute_that_only_describe_needs_is_missed_on_loading(path):
    sg.save(fitted("stack"), path)
    objects, array_bytes = opened(path)
    del objects[-1][3]["member_scores_"]
    with pytest.raises(sg.DataError, match="StackingClassifier are missing"):
        sg.load(sealed(path, objects, array_bytes))


@pytest.mark.parametrize("nested", [False, True])
def test_a_file_with_an_unknown_upgrade_asks_for_a_newer_version(path, monkeypatch, nested):
    with monkeypatch.context() as later:
        append(later, sg.NaiveBayesClassifier, Upgrade("later" * 12))
        sg.save(NESTED["calibrated"]().fit(X, y) if nested else fitted("nb"), path)
    trusted = load_fixture(FIXTURES / "nested-0.1.0" / "calibrated.sg")[1]["trusted"]
    with pytest.raises(sg.DataError, match=r"'NaiveBayesClassifier\+(later){12}'.*Upgrade second"):
        sg.load(path, trusted=trusted)


def test_ours_are_upgraded_inside_another_librarys_estimator(monkeypatch):
    append(monkeypatch, sg.NaiveBayesClassifier, Upgrade("a", add={"a_": 1}))
    search = load_fixture(FIXTURES / "nested-0.1.0" / "search.sg")[0]
    assert (search.best_estimator_.a_, hasattr(search.estimator, "a_")) == (1, False)


def test_ours_need_no_trust_or_module_path_inside_another_librarys_estimator(path):
    model = NESTED["calibrated"]().fit(X, y)
    sg.save(model, path)
    with pytest.raises(sg.DataError, match=r"trusted=\['sklearn"):
        sg.load(path)
    trusted = [f"sklearn.calibration._{x}" for x in ["CalibratedClassifier", "SigmoidCalibration"]]
    assert outputs(sg.load(path, trusted=trusted), X) == outputs(model, X)
    with zipfile.ZipFile(path) as archive:
        assert b"secondguess.learners" not in archive.read("foreign.skops")
