from dataclasses import replace

import numpy as np
import pytest
from panels import panel_of

from secondguess.ensembles.forecasting.members import LEARNERS, Settings, repeating
from secondguess.ensembles.forecasting.pool import _best_weights, fit_pool
from secondguess.learners.series.history import fit_history

SETTINGS = Settings(16, "gru", LEARNERS, 0, 1)


def test_baselines_repeat_only_what_came_before():
    panel = panel_of([[1, 2, 3, np.nan, 5, 6], [7, 8]], 4)
    history, origins = fit_history(panel, [], panel.ends), np.array([4, 5, 12])
    assert repeating(history, origins, 1).tolist() == [[3] * 4, [5] * 4, [8] * 4]
    assert repeating(history, origins, 3).tolist() == [[2, 3, 3, 2], [3, 3, 5, 3], [8, 7, 8, 8]]


@pytest.mark.parametrize(
    ("date", "ends"), [(-12, [0] * 6), (-3, [0] * 6), (-7, [0, -5, 9, 0, -30, 2])]
)
def test_no_step_of_the_backtest_sees_its_future(date, ends):
    """All series' targets and other inputs are ruined from one time on, the newest's too."""
    random, lengths = np.random.default_rng(0), [60, 60, 50, 60, 18, 7]
    series = [20 + np.arange(-n, 0) % 4 + random.normal(size=n).cumsum() / 2 for n in lengths]
    series[1][[20, 52]], series[3] = np.nan, 1.0 * random.poisson(0.5, 60)
    series[0][[30, 55]] = 900
    series[2][::4] = 0  # Closed, from its first step.
    known, past = random.uniform(1, 2, (2, sum(lengths) + 4 * len(lengths), 1))
    panel = panel_of(series, 4, known, past)
    panel = replace(panel, steps=panel.steps + np.array(ends)[panel.series])
    is_late = panel.steps >= date
    ruined = replace(
        panel,
        values=np.where(is_late, -1e4 * (1 + panel.values), panel.values),
        past=np.where(is_late[:, None], 1e4, past),
    )
    honest, changed = (fit_pool(x, [4], SETTINGS) for x in (panel, ruined))
    before = panel.steps[honest.backtest.origins] <= date
    pairs = [(honest.tested, changed.tested)]
    for name, found in honest.backtest.members.methods.items():
        pairs.append((found, changed.backtest.members.methods[name]))
    assert len(pairs) == 7 and before.any()
    for found, other in pairs:
        np.testing.assert_array_equal(found[before], other[before])
        assert (found[~before] != other[~before]).any()


def test_weights_go_to_the_mix_with_the_least_error():
    errors = np.random.default_rng(0).normal(size=(20_000, 3)) * [1, 2, 30]
    weights = _best_weights(errors, np.ones(20_000), 1, np.full(3, 1 / 3), 0)
    np.testing.assert_allclose(weights, [0.8, 0.2, 0], atol=0.02)  # By inverse variances.


def test_intervals_and_promised_errors_come_true_on_the_future():
    random = np.random.default_rng(0)
    walks = random.normal(size=(120, 46)).cumsum(axis=1) + random.normal(size=(120, 46))
    values = (walks + 3 * (np.arange(46) % 4)) * 10 ** random.uniform(0, 3, (120, 1))
    pool, future = fit_pool(panel_of(values[:, :40], 6), [4], SETTINGS), values[:, 40:]
    for coverage in (0.3, 0.5, 0.8, 0.95, 0.99):
        low, high = pool.bounds(coverage)
        # The standard error, if a series' six steps are worth two independent ones.
        chance = np.sqrt(coverage * (1 - coverage) / 240)
        assert np.mean((low <= future) & (future <= high)) == pytest.approx(
            coverage, abs=2 * chance
        )
    scales, backtest = pool.history.usual_changes[:, None], pool.backtest
    promised = np.nanmean(np.abs(pool.tested - backtest.truth) / scales[backtest.series], axis=0)
    assert promised.mean() == pytest.approx(np.mean(np.abs(pool.forecasts - future) / scales), 0.1)


def test_ranges_and_expected_errors_hold_at_a_steady_level_and_in_a_high_season():
    """The backtest lies in the low season, where all errors are a third as large."""
    random, steps = np.random.default_rng(0), np.arange(-156, 13)
    for season, seasons in [(1, []), (1 + 2 * (steps % 52 < 13), [52])]:
        values = 100 * season * random.gamma(50, 1 / 50, (50, len(steps)))
        pool = fit_pool(panel_of(values[:, :-13], 13), seasons, replace(SETTINGS, learners=()))
        (low, high), future = pool.bounds(0.8), values[:, -13:]
        assert np.mean((low <= future) & (future <= high)) == pytest.approx(0.8, abs=0.04)
        found = np.abs(pool.forecasts - future).mean()
        assert pool.expected_errors().mean() == pytest.approx(found, rel=0.12)
