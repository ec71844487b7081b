"""The model card of train, and of explain for a saved model."""

import copy
import gc
import html
import pickle
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import secondguess as sg
from secondguess.cli.main import run
from secondguess.evaluation.scores import scorecard
from secondguess.report.document import Grid


def loans(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "opened": pd.Timestamp("2022") + pd.to_timedelta(np.arange(n_rows) // 2, "D"),
            "income": random.normal(size=n_rows).round(2),
            "debt": random.normal(size=n_rows).round(2),
            "sex": random.choice(["f", "m"], n_rows),
        }
    )
    score = table["debt"] - table["income"] + 1.5 * (table["sex"] == "m") - 2
    return table.assign(status=np.where(random.logistic(size=n_rows) < score, "bad", "good"))


OLD, NEW = loans(900, 0), loans(300, 1)
OLD.loc[OLD.index[-3:], "sex"] = "undisclosed"
OPTIONS = {"model": "logistic", "time": "opened", "drop": "sex", "by": "sex"}
OPTIONS |= {"monotone": {"income": -1}, "not_reasons": "debt", "threshold": 0.3}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("card") / "model.sg"


@pytest.fixture(scope="module")
def trained(path):
    return sg.train(OLD, "status", output=path, **OPTIONS)


def chapters(result):
    return {chapter.title: chapter for chapter in result._page().chapters}


def tables(chapter):
    grids = [part for part in chapter.parts if isinstance(part, Grid)]
    return {grid.title: [[cell.text for cell in row] for row in grid.rows] for grid in grids}


def words(result):
    """Without drawing the pictures."""
    page = result._page()
    texts = [x for chapter in page.chapters for x in (*chapter.paragraphs, *chapter.points)]
    return " ".join([page.cover.title, page.finding, *texts])


def test_the_card_has_what_a_committee_asks_for(trained):
    text = html.unescape(re.sub(r"\s*<[^>]*>\s*", " ", trained.to_html()))
    for expected in [
        "This model predicts whether 'status' is 'bad', from 3 columns.",
        "predicts 'bad' from a probability of 0.3",
        "It does not use 'sex'.",
        "900 rows, whose 'opened' runs from 2022-01-01 to 2023-03-26",
        f"'bad' in {np.mean(OLD['status'] == 'bad'):.1%}",
        f"{trained.scores['auc']:.3f}",
        "Scores in each period",
        "Actual against expected 'bad', from the highest tenth",
        "The effect of income",
        "never rises",
        "never given as a reason: 'opened', 'debt'",
        "Gaps by sex",
        trained.model.version_,
        "not what causes the outcome",
    ]:
        assert expected in text


def test_a_saved_model_gives_the_same_card_but_for_tiny_groups(trained, path):
    ours, saved = chapters(trained), chapters(sg.explain(path))
    assert list(ours) == list(saved)
    for title in ours.keys() - {"By group"}:
        assert tables(ours[title]) == tables(saved[title])
        assert (ours[title].paragraphs, ours[title].points) == (
            saved[title].paragraphs,
            saved[title].points,
        )
    assert "undisclosed" in str(tables(ours["By group"]))
    title = "By sex, with 95% intervals"
    assert tables(saved["By group"])[title] == tables(ours["By group"])[title][:2]
    assert "undisclosed" not in repr(sg.load(path).validation_)


def test_figures_by_a_dropped_column_are_those_of_the_held_out_rows(trained):
    assert "sex" not in trained.model.schema_.names
    sex, rows = OLD["sex"][trained._splits.scored].to_numpy(), trained._held_out
    by = trained.by.set_index("value")
    for value in ("f", "m"):
        is_bad = OLD["status"][trained._splits.scored][sex == value] == "bad"
        chances = rows.probabilities[sex == value, rows.positive]
        assert by.loc[value, "selection_rate"] == pytest.approx(np.mean(chances >= 0.3))
        assert by.loc[value, "ratio"] == pytest.approx(is_bad.sum() / chances.sum())
    assert by.loc["f", "ratio_high"] < 1 < by.loc["m", "ratio_low"]
    without = sg.train(OLD, "status", **OPTIONS | {"by": None})
    assert without.scores == trained.scores and without.by is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "sx"}, "--by names a column.*Did you mean 'sex'"),
        ({"by": "status"}, "no target or weight"),
        ({"by": "opened"}, "at most 100 values"),
        ({"by": OLD["sex"]}, "a column's name"),
        ({"by": "sex", "groups": "sex"}, "named for --group"),
    ],
)
def test_a_bad_by_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sg.train(OLD, "status", model="logistic", **options)


