"""A correction keeps monotone constraints, for every row, or refuses."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from crossings.cases import onnx
from monotone_support import GRADES, MONOTONE, assert_monotone, wavy_table, worst_violations
from sklearn.ensemble import HistGradientBoostingClassifier

import secondguess as sg
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.correction import classifier, regressor

X, SCORE = wavy_table(0)
LIGHT = {"effort": "quick", "members": ["boosting"], "n_jobs": 1}
NEW, _ = wavy_table(1, 500)


def target(kind, score):
    if kind == "classes":
        return np.where(score > 1.5, "bad", "good")
    return np.exp(score / 3) if kind == "gamma" else score


@cache
def trained(kind):
    options = {"model": "logistic", "positive": "bad"}
    if kind != "classes":
        options = {"model": "linear", "loss": kind}
    return sg.train(X.assign(y=target(kind, SCORE)), "y", monotone=MONOTONE, **options).model


def changed(kind, seed=1):
    """The new world pulls hard against three of the constraints."""
    rows, score = wavy_table(seed, 500)
    against = np.log(rows.income.fillna(3)) + (rows.grade == "poor") - 0.5 * np.sin(rows.debt)
    return rows.assign(y=target(kind, score + 1.5 * against + 2 * np.sign(rows.age.fillna(0)) - 1))


def risk(model):
    return model.predict if model._is_numeric else lambda rows: model.predict_proba(rows)[:, 0]


@pytest.fixture(autouse=True)
def quick_unless_full_pool(monkeypatch):
    """In place of the folder's own: what is retrained must honour constraints."""
    for module, name, kind in [
        (classifier, "Pool", Pool),
        (regressor, "AutoRegressor", sg.AutoRegressor),
    ]:
        monkeypatch.setattr(module, name, lambda kind=kind, **given: kind(**given | LIGHT))


@pytest.mark.parametrize("kind", ["classes", "squared", "gamma", 0.8])
def test_the_corrected_model_and_its_export_obey(kind, tmp_path):
    old = X.assign(y=target(kind, SCORE)) if kind == "classes" else None
    fix = sg.correct(trained(kind), changed(kind), trained_on=old, output=tmp_path / "a.sg")
    model = sg.load(tmp_path / "a.sg")
    assert fix.is_corrected and model.constraints_.each == trained(kind).constraints_.each
    assert "A higher 'income' never raises" in " ".join(str(fix).split())
    assert_monotone(risk(model), NEW)
    sign = -1 if kind == "classes" else 1
    assert_monotone(lambda rows: sign * onnx(model, rows, tmp_path), NEW, rounding=1e-9)
    for member in model.members_:  # One that has no weight here may have some elsewhere.
        model.weights_ = np.array([0, *(x is member for x in model.members_)], float)
        assert_monotone(risk(model), NEW)


def test_a_constraint_that_is_lifted_is_broken_and_the_others_hold():
    rows = changed("classes")
    model = sg.correct(trained("classes"), rows, monotone={"income": 0}, effort="quick").model
    worst = worst_violations(risk(model), NEW)
    assert worst.pop("income") > 0.05 and max(worst.values()) < 1e-12
    # Given again, it holds, though the model in use predicts better without it.
    again = sg.correct(model, rows, monotone={"income": -1}, effort="quick").model
    assert_monotone(risk(again), NEW)


def test_later_corrections_obey_too():
    model = trained("classes")
    for seed in range(1, 4):
        rows = changed("classes", seed)
        rows.loc[rows.age > 2 - seed, "y"] = "good"
        model = sg.correct(model, rows, effort="quick").model
        assert_monotone(risk(model), NEW)


def test_a_new_column_can_be_constrained_for_either_class():
    rows = changed("classes")
    rows["arrears"] = (rows.y == "good") + np.sin(np.arange(len(rows))) * 2
    fix = sg.correct(
        trained("classes"), rows, monotone={"arrears": -1}, positive="good", effort="quick"
    )
    assert fix.is_corrected
    assert_monotone(risk(fix.model), rows, MONOTONE | {"arrears": 1})


