"""Every workflow, by every kind of model, by every door, for classes and for numbers.

Each crossing gives what the others give, or a refusal that ``cases.py`` lists.
"""

import re
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from crossings import cases
from crossings.cases import (
    BY_KEY,
    DATABASE_DOORS,
    DOORS,
    FEW_DOORS,
    MODELS,
    REFUSALS,
    RESPELLING_DOORS,
    SHIPPING,
    TARGETS,
    WITH_DATABASES,
    WORKFLOWS,
    rows,
)
from sklearn.metrics import log_loss, root_mean_squared_error

import secondguess as sg
from secondguess.cli.main import run


def name_of(part):
    return getattr(part, "__name__", part)


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module", params=MODELS, ids=name_of)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def case(kind, target, tmp_path_factory):
    return kind(target, tmp_path_factory.mktemp("model"))


def refusal(*crossing):
    names = list(map(name_of, crossing))
    listed = (
        why for key, why in REFUSALS.items() if all(map(lambda x, y: x in (None, y), key, names))
    )
    return next(listed, None)


def assert_alike(found, expected, where):
    assert found.keys() == expected.keys(), where
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            value = pytest.approx(value, rel=1e-5, abs=2e-6, nan_ok=True)
        assert found[name] == value, (where, name)


def for_target(doors, target, turn):
    """To save time, classes and numbers share out the doors, but for two that both meet."""
    others = [door for door in doors if door not in FEW_DOORS[:2]]
    return [*FEW_DOORS[:2], *others[(TARGETS.index(target) + turn) % 2 :: 2]]


def door_of(kind):
    """To save time, the kinds of model share out the doors."""
    doors = [x for x in DOORS if x is not cases.polars]
    return doors[MODELS.index(kind) % len(doors)]


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=name_of)
def test_every_door_gives_the_same(workflow, kind, case, target, tmp_path):
    results = {}
    doors = DOORS + RESPELLING_DOORS * case.is_ours + DATABASE_DOORS * (kind in WITH_DATABASES)
    if workflow not in (cases.predict, cases.evaluate):
        is_few = kind not in WITH_DATABASES and workflow is not cases.explain
        doors = for_target(FEW_DOORS if is_few else doors, target, WORKFLOWS.index(workflow))
    for door in doors:
        new, old = (door(case.table(rows(target, x)), tmp_path / x) for x in ("new", "reference"))
        if why := refusal(workflow, kind, door):
            with pytest.raises((sg.DataError, sg.OptionError), match=why):
                workflow(case, new, old)
        else:
            results[door.__name__] = workflow(case, new, old)
    for door, result in results.items():
        assert_alike(result, results["frame"], door)


def test_the_predictions_and_scores_are_those_of_the_users_own_call(kind, case, target):
    new = case.table(rows(target, "new"))
    truth = case.truth(new)
    assert np.ptp(truth) > 0.4
    if not refusal(cases.predict, kind, cases.frame):
        assert_alike(cases.predict(case, new, None), {"prediction": truth.tolist()}, "predict")
    scores = cases.evaluate(case, new, None)
    if target == "numbers":
        assert scores["rmse"] == pytest.approx(root_mean_squared_error(new["y"], truth))
    else:
        floored = np.clip(truth, 0.001, 0.999)
        assert scores["log_loss"] == pytest.approx(log_loss(new["y"], floored), rel=1e-3)


def test_labels_by_key_are_as_good_as_a_column(kind, case, target, tmp_path):
    new, old = (case.table(rows(target, x)) for x in ("new", "reference"))
    shuffled = new[["y", "id"]].sample(frac=1, random_state=0)
    doors = [x for x in [*DOORS, cases.sqlite] if x is not cases.dicts]
    # To save time, the kinds of model share out the doors, and few meet every workflow.
    door = doors[MODELS.index(kind) % len(doors)]
    by_key = {"labels": door(shuffled, tmp_path / "labels"), "on": "id"}
    for workflow in BY_KEY if kind in (cases.estimator, cases.columns) else [cases.evaluate]:
        found = workflow(replace(case, options=case.options | by_key), new.drop(columns="y"), old)
        assert_alike(found, workflow(case, new, old), workflow.__name__)


def test_any_model_is_a_challenger(kind, case, target, tmp_path):
    champion, new = cases.estimator(target, tmp_path), case.table(rows(target, "new"))
    if why := refusal("compare fitted", kind, None):
        with pytest.raises((sg.DataError, sg.OptionError), match=why):
            sg.evaluate([champion.model, case.model], new, "y", **case.options)
        return
    metric = "rmse" if target == "numbers" else "log_loss"
    found = sg.evaluate([champion.model, case.model], cases.csv(new, tmp_path / "new"), "y")
    scores = found.to_frame().query("metric == @metric")["score"].tolist()
    assert scores == pytest.approx([cases.evaluate(x, new, None)[metric] for x in (champion, case)])


