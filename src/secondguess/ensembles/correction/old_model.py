"""The model that is corrected, and what a correction keeps of it."""

import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from secondguess.core.estimators.members import fitted_parts, with_profile
from secondguess.core.estimators.outside import PredictionError
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.external.boosters import Booster
from secondguess.external.models import OutsideModel
from secondguess.runtime.arrays import Floats, Targets
from secondguess.table.encoding import encode_like
from secondguess.table.preparing.planning import MODERATE_VALUES, RARE_ROWS
from secondguess.table.schema import Column, find_columns, normalize
from secondguess.table.table import Table

_PROBED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class OldModel:
    """A fitted model that takes these ``columns`` of a wider table.

    As a record, it stays fitted when the corrected model is cloned.
    """

    model: TableModel
    columns: tuple[int, ...]

    @property
    def positions(self) -> list[int]:
        """Where the model's own schema has the ``columns``."""
        schema = self.model.schema_
        if len(self.columns) == len(schema):
            return list(range(len(schema)))
        return find_columns(self.model._needed_columns().names, schema.names)

    def by_column(self, parts: Any) -> dict[int, Any]:
        """From an item for each of the model's own columns, one for each of the ``columns``."""
        return {at: parts[own] for at, own in zip(self.columns, self.positions, strict=True)}

    def undeclared(self, table: Table) -> "OldModel":
        """A model from elsewhere needs a categorical's whole list only if it goes by positions.

        That shows when these rows are given to it with the list in another order.
        """
        if self.model._saw_training:
            return self
        model, columns = copy.copy(self.model), list(self.model.schema_)
        own = self._own_table(table)
        for at in self.positions:
            is_listed = columns[at].is_nominal and columns[at].declared
            may_go = is_listed and not _keeps_spellings(columns[at])
            if may_go and _has_rare_values(own, at) and _goes_by_name(model, own, at):
                columns[at] = replace(columns[at], declared=False)
        model.schema_ = replace(model.schema_, columns=tuple(columns))
        return replace(self, model=model)

    def without_rows(self, common: dict[int, Column], keeps_fingerprints: bool) -> "OldModel":
        """A model from elsewhere has the values of the labelled rows, of which it keeps the
        ``common`` ones. A declared list stays whole, since it may go by positions.
        """
        model = copy.copy(self.model)
        if isinstance(model, TableRegressor):
            model._forget_intervals()
        if model._saw_training:
            bare = with_profile(model, False)
            for part, whole in zip(fitted_parts(bare), fitted_parts(model), strict=True):
                if keeps_fingerprints and (kept := getattr(whole, "fingerprint_", None)):
                    part.fingerprint_ = kept.coarsened()
            return replace(self, model=bare)
        if isinstance(model, OutsideModel) and isinstance(model.estimator, Booster):
            listed = [at for at, x in enumerate(model.layout.columns) if x.dtype == "category"]
            model.estimator = model.estimator.without_unused_names(listed)
        columns = list(model.schema_)
        for at, own in zip(self.columns, self.positions, strict=True):
            if not (columns[own].declared or own in model._prediction_columns):
                columns[own] = known_to(columns[own], [common[at]] if at in common else [])
        model.schema_ = replace(model.schema_, columns=tuple(columns))
        return replace(self, model=model)

    def predict(self, table: Table, target: Column) -> tuple[Targets | None, Floats | None]:
        """Its own classes, unless it leaves them open, and its outputs, unless it has only classes.

        Classes are positions in ``target``.
        """
        model = self.model
        predictions, given = model._predict_with_outputs(self._own_table(table))
        if model._is_numeric:
            return None, given
        codes = target.codes_of(model.target_.values)
        outputs = np.zeros((len(table), len(target.values)))
        outputs[:, codes[codes >= 0]] = given[:, codes >= 0]
        own = codes[predictions] if model._decides else None
        return own, outputs if model._has_probabilities else None

    def _own_table(self, table: Table) -> Table:
        schema, part = self.model.schema_, table.select(self.columns)
        columns, cells = list(schema), np.full((len(table), len(schema)), np.nan)
        cells[:, self.positions] = part.cells
        for at, column in zip(self.positions, part.schema, strict=True):
            columns[at] = replace(column, name=schema[at].name)
            if not self.model._saw_training:
                cells[:, at] = _without_rare_label(column, cells[:, at], schema[at])
        own = Table(replace(schema, columns=tuple(columns)), cells)
        if all(a.kind == b.kind for a, b in zip(columns, schema, strict=True)):
            return own
        return encode_like(own.to_frame(), schema, used=self.model._used_positions())


def known_to(column: Column, others: list[Column]) -> Column:
    """With only those of its values that one of the others has, however it is spelled."""
    is_known = sum((x.codes_of(column.values) >= 0 for x in others), np.zeros(len(column.values)))
    return replace(column, values=tuple(compress(column.values, is_known)))


def _keeps_spellings(column: Column) -> bool:
    """A short list tells how the model spells what a file would tidy, such as " Private"."""
    texts = (x for x in column.values if isinstance(x, str))
    return len(column.values) <= MODERATE_VALUES and any(normalize(x) != x for x in texts)


def _has_rare_values(table: Table, at: int) -> bool:
    counts = table.value_counts(at)
    return bool(np.count_nonzero(counts < RARE_ROWS) > 1)


def _goes_by_name(model: TableModel, table: Table, at: int) -> bool:
    table, columns = table.take(np.arange(min(len(table), _PROBED_ROWS))), list(table.schema)
    values, expected = columns[at].values, model._predict_with_outputs(table)[1]
    # Unlike a shuffle, one of these two moves each value far, even in a short list.
    for order in (values[::-1], values[len(values) // 2 :] + values[: len(values) // 2]):
        columns[at] = replace(columns[at], values=order)
        moved = table.conform(replace(table.schema, columns=tuple(columns)))
        try:
            if not np.allclose(model._predict_with_outputs(moved)[1], expected, 1e-9, 0):
                return False
        except PredictionError:
            return False
    return True


def _without_rare_label(column: Column, cells: Floats, known: Column) -> Floats:
    """A synthetic row has it for any rare value, and another library's encoder may refuse it."""
    if (
        known.values
        and column is not known
        and (label := known.unused_label("rare")) in column.values
    ):
        code = column.exact_codes.get(known.values[0], np.nan)
        return np.where(cells == column.values.index(label), code, cells)
    return cells
