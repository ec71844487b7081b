"""The idea in a picture: a rectifier wins back the islands that a smooth boundary gives up.

It writes rectifier.png in the current folder. The table is synthetic.
"""

import numpy as np
import pandas as pd

import secondguess as sg
from secondguess import plots


def coast(n_rows: int, seed: int) -> tuple[pd.DataFrame, pd.Categorical]:
    """Land on one side of a line and water on the other, but for two islands and a lake."""
    random = np.random.default_rng(seed)
    east, north = random.uniform(0, 10, (2, n_rows))
    is_land = north - 0.55 * east + random.normal(0, 0.25, n_rows) > 2.2
    for x, y, radius in [(7.8, 2.9, 0.85), (4.6, 1.6, 0.65), (2.9, 7.4, 0.9)]:
        is_land ^= np.hypot(east - x, north - y) < radius
    ground = pd.Categorical.from_codes(is_land.astype(int), ["water", "land"])
    return pd.DataFrame({"east": east, "north": north}), ground


X, y = coast(4000, seed=0)
X_new, y_new = coast(4000, seed=1)
alone = sg.LogisticClassifier().fit(X, y)
rectified = sg.AssorterRectifierClassifier(sg.LogisticClassifier(), sg.KNNClassifier()).fit(X, y)

before, after = alone.score(X_new, y_new), rectified.score(X_new, y_new)
summary = f"Logistic regression scores {before:.1%} alone, and {after:.1%} with a rectifier"
print(summary)
ax = plots.decision_regions(rectified, X_new, y_new)
ax.set_title(summary, loc="left", fontsize=10.5, fontweight="bold")
ax.figure.savefig("rectifier.png", dpi=150)
