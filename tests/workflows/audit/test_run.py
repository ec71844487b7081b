import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier

import secondguess as sg
from secondguess.workflows.audit import correcting

pytestmark = pytest.mark.usefixtures("quick_retraining")


def rows(seed, n_rows=900):
    """The class follows ``a``, but is the other way round where ``b`` is high."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)).round(2), columns=["a", "b"])
    return X, pd.Series(np.where((X["a"] > 0) ^ (X["b"] > 0.7), "yes", "no"), name="left")


(OLD, Y_OLD), (X, y), (NEW, Y_NEW) = map(rows, range(3))
SAID = np.where(X["a"] > 0, "yes", "no")
P_YES = (X["a"] * 0.9 + 0.995) / 2


@pytest.mark.parametrize(
    "model",
    [
        sg.LogisticClassifier(),
        LogisticRegression(),
        RidgeClassifier(),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.6),
    ],
    ids=["ours", "scikit-learn's", "no probabilities", "own threshold"],
)
def test_any_model_is_audited_and_corrected(model, tmp_path):
    model.fit(OLD, Y_OLD)
    audit, wrong = sg.audit(model, X, y), model.predict(X) != y
    first, inside = audit.segments.iloc[0], audit.rows_in(0)
    assert audit.error_rate == wrong.mean() and "b > 0.7" in first["segment"]
    assert (first["rows"], first["errors"]) == (len(inside), wrong[inside].sum())
    assert first["low"] < first["held_out_error_rate"] <= first["high"] + 1e-12
    assert first["usually_right"] == y[inside].mode()[0]
    assert first["kind"] == "blind spot" and audit.fixed > 3 * audit.broken
    corrected = audit.corrected_model
    assert corrected.score(NEW, Y_NEW) > 0.95 > model.score(NEW, Y_NEW) + 0.08
    assert (corrected._uncorrected().predict(NEW) == model.predict(NEW)).all()
    assert corrected.members_
    if isinstance(model, sg.LogisticClassifier):
        sg.save(corrected, tmp_path / "m.sg")
        assert (sg.load(tmp_path / "m.sg").predict(NEW) == corrected.predict(NEW)).all()


@pytest.mark.parametrize(
    "table, given",
    [
        (X, {"predicted": SAID}),
        (X.assign(said=np.char.upper(SAID)), {"predicted": "said"}),
        (pl.from_pandas(X), {"predicted": list(SAID)}),
        (X, {"probabilities": np.column_stack([1 - P_YES, P_YES])}),
        (X, {"probabilities": pd.DataFrame({"p(yes)": P_YES, "p(no)": 1 - P_YES})}),
        (X, {"probabilities": P_YES.rename("yes")}),
        (X.assign(prob_Yes=P_YES), {"probabilities": "prob_yes"}),
        (X.assign(score=1 - P_YES), {"probabilities": {"no": "score"}}),
        (X.assign(said=SAID, yes=P_YES / 9), {"predicted": "said", "probabilities": ["yes"]}),
    ],
)
def test_predictions_in_any_form_give_the_same_segment(table, given):
    audit = sg.audit(None, table, y, **given)
    assert audit.segments[["segment", "error_rate"]].to_numpy().tolist() == [["b > 0.7", 1.0]]


@pytest.mark.parametrize("rectifier", [None, "c45"])
def test_the_corrected_model_holds_the_old_one_and_any_rectifier_after_loading(rectifier, tmp_path):
    model = sg.LogisticClassifier().fit(OLD, Y_OLD)
    audit = sg.audit(model, X[:300], y[:300], rectifier=rectifier)
    sg.save(audit.corrected_model, tmp_path / "m.sg")
    loaded = sg.load(tmp_path / "m.sg")
    assert loaded._uncorrected().predict_proba(NEW) == pytest.approx(model.predict_proba(NEW))
    assert (loaded.members_[-1].name == "rectify (ranks)") == (rectifier == "c45")
    assert "b > 0.7" in loaded.describe()
    refitted = clone(loaded).fit(NEW[["b", "a"]][:300], Y_NEW[:300])
    assert refitted.score(X, y) > model.score(X, y) + 0.05


def test_a_booster_and_a_column_that_the_model_lacks():
    settings = {"objective": "binary", "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(OLD[["a"]], Y_OLD == "yes"), 5)
    for model in (booster, LogisticRegression().fit(OLD[["a"]], Y_OLD)):
        assert "b > 0.7" in sg.audit(model, X, y).segments["segment"][0]


def test_corrected_predictions_are_read_from_their_column():
    audit = sg.audit(None, X.assign(said=1 * (X["a"] > 0)), y == "yes", predicted="said")
    assert audit.corrected_model.score(NEW.assign(said=NEW["a"] > 0), Y_NEW == "yes") > 0.98


def test_flipped_labels_are_suspected_and_blind_spots_are_not():
    flipped = X.index[(X["a"].abs() > 0.4) & (X["b"] < 0.4)][::40]
    noisy = y.mask(y.index.isin(flipped), y.map({"yes": "no", "no": "yes"}))
    table = X.assign(id=[f"k{i}" for i in X.index], p_yes=P_YES).set_axis(X.index + 5000)
    suspects = sg.audit(None, table, noisy, probabilities="p_yes").mislabelled
    found = suspects["row"] - 5000
    assert found.isin(flipped).mean() > 0.85 and len(found) >= 0.7 * len(flipped)
    assert list(suspects["id"]) == [f"k{i}" for i in found]
    assert list(suspects["suggested"]) == list(SAID[found])


def test_rows_without_a_class_or_a_prediction_are_left_out(caplog):
    said = pd.Series(SAID).mask(X.index < 10)
    audit = sg.audit(None, X, y.mask(X.index >= 880), predicted=said)
    assert list(audit.rows_in(0)) == [i for i in range(10, 880) if X["b"][i] > 0.7]
    assert "10 rows with no prediction" in caplog.text and "20 rows with no value" in caplog.text


def test_words_of_free_text_make_segments():
    notes = [
        f"call {i} about the {'refund' if b > 0.7 else 'bill'} ended" for i, b in X["b"].items()
    ]
    audit = sg.audit(None, X[["a"]].assign(notes=notes), y, predicted=SAID)
    assert audit.segments["segment"][0].startswith("notes")
    assert list(audit.rows_in(0)) == list(X.index[X["b"] > 0.7])


@pytest.mark.parametrize(
    "model, words",
    [(sg.NaiveBayesClassifier(), "about 100%"), (ExtraTreesClassifier(10), "may have been")],
)
def test_training_rows_get_a_warning(model, words, recwarn):
    noisy = y.mask(X.index % 7 == 0, "no")
    model.fit(X, noisy)
    sg.audit(model, NEW, Y_NEW)
    assert not recwarn
    with pytest.warns(UserWarning, match=words):
        assert words in " ".join(str(sg.audit(model, X[:200], noisy[:200])).split())


@pytest.mark.parametrize(
    "said, words",
    [(y, "right on all 60 rows"), (y.map({"yes": "no", "no": "yes"}), "wrong on 100.0%")],
)
def test_all_right_or_all_wrong(said, words):
    audit = sg.audit(None, X[:60], y[:60], predicted=said[:60])
    assert audit.segments.empty and words in str(audit) and "<svg" in audit._repr_html_()


def test_threads_change_nothing():
    audits = (sg.audit(None, X[:200], y[:200], predicted=SAID[:200], n_jobs=n) for n in (1, 3))
    assert len(set(map(str, audits))) == 1


@pytest.mark.parametrize(
    "model, given, words",
    [
        (None, {}, "either a model, or predictions"),
        (SAID, {}, "predicted="),
        (LogisticRegression(), {}, "Fit it first"),
        (sg.LinearRegressor(), {}, "Fit it first"),
        (None, {"predicted": "sad"}, "no column 'sad'"),
        (None, {"predicted": SAID[:5]}, "5 predictions"),
        (None, {"predicted": 1 * (X["a"] > 0)}, "Spell them alike"),
        (None, {"predicted": P_YES}, "--probabilities"),
        (None, {"probabilities": ["a", "b"]}, "do not tell which"),
        (None, {"predicted": SAID, "threshold": 0.3}, "needs probabilities"),
        (None, {"predicted": SAID, "groups": np.ones(900)}, "same group"),
        (None, {"predicted": SAID, "segments": 3}, "an earlier audit"),
        (None, {"predicted": SAID, "segments": "absent.json"}, "Cannot read"),
        (None, {"probabilities": []}, "is empty"),
        (None, {"probabilities": {"yes": "a", "YES": "b"}}, "twice"),
        (None, {"probabilities": {"yes": "a"}}, "from 0 to 1"),
        (None, {"probabilities": np.full((900, 2), 0.7)}, "add up to 1.4"),
        (None, {"probabilities": np.full((900, 4), 0.25)}, "4 columns"),
    ],
)
def test_bad_input(model, given, words):
    with pytest.raises((sg.DataError, sg.OptionError), match=words):
        sg.audit(model, X, y, **given)


@pytest.mark.parametrize("few", [X.index[:12], X.index[y == "yes"][:40]], ids=["12", "one class"])
def test_rows_that_no_correction_can_learn_from_are_still_audited(few, tmp_path):
    model = sg.LogisticClassifier().fit(OLD, Y_OLD)
    audit = sg.audit(model, X.loc[few], y[few], save=tmp_path / "m.sg")
    assert (
        "No correction was made" in " ".join(str(audit).split())
        and audit.fixed == audit.broken == 0
    )
    assert (sg.load(tmp_path / "m.sg").predict(NEW) == model.predict(NEW)).all()


def test_the_corrected_model_keeps_the_costs_of_training():
    def noisy(seed):
        X, _ = rows(seed)
        return X, np.random.default_rng(seed + 9).random(len(X)) < 0.2 + 0.19 * X["a"]

    def cost(model):
        X, y = noisy(2)
        return (5 * (y & ~model.predict(X)) + (~y & model.predict(X))).mean()

    model = sg.train(*noisy(0), model="logistic", costs=(5, 1)).model
    audit = sg.audit(model, *noisy(1))
    assert str(audit).startswith("The model's mistakes cost")
    assert cost(audit.corrected_model) <= 1.02 * cost(model)


def test_a_threshold_changes_the_answers_and_costs_only_price_them():
    table = X.assign(said=SAID, yes=P_YES)
    given = {"predicted": "said", "probabilities": "yes", "positive": "yes"}
    lowered = sg.audit(None, table, y, threshold=0.2, **given)
    assert lowered.error_rate == ((P_YES >= 0.2) != (y == "yes")).mean()
    first = sg.audit(None, table, y, costs=(5, 1), **given).segments.iloc[0]
    high = X["b"] > 0.7
    misses, alarms = ((high & (y == label)).sum() for label in ("yes", "no"))
    assert first[["misses", "false_alarms", "cost"]].tolist() == [
        misses,
        alarms,
        5 * misses + alarms,
    ]


def test_only_a_correction_that_is_saved_takes_all_of_many_rows(monkeypatch, tmp_path):
    monkeypatch.setattr(correcting, "MAX_ROWS", 200)
    tried, saved = (sg.audit(None, X, y, predicted=SAID, save=x) for x in (None, tmp_path / "m.sg"))
    assert 0 < tried.fixed < 50 < saved.fixed
    assert "With --save" in str(tried) and "With --save" not in str(saved)


def test_the_correction_is_of_the_rows_as_they_were_audited(caplog):
    table = X[:300].assign(said=pd.Series(SAID[:300]).mask(X.index[:300] < 5))
    audit = sg.audit(None, table, y[:300], predicted="said")
    table["said"] = y[:300]
    assert audit.fixed > 20 and caplog.text.count("with no prediction") == 1
