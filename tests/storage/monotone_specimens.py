"""Specimens of models with monotone constraints."""

from dataclasses import replace

from storage.auto_specimens import close_columns

import secondguess as sg
from secondguess.table.monotone import ConstraintCost


def with_pairs(X, y):
    options = {"effort": "quick", "members": "boosting", "cv": 2}
    model = sg.AutoClassifier(monotone={"end": 1}, positive=True, **options).fit(X, y)
    cost = ConstraintCost("log loss", 0.3, 0.25, 0.1, 0.3, 1600, True)
    model.constraints_ = replace(model.constraints_, cost=cost)
    return model


SPECIMENS = {"monotone-pairs": (close_columns, with_pairs)}