def test_every_model_has_a_card_and_reasons(kind, case, target, tmp_path):
    door = door_of(kind)
    new, old = (door(case.table(rows(target, x)[:40]), tmp_path / x) for x in ("new", "reference"))
    if why := refusal(cases.card, kind, door):
        with pytest.raises((sg.DataError, sg.OptionError), match=why):
            cases.card(case, new, old)
    else:
        assert "40 rows" in cases.card(case, new, old)["Scores on the rows that were given"][0]


def test_an_audit_weighs_the_rows_and_tries_a_correction(kind, case, target, tmp_path):
    new = case.table(rows(target, "new")).assign(times=np.arange(120) % 3)
    truth, given = case.truth(new), door_of(kind)(new, tmp_path / "new")
    found = sg.audit(case.model, given, "y", sample_weight="times", n_jobs=1, **case.options)
    errors = abs(truth - new["y"]) if target == "numbers" else (truth > 0.5) != (new["y"] == "yes")
    overall = found.mae if target == "numbers" else found.error_rate
    assert overall == pytest.approx(np.average(errors, weights=new["times"]), rel=1e-5)
    assert found.fixed > found.broken and "are weighted" in str(found)


def test_any_model_is_ranked_by_its_rate_of_an_exposure(kind, case, target, tmp_path):
    new = case.table(rows(target, "new")).assign(years=np.arange(120) % 5 / 2 + 0.5)
    given, options = door_of(kind)(new, tmp_path / "new"), {"exposure": "years"} | case.options
    if target == "classes":
        with pytest.raises((sg.DataError, sg.OptionError), match=r"number|numeric target"):
            sg.evaluate(case.model, given, "y", **options)
        return
    ranked = new.iloc[np.argsort(-np.asarray(case.truth(new) / new["years"]))]
    across, up = (np.append(0, ranked[x].cumsum() / ranked[x].sum()) for x in ("years", "y"))
    found = sg.evaluate(case.model, given, "y", loss="poisson", **options)
    assert found.scores["gini"] == pytest.approx(2 * np.trapezoid(up, across) - 1, abs=1e-3)


def test_reasons_are_for_the_class_that_is_named(kind, case, target):
    if target == "classes" and not refusal(cases.predict, kind, None):
        new, options = rows(target, "new")[:10], {"reasons": 1, "samples": 2, "n_jobs": 1}
        options |= {} if case.is_ours else {"reference": rows(target, "reference")}
        labels = [0, 1] if "booster" in kind.__name__ else ["no", "yes"]
        no, yes = (sg.predict(case.model, new, positive=x, **options)["reason 1"] for x in labels)
        assert no.notna().any() and (no.fillna("none") != yes.fillna("")).all()


@pytest.mark.parametrize("kind", WITH_DATABASES, ids=name_of, scope="module")
def test_a_history_keeps_each_period_and_a_fall_can_be_accepted(kind, case, target, tmp_path):
    new, old = (case.table(rows(target, x)) for x in ("new", "reference"))
    options = {"reference": old, "history": tmp_path / "watch.db"} | case.options
    assert sg.monitor(case.model, new, "y", period="May", **options).alarm
    accepted = ["score", "base_rate"]
    later = sg.monitor(case.model, new, "y", period="June", accept=accepted, **options)
    assert not later.alarm and later.history["period"].tolist() == ["May", "June"]


@pytest.fixture(scope="module")
def shipped(case, target):
    if case.is_ours:
        return sg.load(case.model) if isinstance(case.model, Path) else case.model
    new = case.table(rows(target, "new"))
    return sg.correct(case.model, new, "y", effort="quick", n_jobs=1, **case.options).model


@pytest.mark.parametrize("way", SHIPPING, ids=name_of)
def test_every_way_to_ship_predicts_the_same(way, shipped, kind, case, target, tmp_path):
    table = case.table(rows(target, "reference")).drop(columns="y")
    if why := refusal(way, kind, None):
        with pytest.raises(sg.DataError, match=why):
            way(shipped, table, tmp_path)
    else:
        expected = cases.predict(cases.Case(shipped, None), table, None)
        assert_alike({"prediction": list(way(shipped, table, tmp_path))}, expected, way.__name__)


def test_a_job_promotes_any_model_over_a_weak_one(shipped, kind, case, target, tmp_path):
    """Rows and labels come in files of their own, of the world that the model last saw."""
    shift = -1.5 if kind is cases.corrected else 0 if case.is_ours else 1.5
    table = case.table(cases.awkward_table(target, 8, 400, shift))
    plain = sg.LinearRegressor() if target == "numbers" else sg.NaiveBayesClassifier()
    earlier, table = table[:100], table[100:]
    sg.save(plain.fit(earlier[["visits"]], earlier["y"]), old := tmp_path / "old.sg")
    sg.save(shipped, new := tmp_path / "new.sg")
    flags = [cases.csv(table.drop(columns="y"), tmp_path / "rows"), "--fail-unless-better"]
    flags += ["--labels", cases.semicolons(table[["id", "y"]][::-1], tmp_path / "y"), "--on", "id"]
    flags += ["--metric", "rmse" if target == "numbers" else "log_loss"]
    flags += cases.TRUSTED_FLAGS
    statuses = [run(list(map(str, ["evaluate", *x, *flags]))) for x in [(old, new), (new, old)]]
    assert statuses == [0, 3]


