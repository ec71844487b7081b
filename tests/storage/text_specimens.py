"""Specimens of models that read text."""

import numpy as np
import pandas as pd

import secondguess as sg
from secondguess.table.text.embeddings import DEFAULT_ENCODER, Encoder
from secondguess.table.text.scores import TextScores


def requests(n_rows=360, n_topics=12):
    """Each text has its topic's word, among others that tell nothing."""
    random = np.random.default_rng(0)
    topics = [
        "card",
        "loan",
        "fee",
        "pin",
        "cash",
        "rate",
        "app",
        "limit",
        "refund",
        "transfer",
        "salary",
        "branch",
    ]
    y = np.resize(topics[:n_topics], n_rows)
    filler = ["please", "help", "with", "my", "new", "old", "the", "today", "again", "why"]
    notes = [" ".join(random.permutation([x, *random.choice(filler, 5)])) for x in y]
    return pd.DataFrame({"note": notes, "age": random.normal(40, 9, n_rows).round()}), pd.Series(y)


def _auto(**options):
    preparer = sg.TablePreparer(**options)
    return sg.AutoClassifier(
        effort="quick", members=["text", "logistic"], cv=2, preparer=preparer
    ).fit


def _with_encoder(X, y):
    """A preparer's own ``transform`` runs no encoder, so this needs no download."""
    preparer = sg.TablePreparer(embed=True).fit(X, y)
    encoder = Encoder(DEFAULT_ENCODER, "0" * 40, "0" * 64, takes_first=False)
    slopes, offsets = np.ones((4, 1), np.float32), np.zeros(1, np.float32)
    preparer.scores_ = {0: (TextScores(encoder, slopes, offsets, ("card",)),)}
    return preparer


SPECIMENS = {
    "text-ngrams": (requests, lambda X, y: _auto()(X, y)),
    "text-words": (requests, lambda X, y: _auto(ngrams="words")(X, y)),
    "text-topics": (requests, lambda X, y: _auto()(X, y)),
    "text-encoder": (requests, _with_encoder),
}
