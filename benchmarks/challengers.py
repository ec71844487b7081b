"""How often evaluate names a best of several models, when they are of equal skill and when not.

    python -m benchmarks.challengers --trials 1000

The predictions are made up, so that each model's true score is known.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, numeric_predictions
from secondguess.evaluation.scores.differences import PairedScores

Random = np.random.Generator
Case = Callable[[Random, int], tuple[list[Predictions], dict[str, Any]]]


def classes(noises: list[float], base: float = 0.0) -> Case:
    def case(rng: Random, n: int) -> Any:
        odds = base + rng.normal(0, 2, n)
        truth = (rng.random(n) < expit(odds)).astype(np.int32)
        chances = [expit(odds + rng.normal(0, noise, n)) for noise in noises]
        both = [np.column_stack([1 - p, p]) for p in chances]
        return [Predictions(truth, p.argmax(axis=1), p, np.ones(n), 1) for p in both], {}

    return case


def numbers(errors: Callable[[Random, int], Any], weighted: bool = False, **keys: Any) -> Case:
    def case(rng: Random, n: int) -> Any:
        weights = rng.lognormal(0, 1.5, n) if weighted else np.ones(n)
        models = [numeric_predictions(np.zeros(n), x, weights) for x in errors(rng, n)]
        return models, {name: key(n) for name, key in keys.items()}

    return case


def drifting(rng: Random, n: int) -> Any:
    """Each model's error has a part that lasts for about a fortieth of the rows."""
    k = n // 40 + 1
    lasting = [np.convolve(x, np.ones(k), "valid") for x in rng.normal(size=(2, n + k - 1))]
    return lasting / np.sqrt(k) + rng.normal(size=(2, n))


def by_group(rng: Random, n: int) -> Any:
    return rng.normal(size=(2, 15))[:, np.arange(n) % 15] + rng.normal(size=(2, n))


CASES: dict[str, tuple[str, Case]] = {
    "accuracy": ("accuracy", classes([1, 1])),
    "accuracy, five models": ("accuracy", classes([1] * 5)),
    "log loss": ("log_loss", classes([1, 1])),
    "average precision, rare class": ("average_precision", classes([1, 1], -4)),
    "RMSE": ("rmse", numbers(lambda r, n: r.normal(size=(2, n)))),
    "RMSE, uneven weights": ("rmse", numbers(lambda r, n: r.normal(size=(2, n)), True)),
    "RMSE, both heavy-tailed": ("rmse", numbers(lambda r, n: r.standard_t(2.5, (2, n)))),
    "RMSE, one heavy-tailed": (
        "rmse",
        numbers(lambda r, n: [r.normal(size=n), r.standard_t(3, n) / 3**0.5]),
    ),
    "RMSE, 15 groups": ("rmse", numbers(by_group, groups=lambda n: np.arange(n) % 15)),
    "RMSE, drifting in time": ("rmse", numbers(drifting, times=np.arange)),
    "unequal: accuracy, by 3 points": ("accuracy", classes([1.4, 0.8])),
    "unequal: RMSE, by 5%": (
        "rmse",
        numbers(lambda r, n: r.normal(size=n) + r.normal(size=(2, n)) * [[0.5], [0.36]]),
    ),
    "unequal: RMSE, heavy-tailed target": (
        "rmse",
        numbers(lambda r, n: r.standard_t(3, n) + r.normal(size=(2, n)) * [[1], [0.5]]),
    ),
}


def share_named(name: str, n_rows: int, n_trials: int) -> float:
    metric, case = (METRICS | REGRESSION_METRICS)[CASES[name][0]], CASES[name][1]
    n_named = 0
    for seed in range(n_trials):
        models, keys = case(np.random.default_rng([seed, n_rows]), n_rows)
        scores = PairedScores(models, keys.get("groups"), keys.get("times"), 0)
        top = int(np.argmax([metric.sign * scores.score(metric, x) for x in range(len(models))]))
        n_named += all(scores.verdict(metric, top, x) > 0 for x in range(len(models)) if x != top)
    return n_named / n_trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--rows", type=int, nargs="+", default=[20, 200, 2000])
    given = parser.parse_args()
    found = {n: {x: share_named(x, n, given.trials) for x in given.cases} for n in given.rows}
    print((100 * pd.DataFrame(found)).round(1).to_string())


if __name__ == "__main__":
    main()
