"""What is known of each column before its cells are seen, from the user or from a model."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Any, NamedTuple

from secondguess.io.cells.inference import Kind
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.schema import Column, LabelIndex, find_columns, normalize

_AS_IN_TRAINING = "as in training"


class ColumnSpec(NamedTuple):
    name: str  # as the training file spelled it
    kind: Kind | None = None  # None if it is to be inferred from the cells
    reason: str = ""
    values: tuple[Any, ...] = ()
    time_zone: str | None = None  # empty if the times in training had none
    codes: Mapping[Any, int] = MappingProxyType({})  # of the values
    may_stay_text: bool = False  # whether text that cannot be read as its kind is no error
    is_target: bool = False

    @property
    def is_trained(self) -> bool:
        return self.reason == _AS_IN_TRAINING


def trained_spec(column: Column, trained: Conventions) -> ColumnSpec:
    kind: Kind = "empty" if column.name in trained.empty else column.kind
    if column.values and all(isinstance(label, timedelta) for label in column.values):
        kind = "duration"
    return ColumnSpec(
        column.name, kind, _AS_IN_TRAINING, column.values, column.time_zone, column.exact_codes
    )


def column_specs(
    names: Sequence[str], settings: ReadSettings, like: Signature | None, file: str
) -> list[ColumnSpec]:
    expected = _from_settings(names, settings, file)
    if like:
        named = settings.others if isinstance(settings.others, tuple) else ()
        wanted = (*named, *filter(None, [like.time_column]))
        fresh = set(map(LabelIndex(names).find, wanted))
        for position, known in enumerate(_from_model(names, like)):
            if known.kind == "verbatim" and position in fresh:
                expected[position] = expected[position]._replace(kind=None)
            elif known.kind != "verbatim" or settings.others is not True:
                expected[position] = known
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
    used = [position for position, known in enumerate(expected) if known.kind != "verbatim"]
    target = used[-1] if settings.target == -1 and used else index.find(str(settings.target))
    if settings.target is not None and target >= 0:
        expected[target] = expected[target]._replace(is_target=True)
    return expected


def _from_model(names: Sequence[str], like: Signature) -> list[ColumnSpec]:
    expected = [ColumnSpec(name, "verbatim") for name in names]
    # A target that is named by a number may seem to be one of the model's numbered columns.
    has_target = like.target and (like.schema.named or len(names) != len(like.schema))
    columns = [*like.schema, *([like.target] if like.target and has_target else [])]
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
        known = trained_spec(column, like.conventions)
        expected[position] = known._replace(is_target=column is like.target)
    return expected
