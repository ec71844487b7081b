import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction.candidates import fit_offset
from secondguess.ensembles.correction.changes import least_saving, limit_changes, savings
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.ensembles.correction.links import LogOdds
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def drawn(scores, cells, **keys):
    """Rows whose classes follow the softmax of the scores."""
    noise = np.random.default_rng(1).gumbel(size=scores.shape)
    return label_table(encode(cells), (scores + noise).argmax(axis=1), **keys)


def test_an_offset_recovers_a_temperature_shifts_and_slopes():
    old, terms = np.split(np.random.default_rng(0).normal(0, 2, (20_000, 4)), [3], axis=1)
    shifts, slopes = np.array([1.0, 0, -1]), np.array([[0, 0.5, -0.5]])
    offset = fit_offset(LogOdds(), drawn(0.5 * old + shifts + terms @ slopes, old), terms)
    assert offset.scale == pytest.approx(0.5, abs=0.03)
    assert offset.shifts == pytest.approx(shifts, abs=0.05)
    assert offset.slopes == pytest.approx(slopes, abs=0.03)


def test_pooling_recovers_the_weights_and_none_is_negative():
    logs = np.random.default_rng(0).normal(0, 2, (3, 10_000, 2))
    examples = drawn(0.8 * logs[0] + 0.3 * logs[1] - 0.05 * logs[2], logs[0])
    weights = LogOdds().fit_weights(np.exp(logs), examples, np.full(3, 1 / 3))
    assert weights == pytest.approx([0.8, 0.3, 0], abs=0.04) and weights[2] == 0


def test_a_gains_error_counts_a_group_or_a_span_of_time_once():
    falls = np.random.default_rng(0).normal(size=20)
    expected, rows = stats.sem(falls) * np.sqrt(5 / 4), np.arange(200)
    for keys in [{"groups": rows // 10}, {"times": rows * 1.0}]:
        gain = paired_gain(falls.repeat(10), drawn(np.zeros((200, 2)), rows[:, None], **keys))
        assert (gain.mean, gain.standard_error) == pytest.approx((falls.mean(), expected))
        assert gain.interval()[1] - gain.mean == pytest.approx(2.093 * expected, rel=1e-3)


@pytest.mark.parametrize("spread", [0, 1])
def test_the_limit_on_changes_holds_in_19_samples_of_20(spread):
    random = np.random.default_rng(0)
    samples = [(random.random(500), random.lognormal(0, spread / 2, 500)) for _ in range(400)]
    shares = np.array([1 - least_saving(saved, weights, 0.1) for saved, weights in samples])
    assert np.mean(shares > 0.1) < 0.07 and np.median(shares) > 0.07


def test_only_changes_that_save_enough_are_made():
    objective = Objective(matrix=((0, 1, 2), (5, 0, 1), (1, 3, 0)))
    chances = softmax(np.random.default_rng(0).normal(size=(500, 3)), axis=1)
    old, expected = np.arange(500, dtype=np.int32) % 3, chances @ np.array(objective.matrix)
    saved = expected[np.arange(500), old] - expected.min(axis=1)
    assert np.maximum(savings(chances, old, objective), 0) == pytest.approx(saved)
    limited = limit_changes(chances, old, objective, 0.5)
    assert np.array_equal(objective.decide(limited), np.where(saved > 0.5, expected.argmin(1), old))
    assert limited.sum(axis=1) == pytest.approx(1)
