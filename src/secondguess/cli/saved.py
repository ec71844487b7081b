"""A saved model, and files read by its Schema. This module loads pandas, so import it late."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from secondguess.cli.flags import ReadFlags
from secondguess.cli.tables import LabelledFile, columns_like, labelled_like, settings_like
from secondguess.core.classifier import TableClassifier
from secondguess.core.threads import set_threads
from secondguess.errors import DataError
from secondguess.models.files import load
from secondguess.table.readers.batches import read_batches
from secondguess.table.readers.reading import read_file
from secondguess.table.readers.settings import Conventions, Precedent


def load_classifier(path: str, n_jobs: int = -1) -> TableClassifier:
    model = load(path)
    if not isinstance(model, TableClassifier):
        raise DataError(
            f"{path} holds a {type(model).__name__}, but this command takes one of secondguess's "
            "classifiers. Use it from Python, or make a model with train."
        )
    set_threads(model, n_jobs)
    return model


def read_labelled_for(
    model: TableClassifier, file: str, reading: ReadFlags, target: str | None = None
) -> LabelledFile:
    """The model's columns and the true classes, which ``target`` may find under another name."""
    like = _precedent(model, target)
    return labelled_like(file, read_file(file, settings_like(reading), like), like)


def labelled_batches_for(
    model: TableClassifier, file: str, reading: ReadFlags, target: str | None
) -> Iterator[LabelledFile]:
    like = _precedent(model, target)
    for batch in read_batches(file, settings_like(reading), like):
        yield labelled_like(file, batch, like)


def batches_for(
    model: TableClassifier, file: str, reading: ReadFlags, keep: tuple[str, ...]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The model's columns, beside the kept ones as the file spelled them."""
    like = _precedent(model, None)
    for batch in read_batches(file, replace(settings_like(reading), keep=keep), like):
        yield columns_like(file, batch.frame, like), batch.kept


def _precedent(model: TableClassifier, target: str | None) -> Precedent:
    classes = model.target_ if target is None else replace(model.target_, name=target)
    conventions = getattr(model, "conventions_", Conventions())
    return Precedent(model._needed_columns(), conventions, classes)
