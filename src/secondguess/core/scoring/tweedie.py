"""Choosing the power of the Tweedie loss, by profile likelihood (Dunn and Smyth 2005)."""

import warnings

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor

from secondguess.core.scoring.losses import USUAL_POWER
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples

_POWERS = np.arange(11, 20) / 10
# Of rows with an amount, and of zeros. Fewer amounts than the least say nothing of their shape.
_MOST_ROWS, _LEAST_AMOUNTS = (1500, 10_000), 20
# A row's series is summed at this many counts around its largest term, a deviation or less apart.
_TERMS = 21


def choose_power(rates: Examples, exposures: Floats | None = None) -> float:
    """The likeliest power, in tenths, around the means of a Poisson regression.

    ``rates`` hold amounts for a unit of exposure, and weights that include it.
    """
    exposures = np.ones(len(rates)) if exposures is None else exposures
    order = random_generator(0).permutation(np.flatnonzero(rates.weights * exposures))
    strata = order[rates.y[order] > 0], order[rates.y[order] == 0]
    if len(strata[0]) < _LEAST_AMOUNTS:
        return USUAL_POWER
    weights = np.zeros(len(rates))
    for rows, most in zip(strata, _MOST_ROWS, strict=True):
        weights[rows[:most]] = rates.weights[rows[:most]] * max(len(rows) / most, 1)
    sample, exposures = rates.with_weights(weights).take(weights > 0), exposures[weights > 0]
    y = sample.y / np.average(sample.y, weights=sample.weights)
    means, counts = _pilot_means(sample, y), sample.weights / exposures
    exposures = exposures / exposures.mean()

    def least_loss(power: float) -> float:
        def loss(log_dispersion: float) -> float:
            dispersions = np.exp(log_dispersion) / exposures
            return -float(counts @ log_density(y, means, dispersions, power))

        return minimize_scalar(loss, bounds=(-10, 12), options={"xatol": 0.01}).fun

    return float(min(_POWERS, key=least_loss))


def log_density(y: Floats, means: Floats, dispersions: Floats, power: float) -> Floats:
    """Of a Poisson number of gamma amounts, added up. At 0, it is the probability of none."""
    expected_count = means ** (2 - power) / (dispersions * (2 - power))
    shape, scale = (2 - power) / (power - 1), dispersions * (power - 1) * means ** (power - 1)
    found, some = -expected_count - y / scale, y > 0
    peak = y[some] ** (2 - power) / (dispersions[some] * (2 - power))
    step = np.maximum(np.floor(np.sqrt(peak * (power - 1))), 1)
    first = np.maximum(np.rint(peak) - _TERMS // 2 * step, 1)
    counts = first + step * np.arange(_TERMS)[:, None]
    slope = np.log(expected_count[some]) + shape * np.log(y[some] / scale[some])
    terms = counts * slope - gammaln(counts + 1) - gammaln(counts * shape)
    found[some] += logsumexp(terms, axis=0) + np.log(step / y[some])
    return found


def _pilot_means(sample: Examples, y: Floats) -> Floats:
    design = fit_design(sample.table, sample.weights, max_values=20)
    if not design.width:
        return np.ones(len(y))
    matrix = design.matrix(sample.table)
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Rough means will do.
        fitted = PoissonRegressor(alpha=0.01, max_iter=30).fit(matrix, y, sample.weights)
        return np.maximum(fitted.predict(matrix), 1e-6)