def test_another_librarys_model_must_obey_what_is_asked():
    columns, rows = ["income", "debt", "age"], changed("squared")
    held = lightgbm.LGBMRegressor(n_estimators=20, monotone_constraints=[-1, 0, 0], verbose=-1)
    held.set_params(n_jobs=1).fit(X[columns], SCORE)
    wanted = {"income": -1, "grade": GRADES}
    fix = sg.correct(held, rows, "y", monotone=wanted, effort="quick")
    assert fix.is_corrected
    assert_monotone(fix.model.predict, NEW, wanted)
    with pytest.raises(sg.DataError, match="breaks the constraint on 'debt'"):
        sg.correct(held, rows, "y", monotone={"debt": 1})


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "sklearn"])
def test_another_librarys_own_constraints_are_kept(library):
    ways = [0, 1, 1]
    if library == "sklearn":
        old = HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"income": 1, "member": 1})
    elif library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        old = pytest.importorskip(library).CatBoostClassifier(5, monotone_constraints=ways, **quiet)
    elif library == "xgboost":
        old = pytest.importorskip(library).XGBClassifier(monotone_constraints=tuple(ways))
        old.set_params(n_estimators=5, n_jobs=1)
    else:
        old = lightgbm.LGBMClassifier(
            n_estimators=5, monotone_constraints=ways, verbose=-1, n_jobs=1
        )
    old.fit(X[["age", "income", "member"]], (SCORE < 1.5) * 1)
    rows = changed("classes")[["age", "income", "member", "y"]]
    fix = sg.correct(
        old, rows.assign(y=(rows.y == "good") * 1), "y", effort="quick", assume_fair=True
    )
    assert fix.is_corrected and fix.model.constraints_.names == ["income", "member"]
    incomes = rows[:30].drop(columns="income").merge(pd.DataFrame({"income": range(15)}), "cross")
    assert np.diff(risk(fix.model)(incomes).reshape(30, -1)).max() < 1e-7


def test_given_predictions_are_followed_and_never_turned_round():
    rows = changed("squared")
    rows["said"] = np.sin(rows.y)
    model = sg.correct(None, rows, "y", predicted="said", monotone={"income": -1}, effort="quick")
    assert model.is_corrected
    assert_monotone(model.model.predict, rows, {"income": -1, "said": 1})


@pytest.mark.parametrize("option", [{"max_changes": "5%"}, {"rectifier": "c45"}])
def test_options_that_would_break_them_are_refused(option):
    with pytest.raises(sg.OptionError, match="would break the monotone constraints"):
        sg.correct(trained("classes"), changed("classes"), **option)


@pytest.mark.parametrize("option", [{"max_changes": "5%"}, {"rectifier": "c45"}, {}])
def test_another_librarys_constraints_give_way_unless_they_are_asked_for(option, caplog, tmp_path):
    old = lightgbm.LGBMClassifier(n_estimators=5, monotone_constraints=[0, 1], verbose=-1, n_jobs=1)
    old.fit(X[["age", "income"]], (SCORE < 1.5) * 1)
    rows = changed("classes")[["age", "income", "y"]]
    rows["y"] = (rows.y == "good") * 1
    quick = {"effort": "quick", "assume_fair": True}
    sg.correct(old, rows[::2], "y", **quick, output=tmp_path / "once.sg")
    if not option:
        rows.loc[:40, "y"] = 2
    for model in (old, tmp_path / "once.sg"):
        caplog.clear()
        assert sg.correct(model, rows, "y", **quick, **option).model.constraints_ is None
        assert "does not keep the old model's monotone constraints on 'income'" in caplog.text
    with pytest.raises((sg.OptionError, sg.DataError), match="monotone"):
        sg.correct(old, rows, "y", monotone={"income": 1}, **quick, **option)


def test_a_third_class_is_refused():
    rows = changed("classes")
    rows.loc[:40, "y"] = "fraud"
    with pytest.raises(sg.DataError, match="for two classes, but there are now 3"):
        sg.correct(trained("classes"), rows)
