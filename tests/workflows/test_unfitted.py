import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

import secondguess as sg

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
WORKFLOWS = {
    "audit": lambda model, y: sg.audit(model, X, y),
    "correct": lambda model, y: sg.correct(model, X, y),
    "evaluate": lambda model, y: sg.evaluate(model, X, y),
    "explain": lambda model, y: sg.explain(model, X, reference=X),
    "monitor": lambda model, y: sg.monitor(model, X, reference=X),
}


@pytest.mark.parametrize("workflow", WORKFLOWS)
@pytest.mark.parametrize(
    "kind, y",
    [
        (sg.NaiveBayesClassifier, X.a > 0),
        (sg.LinearRegressor, X.a + X.b),
        (LogisticRegression, X.a > 0),
        (LinearRegression, X.a + X.b),
    ],
)
def test_an_unfitted_model_raises_one_error_that_can_be_caught_as_either(workflow, kind, y):
    with pytest.raises(sg.OptionError, match=f"{kind.__name__} is not a fitted") as raised:
        WORKFLOWS[workflow](kind(), y.rename("y"))
    assert isinstance(raised.value, NotFittedError)
