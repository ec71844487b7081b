"""What is known of each column before its cells are seen, from the user or from a model."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from secondguess.io.cells.inference import Kind
from secondguess.io.cells.text_column import normalize
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.labels import LabelIndex
from secondguess.table.schema import find_columns


class ColumnSpec(NamedTuple):
    name: str  # as the training file spelled it
    kind: Kind | None = None  # None if it is to be inferred from the cells
    reason: str = ""
    values: tuple[Any, ...] = ()
    time_zone: str | None = None  # empty if the times in training had none


def column_specs(
    names: Sequence[str], settings: ReadSettings, like: Signature | None, file: str
) -> list[ColumnSpec]:
    expected = _from_model(names, like) if like else _from_settings(names, settings, file)
    position = -1 if settings.weight is None else LabelIndex(names).find(settings.weight)
    if position >= 0 and expected[position].kind in (None, "verbatim"):
        expected[position] = ColumnSpec(names[position], "numeric", "as --weight requires")
    return expected


def _from_settings(names: Sequence[str], settings: ReadSettings, file: str) -> list[ColumnSpec]:
    expected = [ColumnSpec(name) for name in names]
    index = LabelIndex(names)
    for position in map(index.find, settings.ignored):
        if position >= 0:
            expected[position] = ColumnSpec(names[position], "verbatim")
    try:
        nominal, numeric = (find_columns(w, names) for w in (settings.nominal, settings.numeric))
    except DataError as error:
        raise DataError(f"{file}: --nominal and --numeric take column names. {error}") from None
    for position in nominal:
        if position in numeric:
            raise OptionError(f"Column {names[position]!r} cannot be both nominal and numeric.")
        expected[position] = ColumnSpec(names[position], "nominal")
    for position in numeric:
        expected[position] = ColumnSpec(names[position], "numeric", "as --numeric requires")
    return expected


def _from_model(names: Sequence[str], like: Signature) -> list[ColumnSpec]:
    expected = [ColumnSpec(name, "verbatim") for name in names]
    columns = [*like.schema, *([like.target] if like.target else [])]
    index, exact = LabelIndex(names), {column.name for column in columns}.intersection(names)
    positions = [index.find(c.name if c.name in exact else normalize(c.name)) for c in columns]
    if not (like.schema.named or like.schema.matches_by_name(names)):
        others = [
            position
            for position in range(len(names))
            if position not in positions[len(like.schema) :]
        ]
        positions[: len(like.schema)] = (others + [-1] * len(like.schema))[: len(like.schema)]
    for column, position in zip(columns, positions, strict=True):
        if position < 0 or (like.schema.named and column.name != names[position] in exact):
            continue
        kind: Kind = "empty" if column.name in like.conventions.empty else column.kind
        if column.values and all(isinstance(label, timedelta) for label in column.values):
            kind = "duration"
        expected[position] = ColumnSpec(
            column.name, kind, "as in training", column.values, column.time_zone
        )
    return expected
