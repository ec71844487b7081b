"""The workflows on a numeric target, against scikit-learn's figures and planted faults."""

import json
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from support import priced_table

import secondguess as sg
from secondguess import plots
from secondguess.cli.main import run
from secondguess.evaluation.scores import scored_rows
from secondguess.evaluation.scores.scored_rows import ScoredRows
from secondguess.io.datasets import Dataset
from secondguess.model_text.names import REGRESSOR_NAMES
from secondguess.workflows.evaluate.run import predict_all, score_rows
from secondguess.workflows.tune.search_space import default_grid, list_settings, with_setting

X, PRICE = priced_table(300)
NEW, NEW_PRICE = priced_table(400, seed=7)
NUMBERS = X[["size", "noise"]].fillna(10)
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def trained():
    return sg.train(X, PRICE, model="linear")


def peers_scores(truth, answers, weights=None):
    options = {"y_true": truth, "y_pred": answers, "sample_weight": weights}
    mae = metrics.mean_absolute_error(**options)
    return pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(**options),
            "mae": mae,
            "r2": metrics.r2_score(**options),
            "mape": metrics.mean_absolute_percentage_error(**options),
            "wape": mae / np.average(np.abs(truth), weights=weights),
        }
    )


def test_train_promises_what_new_rows_give(trained):
    low, high = trained.intervals["rmse"]
    assert low < metrics.root_mean_squared_error(NEW_PRICE, trained.model.predict(NEW)) < high
    baseline = trained.to_frame().set_index("metric")["baseline"]
    assert baseline["rmse"] == pytest.approx(PRICE.std(ddof=0))
    profile = trained.model.profile_
    errors = np.abs(profile.held_out[:, 0] - profile.y)
    assert errors.mean() == pytest.approx(trained.scores["mae"], rel=0.01)


def test_predict_gives_numbers_and_ranks_by_them(trained):
    ranked = sg.predict(trained.model, NEW, rank=True, keep="colour")
    assert list(ranked) == ["colour", "prediction"] and ranked["prediction"].is_monotonic_decreasing
    assert ranked["prediction"].sort_index().to_numpy() == pytest.approx(trained.model.predict(NEW))
    with pytest.raises(sg.OptionError, match="--probabilities is for classes"):
        sg.predict(trained.model, NEW, probabilities=True)


def test_evaluate_scores_any_source_of_answers_alike(trained):
    weights, answers = np.arange(400) % 3, trained.model.predict(NEW)
    expected = peers_scores(NEW_PRICE, answers, weights)
    assert sg.evaluate(trained.model, NEW, NEW_PRICE, sample_weight=weights).scores == expected
    table = NEW.assign(price=NEW_PRICE, said=[f"${x:,.9f}" for x in answers])
    given = sg.evaluate(None, table, "price", predicted="said", sample_weight=weights)
    assert given.scores == expected
    theirs = Ridge().fit(NUMBERS, PRICE)
    assert sg.evaluate(theirs, NUMBERS, PRICE).scores == peers_scores(
        PRICE, theirs.predict(NUMBERS)
    )


def test_evaluate_counts_the_rows_within_the_bounds(trained):
    low, high = trained.model.predict_interval(NEW, 0.8).T
    found = sg.evaluate(trained.model, NEW, NEW_PRICE, coverage="80%")
    overall, fifths = found.bounds.iloc[0], found.bounds[1:]
    assert overall["coverage"] == pytest.approx(NEW_PRICE.between(low, high).mean())
    assert overall["width"] == pytest.approx((high - low).mean())
    assert fifths["rows"].tolist() == [80] * 5 and "Bounds of 80% coverage" in repr(found)


def test_fractions_beside_ratings_are_numbers_and_missing_rows_are_left_out():
    table = pd.DataFrame({"stars": [1, 2, 3, 4, None], "said": [1.5, 2, None, 3, 2]})
    found = sg.evaluate(None, table, "stars", predicted="said")
    assert found.n_rows == 3 and found.scores["mae"] == pytest.approx(0.5)


def test_scores_are_exact_beyond_the_sample_that_is_kept(trained, monkeypatch):
    monkeypatch.setattr(scored_rows, "_SAMPLE_CELLS", 50)
    parts = np.array_split(np.argsort(NEW_PRICE.to_numpy()), 4)
    batches = [Dataset(NEW.iloc[rows], NEW_PRICE.iloc[rows]) for rows in parts]
    rows, keys = ScoredRows(trained.model.target_, 0, BytesIO()), {"by": None, "groups": None}
    found = score_rows(predict_all(trained.model, batches, rows, keys), None, None, None, "by", 0)
    assert len(found._scorecard.rows.truth) == 50
    assert found.scores == peers_scores(NEW_PRICE, trained.model.predict(NEW))


