"""What one member adds to a vote."""

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import one_of
from secondguess.table.table import Table

VOTING = one_of("soft", "hard")


def ballot(member: TableClassifier, table: Table, voting: str) -> Floats:
    """Its probabilities, or in a hard vote a 1 for its answer. Of shape (rows, classes)."""
    probabilities = member._proba_encoded(table)
    if voting == "soft":
        return probabilities
    answers = member._decide(probabilities)
    return (answers[:, None] == np.arange(probabilities.shape[1])).astype(np.float64)
