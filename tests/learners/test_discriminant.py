import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from secondguess.learners.discriminant import Discriminant


def test_the_linear_discriminant_answers_as_scikit_learns():
    random = np.random.default_rng(0)
    y = random.integers(3, size=3000)
    X = (random.normal(size=(3000, 4)) + np.eye(4)[y]) @ random.normal(size=(4, 4))
    ours, theirs = Discriminant().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.93


def test_only_the_quadratic_discriminant_tells_classes_by_their_spread():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1000)
    X = random.normal(size=(1000, 4)) * (1 + 3 * y[:, None])
    linear, quadratic = (Discriminant(quadratic=q).fit(X, y).score(X, y) for q in (False, True))
    assert linear < 0.65 < 0.9 < quadratic
