"""A scikit-learn model meets a changed world, and 500 new labels repair it."""

from sklearn.ensemble import HistGradientBoostingClassifier
from synthetic import churn_table

import secondguess as sg

CATEGORIES = dict.fromkeys(["contract", "internet", "payment"], "category")
past = churn_table(5000).astype(CATEGORIES)
recent, future = (churn_table(n, n, rival=True).astype(CATEGORIES) for n in (500, 5000))
columns = past.columns.drop(["customer id", "churn"])
old = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(past[columns], past["churn"])

print("A scikit-learn model predicts which (synthetic) customers will leave. Then a rival starts")
print("to win over fibre customers who pay over 80 a month. We have 500 new labels.\n")
fix = sg.correct(old, recent, "churn")
print(fix)

before, after = (model.score(future[columns], future["churn"]) for model in (old, fix.model))
print(f"\nOn 5,000 later customers: {before:.1%} accurate as it was, and {after:.1%} corrected.")
