import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import MultinomialNB
from support import mixed_table

import secondguess as sg
from secondguess.cli.main import run
from secondguess.evaluation.significance import friedman_test, holm

TABLES = {f"t{seed}": mixed_table(90, seed) for seed in range(9)}
MODELS = {"guess": DummyClassifier(), "nb": "nb", "tree": "c45", "twin": "c45"}


@pytest.fixture(scope="module")
def ranking():
    return sg.compare(MODELS, TABLES, cv=3)


def test_each_table_is_compared_as_it_would_be_alone(ranking):
    alone = sg.compare(MODELS, *TABLES["t4"], cv=3).to_frame()
    assert list(ranking.scores.loc["t4"]) == list(alone["accuracy"])


def test_the_statistics_are_scipys(ranking):
    scores = ranking.scores.round(12)
    assert list(ranking.mean_ranks) == pytest.approx(stats.rankdata(-scores, axis=1).mean(axis=0))
    friedman = stats.friedmanchisquare(*scores.to_numpy().T)
    assert (ranking.friedman_statistic, ranking.friedman_p) == pytest.approx(tuple(friedman))
    pairs = ranking.pairs.set_index(["model", "other"])
    leads = (ranking.scores["nb"] - ranking.scores["tree"]).round(10)
    exact = stats.wilcoxon(leads, method=stats.PermutationMethod())  # Even with ties.
    assert pairs.loc[("nb", "tree"), "p"] == pytest.approx(exact.pvalue)
    assert list(pairs.loc[("nb", "guess")]) == pytest.approx([9, 0, 0, 2 / 512, 6 * 2 / 512])
    assert list(pairs.loc[("tree", "twin")]) == [0, 9, 0, 1, 1]


def test_bars_join_only_models_that_may_be_equal(ranking):
    assert [set(clique) for clique in ranking._cliques()] == [{"nb", "tree", "twin"}]
    assert "significantly better than guess." in " ".join(str(ranking).split())


def test_less_is_better_for_log_loss():
    models = {"guess": DummyClassifier(), "nb": "nb"}
    assert sg.compare(models, TABLES, cv=2, metrics="log_loss").mean_ranks["nb"] == 1


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert list(holm([0.7, 0.8])) == [1, 1]


def test_friedman_with_nothing_but_ties():
    assert friedman_test(np.full((5, 3), 2.0)) == (0, 1)


def test_a_failure_on_one_table_stops_nothing_else():
    X, y = TABLES["t0"]
    tables = {"fine": (X, y), "negative": (X.assign(noise=-X["noise"]), y)}
    found = sg.compare({"counts": MultinomialNB(), "nb": "nb"}, tables, cv=2)
    ((model, table, message),) = found.failures
    assert (model, table) == ("counts", "negative") and "Negative values" in message
    assert found.scores.isna().to_numpy().tolist() == [[False, False], [True, False]]
    assert "counts failed on negative" in str(found) and "<svg" in found._repr_html_()
    with pytest.raises(ValueError, match="Negative values"):
        sg.compare(MultinomialNB(), *tables["negative"])


def test_a_setting_that_fails_cannot_win():
    tuning = sg.tune(MultinomialNB(), *TABLES["t0"], {"alpha": [-1, 1]}, cv=2)
    assert tuning.best_options == {"alpha": 1} and len(tuning.failures) == 1
    assert "failed" in tuning._repr_html_()


def test_notices_and_errors_name_their_table(caplog):
    sg.compare("nb", {"rare": (TABLES["t0"][0], ["a", "b"] * 44 + ["c"] * 2)})
    assert caplog.messages[0].startswith("rare: With fewer rows")
    with pytest.raises(sg.DataError, match=r"^flat: The target"):
        sg.compare("nb", {"flat": (TABLES["t0"][0], ["a"] * 90)})


@pytest.fixture
def folder(tmp_path):
    for name in ("t0", "t1"):
        X, y = TABLES[name]
        X.assign(kind=y).to_csv(tmp_path / f"{name}.csv.gz", index=False)
    X.assign(kind=y, leak=y).to_csv(tmp_path / "t2.csv", index=False)
    (tmp_path / "README.md").write_text("Not a table.")
    return tmp_path


def test_a_folder_with_a_column_that_only_one_table_has(folder, capsys):
    flags = ["--models", "nb,c45", "--folds", "2", "--drop", "leak", "--format", "csv"]
    assert run(["compare", str(folder), *flags]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("table")["accuracy"]
    assert list(found.index.unique()) == ["t0", "t1", "t2"]
    assert list(found["t1"]) == list(found["t2"])
    assert run(["compare", str(folder), "--drop", "leek"]) == 2


def test_the_exit_status_tells_of_a_failure(folder, capsys, monkeypatch):
    monkeypatch.setattr(sg.C45Classifier, "_fit", lambda *_: 1 / 0)
    assert run(["compare", str(folder), "--models", "c45,nb", "--format", "json"]) == 1
    out, err = capsys.readouterr()
    assert len(json.loads(out)["failures"]) == 3 and "c45 failed on t1: ZeroDivisionError" in err
