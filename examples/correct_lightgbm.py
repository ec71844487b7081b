"""A LightGBM Booster in production goes wrong, and is corrected, saved and used again.

The customers are synthetic. It writes corrected.sg and correction.html in the current folder.
"""

import lightgbm
import numpy as np
from synthetic import churn_table

import secondguess as sg

# Losing a customer costs 4, and an offer to one who would have stayed costs 1.
MISS, ALARM = 4, 1

# Someone else trained this long ago, before support calls were recorded.
past = churn_table(6000).astype(dict.fromkeys(["contract", "internet", "payment"], "category"))
columns = ["contract", "internet", "payment", "tenure", "monthly charge"]
booster = lightgbm.train(
    {"objective": "binary", "num_leaves": 8, "verbosity": -1},
    lightgbm.Dataset(past[columns], past["churn"] == "yes"),
)

# Since then a rival has appeared, and 700 customers' outcomes are known.
recent, future = churn_table(700, seed=1, rival=True), churn_table(10_000, seed=2, rival=True)
options = {"positive": "yes", "costs": (MISS, ALARM)}
fix = sg.correct(booster, recent, "churn", output="corrected.sg", **options)
print(fix)
fix.to_html("correction.html")

# Where each change must be explained, make only the changes that save most.
careful = sg.correct(booster, recent, "churn", max_changes="5%", **options)

# The file holds the Booster too, so it is all that is needed from now on.
old = booster.predict(future[columns].astype(past[columns].dtypes)) >= ALARM / (MISS + ALARM)
flagged = {
    "the Booster": old,
    "with few changes": careful.model.predict(future) == "yes",
    "corrected": sg.predict("corrected.sg", future)["prediction"] == "yes",
}
print("\nOn 10,000 later customers:")
for name, flags in flagged.items():
    cost = np.where(future["churn"] == "yes", MISS * ~flags, ALARM * flags).mean()
    print(f"{name:17} changes {np.mean(flags != old):5.1%} of predictions; cost per row {cost:.3f}")
