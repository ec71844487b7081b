"""Finding the columns that ``predicted`` and ``probabilities`` name, and the class of each."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.core.targets import read_target
from secondguess.io.datasets import as_names
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.columns import sorted_labels
from secondguess.table.encoding import encode
from secondguess.table.labels import LabelIndex, loose_spelling
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import Drop
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table


def is_names(given: Any) -> bool:
    names = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(name, str) for name in names)


def named_columns(items: tuple[str, ...], names: list[str]) -> dict[str, str] | list[str]:
    """From names, or ``CLASS=COLUMN``. Either may have = in its own name, as ``<=50K`` does."""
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


def classes_named_by(names: list[str], target: Column) -> list[Any]:
    """From names that follow one pattern, such as ``p(yes)``, ``prob_yes`` or just ``yes``.

    Their order is never relied on, as a wrong guess would swap the classes without a sign.
    """
    readings = [
        labels
        for pattern in _patterns(names, target)
        if (labels := _read(names, *pattern, target)) is not None
    ]
    if len(set(readings)) != 1:
        raise DataError(
            f"The names {listing(names)} do not tell which of {listing(target.values)} each is "
            f"the probability of. Say so, as in --probabilities '{target.values[-1]}={names[-1]}', "
            "or with a dict from classes to columns."
        )
    if len(names) == 1:
        notice(f"{names[0]!r} is taken as the probability of {readings[0][0]!r}.")
    return list(readings[0])


def _patterns(names: list[str], target: Column) -> set[tuple[str, str]]:
    """What stands before and after a class, wherever a name holds one as a word or a number."""
    patterns = set()
    for label in map(loose_spelling, target.values):
        before = r"(?<!\d)" if label[:1].isdigit() else r"(?<![^\W_])"
        word = re.compile(before + re.escape(label) + r"(?![^\W_])")
        for name in map(loose_spelling, names):
            patterns |= {(name[: at.start()], name[at.end() :]) for at in word.finditer(name)}
    return patterns


def _read(names: list[str], prefix: str, suffix: str, target: Column) -> tuple[Any, ...] | None:
    """Each name's class by this pattern. Only if no class is left out may others be new."""
    pattern = re.compile(f"{re.escape(prefix)}(.+){re.escape(suffix)}", re.IGNORECASE)
    matches = [pattern.fullmatch(name.strip()) for name in names]
    labels = [match[1] for match in matches if match]
    codes = target.codes_of(labels).tolist()
    known = [code for code in codes if code >= 0]
    is_whole = len(known) in (len(names), len(target.values))
    if len(labels) < len(names) or len(set(known)) < len(known) or not is_whole:
        return None
    pairs = zip(labels, codes, strict=True)
    return tuple(label if code < 0 else target.values[code] for label, code in pairs)


def with_prediction_columns(
    table: Table, target: Column, predicted: Any, probabilities: Any
) -> tuple[Table, int | None, dict[Any, int]]:
    """The table with the answers in it and without identifiers; the position of the predicted
    classes; and that of each class's probability. It needs the classes, but no row's own.
    """
    if is_names(probabilities):
        probabilities = named_columns(as_names(probabilities), table.schema.names)
    wanted = [*probabilities.values()] if isinstance(probabilities, Mapping) else probabilities
    for names in filter(is_names, [predicted, wanted]):
        if (
            target.name not in table.schema.names
            and LabelIndex(as_names(names)).find(target.name) >= 0
        ):
            raise OptionError(
                f"{target.name!r} cannot hold both the predictions and the true classes. "
                "Name the column of true classes with --target."
            )
    at = None
    positions: dict[Any, int] = {}
    if predicted is not None:
        table, at = answer_column(table, predicted)
        table = table if target.is_nominal else _with_numbers(table, at)
    if probabilities is not None:
        table, positions = _probability_columns(table, probabilities, target)
    kept = _without_identifiers(table, [at, *positions.values()])
    table, at = table.select(kept), None if at is None else kept.index(at)
    positions = {label: kept.index(position) for label, position in positions.items()}
    return table, at, positions


def answer_column(table: Table, predicted: Any) -> tuple[Table, int]:
    if isinstance(predicted, str):
        return table, find_columns([predicted], table.schema.names)[0]
    if np.ndim(predicted) != 1:
        raise DataError("predicted must name a column, or hold an answer for each row.")
    frame = pd.DataFrame({"predicted": np.asarray(predicted, dtype=object)})
    return _joined(table, encode(frame)), len(table.schema)


def _with_numbers(table: Table, at: int) -> Table:
    """With any amounts such as $1,200 in that column read as numbers."""
    if table.schema[at].kind == "numeric":
        return table
    column, numbers, _ = read_target(table.select([at]).to_frame().iloc[:, 0], numeric=True)
    columns, cells = list(table.schema), table.cells.copy()
    columns[at], cells[:, at] = replace(column, name=columns[at].name), numbers
    return Table(replace(table.schema, columns=tuple(columns)), cells)


def _without_identifiers(table: Table, answers: list[int | None]) -> list[int]:
    """The columns for the corrected model, which should neither need identifiers nor save them."""
    steps = TablePreparer()._plan(table, None).steps_
    return [
        position
        for position, step in enumerate(steps)
        if position in answers
        or not (table.schema.named and isinstance(step, Drop))
        or len(np.unique(table.cells[:, position])) < len(table)
    ]


def _probability_columns(table: Table, given: Any, target: Column) -> tuple[Table, dict[Any, int]]:
    """The table, with any columns added, and the position of each class's column."""
    given = given.to_frame() if isinstance(given, pd.Series) and given.name else given
    if isinstance(given, Mapping | list | tuple) and not given:
        raise DataError("probabilities is empty. Name a column for each class.")
    if isinstance(given, Mapping):
        labels, at = list(given), find_columns(list(given.values()), table.schema.names)
    elif is_names(given):
        at = find_columns(given, table.schema.names)
        labels = classes_named_by([table.schema[position].name for position in at], target)
    else:
        if np.ndim(given) != 2:
            raise DataError("probabilities must name columns, or have a column for each class.")
        added = encode(given)
        if added.schema.named:
            labels = classes_named_by(added.schema.names, target)
        elif nw.dependencies.is_pandas_dataframe(given) and set(given) == set(target.values):
            labels = list(given)
        elif len(added.schema) == len(target.values):
            labels = sorted_labels(list(target.values))
        else:
            raise DataError(
                f"probabilities has {counted(len(added.schema), 'column')}, but the classes are "
                f"{listing(target.values)}. Give a frame whose columns are named for their classes."
            )
        columns = tuple(
            replace(column, name=f"p({label})")
            for column, label in zip(added.schema, labels, strict=True)
        )
        at = list(range(len(table.schema), len(table.schema) + len(labels)))
        table = _joined(table, Table(replace(added.schema, columns=columns), added.cells))
    for position in at:
        if (column := table.schema[position]).kind != "numeric":
            raise DataError(f"{column.name!r} should hold probabilities, but is not all numbers.")
    return table, dict(zip(labels, at, strict=True))


def _joined(table: Table, added: Table) -> Table:
    if len(added) != len(table):
        raise DataError(
            f"X has {counted(len(table), 'row')}, but there are {len(added):,} predictions."
        )
    if taken := set(added.schema.names) & set(table.schema.names):
        raise DataError(f"X already has a column {listing(taken)}. Give its name, or drop it.")
    return table.with_columns(added.schema.columns, added.cells)
