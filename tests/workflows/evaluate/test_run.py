import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support import mixed_table

import secondguess as sg
from secondguess.evaluation import scorebook
from secondguess.evaluation.intervals import wilson
from secondguess.workflows.evaluate.run import evaluate_model

X, y = mixed_table(4200)
y = np.where(y == "large", "yes", "no")
MODEL = sg.LogisticClassifier(C=0.01).fit(X[:200], y[:200])
X, y = X[200:], y[200:]


def scores(n_rows, step, weights=None):
    batches = [
        (X[rows], y[rows], None if weights is None else weights[rows])
        for rows in (slice(start, start + step) for start in range(0, n_rows, step))
    ]
    evaluation = evaluate_model(MODEL, batches, None, 0)
    return {metric.name: estimate for metric, estimate in evaluation.estimates.items()}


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
    monkeypatch.setattr(scorebook, "_SAMPLE_CELLS", sample_cells)
    losses = -np.log(MODEL.predict_proba(X)[np.arange(len(X)), (y == "yes").astype(int)])
    found = scores(4000, 500)["log_loss"]
    assert found.score == pytest.approx(losses.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * stats.sem(losses), rel=0.2)
