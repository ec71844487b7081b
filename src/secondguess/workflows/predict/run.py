"""A model's answers for new rows, as a table to hand on."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.evaluation.new_rows import UnseenValues


def predict_batches(
    model: TableClassifier,
    batches: Iterable[tuple[pd.DataFrame, pd.DataFrame]],
    all_probabilities: bool,
) -> Iterator[pd.DataFrame]:
    """For each batch of rows and of columns to keep: those, the class and its probability."""
    unseen, order = UnseenValues(model), model._class_order()
    for X, kept in batches:
        table = model._encode(X)
        unseen.add(table)
        probabilities = model._proba_encoded(table)
        answers = model._decide(probabilities)
        columns = {
            "prediction": model._labels(answers),
            "confidence": probabilities[np.arange(len(answers)), answers],
        }
        if all_probabilities:
            columns |= {f"p({model.target_.values[x]})": probabilities[:, x] for x in order}
        yield kept.assign(**{_apart(name, kept): _tidy(name, x) for name, x in columns.items()})
    unseen.tell()


def _apart(name: str, kept: pd.DataFrame) -> str:
    while name in kept:
        name = f"new {name}"
    return name


def _tidy(name: str, cells: np.ndarray) -> np.ndarray:
    # The last digits depend on how BLAS groups the rows of a batch.
    return cells if name == "prediction" else cells.round(6)
