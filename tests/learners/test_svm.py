import numpy as np
import pytest
from sklearn.datasets import load_wine, make_classification
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from secondguess import SVMClassifier
from secondguess.learners.svm import machines
from secondguess.learners.svm.classifier import CentredSVM


@pytest.mark.parametrize("largest_gram", [0, 6000])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_margins_are_scikit_learns(monkeypatch, kernel, n_classes, largest_gram):
    monkeypatch.setattr(machines, "_LARGEST_GRAM", largest_gram)
    X, y = load_wine(return_X_y=True)
    X, y = X[:, :4], y % n_classes
    options = {"kernel": kernel, "C": 2, "coef0": 1, "tol": 1e-7}
    ours = SVMClassifier(**options, probabilities="votes").fit(X, y)
    theirs = SVC(**options, decision_function_shape="ovo").fit(scale(X), y)
    margins = theirs.decision_function(scale(X)).reshape(len(y), -1) * (-1 if n_classes == 2 else 1)
    np.testing.assert_allclose(ours.machines_.margins(scale(X)), margins, atol=1e-3)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(scale(X)))


def test_calibration_fits_the_noise_in_the_classes():
    X, y = make_classification(1400, 5, flip_y=0.6, random_state=0)
    losses = {
        kind: log_loss(
            y[400:], SVMClassifier(probabilities=kind).fit(X[:400], y[:400]).predict_proba(X[400:])
        )
        for kind in ("calibrated", "margins")
    }
    assert losses["calibrated"] < np.log(2) < losses["margins"]


def test_a_class_of_one_row_is_calibrated_too():
    X, y = [[0], [1], [2], [10], [11], [12], [30]], list("aaabbbc")
    assert SVMClassifier(kernel="linear", C=100).fit(X, y).predict(X).tolist() == y


def test_a_linear_machine_describes_its_weights():
    X = np.random.default_rng(0).normal(size=(80, 2))
    text = SVMClassifier(kernel="linear").fit(X, np.where(X[:, 1] > 0, "up", "down")).describe()
    weight, name = text.split("For down against up, on scaled numbers:\n")[1].split()[:2]
    assert float(weight) < 0 and name == "x1"


def test_the_centred_svm_is_near_the_exact_one_in_few_dimensions():
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.digitize(np.hypot(*X.T), [0.8, 1.5])
    kinds = CentredSVM(), SVMClassifier(C=10.0, probabilities="margins")
    centred, exact = (kind.fit(X[:300], y[:300]).predict_proba(X[300:]) for kind in kinds)
    np.testing.assert_allclose(centred, exact, atol=0.05)
