"""Find where a scikit-learn pipeline is wrong, and correct it. The customers are synthetic.

It writes audit.html in the current folder.
"""

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from synthetic import churn_table

import secondguess as sg

old, recent, future = (churn_table(6000, seed) for seed in range(3))
columns = make_column_transformer(
    (OneHotEncoder(), ["contract", "internet", "payment"]),
    (SimpleImputer(), ["tenure", "monthly charge", "support calls"]),
)
in_production = make_pipeline(columns, LogisticRegression(max_iter=1000))
in_production.fit(old.drop(columns="churn"), old["churn"])

audit = sg.audit(in_production, recent.drop(columns="churn"), recent["churn"])
print(audit)
audit.to_html("audit.html")

X, y = future.drop(columns="churn"), future["churn"]
before, after = in_production.score(X, y), audit.corrected_model.score(X, y)
print(f"\nOn rows that neither has seen: {before:.1%} accurate, and {after:.1%} once corrected.")
