"""Models that take the option ``monotone``, and which models can honour it.

The outermost such model reads the option, once. Its constraints then travel with the examples, so
that every fold and member is held to the same class and the same order of categories.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective
from secondguess.core.targets import positive_class
from secondguess.io.datasets import as_names
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraints, Monotone, read_constraints
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import LabelIndex


def honours_monotone(model: Any) -> bool:
    """Whether its predictions obey the constraints of the examples that it is fitted to."""
    return bool(getattr(model, "_honours_monotone", False))


def constraints_of(model: Any) -> Constraints | None:
    """Those that a fitted model obeys as a whole. An ensemble with such a member has none."""
    return model.constraints_ if isinstance(model, MonotoneModel) else None


def constraints_for(examples: Examples, monotone: Monotone, positive: Any) -> Constraints | None:
    if not monotone or not (each := read_constraints(monotone, examples.table)):
        return None
    if examples.is_numeric:
        return Constraints(each)
    target, totals = examples.target, examples.class_totals
    # A fold may lack a class.
    is_known = totals > 0 if np.count_nonzero(totals) > 1 else np.ones(len(totals), bool)
    if len(classes := [target.values[code] for code in np.flatnonzero(is_known)]) != 2:
        raise DataError(
            f"--monotone is for a number or for two classes, but {target.name!r} has "
            f"{len(classes)}: {listing(classes)}. Join them into two, or give numbers in their "
            "place."
        )
    code = positive_class(target, totals + is_known, positive, is_known)
    assert code is not None
    classes.remove(target.values[code])
    return Constraints(each, target.values[code], classes[0])


def constrained(examples: Examples, constraints: Constraints | None) -> Examples:
    if constraints is None:
        return examples
    return replace(examples, table=constraints.in_order(examples.table), constraints=constraints)


def keeping(preparer: TablePreparer, constraints: Constraints | None) -> TablePreparer:
    """A copy that leaves constrained columns alone: a date's month is not monotone in the date."""
    if constraints is None:
        return clone(preparer)
    index = LabelIndex(constraints.names)
    for option in ("drop", "text"):
        if both := [x for x in as_names(getattr(preparer, option)) if index.find(x) >= 0]:
            raise OptionError(f"{both[0]!r} is named for --{option} and --monotone. Choose one.")
    others = [name for name in as_names(preparer.keep) if index.find(name) < 0]
    return clone(preparer).set_params(keep=[*others, *constraints.names])


class MonotoneModel(TableModel):
    """A subclass has the option ``monotone``, and learns from ``_constrained`` examples."""

    constraints_: Constraints | None = None

    _upgrades: ClassVar = [Upgrade("constraints", add={"constraints_": None})]

    @property
    def _honours_monotone(self) -> bool:
        return True

    @property
    def _monotone_options(self) -> tuple[Monotone, Any]:
        """``monotone``, and the class that it is about."""
        return getattr(self, "monotone", None), getattr(self, "positive", None)

    def _remember_examples(self, examples: Examples) -> None:
        """Class weights come later, so they do not change which class is the rarer."""
        constraints = examples.constraints or constraints_for(examples, *self._monotone_options)
        self.constraints_ = constraints if self._honours_monotone else None
        super()._remember_examples(self._constrained(examples))

    def _constrained(self, examples: Examples) -> Examples:
        return constrained(examples, self.constraints_)

    def _remember_rows(self, examples: Examples, held_out: Floats | None = None) -> Self:
        return super()._remember_rows(self._constrained(examples), held_out)

    def _default_objective(self) -> Objective:
        objective = super()._default_objective()
        if self.constraints_ is None or self._is_numeric:
            return objective
        return replace(objective, positive=self.target_.values.index(self.constraints_.positive))

    def _describe_constraints(self) -> list[str]:
        if (constraints := self.constraints_) is None:
            return []
        return [constraints.sentence(each, self.target_.name) for each in constraints.each]
