"""What a model knows of its table reaches its scores, and the models that are made from it."""

import numpy as np
import pandas as pd
import pytest

import secondguess as sg

RANDOM, N = np.random.default_rng(0), 400
ROWS = pd.DataFrame({"x": RANDOM.uniform(1, 9, N).round(2), "years": RANDOM.choice([0.1, 2], N)})
ROWS["cost"] = (10 * ROWS["x"] + RANDOM.normal(size=N) / ROWS["years"]).round(2)
ROWS.insert(0, "refund", ROWS["cost"] + 1)
OLD, NEW = ROWS[:200], ROWS[200:]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    OLD.to_csv(path := tmp_path_factory.mktemp("old") / "a.csv", sep=";", decimal=",", index=False)
    return sg.train(path, "cost", model="linear", drop="refund", sample_weight="years").model


def test_scores_are_weighted_as_in_training(model):
    expected = np.average((model.predict(NEW) - NEW["cost"]) ** 2, weights=NEW["years"]) ** 0.5
    assert sg.evaluate(model, NEW).scores["rmse"] == pytest.approx(expected)
    assert sg.monitor(model, NEW[["x"]], reference=NEW).scores["rmse"] == pytest.approx(expected)


@pytest.mark.parametrize("by_audit", [False, True])
def test_a_corrected_model_reads_and_leaves_out_as_the_old_one(model, by_audit):
    rows = NEW.assign(cost=NEW["cost"] + 10)
    if by_audit:
        new = sg.audit(model, rows).corrected_model
    else:
        new = sg.correct(model, rows, effort="quick").model
    assert new.predict({"x": "2,125"}) == pytest.approx(31.25, abs=2)
    assert (new.signature_.weight_column, new.signature_.left_out) == ("years", ("refund",))
