"""Every workflow, by every kind of model, by every door, for classes and for numbers.

Each crossing gives what the others give, or a refusal that ``cases.py`` lists.
"""

import io
import json

import numpy as np
import pandas as pd
import pytest
from crossings import cases
from crossings.cases import DOORS, MODELS, REFUSALS, TARGETS, WORKFLOWS, rows
from sklearn.metrics import log_loss, root_mean_squared_error

import secondguess as sg


def name_of(part):
    return getattr(part, "__name__", part)


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module", params=MODELS, ids=name_of)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def case(kind, target, tmp_path_factory):
    return kind(target, tmp_path_factory.mktemp("model"))


def refusal(*crossing):
    names = list(map(name_of, crossing))
    listed = (why for key, why in REFUSALS.items() if all(map(lambda x, y: x in (None, y), key, names)))
    return next(listed, None)


def assert_alike(found, expected, where):
    assert found.keys() == expected.keys(), where
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, rel=1e-5, abs=2e-6, nan_ok=True), (where, name)


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=name_of)
def test_every_door_gives_the_same(workflow, kind, case, target, tmp_path):
    results = {}
    for door in DOORS:
        new, old = (door(case.table(rows(target, x)), tmp_path / x) for x in ("new", "reference"))
        if why := refusal(workflow, kind, door):
            with pytest.raises((sg.DataError, sg.OptionError), match=why):
                workflow(case, new, old)
        else:
            results[door.__name__] = workflow(case, new, old)
    for door, result in results.items():
        assert_alike(result, results["frame"], door)


def test_the_predictions_and_scores_are_those_of_the_users_own_call(kind, case, target):
    new = case.table(rows(target, "new"))
    truth = case.truth(new)
    assert np.ptp(truth) > 0.4
    if not refusal(cases.predict, kind, cases.frame):
        assert_alike(cases.predict(case, new, None), {"prediction": truth.tolist()}, "predict")
    scores = cases.evaluate(case, new, None)
    if target == "numbers":
        assert scores["rmse"] == pytest.approx(root_mean_squared_error(new["y"], truth))
    else:
        floored = np.clip(truth, 0.001, 0.999)
        assert scores["log_loss"] == pytest.approx(log_loss(new["y"], floored), rel=1e-3)
