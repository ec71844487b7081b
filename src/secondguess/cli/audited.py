"""Reading what ``audit`` is given. This module loads pandas, so import it late."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from secondguess.cli.flags import ColumnFlags, ReadFlags
from secondguess.cli.saved import load_classifier, read_labelled_for
from secondguess.cli.tables import read_labelled
from secondguess.errors import OptionError, notice
from secondguess.table.labels import LabelIndex
from secondguess.table.readers.settings import Conventions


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
) -> Audited:
    if len(files) == 2:
        if columns.drop:
            raise OptionError("A model takes the columns that it was trained on. Leave out --drop.")
        model = load_classifier(files[0])
        table = read_labelled_for(model, files[1], reading, columns.target)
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
