"""Corrections under a deviance, and of predictions that scale with an exposure."""

import re

import numpy as np
import pandas as pd
import pytest
from crossings.cases import onnx
from sklearn.metrics import mean_tweedie_deviance

import secondguess as sg
from secondguess.core.scoring.losses import Loss
from secondguess.ensembles.correction.links import NumberLink

POWERS = {"poisson": 1, "tweedie=1.4": 1.4, "gamma": 2}


def policies(loss, n_rows, seed, rise=3.0):
    """Claims have risen in the north, where policies are short too."""
    random = np.random.default_rng(seed)
    area, age = random.choice(["east", "north", "west"], n_rows), random.normal(size=n_rows)
    days = random.uniform(20, np.where(area == "north", 250, 365)).round()
    means = days / 150 * np.exp(age / 2) * np.where(area == "north", rise, 1)
    counts = random.poisson(means)
    y = {"poisson": counts, "gamma": random.gamma(3, 100 * means)}.get(loss)
    y = random.gamma(1.5 * counts, 200) if y is None else y
    return pd.DataFrame({"area": area, "age": age, "days": days, "y": y * 1.0})


def trained(loss):
    return sg.train(
        policies(loss, 800, 0, 1), "y", model="linear", loss=loss, exposure="days"
    ).model


@pytest.mark.parametrize("loss", POWERS)
def test_it_scales_adds_up_exports_and_gains_what_it_says(loss, tmp_path):
    old, later = trained(loss), policies(loss, 20_000, 2)
    fix = sg.correct(old, policies(loss, 1500, 1), output=tmp_path / "a.sg")
    model, some = sg.load(tmp_path / "a.sg"), later[:200]
    assert fix.is_corrected and fix.metric == f"{loss.split('=')[0]}_deviance"
    assert "area = north" in str(fix) and "days" not in " ".join(fix.rules["rule"])
    # Most rows have no claim, so counting those that come nearer the truth would mislead.
    assert model.describe().startswith("The old model: Linear.")
    assert not re.search("fixes|breaks|nearer|further", model.describe() + str(fix))
    for times in (0, 0.01, 7):
        longer = some.assign(days=some["days"] * times)
        assert model.predict(longer) == pytest.approx(times * model.predict(some), rel=1e-8)
        assert onnx(model, longer, tmp_path) == pytest.approx(model.predict(longer), rel=1e-6)
    assert model.predict(later).sum() == pytest.approx(later["y"].sum(), rel=0.06)
    before, after = (
        mean_tweedie_deviance(later["y"], x.predict(later), power=POWERS[loss])
        for x in (old, model)
    )
    assert fix.interval[0] < before - after < fix.interval[1]
    with pytest.raises(sg.DataError, match="'days', which is missing or negative"):
        model.predict(some.assign(days=-1))


@pytest.mark.parametrize("loss", POWERS)
def test_a_limit_on_changes_counts_rows_and_exports(loss, tmp_path):
    old, later = trained(loss), policies(loss, 4000, 2)
    model = sg.correct(old, policies(loss, 1500, 1), max_changes=0.2, effort="quick").model
    assert 0.1 < np.mean(model.predict(later) != old.predict(later)) <= 0.21
    assert onnx(model, later, tmp_path) == pytest.approx(model.predict(later), rel=1e-6)


def test_a_second_correction_with_the_training_rows_still_scales():
    rows, first = policies("poisson", 1600, 1), policies("poisson", 800, 0, 1)
    model = sg.correct(trained("poisson"), rows[:800]).model
    model = sg.correct(model, rows, trained_on=first).model
    assert "retrain (all rows)" in [x.name for x in model.members_]
    assert model.predict(rows.assign(days=2 * rows["days"])) == pytest.approx(
        2 * model.predict(rows)
    )


def test_given_totals_take_an_exposure():
    rows = policies("poisson", 1000, 1)
    rows["said"] = rows["days"] / 150 * np.exp(rows["age"] / 2)
    fix = sg.correct(None, rows, "y", predicted="said", exposure="days", effort="quick")
    assert fix.is_corrected and fix.metric == "poisson_deviance"
    doubled = rows.assign(days=2 * rows["days"], said=2 * rows["said"])
    assert fix.model.predict(doubled) == pytest.approx(2 * fix.model.predict(rows))


def test_an_exposure_that_the_model_does_not_scale_with_is_refused():
    rows = policies("poisson", 100, 1)
    plain = sg.LinearRegressor().fit(rows[["age", "days"]], rows["y"])
    with pytest.raises(sg.OptionError, match="not made to scale with 'days'"):
        sg.correct(plain, rows, exposure="days")
    with pytest.raises(sg.OptionError, match="scale with 'days'"):
        sg.correct(trained("poisson"), rows, exposure="age")
    with pytest.raises(sg.OptionError, match="Only a mean scales"):
        sg.correct(trained("poisson"), rows, loss=0.9)


@pytest.mark.parametrize("loss", POWERS)
def test_the_links_gradient_is_that_of_its_loss(loss):
    link, y = NumberLink(Loss.parse(loss), True, 3.0, 0.7), np.array([0.5, 2.0, 9.0])
    scores = np.array([[-1.0], [0.2], [0.9]])
    low, high = (link.loss_and_gradient(scores + x, y)[0] for x in (-1e-6, 1e-6))
    assert link.loss_and_gradient(scores, y)[1][:, 0] == pytest.approx((high - low) / 2e-6)


def test_a_few_large_claims_are_not_taken_for_drift():
    for seed in range(8):
        random = np.random.default_rng(seed)
        rows = pd.DataFrame({"age": random.normal(size=3000), "said": 100.0})
        rows["y"] = (random.random(3000) < 0.07) * random.lognormal(6.5, 1.25, 3000)
        fix = sg.correct(None, rows, "y", predicted="said", loss="tweedie", effort="quick")
        assert not fix.model._follows_drift
