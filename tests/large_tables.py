"""Tables that ``train`` takes for too large to hold, once its limits are lowered."""

import numpy as np
import pandas as pd

from secondguess.io import sources
from secondguess.io.formats import parquet
from secondguess.workflows.train import table_parts, training_rows

QUICK = {"effort": "quick", "members": "boosting", "n_jobs": 1}


def lower_limits(monkeypatch, sample=2000):
    monkeypatch.setattr(training_rows, "LARGE_CELLS", 0)
    monkeypatch.setattr(training_rows, "LARGE_ROWS", 2 * sample)
    monkeypatch.setattr(training_rows, "SAMPLE_ROWS", (sample, sample))
    monkeypatch.setattr(table_parts, "LARGE_BYTES", 0)
    for module in (sources, parquet):
        monkeypatch.setattr(module, "PIECE_SIZE", 2**18)


def shop_rows(n_rows, seed, kind="classes"):
    """A sample shows little of the shops' effects, or of how two columns act together."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)).round(4), columns=["a", "b", "c"])
    shops = random.integers(0, 100, n_rows)
    score = X["a"] + 2 * np.sin(3 * X["b"]) * np.sign(X["c"])
    score += np.random.default_rng(0).normal(size=100)[shops]
    X.loc[::13, "c"] = np.nan
    targets = {
        "classes": lambda: np.where(random.logistic(size=n_rows) < score, "yes", "no"),
        "three": lambda: np.digitize(score + random.logistic(size=n_rows), [-1, 1]).astype(str),
        "numbers": lambda: score + random.normal(size=n_rows),
        "amounts": lambda: random.gamma(4, np.exp(score / 2)),
    }
    return X.assign(shop=[f"shop {x}" for x in shops], y=targets[kind]())