def test_by_finds_a_planted_bias_with_welchs_interval():
    noise = np.random.default_rng(0).normal(0, 5, 400)
    table = NEW.assign(price=NEW_PRICE, said=NEW_PRICE + noise + 30 * NEW["member"])
    found = sg.evaluate(None, table, "price", predicted="said", by="member")
    gap = found.gaps.set_index("metric").loc["bias"]
    assert gap["low"] < 30 < gap["high"] < 33 and gap["highest"]
    sides = (side for _, side in (table["said"] - table["price"]).groupby(table["member"]))
    welch = stats.ttest_ind(*sides, equal_var=False).confidence_interval()
    assert [gap["low"], gap["high"]] == pytest.approx([-welch.high, -welch.low], abs=0.15)


def test_compare_gives_scikit_learns_folds_and_stores_them(tmp_path, caplog):
    def compared():
        return sg.compare({"ridge": Ridge()}, NUMBERS, PRICE, cv=FOLDS, store=tmp_path / "s.db")

    def peers_rmse(model):
        scoring = "neg_root_mean_squared_error"
        return -cross_val_score(model, NUMBERS, PRICE, cv=FOLDS, scoring=scoring)

    for found in (compared(), compared()):
        assert found.fold_scores["rmse"].to_numpy() == pytest.approx(peers_rmse(Ridge()))
        answers = cross_val_predict(Ridge(), NUMBERS, PRICE, cv=FOLDS)
        assert found.predictions("ridge")["predicted"].to_numpy() == pytest.approx(answers)
    assert "already has 3 of the 3" in caplog.text
    guess = json.loads(found.to_json())["constant_guess"]["rmse"]
    assert guess == pytest.approx(peers_rmse(DummyRegressor()).mean())


def test_a_test_table_is_read_as_numbers(tmp_path):
    NEW.assign(price=NEW_PRICE).to_csv(file := tmp_path / "new.csv", index=False)
    found = sg.compare("linear,knn", X, PRICE, test=file).to_frame()
    answers = sg.LinearRegressor().fit(X, PRICE).predict(NEW)
    assert found["rmse"][0] == pytest.approx(metrics.root_mean_squared_error(NEW_PRICE, answers))
    assert found["rmse_p"][1] < 0.001


def test_units_change_no_verdict():
    tables = {"small": (X, PRICE * 1e-15), "large": (X, PRICE * 1e9)}
    ranking = sg.compare("knn,linear", tables, cv=3)
    small, large = (found.to_frame()["rmse_p"][1] for found in ranking.comparisons.values())
    assert small == pytest.approx(large) and ranking.mean_ranks["linear"] == 1
    assert "geometric mean RMSE" in repr(ranking)
    with pytest.raises(sg.DataError, match="no metric ranks both"):
        sg.compare("knn", {"numbers": (X, PRICE), "classes": (X, PRICE > 300)})


def test_tune_takes_the_least_error_and_reads_members_as_regressors():
    tuning = sg.tune("bagging(n_estimators=2)", X, PRICE, {"estimator": "knn,linear"}, cv=2)
    assert isinstance(tuning.best_options["estimator"], sg.LinearRegressor)
    assert tuning.best_score == tuning.to_frame()["rmse"].min()
    assert tuning.best_model.score(NEW, NEW_PRICE) > 0.95


@pytest.mark.parametrize("name", sorted(REGRESSOR_NAMES.keys() - {"auto", "vote", "stack"}))
def test_default_grids_fit_their_regressors(name):
    model = sg.make_model(name, regression=True)
    settings = list_settings(default_grid(model), None, 0, numeric=True)
    assert len({repr(with_setting(model, setting)) for setting in settings}) == len(settings) > 3


def test_periods_are_scored_by_earlier_rows():
    found = sg.train(X, PRICE + 200 * (X.index >= 250), model="linear", time=True)
    assert found.periods["mae"].tolist()[-1] == pytest.approx(200, abs=10)
    assert "In the latest period, the MAE is" in " ".join(repr(found).split())


