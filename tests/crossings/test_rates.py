"""A model with an exposure and a Tweedie loss, through the doors, workflows and ways to ship."""

import lightgbm
import numpy as np
import pytest
from crossings import cases
from crossings.test_crossings import TUNING, assert_alike, name_of
from sklearn.metrics import mean_tweedie_deviance

import secondguess as sg

DOORS = [cases.frame, cases.dicts, cases.semicolons, cases.sqlite]


def policies(seed, n_rows, factor=1):
    table, random = cases.awkward_table("numbers", seed, n_rows), np.random.default_rng(seed)
    years = random.uniform(0.1, 2, n_rows).round(2)
    claims = random.poisson(factor * years * np.exp(table["y"] / 3 - 3))
    return table.assign(years=years, y=random.gamma(claims, 100).round(2))


NEW, OLD = policies(1, 200, factor=4), policies(2, 120)


@pytest.fixture(scope="module")
def model():
    options = {"exposure": "years", "loss": "tweedie", "effort": "quick", "n_jobs": 1}
    return sg.train(policies(0, 400), "y", **options).model


@pytest.fixture(scope="module", params=["trained", "corrected"])
def shipped(request, model):
    if request.param == "trained":
        return model
    fix = sg.correct(model, NEW, "y", effort="quick", n_jobs=1)
    assert fix.model.predict(NEW).sum() == pytest.approx(NEW["y"].sum(), rel=0.1)
    return fix.model


@pytest.mark.parametrize("workflow", cases.WORKFLOWS[:5], ids=name_of)
def test_every_door_gives_the_same(workflow, model, tmp_path):
    case = cases.Case(model, None, is_ours=True)
    first, *others = (
        workflow(case, door(NEW, tmp_path / "new"), door(OLD, tmp_path / "old")) for door in DOORS
    )
    for door, found in zip(DOORS[1:], others, strict=True):
        assert_alike(found, first, door.__name__)


@pytest.mark.parametrize("way", cases.SHIPPING, ids=name_of)
def test_every_way_to_ship_scales_with_the_exposure(way, shipped, tmp_path):
    table = OLD.drop(columns="y")
    expected = shipped.predict(table.assign(years=1)) * table["years"]
    assert list(way(shipped, table, tmp_path)) == pytest.approx(expected.tolist(), rel=1e-5)


JOBS = {
    "train": lambda X: sg.train(X, "y", model="linear", exposure="years").scores,
    "compare": lambda X: (
        sg.compare(["linear"], X, "y", exposure="years", cv=2).fold_scores.iloc[0, 2:4].to_dict()
    ),
    "tune": lambda X: {"score": sg.tune("linear", X, "y", exposure="years", **TUNING).best_score},
    "correct": lambda X: {
        "gain": sg.correct(None, X, "y", predicted="said", exposure="years", effort="quick").gain
    },
}


@pytest.mark.parametrize("job", JOBS)
def test_a_file_teaches_the_same_rates(job, tmp_path):
    table = NEW.assign(said=(NEW["years"] * 20).round(1))
    expected = JOBS[job](table)
    assert all(expected.values())
    assert_alike(JOBS[job](cases.semicolons(table, tmp_path / "rows")), expected, job)


@pytest.mark.parametrize("loss, power", [("tweedie", 1.3), ("gamma", 2)])
def test_another_librarys_model_is_judged_and_corrected_by_its_deviance(loss, power):
    old, new = (x[x["y"] > 0] if loss == "gamma" else x for x in (OLD, NEW))
    options = {"objective": loss, "tweedie_variance_power": 1.3, "verbose": -1, "n_jobs": 1}
    columns, metric = ["store", "years"], f"{loss}_deviance"
    model = lightgbm.LGBMRegressor(n_estimators=5, **options).fit(old[columns], old["y"])
    expected = pytest.approx(
        mean_tweedie_deviance(new["y"], model.predict(new[columns]), power=power)
    )
    assert sg.evaluate(model, new, "y").scores[metric] == expected
    assert sg.monitor(model, new, "y", reference=old).true_scores[metric] == expected
    assert sg.correct(model, new, "y", effort="quick", n_jobs=1).metric == metric
