"""``exposure=``: predictions that are a rate times a column, in every workflow."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance

import secondguess as sg
from secondguess.learners.additive import AdditiveRegressor


def policies(n_rows=1500, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(18, 80, n_rows).round(1),
            "area": random.choice(["town", "city", "farm"], n_rows),
            "years": random.uniform(0.05, 2, n_rows).round(3),
        }
    )
    claims = random.poisson(true_rate(table) * table["years"])
    return table.assign(claims=claims, cost=random.gamma(claims, 900).round(2))


def true_rate(table):
    return 0.4 * np.exp(((table["age"] - 50) / 30) ** 2 + 0.5 * (table["area"] == "city"))


COUNTS, COSTS = policies().drop(columns="cost"), policies().drop(columns="claims")
NEW = policies(3000, 1)


@pytest.fixture(scope="module")
def trained():
    return sg.train(COUNTS, "claims", exposure="years", effort="quick", n_jobs=1)


def test_auto_finds_the_rates_and_the_total(trained):
    rates = trained.model.predict(NEW.assign(years=1))
    assert np.abs(rates / true_rate(NEW) - 1).mean() < 0.1
    assert trained.model.predict(COUNTS).sum() == pytest.approx(COUNTS["claims"].sum(), rel=0.02)
    low, high = trained.intervals["poisson_deviance"]
    assert low < mean_poisson_deviance(NEW["claims"], trained.model.predict(NEW)) < high


@pytest.mark.parametrize("model", ["linear", "forest(n_estimators=5)", "knn", PoissonRegressor()])
def test_any_model_scales_with_the_exposure(model):
    fitted = sg.train(COSTS[:300], "cost", model=model, exposure="years", n_jobs=1).model
    rates = fitted.predict(NEW[:50].assign(years=1))
    for years in (0, 0.01, 7):
        assert fitted.predict(NEW[:50].assign(years=years)) == pytest.approx(years * rates)


def test_a_linear_model_is_a_poisson_regression_with_an_offset():
    table = COUNTS.drop(columns="area")
    fitted = sg.train(table, "claims", model="linear(alpha=0)", exposure="years").model
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
    peer.fit(table[["age"]], table["claims"] / table["years"], table["years"])
    assert fitted.predict(NEW) == pytest.approx(peer.predict(NEW[["age"]]) * NEW["years"], rel=1e-4)


def test_an_exposure_that_never_varied_still_counts():
    fitted = sg.train(COUNTS.assign(years=1), "claims", model="linear", exposure="years").model
    half, whole = (fitted.predict(NEW[:9].assign(years=x)) for x in (0.5, 1))
    assert half == pytest.approx(whole / 2)


def test_the_default_loss_follows_the_target(trained):
    assert "poisson_deviance" in trained.scores
    # Exponential amounts, a Poisson number of times, have a power of 1.5.
    fitted = sg.train(COSTS, "cost", model="linear", exposure="years").model
    assert fitted.estimator_.loss == "tweedie=1.5"


def test_policies_that_never_ran_say_nothing_of_the_power():
    table = pd.concat([COSTS, COSTS[:9].assign(years=0, cost=0)])
    fitted = sg.train(table, "cost", model="linear", exposure="years").model
    assert fitted.estimator_.loss == "tweedie=1.5"


def test_compare_and_tune_take_it():
    compared = sg.compare("linear, knn", COUNTS, "claims", exposure="years", cv=3).to_frame()
    assert "poisson_deviance" in " ".join(compared)
    options = {"alpha": [1, 1e6]}
    best = sg.tune("linear", COUNTS, "claims", options, exposure="years", cv=3).best_model
    assert best.predict(NEW.assign(years=2)) == pytest.approx(2 * best.predict(NEW.assign(years=1)))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"years": -1.0}, {}, "missing or negative in 1,500 rows"),
        ({"years": COUNTS["years"].shift()}, {}, "missing or negative in 1 row"),
        ({"years": 0}, {}, "no rate can give that"),
        ({}, {"exposure": "area"}, "must hold numbers"),
        ({}, {"exposure": "claims"}, "is the target"),
        ({}, {"exposure": "yeras"}, "'years'"),
        ({}, {"exposure": COUNTS["years"]}, "a column's name"),
        ({}, {"loss": 0.9}, "Only a mean"),
        ({}, {"sample_weight": "years"}, "no other use"),
    ],
)
def test_a_bad_exposure_is_refused(changes, options, message):
    options = {"exposure": "years", "model": "linear"} | options
    with pytest.raises(ValueError, match=message):
        sg.train(COUNTS.assign(**changes), "claims", **options)


def test_a_new_row_needs_its_exposure(trained):
    with pytest.raises(ValueError, match="1 gives the rate"):
        sg.predict(trained.model, NEW[:2].assign(years=[1, None]))
    with pytest.raises(ValueError, match="years"):
        sg.predict(trained.model, NEW.drop(columns="years"))


def test_the_additive_model_keeps_a_curve_and_shrinks_noise():
    random = np.random.default_rng(0)
    X = NEW[["age", "area"]].assign(noise=random.choice(list("abcdefghijklmnopqrst"), len(NEW)))
    X.loc[::9, "age"] = np.nan
    truth = true_rate(X.fillna({"age": 85}))
    fitted = AdditiveRegressor().fit(X, random.poisson(truth))
    assert np.abs(fitted.predict(X) / truth - 1).mean() < 0.08
    # Unshrunk, the factors of 150 rows each would vary by about 9%.
    assert fitted.terms_[2].scores.std() < 0.05


def test_evaluate_gives_actual_against_expected_by_any_column(trained):
    found = sg.evaluate(trained.model, NEW, by="area")
    sums = NEW.assign(expected=trained.model.predict(NEW)).groupby("area").sum()
    by = found.by.set_index("value")
    for ours, theirs in {"exposure": "years", "actual": "claims", "expected": "expected"}.items():
        assert by[ours].to_dict() == pytest.approx(sums[theirs].to_dict())
    assert ((by["ratio_low"] < by["ratio"]) & (by["ratio"] < by["ratio_high"])).all()
    tenths = found.actual_against_expected
    assert tenths["exposure"].to_numpy() == pytest.approx(NEW["years"].sum() / 10, rel=0.1)
    assert "Actual against expected 'claims', by area" in str(found)


def test_predictions_made_elsewhere_are_ranked_by_their_rate_too(trained, tmp_path):
    NEW.assign(said=trained.model.predict(NEW)).to_csv(path := tmp_path / "new.csv", index=False)
    options = {"predicted": "said", "loss": "poisson"}
    own = sg.evaluate(trained.model, NEW).scores
    given = sg.evaluate(None, path, "claims", exposure="years", **options).scores
    assert given == pytest.approx(own, rel=1e-4, nan_ok=True)
    assert sg.evaluate(None, path, "claims", **options).scores["gini"] > own["gini"] + 0.1
    with pytest.raises(sg.OptionError, match="exposure is 'years'"):
        sg.evaluate(trained.model, NEW, exposure="age")


def test_models_are_compared_by_their_gini_of_rates(trained):
    flat = sg.train(COUNTS[["area", "years", "claims"]], "claims", model="linear", exposure="years")
    compared = sg.evaluate([flat.model, trained.model], NEW, metric="gini")
    assert compared.best == 1
    alone = sg.evaluate(flat.model, NEW).scores["gini"]
    assert f"{alone:.3f}" in str(compared)


def test_a_tweedie_loss_without_a_power_is_the_models_own():
    fitted = sg.train(COSTS, "cost", model="linear", exposure="years", loss="tweedie=1.2").model
    expected = mean_tweedie_deviance(NEW["cost"], fitted.predict(NEW), power=1.2)
    found = sg.evaluate(fitted, NEW, loss="tweedie").scores
    assert found["tweedie_deviance"] == pytest.approx(expected)


def test_explain_speaks_of_the_rate(trained):
    explained = sg.explain(trained.model, NEW[:400])
    assert list(explained.importances["column"]) == ["age", "area"]
    assert str(explained).startswith("The model relies most on age")
    unlabelled = NEW[:60].drop(columns="claims")
    assert str(sg.explain(trained.model, unlabelled)).startswith("Apart from the exposure, age")
    assert "Apart from the exposure" in str(sg.explain(trained.model, unlabelled, row=1))


def test_subgroups_are_compared_by_their_totals_and_not_by_how_much_they_claim(trained):
    assert "No gap by 'area'" in " ".join(str(sg.evaluate(trained.model, NEW, by="area")).split())
    doubled = NEW.assign(claims=NEW["claims"] * np.where(NEW["area"] == "farm", 2, 1))
    found = sg.evaluate(trained.model, doubled, by="area")
    gap = found.gaps.set_index("metric").loc["ratio"]
    assert gap["highest"] == "farm" and gap["low"] > 0
    assert gap["gap"] == pytest.approx(np.ptp(found.by["ratio"]))
    assert "the ratio of actual to expected is" in " ".join(str(found).split())


def test_monitor_promises_what_train_did(tmp_path):
    table, options = policies(7000).drop(columns="claims"), {"model": "linear", "n_jobs": 1}
    trained = sg.train(table, "cost", exposure="years", output=tmp_path / "m.sg", **options)
    expected = sg.monitor(tmp_path / "m.sg", NEW[:500].drop(columns="cost")).scores
    assert expected == pytest.approx({name: trained.scores[name] for name in expected})
    assert "tweedie_deviance" in expected
    score, rate = sg.monitor(tmp_path / "m.sg", NEW[:500])._whole.truth.checks
    assert score.promised.score == pytest.approx(trained.scores["tweedie_deviance"])
    assert rate.promised.score == pytest.approx(table["cost"].mean())


@pytest.mark.parametrize("years", ["years < 0.5", "years > 1.4"])
def test_other_exposures_break_no_promise(trained, years):
    rows = policies(6000, 2).query(years)
    assert not sg.monitor(trained.model, rows, accept="years").alarm
    more = np.random.default_rng(0).poisson(true_rate(rows) * rows["years"] * 1.6)
    assert sg.monitor(trained.model, rows.assign(claims=more), accept="years").alarm


@pytest.mark.parametrize(
    ("cell", "refusal", "notice"),
    [({"claims": -1}, "holds -1", "as low as -1"), ({"years": 0}, "no rate", "but no exposure")],
)
def test_a_row_that_no_rate_can_give_is_named(trained, cell, refusal, notice, caplog):
    good = NEW[:300]
    rows = pd.concat([good, NEW[300:301].assign(claims=1).assign(**cell)])
    for models in (trained.model, [trained.model] * 2):
        with pytest.raises(sg.DataError, match=refusal):
            sg.evaluate(models, rows)
    watched = sg.monitor(trained.model, rows)
    assert notice in caplog.text
    expected = mean_poisson_deviance(good["claims"], trained.model.predict(good))
    assert watched.true_scores["poisson_deviance"] == pytest.approx(expected)
