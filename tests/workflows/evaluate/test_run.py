from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from support import mixed_table

import secondguess as sg
from secondguess.evaluation.scores import scored_rows
from secondguess.evaluation.scores.intervals import wilson
from secondguess.evaluation.scores.scored_rows import ScoredRows
from secondguess.io.datasets import Dataset
from secondguess.workflows.evaluate.run import predict_all, score_rows

X, y = mixed_table(4200)
y = np.where(y == "large", "yes", "no")
MODEL = sg.LogisticClassifier(C=0.01).fit(X[:200], y[:200])
X, y = X[200:], y[200:]


def scores(n_rows, step, weights=None, seed=0):
    batches = [
        Dataset(X[rows], y[rows], None if weights is None else weights[rows])
        for rows in (slice(start, start + step) for start in range(0, n_rows, step))
    ]
    rows, keys = ScoredRows(MODEL.target_, seed, BytesIO()), {"by": None, "groups": None}
    evaluation = score_rows(predict_all(MODEL, batches, rows, keys), None, None, None, "by", 0)
    card = evaluation._scorecard
    return {metric.name: card.estimates[metric] for metric in card.scores}


@pytest.mark.parametrize("step", [1000, 125])
def test_scores_equal_scikit_learns_in_any_batches(step):
    weights = np.random.default_rng(0).random(1000) + 0.1
    truth, answers = y[:1000] == "yes", MODEL.predict(X[:1000]) == "yes"
    chances, weighted = MODEL.predict_proba(X[:1000])[:, 1], {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(truth, answers, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, answers, **weighted),
        "log_loss": metrics.log_loss(truth, chances, **weighted),
        "kappa": metrics.cohen_kappa_score(truth, answers, **weighted),
        "precision": metrics.precision_score(truth, answers, **weighted),
        "recall": metrics.recall_score(truth, answers, **weighted),
        "f1": metrics.f1_score(truth, answers, **weighted),
        "auc": metrics.roc_auc_score(truth, chances, **weighted),
        "gini": 2 * metrics.roc_auc_score(truth, chances, **weighted) - 1,
        "average_precision": metrics.average_precision_score(truth, chances, **weighted),
        "brier": metrics.brier_score_loss(truth, chances, **weighted),
        "mcc": metrics.matthews_corrcoef(truth, answers, **weighted),
        "calibration_error": pd.Series(weights * (truth - chances))
        .groupby(np.ceil(10 * chances))
        .sum()
        .abs()
        .sum()
        / weights.sum(),
    }
    found = scores(1000, step, weights)
    assert {name: estimate.score for name, estimate in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize("right", [0, 7, 40])
def test_wilsons_interval_equals_scipys(right):
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    found = wilson(right / 40, 40)
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize("sample_cells", [10**6, 2000])
def test_the_log_losss_interval_is_the_normal_one_even_from_a_sample(sample_cells, monkeypatch):
    monkeypatch.setattr(scored_rows, "_SAMPLE_CELLS", sample_cells)
    losses = -np.log(MODEL.predict_proba(X)[np.arange(len(X)), (y == "yes").astype(int)])
    found = scores(4000, 500)["log_loss"]
    assert found.score == pytest.approx(losses.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * stats.sem(losses), rel=0.2)


def test_only_the_ranking_comes_from_a_long_files_sample(monkeypatch):
    whole = scores(4000, 4000)
    monkeypatch.setattr(scored_rows, "_SAMPLE_CELLS", 2000)
    samples = [scores(4000, 300, seed=seed) for seed in range(6)]
    for name, truth in whole.items():
        found = [sample[name] for sample in samples]
        if name in ("auc", "gini", "average_precision"):
            assert sum(each.low < truth.score < each.high for each in found) >= 5
        else:
            assert [each.score for each in found] == pytest.approx([truth.score] * 6)


def scored_table():
    answers = {"said": MODEL.predict(X), "p(yes)": MODEL.predict_proba(X)[:, 1]}
    return pd.DataFrame({"truth": y, **answers})


def test_answers_made_elsewhere_score_as_their_model_does():
    expected, table = sg.evaluate(MODEL, X, y).scores, scored_table()
    assert sg.evaluate(None, table, "truth", probabilities="p(yes)").scores == pytest.approx(
        expected
    )
    bare = sg.evaluate(None, None, y, predicted=table["said"])
    assert bare.scores == pytest.approx({name: expected[name] for name in bare.scores})
    assert "mcc" in bare.scores
    assert "auc" not in bare.scores
    assert "AUC" not in repr(bare)
    with pytest.raises(sg.OptionError, match="needs probabilities"):
        sg.evaluate(None, table, "truth", predicted="said", threshold=0.3)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_another_librarys_model_is_given_only_its_own_columns(model):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    truth = (table["a"] + table["c"] > 0.5).to_numpy()
    model.fit(table[["a", "b"]], truth)
    found = sg.evaluate(model, table.assign(truth=truth), "truth", by="c")
    assert found.scores["accuracy"] == model.score(table[["a", "b"]], truth)
    assert found.by["rows"].tolist() == [60] * 5


def test_a_threshold_changes_a_models_answers_and_costs_price_them():
    truth, chances = y == "yes", MODEL.predict_proba(X)[:, 1]

    def cost(flagged):
        return np.mean(5 * (truth & ~flagged) + (~truth & flagged))

    options = {"positive": "yes", "costs": (5, 1)}
    assert sg.evaluate(MODEL, X, y, **options).scores["cost"] == pytest.approx(cost(chances > 0.5))
    moved = sg.evaluate(MODEL, X, y, threshold=0.3, **options)
    assert moved.scores["cost"] == pytest.approx(cost(chances >= 0.3))
    for row in moved.thresholds.itertuples():
        assert row.cost == pytest.approx(cost(chances >= row.threshold))
        assert row.flagged == pytest.approx(np.mean(chances >= row.threshold))
    bare = sg.evaluate(None, scored_table(), "truth", probabilities="p(yes)", **options)
    assert bare.scores["cost"] == pytest.approx(cost(chances >= 1 / 6))
    aimed = sg.evaluate(MODEL, X, y, positive="yes", threshold="recall=0.9")
    assert aimed.scores["recall"] == pytest.approx(0.9, abs=0.01)


def test_figures_and_gaps_by_a_column(tmp_path):
    def rows(sex, counts):
        pairs = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], counts, axis=0)
        return pd.DataFrame(pairs, columns=["truth", "said"]).assign(sex=sex)

    parts = [rows("m", [90, 10, 60, 240]), rows("f", [50, 50, 30, 270]), rows(None, [0, 1, 0, 1])]
    pd.concat(parts).to_csv(path := tmp_path / "scored.csv", index=False)
    found = sg.evaluate(None, path, "truth", predicted="said", by="sex")
    by, gaps = found.by.set_index("value"), found.gaps.set_index("metric")
    assert list(by.index) == ["f", "m", "(missing)"]
    rates = ["selection_rate", "miss_rate", "false_alarm_rate"]
    assert by.loc["f", rates].tolist() == pytest.approx([0.2, 0.5, 0.1])
    assert gaps.loc[rates, "gap"].tolist() == pytest.approx([0.175, 0.4, 0.1])
    assert by.at["m", "miss_rate_low"] == pytest.approx(
        stats.binomtest(10, 100).proportion_ci(method="wilson").low
    )
    assert 0.27 < gaps.at["miss_rate", "low"] < 0.29
    assert "miss rate is 40.0 points higher for 'f' than for 'm'" in found._document().finding


def test_whole_numbers_name_their_subgroups_without_a_decimal():
    rows = pd.DataFrame({"truth": [0, 1] * 20, "said": 1, "calls": [1.0, 2.5, None, 3.0] * 10})
    found = sg.evaluate(None, rows, "truth", predicted="said", by="calls")
    assert list(map(str, found.by["value"])) == ["1", "2.5", "3", "(missing)"]
