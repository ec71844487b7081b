"""Reading what ``audit`` and ``explain`` are given. It loads pandas, so import it late."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from secondguess.cli.flags import ColumnFlags, ReadFlags
from secondguess.cli.saved import load_classifier, precedent_of
from secondguess.cli.tables import (
    LabelledFile,
    columns_like,
    labelled_like,
    read_labelled,
    settings_like,
)
from secondguess.core.classifier import TableClassifier
from secondguess.io.reading import read_file
from secondguess.io.settings import Conventions
from secondguess.runtime.errors import OptionError, notice
from secondguess.table.labels import LabelIndex


@dataclass(frozen=True)
class Audited:
    """The ``arguments`` of ``sg.audit``, and how the corrected model should read files."""

    arguments: dict[str, Any]
    conventions: Conventions


def read_audited(
    files: list[str],
    columns: ColumnFlags,
    predicted: str | None,
    probabilities: tuple[str, ...],
    reading: ReadFlags,
    n_jobs: int,
) -> Audited:
    if len(files) == 2:
        if columns.drop:
            raise OptionError("A model takes the columns that it was trained on. Leave out --drop.")
        model = load_classifier(files[0], n_jobs)
        table = _read_with_identifiers(model, files[1], reading, columns.target)
        source: dict[str, Any] = {"model": model}
        conventions = getattr(model, "conventions_", table.conventions)
    else:
        table = read_labelled(files[0], columns, reading)
        named = _probability_columns(probabilities, list(table.X))
        source = {"model": None, "predicted": predicted, "probabilities": named or None}
        conventions = table.conventions
        wanted = [predicted, *(named.values() if isinstance(named, dict) else named)]
        if LabelIndex(wanted).find(table.y.name) >= 0:
            raise OptionError(
                f"{table.y.name!r} cannot hold both the predictions and the true classes. "
                "Name the column of true classes with --target."
            )
    if table.weights is not None:
        notice("An audit counts each row once, so the file's row weights are not used.")
    X = table.X.set_axis(pd.RangeIndex(1, len(table.X) + 1))
    return Audited(source | {"X": X, "y": table.y}, conventions)


def read_rows_for(
    model: TableClassifier, file: str, reading: ReadFlags, target: str | None
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The model's columns, and the true classes if the file has them."""
    like = precedent_of(model, target)
    read = read_file(file, settings_like(reading), like)
    if target is None and LabelIndex(list(read.frame)).find(model.target_.name) < 0:
        return columns_like(file, read.frame, like), None
    table = labelled_like(file, read, like)
    return table.X, table.y


def _read_with_identifiers(
    model: TableClassifier, file: str, reading: ReadFlags, target: str | None
) -> LabelledFile:
    """Also with those columns of training that the model drops, if the file has them."""
    like = precedent_of(model, target)
    read = read_file(file, settings_like(reading), like)
    table = labelled_like(file, read, like)
    names = [name for name in read.frame if name in table.X or name in model.schema_.names]
    return replace(table, X=read.frame[names]) if model.schema_.named else table


def _probability_columns(items: tuple[str, ...], names: list[str]) -> dict[str, str] | list[str]:
    """A class or a column may have = in its own name, as ``<=50K`` does."""
    index = LabelIndex(names)
    if not any("=" in item and index.find(item) < 0 for item in items):
        return list(items)
    pairs = {}
    for item in items:
        splits = [(item[:at], item[at + 1 :]) for at, sign in enumerate(item) if sign == "="]
        if not splits:
            raise OptionError(f"Write every one of --probabilities as CLASS=COLUMN, also {item!r}.")
        label, name = next((pair for pair in splits if index.find(pair[1]) >= 0), splits[-1])
        pairs[label.strip()] = name.strip()
    return pairs
