"""Loans whose true chance of default is known, and a model that is blind in one region."""

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = ["income", "debt", "region", "term"]


def loans(n_rows, seed=0, shift=3.0):
    """``p(yes)`` is the old model's. It is exact but for ``shift`` log-odds in the north."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": random.normal(0, 1, n_rows),
            "debt": random.normal(0, 1, n_rows),
            "region": random.choice(["east", "north", "south", "west"], n_rows),
            "term": random.choice([12, 24, 36], n_rows),
        }
    )
    score = -1.5 - rows["income"] + 0.7 * rows["debt"]
    chance = expit(score + shift * (rows["region"] == "north"))
    default = np.where(random.random(n_rows) < chance, "yes", "no")
    return rows.assign(**{"p(yes)": expit(score), "default": default})


def log_loss(chances, rows):
    return -np.log(np.where(rows["default"] == "yes", chances, 1 - chances)).mean()


def old_answers(rows, threshold=0.5):
    return np.where(rows["p(yes)"] >= threshold, "yes", "no")
