"""Auditing with a numeric target."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import secondguess as sg
from secondguess.cli.main import run

pytestmark = pytest.mark.usefixtures("quick_retraining")

FEATURES = ["size", "age", "north"]


def houses(seed, n_rows=1500, bias=0.0):
    """``said`` is the true mean price, but for ``bias`` in the old houses of the north."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "size": random.uniform(50, 200, n_rows),
            "age": random.integers(0, 100, n_rows),
            "north": random.integers(0, 2, n_rows),
        }
    )
    said, noise = 3 * rows["size"] - rows["age"], random.lognormal(0, 0.5, n_rows) - np.exp(0.125)
    is_biased = (rows["age"] > 70) & (rows["north"] == 1)
    return rows.assign(said=said, price=said + 40 * noise + bias * is_biased)


def audited(rows, **options):
    return sg.audit(None, rows, "price", predicted="said", **options)


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
@pytest.mark.parametrize(("bias", "mistake"), [(50, "too low"), (-40, "too high")])
def test_a_planted_bias_is_first(loss, bias, mistake):
    rows = houses(0, bias=bias)
    first = (audit := audited(rows, loss=loss)).segments.iloc[0]
    assert (first["kind"], first["mistake"]) == ("blind spot", mistake)
    inside, planted = rows.loc[audit.rows_in(0)], rows.query("age > 70 and north == 1").index
    assert len(planted.symmetric_difference(inside.index)) < 0.05 * len(planted)
    assert first["bias"] == pytest.approx((inside["said"] - inside["price"]).mean())
    if loss != "absolute":
        assert first["low"] < -bias < first["high"]


def test_skewed_noise_makes_no_segment():
    assert sum(len(audited(houses(seed, 450)).segments) > 0 for seed in range(20)) <= 1


def test_a_bias_everywhere_is_no_segments_fault():
    rows = houses(1, 600)
    audit = audited(rows.assign(said=rows["said"] + 30))
    report = " ".join(str(audit).split())
    assert audit.segments.empty and audit.bias == pytest.approx(30, abs=3)
    assert "Over all the rows, the model is too high by" in report


def test_noisy_rows_are_hard_and_no_blind_spot():
    rows = houses(2)
    noise = np.random.default_rng(0).normal(0, 100, len(rows)) * (rows["age"] <= 20)
    found = audited(rows.assign(price=rows["price"] + noise)).segments
    assert found[["segment", "kind", "mistake"]].to_numpy().tolist() == [
        ["age ≤ 20", "hard", "far off"]
    ]


def test_a_few_dear_streets_are_no_segment():
    rows, random = houses(3), np.random.default_rng(0)
    street = np.arange(len(rows)) % 30
    rows = rows.assign(age=random.integers(0, 100, 30)[street])
    rows["price"] += random.normal(0, 30, 30)[street]
    assert (audited(rows).segments["kind"] == "blind spot").any()
    assert audited(rows, groups=street).segments.empty


def test_a_saved_bias_is_measured_again(tmp_path):
    audited(houses(0, bias=50), save_segments=(path := tmp_path / "segments.json"))
    for bias, status in [(50, "still a blind spot"), (-50, "still a blind spot"), (0, "mended")]:
        first = audited(houses(4, 500, bias), segments=path).remeasured.iloc[0]
        assert first["status"] == status and first["low"] < -bias < first["high"]
    with pytest.raises(sg.OptionError, match="another loss"):
        audited(houses(4, 100), segments=path, loss=0.9)
    with pytest.raises(sg.OptionError, match="another kind of target"):
        audited(houses(4, 100).eval("said = price > 300\nprice = said"), segments=path)


def booster(X, y):
    return lightgbm.train({"verbosity": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 50)


@pytest.mark.parametrize("fit", [sg.LinearRegressor().fit, LinearRegression().fit, booster])
def test_any_regressor_is_audited_and_corrected(fit):
    old, new, later = houses(0), houses(1, 900, 80), houses(2, bias=80)
    model = fit(old[FEATURES], old["price"])
    audit = sg.audit(model, new[[*FEATURES, "price"]], "price")
    assert audit.mae == pytest.approx((model.predict(new[FEATURES]) - new["price"]).abs().mean())
    assert "north = 1" in audit.segments["segment"][0]
    before, after = (
        x.predict(later[FEATURES]) - later["price"] for x in (model, audit.corrected_model)
    )
    assert (after**2).mean() < 0.6 * (before**2).mean()


def test_from_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    houses(0, 600, 80).to_csv("a.csv", index=False)
    line = ["audit", "a.csv", "--target", "price", "--predicted", "said"]
    assert run([*line, "--format", "json", "--report", "a.html"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["results"][0]["mistake"] == "too low" and found["rectifier"]["in_use"]
    for flags in (["--mislabelled", "b.csv"], ["--rectifier", "nb"]):
        assert run([*line, *flags]) == 2 and "is for classes" in capsys.readouterr().err


@pytest.mark.parametrize("noise", [0, 1])
def test_rows_too_few_to_correct_are_still_audited(noise, tmp_path):
    rows = houses(0, 12).eval(f"price = said + {noise} * (price - said)")
    audit = audited(rows, loss="squared", save=tmp_path / "a.sg")
    assert audit.segments.empty and "No correction was made" in " ".join(str(audit).split())
    assert np.array_equal(sg.load(tmp_path / "a.sg").predict(rows), rows["said"])


def test_a_confirmed_bias_whose_interval_includes_zero_is_explained():
    random = np.random.default_rng(1)
    rows = pd.DataFrame({"said": random.lognormal(5, 2, 1500), "north": random.random(1500) < 0.2})
    price = rows["said"] * (1 + random.normal(0, 0.1, 1500) - 0.12 * rows["north"])
    found = sg.audit(None, rows.assign(price=price), "price", predicted="said")
    first = found.segments.iloc[0]
    assert first["kind"] == "blind spot" and first["low"] < 0 < first["high"]
    assert "can include 0" in " ".join(str(found).split())
