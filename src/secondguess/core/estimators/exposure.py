"""Predictions that scale with an exposure, such as the years for which a policy ran."""

import math
import re
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from secondguess.core.estimators.prepared import PreparedRegressor
from secondguess.core.model import TableModel
from secondguess.io.datasets import as_names
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import Rule
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import DROP_AS_ASKED, KEEP, Step
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import is_among, is_name
from secondguess.table.table import Table

EXPOSURE = Rule("a column's name", is_name)
# In units. A row of no exposure stays in its fold, with too little weight to teach anything.
LEAST_EXPOSURE = 1e-9


class RateRegressor(PreparedRegressor):
    """A preparer, and then a regressor of the target for one ``unit_`` of exposure.

    That learns from the other columns, with each row weighted by its exposure. A prediction is the
    rate times the row's exposure.
    """

    _rules: ClassVar[dict[str, Rule]] = PreparedRegressor._rules | {"exposure": EXPOSURE}

    def __init__(
        self,
        estimator: Any,
        preparer: TablePreparer | None = None,
        *,
        exposure: str | int = "exposure",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(estimator, preparer, n_jobs=n_jobs)
        self.exposure = exposure

    @property
    def _exposure_column(self) -> str:
        return self.schema_[self.exposure_position_].name

    def _encode(self, X: Any) -> Table:
        table = super()._encode(X)
        check_exposures(self._exposure_column, table.cells[:, self.exposure_position_])
        return table

    def _prepare(self, examples: Examples) -> tuple[TableModel, Examples]:
        self.exposure_position_ = find_exposure(examples, self.exposure)
        exposures = examples.table.cells[:, self.exposure_position_]
        # A penalty, or a floor under the predictions, must not depend on the choice of units.
        self.unit_ = 10.0 ** round(math.log10(exposures.mean() or 1))
        if self.constraints_ and is_among(self.exposure, self.constraints_.names):
            raise OptionError(
                "Predictions rise with the exposure anyway. Leave it out of --monotone."
            )
        return super()._prepare(as_rates(examples, exposures / self.unit_))

    def _new_preparer(self) -> TablePreparer:
        return without_exposure(super()._new_preparer(), self.exposure)

    def _column_steps(self) -> list[Step]:
        steps = enumerate(super()._column_steps())
        return [KEEP if at == self.exposure_position_ else step for at, step in steps]

    def _used_positions(self) -> list[int]:
        return sorted({*super()._used_positions(), self.exposure_position_})

    def _from_estimator(self, table: Table, outputs: Floats) -> Floats:
        exposures = table.cells[:, [self.exposure_position_]]
        return outputs * np.where(exposures >= 0, exposures / self.unit_, np.nan)

    def _describe(self) -> str:
        name = self._exposure_column
        of_rate = super()._describe().replace(DROP_AS_ASKED.explain(name), "")
        of_rate = re.sub(r"\n{3,}", "\n\n", of_rate).strip()
        return (
            f"Each prediction is {name!r} times a rate. What follows is of "
            f"{self.target_.name!r} where that is {self.unit_:g}.\n\n{of_rate}"
        )

    def _is_sound(self) -> bool:
        return 0 <= self.exposure_position_ < len(self.schema_) and self.unit_ > 0


def without_exposure(preparer: TablePreparer, exposure: Any) -> TablePreparer:
    """A copy that drops the column."""
    kept = [name for name in as_names(preparer.keep) if not is_among(exposure, [name])]
    return clone(preparer).set_params(keep=kept, drop=[*as_names(preparer.drop), exposure])


def find_exposure(examples: Examples, exposure: Any) -> int:
    """The column's position, once its cells are checked."""
    schema, target = examples.table.schema, examples.target.name
    if is_among(exposure, [target]):
        raise OptionError(f"{target!r} is the target, so it cannot be --exposure too.")
    try:
        (position,) = find_columns([exposure], schema.names)
    except DataError as error:
        raise DataError(
            f"--exposure needs a column that is not dropped, and is put to no other use. {error}"
        ) from None
    name, cells = schema[position].name, examples.table.cells[:, position]
    if schema[position].kind != "numeric":
        raise DataError(f"{name!r} is the exposure, so it must hold numbers. Choose another.")
    check_exposures(name, cells)
    check_rates(target, examples.y, cells)
    return position


def check_rates(target: str, amounts: Targets, exposures: Floats | None) -> None:
    if exposures is not None and (n_rows := int(((exposures == 0) & (amounts != 0)).sum())):
        raise DataError(
            f"The exposure is 0 in {counted(n_rows, 'row')} where {target!r} is not, and no rate "
            "can give that. Correct those rows, or leave them out."
        )


def exposures_in(table: Table, name: str | None) -> Floats | None:
    return None if name is None else table.cells[:, find_columns([name], table.schema.names)[0]]


def check_exposures(name: str, cells: Floats) -> None:
    if n_rows := int((~(cells >= 0)).sum()):
        raise DataError(
            f"Predictions scale with the column {name!r}, which is missing or negative in "
            f"{counted(n_rows, 'row')}. Fill it in: 1 gives the rate for one unit."
        )


def as_rates(examples: Examples, exposures: Floats) -> Examples:
    exposures = np.maximum(exposures, LEAST_EXPOSURE)
    return replace(examples, y=examples.y / exposures, weights=examples.weights * exposures)