def test_a_second_correction_names_its_parent_and_does_not_pile_up(shipped, case, target, tmp_path):
    sg.save(shipped, path := tmp_path / "model.sg")
    periods = [rows(target, "new"), cases.awkward_table(target, 5, shift=3)]
    labelled = case.table(pd.concat(periods, ignore_index=True))
    fix = sg.correct(path, labelled, "y", effort="quick", n_jobs=1, trusted=cases.TRUSTED)
    assert fix.is_corrected and fix.model.parent_ == shipped.version_ != fix.model.version_
    assert fix.model._depth == 1 or case.is_ours


LATER = {"groups": "id", "time": "day", "gap": "30d"}
MONOTONE = {"monotone": {"visits": 1, "member": -1, "day": 1, "code": ["V57", "007", "7"]}}
TUNING = {"options": {"alpha": [1, 9]}, "cv": 2, "nested": False}
LEARNING = {
    "train": lambda X, model: sg.train(X, "y", model=model, n_jobs=1).scores,
    "compare": lambda X, model: (
        sg.compare([model], X, "y", cv=2).to_frame().filter(regex="rmse|loss").to_dict("list")
    ),
    "tune": lambda X, model: {"score": sg.tune(model, X, "y", **TUNING).best_score},
    "train with constraints": lambda X, model: (
        sg.train(X, "y", model=model.replace("nb", "logistic"), n_jobs=1, **MONOTONE).scores
    ),
    "train with a gap": lambda X, model: sg.train(X, "y", model=model, n_jobs=1, **LATER).scores,
    "compare with a gap": lambda X, model: (
        sg.compare([model], X, "y", cv=2, **LATER)
        .fold_scores.filter(regex="rmse|loss")
        .to_dict("list")
    ),
    "tune with a gap": lambda X, model: {
        "score": sg.tune(model, X, "y", **TUNING, **LATER).best_score
    },
}


@pytest.mark.parametrize("workflow", LEARNING)
def test_every_door_teaches_the_same(workflow, target, tmp_path):
    model = "linear" if target == "numbers" else "nb"
    expected = LEARNING[workflow](rows(target, "training"), model)
    assert expected
    doors = FEW_DOORS if " with " in workflow else DOORS + RESPELLING_DOORS + DATABASE_DOORS
    if workflow != "train":
        doors = for_target(doors, target, list(LEARNING).index(workflow))
    for door in doors[1:]:
        found = LEARNING[workflow](door(rows(target, "training"), tmp_path / "rows"), model)
        assert_alike(found, expected, door.__name__)


def test_constraints_hold_in_every_way_to_ship_a_correction(target, tmp_path):
    """The rows say that a larger size raises the target, and the constraint that it may not."""
    options = {"positive": "yes"} if target == "classes" else {}
    options |= {"model": "linear" if target == "numbers" else "logistic", "n_jobs": 1}
    old = sg.train(rows(target, "training"), "y", monotone={"size (m²)": -1}, **options).model
    fix = sg.correct(old, rows(target, "new"), effort="quick", n_jobs=1)
    assert fix.is_corrected
    pairs = rows(target, "reference").drop(columns="y").iloc[np.tile(np.arange(20), 2)]
    pairs = pairs.assign(**{"size (m²)": np.repeat([700.5, 1300.5], 20)}).reset_index(drop=True)
    for way in SHIPPING:
        small, large = np.reshape(list(way(fix.model, pairs, tmp_path)), (2, 20))
        assert (large <= small + 1e-6).all(), way.__name__


def test_a_correction_takes_the_training_rows_by_every_door(target, tmp_path, quick_retraining):
    model, training = cases.estimator(target, tmp_path).model, rows(target, "training")

    def scores(given):
        fix = sg.correct(model, rows(target, "new"), "y", trained_on=given, effort="quick")
        return {"score": list(fix.to_frame().query("method == 'retrain (all rows)'")["score"])}

    expected = scores(training)
    assert expected["score"]
    for door in for_target(FEW_DOORS + DATABASE_DOORS, target, 0)[1:]:
        assert_alike(scores(door(training, tmp_path / "rows")), expected, door.__name__)


def test_every_door_forecasts_the_same(tmp_path):
    expected = cases.forecast(cases.sales())
    assert expected["code"] == ["007", "007", "7", "7"]
    for door in DOORS + RESPELLING_DOORS + DATABASE_DOORS:
        found = cases.forecast(door(cases.sales(), tmp_path / "rows"))
        assert_alike(found, expected, door.__name__)


def test_no_saved_model_holds_an_identifier(shipped, tmp_path):
    sg.save(shipped, path := tmp_path / "model.sg")
    with ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"V57" in content, "Text must be there to be found."
    assert not re.search(rb'"c\d-\d+"', content)
