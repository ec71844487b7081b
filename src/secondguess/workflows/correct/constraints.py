"""Monotone constraints through a correction, which obeys them wherever the old model does."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.estimators.monotone import constraints_for, constraints_of
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.external.inspection import own_directions
from secondguess.external.models import OutsideModel
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, listing, notice
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraint, Constraints, Monotone
from secondguess.table.split_keys import is_among
from secondguess.table.table import Table
from secondguess.workflows.correct.again import first_model

_PROBED_ROWS, _PROBED_VALUES = 300, 40
# Beyond the rounding of a model that works in single precision.
_TOLERANCE = 1e-6


def constraints_to_keep(
    old: OldModel,
    as_opened: Any,
    examples: Examples,
    monotone: Monotone,
    positive: int | None,
    flags: list[str],
) -> Constraints | None:
    """The old model's, with each that is given in place of its own, about the positive class.

    The ``flags`` that are given treat rows one by one, so that a row could overtake its neighbour.
    """
    classes, of_library = examples.target.values, _of_library(old, as_opened, examples.table)
    own = _own(old, examples.table) if old.model._saw_training else of_library
    # Nobody asked a correction for those, so they give way.
    if own and own.each and own == of_library and not monotone and (flags or len(classes) > 2):
        notice(
            f"With {flags[0] if flags else 'over two classes'}, the correction does not keep the "
            f"old model's monotone constraints on {listing(own.names)}."
        )
        return None
    if own is not None:
        asked = list(monotone or ())
        own = replace(own, each=tuple(x for x in own.each if not is_among(x.column, asked)))
    if own and own.each and len(classes) > 2:
        raise DataError(
            f"The model's monotone constraints are for two classes, but there are now "
            f"{len(classes)}: {listing(classes)}. Leave out the other rows, or lift each "
            f'constraint, as in --monotone "{own.names[0]}=0".'
        )
    label = None if positive is None else classes[positive]
    given = constraints_for(replace(examples, weights=np.ones(len(examples))), monotone, label)
    if given and len(classes) > 2:
        raise DataError(f"--monotone is for two classes, but the model has {listing(classes)}.")
    kept = replace(given, each=(*_about(given, own), *given.each)) if given else own
    if not (kept and kept.each):
        return None
    if flags:
        raise OptionError(
            f"{flags[0]} would break the monotone constraints on {listing(kept.names)}. Leave "
            f'it out, or lift each constraint, as in --monotone "{kept.names[0]}=0".'
        )
    return kept


def unproven(old: OldModel, examples: Examples) -> list[Constraint]:
    """The examples' constraints that the old model was not built to obey."""
    if (constraints := examples.constraints) is None:
        return []
    model, names = old.model, examples.table.schema.names
    own, taken = _about(constraints, _own(old, examples.table)), [names[x] for x in old.columns]
    return [
        x
        for x in constraints.each
        if x not in own and (x.column in taken or model._prediction_columns)
    ]


def require_obeyed(old: OldModel, examples: Examples) -> None:
    """A search can only find that the old model breaks a constraint, and not that it never does."""
    if not (doubted := unproven(old, examples)):
        return
    names = listing([x.column for x in doubted])
    if old.model._prediction_columns:
        notice(f"The constraints on {names} will hold only where the given predictions obey them.")
        return
    rows = examples.take(random_generator(0).permutation(len(examples))[:_PROBED_ROWS])
    for constraint in doubted:
        if n_rows := _count_violations(old, rows, constraint):
            raise DataError(
                f"The old model breaks the constraint on {constraint.column!r} in {n_rows} of "
                f"{len(rows)} rows that were tried, and a correction builds on its predictions. "
                "Train a model with --monotone, or leave that constraint out."
            )
    notice(
        f"The constraints on {names} will hold wherever the old model obeys them. It does in the "
        f"{len(rows)} rows that were tried."
    )


def _own(old: OldModel, table: Table) -> Constraints | None:
    """By the table's names. What ``train`` found of them was about other rows."""
    if (own := constraints_of(old.model)) is None:
        return None
    names = {x: table.schema[at].name for at, x in old.by_column(old.model.schema_.names).items()}
    each = tuple(replace(x, column=names[x.column]) for x in own.each if x.column in names)
    return Constraints(each, own.positive, own.negative)


def _of_library(in_use: OldModel, as_opened: Any, table: Table) -> Constraints | None:
    """Those of the first model, under any corrections, if that is another library's."""
    old = first_model(in_use)
    if not isinstance(old.model, OutsideModel):
        return None
    directions = own_directions(as_opened if old is in_use else old.model.estimator)
    classes = old.model.target_.values
    if not directions or len(classes) > 2:
        return None
    columns = [(table.schema[old.columns[at]], way) for at, way in directions.items()]
    each = tuple(
        Constraint(x.name, way, (False, True) * x.is_nominal)
        for x, way in columns
        if all(isinstance(value, bool) for value in x.values)
    )
    return Constraints(each, *classes[::-1])


def _about(wanted: Constraints, others: Constraints | None) -> list[Constraint]:
    """The others, turned round if they are about the other class."""
    if others is None:
        return []
    sign = 1 if others.positive == wanted.positive else -1
    return [replace(x, direction=sign * x.direction) for x in others.each]


def _count_violations(old: OldModel, rows: Examples, constraint: Constraint) -> int:
    position = rows.table.schema.names.index(constraint.column)
    values = _rising_values(rows.table, position)
    cells = rows.table.cells.repeat(len(values), axis=0)
    cells[:, position] = np.tile(values, len(rows))
    said, outputs = old.predict(Table(rows.table.schema, cells), rows.target)
    found = np.asarray(said if outputs is None else outputs[:, -1], float)
    curves = rows.directions[position] * found.reshape(len(rows), len(values))
    falls = np.maximum.accumulate(curves, axis=1) - curves
    return int((falls > _TOLERANCE * np.abs(found).max(initial=0)).any(axis=1).sum())


def _rising_values(table: Table, position: int) -> Floats:
    """Only those that rows have, since another library's model may refuse others."""
    cells = table.cells[:, position]
    values = np.unique(cells[~np.isnan(cells)])
    return values[np.linspace(0, len(values) - 1, min(len(values), _PROBED_VALUES)).astype(int)]
