import numpy as np

import secondguess as sg


def test_the_rectifier_is_fitted_only_where_the_pool_has_a_weak_spot():
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 2))
    linear = sg.AutoClassifier(members="linear_discriminant")
    y = X[:, 0] + random.logistic(size=1400) > 0
    assert not linear.fit(X, y).ensemble_.account_.rectifier
    y = (X[:, 0] > 0) != (X[:, 1] > 1)
    assert linear.fit(X, y).ensemble_.rectifier_ is not None and linear.score(X, y) > 0.95
