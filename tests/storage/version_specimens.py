"""A model with a parent."""

from support import mixed_table

import secondguess as sg

SPECIMENS = {
    "with-a-parent": (
        lambda: mixed_table(40),
        lambda X, y: sg.NaiveBayesClassifier().fit(X[:20], y[:20]).partial_fit(X[20:], y[20:]),
    )
}
