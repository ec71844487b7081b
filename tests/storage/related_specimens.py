"""A model with features from related tables."""

from functools import cache

from related_support import shop, train

import secondguess as sg


@cache
def model():
    return train(*shop(20), model="nb", drop="as of").model


def with_features():
    rows, related = shop(20)
    frame = sg.features(model(), rows, related=related)
    return frame.drop(columns=["buys", "as of"]), frame["buys"]


SPECIMENS = {"related-tables": (with_features, lambda X, y: model())}
