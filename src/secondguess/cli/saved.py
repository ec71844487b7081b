"""A saved model, and files read by its Schema. This module loads pandas, so import it late."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from secondguess.cli.flags import TABLE_ENDINGS, ReadFlags
from secondguess.cli.tables import LabelledFile, as_read, columns_like, labelled_like, settings_like
from secondguess.core.classifier import TableClassifier
from secondguess.core.threads import set_threads
from secondguess.io.batches import read_batches
from secondguess.io.reading import read_file
from secondguess.io.settings import Conventions, ReadSpec
from secondguess.runtime.errors import DataError
from secondguess.storage.files import load


def load_classifier(path: str, n_jobs: int = -1) -> TableClassifier:
    try:
        model = load(path)
    except DataError as error:
        if path.lower().endswith(TABLE_ENDINGS):
            raise DataError(f"{error} The model comes first, and then the table.") from None
        raise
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
    like = precedent_of(model, target)
    return labelled_like(file, read_file(file, settings_like(reading), like), like)


def labelled_batches_for(
    model: TableClassifier, file: str, reading: ReadFlags, target: str | None
) -> Iterator[LabelledFile]:
    like = precedent_of(model, target)
    for batch in read_batches(file, settings_like(reading), like):
        yield labelled_like(file, batch, like)


def batches_for(
    model: TableClassifier, file: str, reading: ReadFlags, keep: tuple[str, ...]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The model's columns, beside the kept ones as the file spelled them."""
    # Not as dates even if they are, since a placeholder for the unknown class is no fault.
    like = replace(precedent_of(model, None), target=model.target_)
    for batch in read_batches(file, replace(settings_like(reading), keep=keep), like):
        yield columns_like(file, batch.frame, like), batch.kept


def precedent_of(model: TableClassifier, target: str | None) -> ReadSpec:
    """How to read a new file, in which ``target`` may name the true classes."""
    classes = model.target_ if target is None else replace(model.target_, name=target)
    conventions = getattr(model, "conventions_", Conventions())
    return ReadSpec(model._needed_columns(), conventions, as_read(classes))
