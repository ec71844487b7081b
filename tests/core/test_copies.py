import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import secondguess as sg
from secondguess.core.splitting.copies import find_copies
from secondguess.table.encoding import encode


def measured(n_rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 4)).round(2), columns=list("abcd"))
    return frame.assign(y=random.integers(2, size=n_rows))


def categories(n_rows, seed=0):
    """Columns that go together, so that rows recur more than independence would have them."""
    random = np.random.default_rng(seed)
    codes = np.where(
        random.random((n_rows, 6)) < 0.7,
        random.integers(4, size=(n_rows, 1)),
        random.integers(4, size=(n_rows, 6)),
    )
    return pd.DataFrame(codes, columns=list("abcdef")).astype(str)


def test_copies_share_a_code():
    rows = np.append(np.arange(300), np.random.default_rng(1).integers(300, size=60))
    np.testing.assert_array_equal(find_copies(encode(measured().iloc[rows])), rows)


@pytest.mark.parametrize("n_rows", [100, 1000, 30_000])
@pytest.mark.parametrize("seed", range(3))
def test_independent_rows_are_no_copies(n_rows, seed):
    frame = categories(n_rows, seed)
    looked_up = frame.join([frame.add_suffix(suffix) for suffix in "12"])
    assert frame.duplicated().mean() > 0.1
    for each in [frame, pd.get_dummies(frame), looked_up]:
        assert find_copies(encode(each)) is None


@pytest.mark.parametrize("times", [2, 3])
def test_a_multiplied_grid_has_copies_though_every_row_has_neighbours(times):
    grid = pd.DataFrame(itertools.product(range(4), repeat=4))
    assert find_copies(encode(pd.concat([grid] * times))).max() == 255


@pytest.fixture
def doubled():
    return pd.concat([measured()] * 2).assign(id=range(600))


def test_identifiers_do_not_hide_copies(doubled):
    assert find_copies(encode(doubled)) is None
    assert find_copies(encode(doubled), sg.TablePreparer()) is not None


NEAREST = "knn(n_neighbors=1)"


@pytest.mark.parametrize(
    "score",
    [
        lambda t: sg.train(t, "y", model=NEAREST).scores["accuracy"],
        lambda t: sg.compare([NEAREST], t, "y", cv=3).to_frame()["accuracy"].mean(),
        lambda t: sg.tune(NEAREST, t, "y", options={"n_neighbors": [1]}).nested_score,
        lambda t: sg.AutoClassifier(cv=3).fit(t.drop(columns="y"), t["y"]).expected_accuracy_,
    ],
)
def test_copies_of_noise_score_as_chance_with_one_notice(score, doubled, caplog):
    assert score(doubled) == pytest.approx(0.5, abs=0.08)
    assert caplog.text.count("300 rows are copies") == 1


def test_a_users_own_folds_stand(doubled, caplog):
    compared = sg.compare([NEAREST], doubled, "y", cv=sg.WekaKFold())
    assert compared.to_frame()["accuracy"].mean() > 0.9
    assert "copies" not in caplog.text


def test_a_model_that_holds_nothing_out_says_nothing(doubled, caplog):
    sg.LogisticClassifier().fit(doubled.drop(columns="y"), doubled["y"])
    assert not caplog.text


def test_train_scores_an_oversampled_row_once():
    frame = measured()
    trained = sg.train(pd.concat([frame, frame[frame["y"] == 1]]), "y", model="nb")
    np.testing.assert_array_equal(trained._held_out.truth, frame["y"])


def test_compare_scores_an_oversampled_row_once_and_still_answers_each():
    frame = measured()
    rare = frame.assign(y=np.arange(300) < 60)
    compared = sg.compare(DummyClassifier(), pd.concat([rare, *[rare[:60]] * 9]), "y", cv=3)
    assert compared.to_frame()["accuracy"][0] == pytest.approx(0.2)
    assert len(compared.predictions(compared.best)) == 840


def test_leave_one_out_leaves_out_a_row_with_its_copies():
    compared = sg.compare("nb", pd.concat([measured(25)] * 2), "y", cv=50)
    assert len(compared.fold_scores) == 25


def test_a_few_distinct_rows_repeat_by_nature():
    assert find_copies(encode(pd.concat([measured(3)] * 100))) is None


def messages(repeats, footer=""):
    """Random words and classes. Each message is sent again with another number."""
    random, words = np.random.default_rng(0), list(map("".join, itertools.permutations("abcde")))
    texts = [" ".join(random.choice(words, 20)) for _ in repeats]
    of_rows = random.permutation(np.arange(len(texts)).repeat(repeats))
    notes = [f"{texts[x]} ref {number} {footer}" for number, x in enumerate(of_rows)]
    classes = random.choice(["a", "b"], len(texts))[of_rows]
    return pd.DataFrame({"note": notes, "y": classes}), of_rows


def test_texts_that_differ_by_a_number_are_copies_but_not_those_that_share_a_footer():
    footer = " ".join(f"word{x}" for x in range(60))
    rows, of_rows = messages([2] * 100, footer)
    codes = find_copies(encode(rows[["note"]]))
    assert codes.tolist() == pd.factorize(of_rows)[0].tolist()
    assert find_copies(encode(messages([1] * 200, footer)[0][["note"]])) is None


def test_a_few_messages_that_were_sent_again_are_copies_whatever_else_differs():
    rows, of_rows = messages([1] * 170 + [2, 3] * 8)
    rows["hour"] = np.random.default_rng(0).normal(size=len(rows))
    codes = find_copies(encode(rows[["note", "hour"]]))
    assert codes.tolist() == pd.factorize(of_rows)[0].tolist()


def test_short_texts_and_templates_recur_by_nature():
    notes = [*messages([1] * 200)[0]["note"], *["Very good"] * 25, *["a b c d e f g h"] * 40]
    assert find_copies(encode(pd.DataFrame({"note": notes, "hour": range(265)}))) is None


def test_messages_that_were_sent_again_promise_no_more_than_chance():
    random = np.random.default_rng(0)
    rows = messages(random.geometric(0.4, 150))[0]
    rows["hour"] = random.normal(size=len(rows))
    trained = sg.train(rows, "y", model="logistic", n_jobs=1)
    assert trained.scores["accuracy"] < 0.62
    assert "on new rows with a new 'note'" in " ".join(str(trained).split())