def test_training_works_out_no_interval_and_the_model_keeps_no_table(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scorecard, "estimate", None)
        training = sg.train(OLD, "status", model="logistic", by="sex")
    model, cells = training.model, weakref.ref(training._splits.examples.table.cells)
    version, finding = model.version_, training._page().finding
    del training
    gc.collect()
    assert cells() is None
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert (other.version_, sg.explain(other)._page().finding) == (version, finding)


def test_a_record_does_not_outlast_its_model(trained, path, tmp_path):
    sg.save(trained.model, bare := tmp_path / "bare.sg", profile=False)
    refitted = sg.load(path).fit(NEW.drop(columns=["status", "sex"]), NEW["status"])
    flipped = NEW.assign(status=np.where(NEW["debt"] > -0.5, "bad", "good"))
    corrected = sg.correct(path, flipped, effort="quick").model
    for model in (bare, refitted, corrected):
        assert "holds no record of how it was validated" in words(sg.explain(model))
    assert sg.explain(corrected)._page().cover.facts["Made from"] == trained.model.version_
    private = sg.train(OLD, "status", model="logistic", profile=False)
    assert private.model.validation_ is None
    assert "debt" in str(tables(chapters(private)["What each main column does"]))


def test_labelled_rows_add_their_scores_as_evaluate_gives_them(trained, path, tmp_path, capsys):
    NEW.to_csv(file := tmp_path / "new.csv", index=False)
    flags = ["--by", "sex", "--keep", "debt", "-o", str(tmp_path / "effects.csv")]
    assert run(["explain", str(path), str(file), *flags]) == 0
    assert "Gaps by sex" in capsys.readouterr().out
    assert list(pd.read_csv(tmp_path / "effects.csv"))[:2] == ["debt", "class"]
    explained, scored = sg.explain(path, file, by="sex"), sg.evaluate(path, file, by="sex")
    assert scored._document().finding in words(explained)
    assert explained._page().finding == trained._page().finding


def test_another_librarys_model_has_a_card():
    X, new = OLD[["income", "debt"]], NEW[["income", "debt", "status"]]
    explained = sg.explain(LogisticRegression().fit(X, OLD["status"]), new, "status", reference=X)
    assert "300 rows" in explained._page().finding
    assert "No figures were compared between groups" in words(explained)


@pytest.mark.parametrize(
    ("target", "options", "calibration"),
    [
        (lambda x: np.digitize(x["debt"], [-0.5, 0.5]).astype(str), {}, "From the surest rows"),
        (lambda x: x["debt"] * 2 + x["income"] ** 2, {}, "From the highest tenth"),
        (lambda x: np.exp(x["debt"]), {"loss": 0.9}, "From the highest tenth"),
        (lambda x: np.floor(np.exp(x["debt"])), {"exposure": "years"}, "Actual against expected"),
    ],
)
def test_every_kind_of_target_has_a_card(target, options, calibration):
    X = OLD[["income", "debt"]].assign(years=np.linspace(0.5, 2, len(OLD)))
    y = target(X + np.random.default_rng(0).normal(0, 0.3, X.shape))
    model = (
        "nb"
        if y.dtype.kind == "U"
        else "forest(n_estimators=10)"
        if "loss" in options
        else "linear"
    )
    training = sg.train(X, y, model=model, **options)
    for result in (training, sg.explain(training.model)):
        assert next(iter(tables(chapters(result)["Calibration"]))).startswith(calibration)
        assert "nothing here shows how fast the scores will age" in words(result)


def test_a_leak_is_among_the_limits():
    training = sg.train(OLD.assign(paid=OLD["status"]), "status", model="logistic")
    assert "'paid' alone gives the class" in " ".join(chapters(training)["Limits"].points)


def test_a_corrections_card_has_its_constraints_and_how_it_decides():
    options = OPTIONS | {"threshold": None, "costs": (3, 1)}
    model = sg.train(OLD, "status", **options).model
    corrected = sg.correct(model, NEW.assign(debt=NEW["debt"] - 2), effort="quick").model
    explained = sg.explain(corrected, samples=2)
    assert "predicts the likeliest" not in words(explained)
    assert "never rises" in str(tables(chapters(explained)["Constraints and reasons"]))


def test_the_cost_of_few_rows_stays_possible_and_unsure():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=200), "shop": ["a"] * 6 + ["b"] * 4 + ["c"] * 190})
    X.loc[:9, "x"] = -9
    y = np.where(X["x"] + random.normal(size=200) > 0, "bad", "good")
    y[0] = "bad"  # One miss in the first shop, and no mistake in the second.
    options = {"positive": "bad", "costs": (5, 1), "by": "shop", "drop": "shop"}
    by = sg.train(X, y, model="logistic", **options).by.set_index("value")
    assert by.loc[["a", "b"], "cost"].tolist() == pytest.approx([5 / 6, 0])
    assert by["cost_low"].min() == 0 and 1 < by.loc["b", "cost_high"] <= 5
