"""A trained model, whose profile has out-of-fold probabilities and every kind of column."""

import secondguess as sg


def messy_table():
    from storage.specimens import messy_table  # That module imports this one.

    return messy_table()


SPECIMENS = {"profiled": (messy_table, lambda X, y: sg.train(X, y, model="nb").model)}
