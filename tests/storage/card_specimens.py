"""A specimen of a model that keeps the record of its validation."""

from storage.auto_specimens import close_columns

import secondguess as sg


def trained(X, y):
    return sg.train(X[:300], y[:300], model="logistic", time=True, by="end").model


SPECIMENS = {"validation-record": (close_columns, trained)}
