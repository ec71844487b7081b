import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier

import secondguess as sg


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
    assert audit.fixed > 3 * audit.broken
    corrected = audit.corrected_model
    assert corrected.score(NEW, Y_NEW) > 0.95 > model.score(NEW, Y_NEW) + 0.08
    assert (corrected.assorter_.predict(NEW) == model.predict(NEW)).all()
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


def test_corrected_predictions_are_read_from_their_column():
    audit = sg.audit(None, X.assign(said=1 * (X["a"] > 0)), y == "yes", predicted="said")
    assert audit.corrected_model.score(NEW.assign(said=NEW["a"] > 0), Y_NEW == "yes") > 0.98


def test_flipped_labels_are_doubted_and_blind_spots_are_not():
    flipped = X.index[(X["a"].abs() > 0.4) & (X["b"] < 0.4)][::40]
    noisy = y.mask(y.index.isin(flipped), y.map({"yes": "no", "no": "yes"}))
    table = X.assign(id=[f"k{i}" for i in X.index], p_yes=P_YES).set_axis(X.index + 5000)
    doubted = sg.audit(None, table, noisy, probabilities="p_yes").mislabelled
    found = doubted["row"] - 5000
    assert found.isin(flipped).mean() > 0.85 and len(found) >= 0.7 * len(flipped)
    assert list(doubted["id"]) == [f"k{i}" for i in found]
    assert list(doubted["suggested"]) == list(SAID[found])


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
    assert "trained on" not in str(sg.audit(model, NEW, Y_NEW)) and not recwarn
    with pytest.warns(UserWarning, match=words):
        assert words in " ".join(str(sg.audit(model, X, noisy)).split())


@pytest.mark.parametrize(
    "said, words",
    [(y, "right on all 900 rows"), (y.map({"yes": "no", "no": "yes"}), "wrong on 100.0%")],
)
def test_all_right_or_all_wrong(said, words):
    audit = sg.audit(None, X, y, predicted=said)
    assert audit.segments.empty and words in str(audit) and "<svg" in audit._repr_html_()


def test_threads_change_nothing():
    assert len({str(sg.audit(None, X, y, predicted=SAID, n_jobs=n)) for n in (1, 3)}) == 1


@pytest.mark.parametrize(
    "model, given, words",
    [
        (None, {}, "either a model, or predictions"),
        (SAID, {}, "predicted="),
        (LogisticRegression(), {}, "Fit it first"),
        (None, {"predicted": "sad"}, "no column 'sad'"),
        (None, {"predicted": SAID[:5]}, "5 predictions"),
        (None, {"predicted": 1 * (X["a"] > 0)}, "Spell them alike"),
        (None, {"predicted": P_YES}, "--probabilities"),
        (None, {"probabilities": ["a", "b"]}, "do not tell which"),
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


def test_the_report_speaks_of_probabilities_only_if_there_are_any():
    assert "probabilities" not in str(sg.audit(None, X, y, predicted=SAID))
    assert "probabilities" in str(sg.audit(None, X.assign(yes=P_YES), y, probabilities=["yes"]))


def test_a_class_is_called_usually_right_only_where_it_is():
    assert "usually right" in str(sg.audit(None, X, y, predicted=SAID))
    mixed = y.mask(X["b"] > 0.7, pd.Series(np.resize(list("pqrs"), len(y))))
    report = str(sg.audit(None, X, mixed, predicted=SAID))
    assert "most often right" in report and "usually right" not in report
