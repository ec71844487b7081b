from dataclasses import replace

import numpy as np
import pytest

from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.thresholds import best_threshold, predictions_at

RANDOM = np.random.default_rng(0)
CHANCES = RANDOM.beta(1, 4, 40_000)
CALIBRATED = Predictions(
    (RANDOM.random(40_000) < CHANCES).astype(np.int32),
    np.zeros(40_000, np.int32),
    np.column_stack([1 - CHANCES, CHANCES]),
    np.ones(40_000),
    positive=1,
)


def test_below_the_threshold_the_likeliest_other_class_is_the_answer():
    probabilities = np.array([[0.6, 0.1, 0.3], [0.1, 0.2, 0.7], [0.2, 0.1, 0.7]])
    assert predictions_at(probabilities, 2, 0.3).tolist() == [2, 2, 2]
    assert predictions_at(probabilities, 2, 0.8).tolist() == [0, 1, 0]


def test_costs_give_the_threshold_of_decision_theory():
    assert best_threshold(CALIBRATED, 1, Objective(1, costs=(4, 1)).lead) == pytest.approx(
        1 / 5, abs=0.02
    )


def test_no_threshold_on_a_grid_has_a_better_f1():
    def f1_at(threshold):
        answers = predictions_at(CALIBRATED.probabilities, 1, threshold)
        return METRICS["f1"].compute(replace(CALIBRATED, predicted=answers))

    best = f1_at(best_threshold(CALIBRATED, 1, METRICS["f1"]))
    assert best >= max(map(f1_at, np.arange(0.01, 1, 0.01)))
