import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from secondguess import OptionError
from secondguess.core.scoring.metrics import METRICS, Predictions, find_metric


def random_predictions(n_classes, positive=None):
    random = np.random.default_rng(n_classes)
    truth = random.integers(n_classes, size=200)
    # Few distinct values, so that AUC meets ties.
    odds = random.integers(1, 4, (200, n_classes)) + np.eye(n_classes)[truth]
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return Predictions(
        truth, odds.argmax(axis=1), probabilities, random.integers(1, 9, 200) / 8, positive
    )


def worked(truth, answers, positive=None):
    probabilities = np.eye(3)[answers]
    return Predictions(
        np.array(truth), np.array(answers), probabilities, np.ones(len(truth)), positive
    )


def calibration_error_of_repeated_rows(p):
    p = p.take(np.repeat(np.arange(len(p.truth)), (8 * p.weights).astype(int)))
    about = p.probabilities.argmax(axis=1) if p.positive is None else p.positive
    said = p.probabilities[np.arange(len(p.truth)), about]
    true, mean = calibration_curve(p.truth == about, said, n_bins=10)
    sizes = np.unique(np.digitize(said, np.linspace(0, 1, 11), right=True), return_counts=True)[1]
    return np.average(abs(true - mean), weights=sizes)


@pytest.mark.parametrize("n_classes, positive", [(2, 1), (2, 0), (4, None), (4, 2)])
def test_weighted_metrics_equal_scikit_learns(n_classes, positive):
    p = random_predictions(n_classes, positive)
    weights = {"sample_weight": p.weights}
    classes = range(n_classes) if positive is None else [positive]
    by_class = {"labels": list(classes), "average": "macro", **weights}
    areas = [
        reference.roc_auc_score(p.truth == c, p.probabilities[:, c], **weights) for c in classes
    ]
    # One class at a time, since older versions of scikit-learn take only two.
    briers = [
        reference.brier_score_loss(p.truth == c, p.probabilities[:, c], **weights)
        for c in range(n_classes)
    ]
    brier = briers[1] if n_classes == 2 else sum(briers)
    expected = {
        "accuracy": reference.accuracy_score(p.truth, p.predicted, **weights),
        "balanced_accuracy": reference.balanced_accuracy_score(p.truth, p.predicted, **weights),
        "log_loss": reference.log_loss(p.truth, p.probabilities, **weights),
        "kappa": reference.cohen_kappa_score(p.truth, p.predicted, **weights),
        "precision": reference.precision_score(p.truth, p.predicted, **by_class),
        "recall": reference.recall_score(p.truth, p.predicted, **by_class),
        "f1": reference.f1_score(p.truth, p.predicted, **by_class),
        "auc": np.mean(areas),
        "average_precision": np.mean(
            [
                reference.average_precision_score(p.truth == c, p.probabilities[:, c], **weights)
                for c in classes
            ]
        ),
        "brier": brier,
        "mcc": reference.matthews_corrcoef(p.truth, p.predicted, **weights),
        "calibration_error": calibration_error_of_repeated_rows(p),
    }
    assert {name: metric.compute(p) for name, metric in METRICS.items()} == pytest.approx(expected)


def test_log_loss_floors_the_probability():
    assert METRICS["log_loss"].compute(worked([0, 1], [0, 0])) == pytest.approx(np.log(1000) / 2)


def test_a_class_never_predicted_has_no_precision_and_an_absent_one_does_not_count():
    assert METRICS["precision"].compute(worked([0, 1], [0, 0])) == (0.5 + 0) / 2


def test_rows_of_one_class():
    predictions = worked([0, 0], [0, 0], positive=1)
    assert METRICS["kappa"].compute(predictions) == 1
    assert all(np.isnan(METRICS[name].compute(predictions)) for name in ["auc", "recall", "f1"])


def test_metrics_are_found_however_they_are_spelled():
    assert [find_metric(x).name for x in ["Log-Loss", " F1", "roc_auc"]] == [
        "log_loss",
        "f1",
        "auc",
    ]
    with pytest.raises(OptionError, match="Did you mean 'accuracy'"):
        find_metric("acuracy")
