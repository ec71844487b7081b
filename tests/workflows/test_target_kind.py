"""Whether a target is classes or a number, and the losses that go with a number."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from support import priced_table

import secondguess as sg
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.core.targets import is_quantity
from secondguess.io.parts import Part
from secondguess.io.sampling import sample_parts

X, PRICE = priced_table(300)
TABLE = X.assign(price=(10 * PRICE).round())
RATED = X.assign(stars=PRICE // 100)


def cycle(n_values, n_rows):
    return pd.Series(np.arange(n_rows) % n_values)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (pd.Series([0.5, 1.0] * 50), True),
        (pd.Series([0.5, 1.0] * 50, dtype="category"), False),
        (cycle(20, 20), False),
        (cycle(21, 104), True),
        (cycle(21, 105), False),
        (cycle(100, 5000), False),
        (cycle(101, 5000), True),
        (cycle(200, 1000).map(str), False),
        (cycle(200, 1000).map("${}".format), True),
        (cycle(3, 1000).map("${}".format), False),
        (cycle(200, 200).map("{}%".format), True),
        (cycle(200, 200).map("{:05}".format), False),
        (cycle(200, 200).map("P{}".format), False),
        (pd.to_timedelta(cycle(200, 200), "s"), True),
    ],
)
def test_only_what_cannot_be_classes_is_a_number(y, expected):
    assert is_quantity(y) == expected


@pytest.mark.parametrize(
    ("options", "lead"),
    [
        ({}, "accuracy"),
        ({"numeric": "Stars"}, "rmse"),
        ({"loss": "squared"}, "rmse"),
        ({"model": "linear"}, "rmse"),
        ({"model": Ridge()}, "rmse"),
        ({"numeric": "stars", "model": "nb"}, "accuracy"),
        ({"numeric": "stars", "positive": 3}, "accuracy"),
        ({"sample": 200}, "accuracy"),
        ({"sample": 200, "numeric": "stars"}, "rmse"),
    ],
)
def test_options_settle_a_doubtful_target(options, lead):
    assert next(iter(sg.train(RATED, "stars", **{"model": "knn"} | options).scores)) == lead


def test_the_decision_is_told_and_can_be_overruled(caplog):
    halves = X.assign(stars=RATED["stars"] / 2)
    assert "rmse" in sg.train(halves, "stars", model="knn").scores
    assert "taken as a number" in caplog.text and "--nominal stars" in caplog.text
    assert "accuracy" in sg.train(halves, "stars", model="knn", nominal="stars").scores


@pytest.mark.parametrize("spelling", ["${:,.0f}", "{:,.2f} €", "{:.0f}"])
@pytest.mark.parametrize("sample", [None, 200])
def test_amounts_as_text_give_what_numbers_do(spelling, sample, tmp_path):
    written = TABLE.assign(price=TABLE["price"].map(spelling.format))
    written.to_csv(file := tmp_path / "prices.csv", index=False)
    plain = sg.train(TABLE, "price", model="linear", sample=sample)
    for source in (written, file):
        trained = sg.train(source, "price", model="linear", sample=sample)
        assert trained.scores["rmse"] == pytest.approx(plain.scores["rmse"], rel=0.02)
        assert sg.evaluate(plain.model, source).scores == pytest.approx(
            sg.evaluate(plain.model, TABLE).scores
        )


@pytest.mark.parametrize(
    ("price", "options", "message"),
    [
        (3.5, {}, "is always 3.5"),
        (np.nan, {"model": "linear"}, "no row has a value"),
        (PRICE.mask(PRICE.index == 4, np.inf), {}, "infinite"),
        (PRICE.map("${:.2f}".format).mask(PRICE.index == 4, "TBD"), {}, "Row 5.*'TBD'"),
        (X["colour"], {"model": "linear"}, "choose a classifier"),
        (PRICE, {"model": "nb"}, "choose a regressor"),
        (PRICE, {"costs": (5, 1)}, "--costs is for classes"),
        (PRICE, {"model": "linear", "nominal": "price"}, "--nominal makes classes"),
        (PRICE, {"loss": 0.9}, "knn cannot be fitted to --loss 0.9"),
        (PRICE, {"loss": "mean"}, "loss must be"),
        (-PRICE, {"model": "linear", "loss": "poisson"}, "is for counts"),
    ],
)
def test_a_target_that_cannot_be_learned_gets_its_cause(price, options, message):
    with pytest.raises((sg.DataError, sg.OptionError), match=message):
        sg.train(X.assign(price=price), "price", **{"model": "knn"} | options)


def test_parts_that_show_fractions_late_are_all_numbers():
    whole, fractions = pd.Series([7, 3, 7], name="y"), pd.Series([0.5, np.nan, 2], name="y")
    parts = [Part(0, X[:3], whole), Part(1, X[3:6], fractions, numeric=True)]
    assert sample_parts(parts).examples.y.tolist() == [7, 3, 7, 0.5, 2]


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("linear", "90%"),
        ("bagging(linear, n_estimators=2)", 0.9),
        ("stack(linear, knn)", 0.9),
        ("vote(linear(loss=0.9), linear(alpha=5, loss=0.9))", None),
    ],
)
def test_a_quantile_reaches_the_members_and_the_file(model, loss, tmp_path):
    sg.train(X, PRICE, model=model, loss=loss, output=tmp_path / "m.sg")
    covered = (sg.predict(tmp_path / "m.sg", X)["prediction"].to_numpy() + 1e-6 >= PRICE).mean()
    assert covered == pytest.approx(0.9, abs=0.03)
    found = sg.evaluate(tmp_path / "m.sg", X, PRICE)
    assert found.scores["covered"] == pytest.approx(covered, abs=0.01)
    assert "pinball loss" in repr(found).splitlines()[0]


def test_a_model_without_the_loss_is_only_judged_by_it(caplog):
    found = sg.compare("knn,linear", X, PRICE, loss="absolute", cv=2)
    assert "knn is judged by --loss absolute, but not fitted to it" in caplog.text
    assert "linear is judged" not in caplog.text
    assert found.to_frame().columns[1] == "mae"


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (180796.4, "180,796"),
        (12.3456, "12.35"),
        (9.99996, "10.00"),
        (-0.012344, "-0.01234"),
        (0.0, "0"),
        (1.5e-9, "1.500e-09"),
    ],
)
def test_numbers_keep_four_digits(number, text):
    assert quantity_text(number) == text


COUNTS = np.random.default_rng(0).poisson(0.7, len(X))
COSTS = np.where(np.arange(len(X)) % 12, 0, np.arange(len(X)) * 37)


@pytest.mark.parametrize(
    ("y", "is_number", "is_hinted"),
    [
        (COUNTS, False, True),
        (COSTS, True, True),
        (COSTS / 100, True, True),
        (-COSTS / 100, True, False),
        (np.arange(len(X)) % 3, False, False),
        (np.minimum(COUNTS, 1), False, False),
    ],
)
def test_counts_and_rare_amounts_are_pointed_to_the_poisson_loss(
    y, is_number, is_hinted, tmp_path, caplog
):
    X.assign(y=y).to_csv(path := tmp_path / "t.csv", index=False)
    for options in ({}, {"sample": 280}):
        caplog.clear()
        assert sg.train(path, "y", model="knn", **options).model._is_numeric == is_number
        assert ("--loss poisson" in caplog.text) == is_hinted
    caplog.clear()
    sg.inspect(path, "y")
    assert ("--loss poisson" in caplog.text) == is_hinted


def test_a_stated_kind_needs_no_hint(caplog):
    sg.train(X.assign(y=COUNTS), "y", model="knn", nominal="y")
    sg.train(X.assign(y=COSTS), "y", model="linear", loss="poisson")
    assert "--loss poisson" not in caplog.text