def test_copies_count_once_and_flatter_no_score():
    once = sg.train(X, PRICE, model="knn(n_neighbors=1)")
    twice = sg.train(pd.concat([X, X]), pd.concat([PRICE, PRICE]), model="knn(n_neighbors=1)")
    assert twice._scorecard.n_rows == 300
    assert twice.scores["mae"] == pytest.approx(once.scores["mae"], rel=0.2)


def flags(table, price):
    return [warning.flag for warning in sg.inspect(table, price)._split_warnings]


def test_entities_and_drift_are_noticed_but_sorting_is_not():
    random, shop = np.random.default_rng(0), np.arange(300) % 60
    shops = X.assign(shop=[f"s{x}" for x in shop], area=random.random(60)[shop])
    assert flags(shops, random.normal(0, 300, 60)[shop] + PRICE) == ["--group shop"]
    assert flags(X, PRICE + np.arange(300) ** 2 / 200) == ["--in-order"]
    order = np.argsort(PRICE.to_numpy())
    assert flags(X.iloc[order], PRICE.iloc[order]) == flags(X, PRICE) == []


def test_inspect_finds_leaks_and_outliers_but_not_in_a_long_tail():
    table = X.assign(log_tax=np.log(PRICE) + X["noise"] / 100, band=(PRICE // 20).map(str))
    found = sg.inspect(X, PRICE.mask(PRICE.index == 9, 99999))
    assert not found._leaks
    assert {leak.column for leak in sg.inspect(table, PRICE)._leaks} == {"log_tax", "band"}
    facts = json.loads(found.to_json())
    assert facts["outliers"] == 1 and facts["distribution"]["most"] == 99999
    skewed = sg.inspect(X, np.random.default_rng(0).lognormal(0, 1.5, 300))
    assert json.loads(skewed.to_json())["outliers"] == 0 and "long upper tail" in repr(skewed)


def test_plots_show_each_row(trained):
    answers = trained.model.predict(NEW)
    for plot, expected in [
        (plots.predicted_against_true, [NEW_PRICE, answers]),
        (plots.residuals, [answers, NEW_PRICE - answers]),
    ]:
        ax = plot(trained.model, NEW, NEW_PRICE, ax=Figure().subplots())
        assert ax.collections[0].get_offsets().data == pytest.approx(np.column_stack(expected))


def test_the_commands_go_from_file_to_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(price=PRICE).to_csv("old.csv", index=False)
    for command in [
        "inspect old.csv",
        "train old.csv --model linear --loss absolute",
        "evaluate model.sg old.csv --by colour --loss poisson --report page.html",
        "compare old.csv --models linear,knn --folds 2 --loss absolute",
        "tune old.csv --model knn --folds 2 --no-nested --loss absolute",
    ]:
        assert run([*command.split(), "--format", "json"]) == 0
    printed = capsys.readouterr().out
    assert printed.count('"lead": "mae"') == 2 and '"metric": "mae",\n  "best_score"' in printed
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Poisson deviance" in page and "Predicted against true" in page and "Residuals" in page


@pytest.mark.parametrize("unit", [1e55, 1e-55])
def test_scores_and_intervals_follow_an_extreme_unit(trained, unit):
    scaled = sg.train(X, PRICE * unit, model="linear")
    figures = [[x.scores["rmse"], *x.intervals["rmse"]] for x in (scaled, trained)]
    np.testing.assert_allclose(np.divide(*figures), unit, rtol=1e-6)


def test_a_target_whose_errors_cannot_be_scored_is_refused(trained):
    marked = PRICE.mask(PRICE.index == 3, 1.7e308)
    for job in [sg.evaluate, sg.audit, sg.correct, lambda _, X, y: sg.train(X, y)]:
        with pytest.raises(sg.DataError, match=r"holds 1.7e\+308.*missing value"):
            job(trained.model, X, marked)
    with pytest.raises(sg.DataError, match="varies by only"):
        sg.train(X, PRICE * 1e-200)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"members": "ridg"}, "no member 'ridg'. Did you mean 'ridge'"),
        ({"members": ""}, "is empty"),
        ({"effort": "hard"}, "^effort must be"),
        ({"time_limit": 0}, "^time_limit must be"),
    ],
)
def test_a_bad_option_of_auto_is_not_blamed_on_a_classifier(option, message):
    with pytest.raises(sg.OptionError, match=message):
        sg.train(X, PRICE, **option)
